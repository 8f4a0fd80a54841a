//! Whether a cluster is fit for the next step of a rolling replacement. Unlike a goal, this lets Machines be out of date.

use super::goals::{self, Unmet, pending};
use crate::model::{ApiSample, Group, GroupKey, Machine, ObjectId, Side, Snapshot, counted};

/// Trouble in a worker group other than `key` does not count.
pub fn validate(snapshot: &Snapshot, key: &GroupKey) -> Result<(), Unmet> {
    goals::watching(snapshot, Side::Workload)?;
    let is_related = |own: &GroupKey| own == key || *own == GroupKey::ControlPlane;
    for group in snapshot.groups.values().filter(|group| is_related(&group.key)) {
        complete(snapshot, group)?;
        snapshot.machines_of(&group.key).try_for_each(|machine| goals::serving(snapshot, machine))?;
    }
    let is_unrelated = |node: &str| snapshot.machine_of(node).and_then(|m| m.group.as_ref()).is_some_and(|own| !is_related(own));
    let mut pods = goals::system_pods(snapshot).filter(|pod| !pod.node.as_deref().is_some_and(is_unrelated));
    pods.try_for_each(goals::require_ready)?;
    if let Some(member) = snapshot.etcd_members().into_iter().flatten().find(|m| m.learner || m.problem.is_some()) {
        return pending(&member.object_id(), "a healthy voter", member.problem.as_deref().unwrap_or("a learner"));
    }
    match &snapshot.api {
        Some(ApiSample::Down { error, .. }) => pending(&ObjectId::new("API of", "the cluster"), "an answer", error),
        _ => Ok(()),
    }
}

/// The group has as many Machines as it should, each has joined, and none is leaving.
pub fn complete(snapshot: &Snapshot, group: &Group) -> Result<(), Unmet> {
    goals::patch_seen(snapshot, group)?;
    let replaced = snapshot.expectations.get(&group.key).map(|expected| &expected.replaces);
    let is_leaving = |machine: &&Machine| machine.head.deleting || replaced.is_some_and(|uids| uids.contains(&machine.head.uid));
    let machines = snapshot.machines_of(&group.key);
    if let Some(machine) = machines.clone().find(is_leaving) {
        return pending(&machine.head.id, "it to be gone", "it still there");
    }
    let lacks_node = |machine: &&Machine| machine.node.is_none() && !(machine.is_server() && snapshot.servers_lack_nodes());
    if let Some(machine) = machines.clone().find(lacks_node) {
        return pending(&machine.head.id, "a NodeRef", "none");
    }
    match (machines.count(), snapshot.wanted(group).replicas.unwrap_or(1)) {
        (count, wanted) if count != wanted && group.template.is_some() => pending(&group.head.id, counted(wanted, "Machine"), count),
        _ => Ok(()),
    }
}
