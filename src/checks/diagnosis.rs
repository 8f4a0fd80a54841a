//! Says why a finding stands: the likeliest cause, then the chain from the Cluster down to what blocks.

use super::{
    goals::{self, Rigor},
    invariants::Scene,
    traps,
};
use crate::model::{Check, Condition, Finding, Head, Machine, ObjectId, Pod, Snapshot, counted};

const MOST_LINES: usize = 20;

/// Conditions that are false when all is well.
const NEGATIVE: [&str; 8] =
    ["Paused", "Deleting", "RollingOut", "ScalingUp", "ScalingDown", "Remediating", "Updating", "NetworkUnavailable"];

/// Conditions that only sum up others.
const SUMMARIES: [&str; 2] = ["Ready", "Available"];

pub fn diagnose(scene: Scene, finding: &Finding) -> Vec<String> {
    let snapshot = scene.snapshot;
    // For a crashed controller, the chain shows what the cluster was left waiting for.
    let awaited = || goals::settled(snapshot, Rigor::WithStatus).into_iter().find_map(|(_, verdict)| verdict.err());
    let awaited = (finding.check == Check::Controllers).then(awaited).flatten();
    let subject = awaited.as_ref().map_or(&finding.object, |unmet| &unmet.mismatch().object);
    let mut chain = ancestors(snapshot, subject);
    chain.push(subject.clone());
    let mut holder = None;
    // A violation is its own cause. Only what is awaited has something below it that blocks.
    while let Some((cause, next)) =
        chain.last().filter(|_| is_awaited(&finding.check) || awaited.is_some()).and_then(|id| blocker(snapshot, id))
    {
        holder = cause.or(holder);
        match next.filter(|next| !chain.contains(next)) {
            Some(next) => chain.push(next),
            None => break,
        }
    }
    let traps = traps::certain(scene);
    let mut lines: Vec<String> = match is_awaited(&finding.check) {
        true => traps.into_iter().chain(holder).chain([finding.to_string()]).collect(),
        false => [finding.to_string()].into_iter().chain(traps).collect(),
    };
    lines.extend(traps::old_etcd(scene));
    lines.truncate(MOST_LINES - chain.len().min(MOST_LINES));
    // The deepest objects get their details first.
    let mut room = MOST_LINES.saturating_sub(lines.len() + chain.len());
    let mut links = Vec::new();
    for (depth, id) in chain.iter().enumerate().rev() {
        let indent = "  ".repeat(depth);
        let details = details(snapshot, id).into_iter().take(room.min(4)).map(|line| format!("{indent}  - {line}"));
        let link: Vec<_> = [format!("{indent}{id}{}", summary(snapshot, id))].into_iter().chain(details).collect();
        room -= link.len() - 1;
        links.push(link);
    }
    lines.extend(links.into_iter().rev().flatten());
    lines
}

fn is_awaited(check: &Check) -> bool {
    matches!(check, Check::Infrastructure | Check::ControlPlane | Check::Workers | Check::Deletion | Check::EtcdMembers)
}

/// The objects above this one, from the Cluster down.
fn ancestors(snapshot: &Snapshot, id: &ObjectId) -> Vec<ObjectId> {
    let parent = |id: &ObjectId| -> Option<ObjectId> {
        let head = match id.kind.as_str() {
            "Cluster" => return None,
            "Machine" => {
                snapshot.machines.get(&id.name).and_then(|m| snapshot.groups.get(m.group.as_ref()?)).map(|g| &g.head)
            }
            "Node" => snapshot.machine_of(&id.name).map(|machine| &machine.head),
            "etcd member" => snapshot.control_plane().map(|plane| &plane.head),
            "Pod" => snapshot.pods.get(&id.name).and_then(|pod| {
                snapshot.rollouts.values().find(|rollout| rollout.selector.selects(&rollout.head, pod)).map(|r| &r.head)
            }),
            _ => None,
        };
        head.or(snapshot.cluster.as_ref().map(|cluster| &cluster.head)).map(|head| head.id.clone())
    };
    let mut chain: Vec<_> = std::iter::successors(parent(id), parent).collect();
    chain.reverse();
    chain
}

/// What holds this object up, and the object below it to look at next.
fn blocker(snapshot: &Snapshot, id: &ObjectId) -> Option<(Option<String>, Option<ObjectId>)> {
    let head = snapshot.head(id)?;
    if let Some(machine) = snapshot.machines.get(&id.name).filter(|_| id.kind == "Machine") {
        return Some(if head.deleting {
            deleting_machine(snapshot, machine)
        } else {
            staying_machine(snapshot, machine)
        });
    }
    if head.deleting && !head.finalizers.is_empty() && id.kind != "Pod" {
        return Some((Some(format!("{id} is held by its finalizer {}", head.finalizers.join(", "))), None));
    }
    if let Some(cluster) =
        snapshot.cluster.as_ref().filter(|cluster| cluster.head.id == *id && !cluster.infrastructure_ready)
    {
        let infrastructure = cluster.infrastructure.as_ref()?.id();
        return Some((
            Some(format!("{id} waits for its infrastructure: {infrastructure} is not provisioned")),
            Some(infrastructure),
        ));
    }
    if snapshot.groups.values().any(|group| group.head.id == *id) {
        return Some((blocked_scaling(snapshot, head), None));
    }
    let complaint = complaints(head).into_iter().next().filter(|_| id.kind != "Pod");
    let cause = head.failure.clone().or(complaint.map(Condition::to_string));
    // A Cluster's or a Node's conditions mostly repeat the finding.
    Some((cause.filter(|_| snapshot.dependents.contains_key(id)).map(|cause| format!("{id} reports: {cause}")), None))
}

/// A controller's own word on why it makes or removes no Machine, from a group or one of its MachineSets.
fn blocked_scaling(snapshot: &Snapshot, group: &Head) -> Option<String> {
    let sets = snapshot.dependents.values().filter(|set| set.owners.contains(&group.id));
    [group].into_iter().chain(sets).find_map(|head| {
        let says_why =
            |condition: &&Condition| condition.message.contains("blocked") || condition.reason.contains("Preflight");
        Some(format!("{} reports: {}", head.id, complaints(head).into_iter().find(says_why)?))
    })
}

fn staying_machine(snapshot: &Snapshot, machine: &Machine) -> (Option<String>, Option<ObjectId>) {
    let (id, head) = (&machine.head.id, &machine.head);
    if snapshot.node_of(machine).is_some() || machine.node.is_some() {
        let peers: Vec<_> = machine.group.iter().flat_map(|key| snapshot.machines_of(key)).collect();
        let all_ready =
            peers.iter().all(|peer| !peer.head.deleting && snapshot.node_of(peer).is_some_and(|n| n.is_ready()));
        let idle = format!("{id} and its peers are all ready, yet the provider replaces none");
        let group = machine.group.as_ref().and_then(|key| snapshot.groups.get(key));
        return (group.and_then(|group| blocked_scaling(snapshot, &group.head)).or(all_ready.then_some(idle)), None);
    }
    let (stage, below) = if head.is_false("BootstrapConfigReady") || head.is_false("BootstrapReady") {
        ("waits for its bootstrap data", &machine.bootstrap)
    } else if machine.provider_id.is_none() {
        ("waits for its infrastructure", &machine.infrastructure)
    } else {
        ("is provisioned, but no Node with its provider ID has joined; is a cloud controller missing?", &None)
    };
    (Some(format!("{id} {stage}")), below.as_ref().map(|reference| reference.id()))
}

fn deleting_machine(snapshot: &Snapshot, machine: &Machine) -> (Option<String>, Option<ObjectId>) {
    let id = &machine.head.id;
    let hook = |stage: &str| {
        machine
            .deletion_hooks()
            .find(|hook| hook.starts_with(stage))
            .map(|hook| format!("{id} is held by the hook {hook}"))
    };
    // Nothing is drained once the Cluster is going.
    let drains = !machine.skips_drain() && snapshot.cluster.as_ref().is_some_and(|cluster| !cluster.head.deleting);
    let pod =
        machine.node.as_ref().filter(|_| drains).and_then(|node| snapshot.drain_awaits(node, Some(machine)).next());
    if let Some(cause) = hook("pre-drain") {
        (Some(cause), None)
    } else if let Some(pod) = pod {
        (
            Some(format!("the drain of {id} is held by {}{}", pod.head.id, why_it_stays(snapshot, pod))),
            Some(pod.head.id.clone()),
        )
    } else if let Some(cause) = hook("pre-terminate") {
        (Some(cause), None)
    } else {
        let below = [&machine.infrastructure, &machine.bootstrap].into_iter().flatten().map(|reference| reference.id());
        let cause = format!("{id} is held by its finalizer {}", machine.head.finalizers.join(", "));
        (Some(cause), below.into_iter().find(|below| snapshot.dependents.contains_key(below)))
    }
}

fn why_it_stays(snapshot: &Snapshot, pod: &Pod) -> String {
    let mut budgets = snapshot.disruption_budgets.values();
    let node = pod.node.as_ref().and_then(|node| snapshot.nodes.get(node));
    match budgets.find(|budget| !budget.allows_eviction && budget.selector.selects(&budget.head, pod)) {
        Some(budget) if !pod.head.deleting => format!(": {} allows no disruption", budget.head.id),
        _ if !pod.head.finalizers.is_empty() => format!(", which has the finalizer {}", pod.head.finalizers.join(", ")),
        _ if node.is_some_and(|node| !node.is_ready()) => ", whose Node is not ready".to_owned(),
        _ => String::new(),
    }
}

fn summary(snapshot: &Snapshot, id: &ObjectId) -> String {
    let Some(head) = snapshot.head(id) else { return String::new() };
    let group = snapshot.groups.values().find(|group| group.head.id == *id);
    let state = match (id.kind.as_str(), group) {
        ("Machine", _) => snapshot.machines[&id.name].phase.clone(),
        ("Pod", _) => snapshot.pods[&id.name].state(),
        ("Node", _) if snapshot.nodes[&id.name].cordoned => "cordoned".to_owned(),
        (_, Some(group)) => {
            let (count, wanted) = (snapshot.machines_of(&group.key).count(), group.replicas.unwrap_or(1));
            format!(
                "{}, {wanted} wanted, {} ready by its status",
                counted(count, "Machine"),
                group.claims.ready_replicas
            )
        }
        _ if head.deleting => "deleting".to_owned(),
        _ => String::new(),
    };
    if state.is_empty() { state } else { format!(" ({})", crate::model::one_line(&state)) }
}

fn details(snapshot: &Snapshot, id: &ObjectId) -> Vec<String> {
    let Some(head) = snapshot.head(id) else { return Vec::new() };
    let warning = snapshot.warnings.get(id).map(|warning| format!("warning {}", warning.text));
    let conditions = complaints(head).into_iter().take(3).map(Condition::to_string);
    head.failure.clone().into_iter().chain(warning).chain(conditions).collect()
}

/// The conditions that are not as they are at rest, specific ones first.
fn complaints(head: &Head) -> Vec<&Condition> {
    let at_rest = |condition: &Condition| match NEGATIVE.contains(&&*condition.r#type)
        || condition.r#type.ends_with("Pressure")
    {
        true => condition.status != "True",
        false => condition.status == "True",
    };
    let mut complaints: Vec<_> = head.conditions.iter().filter(|condition| !at_rest(condition)).collect();
    complaints
        .sort_by_key(|c| (SUMMARIES.contains(&&*c.r#type), c.status == "Unknown", c.r#type != "InfrastructureReady"));
    complaints
}
