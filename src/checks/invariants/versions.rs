//! Invariants on the versions that run side by side.

use super::{Scene, State};
use crate::model::{Check, Machine, Mismatch, Snapshot, Version};

/// How many minor versions a kubelet may trail the API server, since Kubernetes 1.28.
const KUBELET_LAG: u64 = 3;

/// A Machine that joins at another version than its spec's will never reach it.
pub fn stale_kubelets(Scene { snapshot, history, limits }: Scene, found: &mut Vec<State>) {
    for (machine, life) in history.lives_in(snapshot) {
        if life.version_may_differ || machine.head.deleting {
            continue;
        }
        let in_place = machine.group.as_ref().and_then(|key| snapshot.groups.get(key)).is_some_and(|g| g.in_place);
        if let (Some(node), Some(own), false) = (snapshot.node_of(machine), &machine.version, in_place)
            && let Some(kubelet) = &node.kubelet
        {
            let mismatch = Mismatch::new(&machine.head.id, format!("kubelet {own}, as in its spec"), kubelet);
            found.push(State::across_sides(Check::NodeVersion, mismatch, limits.grace));
        }
    }
}

pub fn skew(Scene { snapshot, limits, .. }: Scene, found: &mut Vec<State>) {
    let running = |machine| Some((machine, running_version(snapshot, machine)?));
    let servers = || snapshot.servers().filter_map(running);
    let by_version = |left: &(&Machine, &Version), right: &(&Machine, &Version)| left.1.cmp_release(right.1);
    let (Some((_, oldest)), Some((front, newest))) = (servers().min_by(by_version), servers().max_by(by_version))
    else {
        return;
    };
    let mut skewed = |machine: &Machine, expected: String, seen: &Version| {
        found.push(State::across_sides(
            Check::VersionSkew,
            Mismatch::new(&machine.head.id, expected, seen),
            limits.grace,
        ));
    };
    if newest.minor() > oldest.minor() + 1 {
        skewed(front, format!("at most one minor version above the oldest server's {oldest}"), newest);
    }
    let lag = if newest.minor() >= 28 { KUBELET_LAG } else { KUBELET_LAG - 1 };
    for (worker, version) in snapshot.machines.values().filter(|machine| !machine.is_server()).filter_map(running) {
        if version.cmp_release(oldest).is_gt() {
            skewed(worker, format!("no newer version than the oldest server's {oldest}"), version);
        } else if version.minor() + lag < newest.minor() {
            skewed(worker, format!("at most {lag} minor versions below the newest server's {newest}"), version);
        }
    }
}

/// The kubelet's version, or failing that the spec's, of a Machine that has joined and is staying.
fn running_version<'a>(snapshot: &'a Snapshot, machine: &'a Machine) -> Option<&'a Version> {
    match snapshot.node_of(machine) {
        _ if machine.head.deleting => None,
        Some(node) => node.kubelet.as_ref().or(machine.version.as_ref()),
        None if machine.node.is_some() => machine.version.as_ref(),
        None => None,
    }
}
