//! Status must not claim more than the Machines and Nodes bear out.

use super::{Scene, State};
use crate::{
    checks::history::ready_in_fact,
    model::{Check, Group, GroupKey, Machine, Mismatch, Version, counted},
};

pub fn overclaims(scene: Scene, found: &mut Vec<State>) {
    let groups = scene.snapshot.groups.values().filter(|group| group.template.is_some() && !group.head.deleting);
    found.extend(groups.filter_map(|group| readiness(scene, group).or_else(|| progress(scene, group))));
}

fn readiness(Scene { snapshot, history, limits }: Scene, group: &Group) -> Option<State> {
    if group.key == GroupKey::ControlPlane && snapshot.servers_lack_nodes() {
        return None;
    }
    let (in_fact, most) = (ready_in_fact(snapshot, &group.key), history.groups.get(&group.key)?.most_ready);
    let has_no_node = snapshot.nodes.is_empty() && snapshot.servers().all(|machine| machine.node.is_none());
    let (claimed, claim) = if group.claims.ready_replicas > in_fact {
        (group.claims.ready_replicas, format!("readyReplicas {}", group.claims.ready_replicas))
    } else if group.claims.ready == Some(true) && most == 0 && has_no_node {
        (1, "ready: true".to_owned())
    } else {
        return None;
    };
    // A claim that was never true cannot be lag. Without the Nodes we cannot tell, since NodeRefs lag too.
    let none_has_booted = snapshot.machines_of(&group.key).all(|machine| matches!(&*machine.phase, "" | "Pending"));
    let grace =
        if claimed > most && (snapshot.nodes_observed() || none_has_booted) { limits.grace } else { limits.status_lag };
    let expected = format!("a status that claims at most {}", counted(in_fact, "ready Node"));
    let mismatch = Mismatch::new(&group.head.id, expected, claim);
    Some(State { check: Check::StatusClaims, mismatch, grace, reads_workload: snapshot.nodes_observed() })
}

fn progress(Scene { snapshot, limits, .. }: Scene, group: &Group) -> Option<State> {
    let (claims, machines) = (&group.claims, snapshot.machines_of(&group.key));
    let count = machines.clone().count();
    let is_at = |machine: &Machine, version: &Version| machine.version.as_ref().is_none_or(|own| own.matches(version));
    let current = machines.clone().filter(|m| group.version.as_ref().is_none_or(|wanted| is_at(m, wanted))).count();
    let updated = claims.updated_replicas.unwrap_or(0);
    let trails = |machine: &&Machine, claimed: &Version| {
        let is_healthy = !machine.head.deleting && snapshot.node_of(machine).is_some_and(|node| node.is_ready());
        is_healthy && machine.version.as_ref().is_some_and(|own| own.cmp_release(claimed).is_lt())
    };
    let (borne_out, claim) = if claims.replicas > count {
        (counted(count, "Machine"), format!("replicas {}", claims.replicas))
    } else if group.in_place || !group.status_is_current() {
        return None;
    } else if updated > current {
        (counted(current, "up-to-date Machine"), format!("{updated} up to date"))
    } else {
        let claimed = claims.version.as_ref()?;
        let behind = machines.clone().find(|machine| trails(machine, claimed))?;
        (format!("the version of {}", behind.head.id), format!("version {claimed}"))
    };
    let mismatch = Mismatch::new(&group.head.id, format!("a status that claims at most {borne_out}"), claim);
    Some(State { check: Check::StatusClaims, mismatch, grace: limits.status_lag, reads_workload: false })
}
