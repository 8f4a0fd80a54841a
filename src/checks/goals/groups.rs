//! Whether the infrastructure, the control plane and the workers have reached their spec.

use std::collections::BTreeMap;

use super::{Rigor, Unmet, Verdict, cluster_id, pending, the_control_plane, watching};
use crate::model::{Group, GroupKey, Machine, ObjectId, Side, Snapshot, counted};

pub fn infrastructure(snapshot: &Snapshot) -> Verdict {
    match &snapshot.cluster {
        None => pending(&cluster_id(snapshot), "it to exist", "no such object"),
        Some(cluster) if cluster.head.deleting => pending(&cluster.head.id, "it to stay", "it being deleted"),
        Some(cluster) if cluster.infrastructure_ready => Ok("provisioned".into()),
        Some(cluster) => {
            let awaited = cluster
                .infrastructure
                .as_ref()
                .map_or("no infrastructureRef".into(), |reference| format!("it waiting for {}", reference.id()));
            pending(&cluster.head.id, "its infrastructure to be provisioned", awaited)
        }
    }
}

pub fn control_plane(snapshot: &Snapshot, rigor: Rigor) -> Verdict {
    let plane = the_control_plane(snapshot)?;
    let count = reached_spec(snapshot, plane, rigor)?;
    no_stray_node(snapshot, true)?;
    let initialized = plane.claims.initialized || plane.claims.ready == Some(true);
    if rigor == Rigor::WithStatus || plane.template.is_none() {
        if !initialized || plane.claims.ready == Some(false) {
            return pending(&plane.head.id, "its status to say ready", "that it does not");
        }
        if let Some(available) = plane.head.condition("Available").filter(|condition| condition.status != "True") {
            return pending(&plane.head.id, "it to be available", available);
        }
    }
    Ok(format!("{} ready", counted(count, "Machine")))
}

pub fn workers(snapshot: &Snapshot, rigor: Rigor) -> Verdict {
    let absent = |name: &str| pending(&ObjectId::new("MachineDeployment", name), "it to exist", "no such object");
    for key in snapshot.expectations.keys().filter(|key| !snapshot.groups.contains_key(key)) {
        if let GroupKey::Workers(name) = key {
            return absent(name);
        }
    }
    if let Some(topology) = snapshot.cluster.as_ref().and_then(|cluster| cluster.topology.as_ref()) {
        let generated: Vec<_> =
            snapshot.workers().filter_map(|group| topology.entry(group)).map(|(at, _)| at).collect();
        if let Some((_, entry)) = topology.workers.iter().enumerate().find(|(at, _)| !generated.contains(at)) {
            return absent(&entry.name);
        }
    }
    let count = snapshot.workers().map(|group| reached_spec(snapshot, group, rigor)).sum::<Result<usize, _>>()?;
    no_stray_node(snapshot, false)?;
    Ok(format!("{} ready", counted(count, "Machine")))
}

pub fn control_plane_exists(snapshot: &Snapshot) -> Verdict {
    watching(snapshot, Side::Management)?;
    if snapshot.cluster.is_none() {
        return infrastructure(snapshot);
    }
    Ok(the_control_plane(snapshot)?.head.id.to_string())
}

/// One server that is staying has a NodeRef, and that Node exists.
pub fn first_node_ref(snapshot: &Snapshot) -> Verdict {
    let plane = the_control_plane(snapshot)?;
    let verdicts: Vec<_> = staying_servers(snapshot).map(|machine| joined(snapshot, machine)).collect();
    match verdicts.iter().find(|verdict| verdict.is_ok()).or(verdicts.first()) {
        Some(verdict) => verdict.clone().map(str::to_owned),
        None => pending(&plane.head.id, "a Machine", "none"),
    }
}

/// As many servers as the spec asks for have NodeRefs to distinct, existing Nodes.
pub fn all_node_refs(snapshot: &Snapshot) -> Verdict {
    let plane = the_control_plane(snapshot)?;
    let servers: Vec<_> = staying_servers(snapshot).collect();
    servers.iter().try_for_each(|machine| joined(snapshot, machine).map(drop))?;
    distinct_nodes(&servers)?;
    right_count(snapshot, plane, servers.len())?;
    Ok(counted(servers.len(), "NodeRef"))
}

fn staying_servers(snapshot: &Snapshot) -> impl Iterator<Item = &Machine> {
    snapshot.servers().filter(|machine| !machine.head.deleting)
}

/// The number of Machines of a group that has reached its spec. The likeliest obstacle is looked for first.
fn reached_spec(snapshot: &Snapshot, group: &Group, rigor: Rigor) -> Result<usize, Unmet> {
    spec_arrived(snapshot, group)?;
    let machines: Vec<_> = snapshot.machines_of(&group.key).collect();
    let has_machines = group.template.is_some();
    if has_machines {
        if let Some(leaving) = machines.iter().find(|machine| machine.head.deleting) {
            return pending(&leaving.head.id, "it to be gone", "it still deleting");
        }
        machines.iter().try_for_each(|machine| serving(snapshot, machine))?;
        machines.iter().try_for_each(|machine| up_to_date(snapshot, group, machine))?;
        distinct_nodes(&machines)?;
        right_count(snapshot, group, machines.len())?;
    }
    status_agrees(group, has_machines.then_some(machines.len()), rigor)?;
    Ok(machines.len())
}

/// What we see of the group reflects our last patch.
pub fn patch_seen(snapshot: &Snapshot, group: &Group) -> Result<(), Unmet> {
    let wanted = snapshot.wanted(group);
    let patched = snapshot.expectations.get(&group.key).map_or(0, |expectation| expectation.generation);
    if wanted.owner.generation < patched {
        return pending(&wanted.owner.id, format!("generation {patched}"), wanted.owner.generation);
    }
    Ok(())
}

/// Our patch is seen, and a topology has been handed down.
fn spec_arrived(snapshot: &Snapshot, group: &Group) -> Result<(), Unmet> {
    patch_seen(snapshot, group)?;
    let wanted = snapshot.wanted(group);
    if let (Some(wanted), Some(own)) = (wanted.version, &group.version)
        && !wanted.matches(own)
    {
        return pending(&group.head.id, format!("the topology's version {wanted}"), own);
    }
    if wanted.replicas != group.replicas {
        let (wanted, own) = (wanted.replicas.unwrap_or(0), group.replicas.unwrap_or(0));
        return pending(&group.head.id, format!("the topology's {wanted} replicas"), own);
    }
    Ok(())
}

fn joined<'a>(snapshot: &Snapshot, machine: &'a Machine) -> Result<&'a str, Unmet> {
    let Some(name) = &machine.node else {
        let phase = if machine.phase.is_empty() { "no phase yet".into() } else { format!("phase {}", machine.phase) };
        return pending(&machine.head.id, "a NodeRef", format!("none ({phase})"));
    };
    watching(snapshot, Side::Workload)?;
    match snapshot.nodes.get(name) {
        Some(_) => Ok(name),
        None => pending(&machine.head.id, format!("its Node {name}"), "no such Node"),
    }
}

pub fn serving(snapshot: &Snapshot, machine: &Machine) -> Result<(), Unmet> {
    if machine.is_server() && snapshot.servers_lack_nodes() {
        return match machine.phase.as_str() {
            "Provisioned" | "Running" => Ok(()),
            phase => pending(&machine.head.id, "it to be provisioned", format!("phase {phase}")),
        };
    }
    let node = &snapshot.nodes[joined(snapshot, machine)?];
    match node.head.condition("Ready") {
        _ if node.is_ready() => Ok(()),
        Some(condition) => pending(&node.head.id, "it to be Ready", condition),
        None => pending(&node.head.id, "it to be Ready", "no such condition"),
    }
}

fn up_to_date(snapshot: &Snapshot, group: &Group, machine: &Machine) -> Result<(), Unmet> {
    let id = &machine.head.id;
    if let (Some(wanted), Some(own), false) = (&group.version, &machine.version, group.in_place)
        && !wanted.matches(own)
    {
        return pending(id, format!("it to give way to one at {wanted}"), format!("it still there at {own}"));
    }
    if snapshot.expectations.get(&group.key).is_some_and(|expected| expected.replaces.contains(&machine.head.uid)) {
        return pending(id, "it to be replaced", "it still there");
    }
    match machine.head.condition("UpToDate") {
        _ if machine.is_updating_in_place() => pending(id, "its update to finish", "it still updating"),
        Some(condition) if condition.status == "False" => pending(id, "it to be up to date", condition),
        _ => Ok(()),
    }
}

fn distinct_nodes(machines: &[&Machine]) -> Result<(), Unmet> {
    let mut holders = BTreeMap::new();
    for machine in machines {
        if let Some(node) = &machine.node
            && let Some(other) = holders.insert(node, &machine.head.id)
        {
            return pending(&machine.head.id, "a Node of its own", format!("{node}, which {other} has too"));
        }
    }
    Ok(())
}

fn right_count(snapshot: &Snapshot, group: &Group, count: usize) -> Result<(), Unmet> {
    let desired = snapshot.wanted(group).replicas.unwrap_or(1);
    // A control plane of no Machines is never ready, even where its webhook admits one.
    let desired = if group.key == GroupKey::ControlPlane { desired.max(1) } else { desired };
    if count == desired { Ok(()) } else { pending(&group.head.id, counted(desired, "Machine"), count) }
}

fn status_agrees(group: &Group, machines: Option<usize>, rigor: Rigor) -> Result<(), Unmet> {
    let (id, claims) = (&group.head.id, &group.claims);
    if !group.status_is_current() {
        let observed = claims.observed_generation.unwrap_or(0);
        return pending(
            id,
            format!("a status for generation {}", group.head.generation),
            format!("one for {observed}"),
        );
    }
    // Where no Machine shows the version, only status can.
    let needs_version = rigor == Rigor::WithStatus || group.in_place || machines.is_none();
    if let (Some(wanted), Some(claimed), true) = (&group.version, &claims.version, needs_version)
        && !wanted.matches(claimed)
    {
        return pending(id, format!("status.version {wanted}"), claimed);
    }
    let Some(count) = machines else { return Ok(()) };
    // v1beta1 leaves out a counter that is zero, but a kind that we do not know may lack it altogether.
    let is_stranger = group.key == GroupKey::ControlPlane && group.kind().name.is_empty();
    let updated = claims.updated_replicas.unwrap_or(if is_stranger { count } else { 0 });
    let agrees = match rigor {
        Rigor::WithStatus => [claims.replicas, claims.ready_replicas, updated] == [count; 3],
        Rigor::FactsOnly => updated >= count,
    };
    if agrees {
        return Ok(());
    }
    let seen = format!("{} replicas, {} ready, {updated} up to date", claims.replicas, claims.ready_replicas);
    pending(id, format!("its status to count {count} of each"), seen)
}

/// Nodes that Cluster API never claimed, such as those of a MachinePool without Machines, are left alone.
fn no_stray_node(snapshot: &Snapshot, servers: bool) -> Result<(), Unmet> {
    let stray = snapshot.nodes.values().filter(|node| node.is_server() == servers).find(|node| {
        let was_claimed = node.head.annotations.contains_key("cluster.x-k8s.io/machine");
        (was_claimed || (servers && !snapshot.servers_lack_nodes())) && snapshot.machine_of(node.head.name()).is_none()
    });
    stray.map_or(Ok(()), |node| pending(&node.head.id, "a Machine for it", "none"))
}
