//! Whether nothing is left of a deleted cluster.

use super::{Verdict, not_observable, pending};
use crate::model::{Delivery, DrainRule, Head, ObjectId, RUN_LABEL, Side, Snapshot};

pub fn deletion(snapshot: &Snapshot) -> Verdict {
    let remains = |head: &&Head| !snapshot.dependents.contains_key(&head.id) || goes_with_cluster(snapshot, head);
    // What we created and no controller adopted is ours to delete, once the rest has gone.
    let is_unadopted = |head: &Head| {
        snapshot.cluster.is_none() && head.label(RUN_LABEL).is_some() && head.owners.is_empty() && !head.deleting
    };
    // What is already deleting holds up what is not yet, and Machines hold up the rest.
    let left = || snapshot.management_heads().filter(remains).filter(|head| !is_unadopted(head));
    if let Some(head) = left().find(|head| head.deleting).or_else(|| left().next()) {
        let seen = if head.deleting { "it still deleting" } else { "it still there, and not being deleted" };
        return pending(&head.id, "it to be gone", seen);
    }
    let belongs_to_cluster = |kind: &str| !matches!(kind, "Event" | DrainRule::KIND);
    let mut watches = snapshot
        .sources
        .iter()
        .filter(|(source, _)| source.side == Side::Management && belongs_to_cluster(&source.kind));
    match watches.find(|(_, delivery)| **delivery != Delivery::Current) {
        Some((source, delivery)) => {
            let seen = if let Delivery::Broken(reason) = delivery { reason } else { "no answer yet" };
            not_observable(
                &ObjectId::new("API of", "the management cluster"),
                format!("a list of {}", source.kind),
                seen,
            )
        }
        None => Ok("nothing is left".into()),
    }
}

fn goes_with_cluster(snapshot: &Snapshot, head: &Head) -> bool {
    let kind = &head.id.kind;
    if kind == "Secret" {
        // Garbage collection takes these after the Cluster, when another's recording may have ended. A
        // Secret with no such owner is the user's own.
        let parts = ["Cluster", "Machine", "ControlPlane", "Config"];
        return snapshot.sampled && head.owners.iter().any(|owner| parts.iter().any(|part| owner.kind.ends_with(part)));
    }
    // Our own traces hold only the cluster's objects. Others may hold templates and classes too.
    snapshot.sampled || kind == "MachineSet" || kind.ends_with("Cluster") || head.is_owned_by("Machine")
}
