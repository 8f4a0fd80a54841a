//! Invariants judged at the moment a Machine is created or starts deleting, or a Node goes.
//!
//! Each is called before the snapshot takes in the change. What the object's own watch shows is fixed at
//! that moment. What other watches show may still arrive, so it is weighed in the review.

use super::{Moment, Ruling, Scene};
use crate::{
    checks::history::{GroupPast, Terms},
    model::{Check, Group, GroupKey, Machine, Mismatch, Node, Snapshot, counted},
};

/// Whether it is doing its job. One that is not counts against no budget.
pub fn is_healthy(snapshot: &Snapshot, machine: &Machine) -> bool {
    let doubted = |name| machine.head.condition(name).is_some_and(|condition| condition.status != "True");
    let has_joined = machine.node.is_some() || (machine.is_server() && snapshot.servers_lack_nodes());
    has_joined
        && !machine.is_condemned()
        && !["Ready", "NodeReady", "NodeHealthy"].into_iter().any(doubted)
        && snapshot.node_of(machine).is_none_or(Node::is_ready)
}

fn group_of<'a>(scene: Scene<'a>, machine: &Machine) -> Option<(&'a Group, &'a GroupPast)> {
    let key = machine.group.as_ref()?;
    Some((scene.snapshot.groups.get(key).filter(|group| !group.head.deleting)?, scene.history.groups.get(key)?))
}

/// A review that weighs the group's present spec, and excuses everything once the group is going.
fn against_spec(
    key: &GroupKey,
    rule: impl Fn(Scene, &Group) -> Ruling + Send + 'static,
) -> Box<dyn Fn(Scene) -> Ruling + Send> {
    let key = key.clone();
    Box::new(move |scene| match scene.snapshot.groups.get(&key) {
        Some(group) if !group.head.deleting => rule(scene, group),
        _ => Ruling::Excused,
    })
}

fn staying(snapshot: &Snapshot, group: &Group) -> usize {
    snapshot.machines_of(&group.key).filter(|machine| !machine.head.deleting).count()
}

/// Whether a Machine created now takes the place of another.
pub fn is_replacement(scene: Scene, machine: &Machine) -> bool {
    group_of(scene, machine).is_some_and(|(group, past)| {
        past.has_lost_a_machine || staying(scene.snapshot, group) >= Terms::of(group).replicas
    })
}

pub fn machine_created(scene: Scene, t: f64, machine: &Machine) -> Option<Moment> {
    let (group, past) = group_of(scene, machine)?;
    // Control planes wait for a leaving server to be gone. MachineDeployments need not.
    let is_counted = |other: &&Machine| match other.head.deleting {
        true => other.is_server() && scene.history.lives.get(other.head.name()).is_some_and(|life| life.left_healthy),
        false => !other.is_condemned(),
    };
    let count = scene.snapshot.machines_of(&group.key).filter(is_counted).count() + 1;
    let ceiling = past.ceiling;
    let most =
        move |terms: &Terms| terms.budget.map_or(usize::MAX, |budget| terms.replicas.max(ceiling) + budget.surge);
    let terms = Terms::of(group);
    if past.recent_terms(t - scene.limits.grace.as_secs_f64()).chain([&terms]).any(|terms| count <= most(terms)) {
        return None;
    }
    let surge = terms.budget?.surge;
    let expected =
        format!("at most {} ({} and a surge of {surge})", counted(most(&terms), "Machine"), most(&terms) - surge);
    let mismatch = Mismatch::new(&group.head.id, expected, format!("{count} once {} was created", machine.head.id));
    let review = against_spec(&group.key, move |_, group| match count <= most(&Terms::of(group)) {
        true => Ruling::Excused,
        false => Ruling::Stands,
    });
    Some(Moment { check: Check::Surge, mismatch, reads_workload: false, review })
}

/// `machine` is healthy, and as it was before its deletion began.
pub fn machine_leaving(scene: Scene, t: f64, machine: &Machine) -> impl Iterator<Item = Moment> + use<> {
    [second_server(scene, machine), unavailability(scene, t, machine), needless_replacement(scene, t, machine)]
        .into_iter()
        .flatten()
}

fn second_server(scene: Scene, machine: &Machine) -> Option<Moment> {
    let (group, _) = group_of(scene, machine).filter(|_| machine.is_server())?;
    let left_healthy =
        |other: &&Machine| scene.history.lives.get(other.head.name()).is_some_and(|life| life.left_healthy);
    let first = scene.snapshot.servers().find(left_healthy)?;
    let mismatch =
        Mismatch::new(&machine.head.id, format!("it to stay until {} is gone", first.head.id), "both deleting");
    Some(Moment {
        check: Check::OneAtATime,
        mismatch,
        reads_workload: false,
        review: against_spec(&group.key, |_, _| Ruling::Stands),
    })
}

fn unavailability(scene: Scene, t: f64, machine: &Machine) -> Option<Moment> {
    let (group, past) = group_of(scene, machine)?;
    if machine.is_server() && scene.snapshot.servers_lack_nodes() {
        return None;
    }
    // A controller counts a peer only once the Machine itself shows a Node. That a worker's Node is
    // ready may reach us later. A server can serve before its Node is, while the CNI starts.
    let (mut available, mut joined) = (0, Vec::new());
    for peer in scene.snapshot.machines_of(&group.key).filter(|m| !m.head.deleting && m.head.id != machine.head.id) {
        let has_served = scene.history.lives.get(peer.head.name()).is_some_and(|life| life.served);
        let needs_no_proof = peer.is_server() || has_served || !scene.snapshot.nodes_observed();
        match peer.node.is_some() {
            _ if peer.is_condemned() || peer.reports_ready_node() => available += 1,
            true if needs_no_proof => available += 1,
            true => joined.push(peer.head.name().to_owned()),
            false => {}
        }
    }
    let floor = past.floor;
    let fewest =
        move |terms: &Terms| terms.budget.map_or(0, |b| terms.replicas.min(floor).saturating_sub(b.unavailable));
    let terms = Terms::of(group);
    if past.recent_terms(t - scene.limits.grace.as_secs_f64()).chain([&terms]).any(|terms| available >= fewest(terms)) {
        return None;
    }
    let expected = format!("at least {} available", counted(fewest(&terms), "Machine"));
    let mismatch =
        Mismatch::new(&group.head.id, expected, format!("{available} once {} began deleting", machine.head.id));
    let (surging, reads_workload) = (staying(scene.snapshot, group) > past.ceiling, !joined.is_empty());
    let machine = machine.clone();
    let review = against_spec(&group.key, move |scene, group| {
        let proven =
            joined.iter().filter(|name| scene.history.lives.get(*name).is_some_and(|life| life.served)).count();
        match available + proven >= fewest(&Terms::of(group)) {
            true => Ruling::Excused,
            // The budget binds rollouts, not a person who deletes a Machine.
            false if surging || is_outdated(scene.snapshot, group, &machine) => Ruling::Stands,
            false => Ruling::Unproven,
        }
    });
    Some(Moment { check: Check::Unavailability, mismatch, reads_workload, review })
}

fn has_other_version(terms: &Terms, machine: &Machine) -> bool {
    terms.version.as_ref().zip(machine.version.as_ref()).is_some_and(|(wanted, own)| wanted.with_v() != own.with_v())
}

fn is_outdated(snapshot: &Snapshot, group: &Group, machine: &Machine) -> bool {
    has_other_version(&Terms::of(group), machine)
        || is_to_be_replaced(snapshot, group, machine)
        || machine.head.is_false("UpToDate")
}

fn is_to_be_replaced(snapshot: &Snapshot, group: &Group, machine: &Machine) -> bool {
    snapshot.expectations.get(&group.key).is_some_and(|expected| expected.replaces.contains(&machine.head.uid))
}

fn needless_replacement(scene: Scene, t: f64, machine: &Machine) -> Option<Moment> {
    let (group, past) = group_of(scene, machine)?;
    let born = scene.history.lives.get(machine.head.name())?.born_as_replacement?;
    let (grace, replicas) = (scene.limits.grace.as_secs_f64(), Terms::of(group).replicas);
    // Otherwise it may be a person who deletes it.
    let is_rolled = staying(scene.snapshot, group) > replicas || machine.head.is_false("UpToDate");
    if !is_rolled
        || past.ceiling > replicas
        || past.recent_terms(t - grace).any(|terms| has_other_version(terms, machine))
    {
        return None;
    }
    let mismatch =
        Mismatch::new(&machine.head.id, "this healthy, up-to-date replacement to stay", "it replaced in turn");
    let machine = machine.clone();
    let review = against_spec(&group.key, move |scene, group| {
        let (terms, past) = (Terms::of(group), &scene.history.groups[&group.key]);
        let has_cause = terms.replicas < replicas
            || has_other_version(&terms, &machine)
            || is_to_be_replaced(scene.snapshot, group, &machine)
            || past.changed_at.is_some_and(|at| at > born + grace)
            || past.changed_unversioned_at.is_some_and(|at| at >= born - grace)
            || group.rollout_after.as_ref().is_some_and(|after| *after >= machine.head.created);
        if has_cause { Ruling::Excused } else { Ruling::Stands }
    });
    Some(Moment { check: Check::ReplacementKept, mismatch, reads_workload: false, review })
}

pub fn node_removed(scene: Scene, node: &Node) -> Option<Moment> {
    let name = node.head.name();
    let machine = scene.snapshot.machine_of(name).or(scene.history.departed.get(name))?;
    if machine.skips_drain() || machine.is_condemned() {
        return None;
    }
    let pods: Vec<String> = match machine.may_leave_pods {
        true => Vec::new(),
        false => scene.snapshot.to_evict(name, Some(machine)).map(|pod| pod.head.name().into()).collect(),
    };
    let cordoned = node.cordoned || scene.snapshot.nodes.get(name).is_some_and(|last| last.cordoned);
    let seen = match (cordoned, pods.first()) {
        (true, None) => return None,
        (true, Some(pod)) => format!("it go with Pod {pod} on it"),
        (false, Some(pod)) => format!("it go uncordoned, with Pod {pod} on it"),
        (false, None) => "it go uncordoned".to_owned(),
    };
    let mismatch = Mismatch::new(&node.head.id, "it to be cordoned and drained before it goes", seen);
    let (machine, node) = (machine.head.name().to_owned(), Some(name.to_owned()));
    let review = move |Scene { snapshot, .. }: Scene| {
        // A StatefulSet's pod comes back elsewhere under the same name.
        let still_there =
            |pod: &String| snapshot.pods.get(pod).is_some_and(|pod| pod.is_evictable() && pod.node == node);
        match snapshot.machines.get(&machine) {
            _ if cordoned && !pods.iter().any(still_there) => Ruling::Excused,
            Some(machine) if machine.is_condemned() => Ruling::Excused,
            // A person or a cloud controller removed it, not the Machine's deletion.
            Some(machine) if !machine.head.deleting => Ruling::Unproven,
            _ => Ruling::Stands,
        }
    };
    Some(Moment { check: Check::Drain, mismatch, reads_workload: cordoned, review: Box::new(review) })
}
