//! The little of the past that invariants need. Its size follows the cluster's, not the trace's.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::model::{Budget, Group, GroupKey, Machine, Snapshot, Version};

#[derive(Default)]
pub struct History {
    /// By Machine name.
    pub lives: BTreeMap<String, Life>,
    pub groups: BTreeMap<GroupKey, GroupPast>,
    /// Removed Machines whose Node is still there, by that Node's name.
    pub departed: BTreeMap<String, Machine>,
    /// The IDs of etcd members that have had a Machine.
    pub claimed_members: BTreeSet<String>,
    pub lowest_etcd: Option<Version>,
    pub lowest_server: Option<Version>,
}

#[derive(Default)]
pub struct Life {
    /// When it was seen to be created in place of another.
    pub born_as_replacement: Option<f64>,
    /// Its Node has been ready.
    pub served: bool,
    /// Its kubelet has run the version in its spec, or it is updated in place. A difference is then no fault.
    pub version_may_differ: bool,
    /// It was seen to start deleting while healthy.
    pub left_healthy: bool,
    pub was_member: bool,
}

/// The parts of a spec that budgets depend on.
#[derive(Clone, Debug, PartialEq)]
pub struct Terms {
    pub replicas: usize,
    pub budget: Option<Budget>,
    pub version: Option<Version>,
}

impl Terms {
    pub fn of(group: &Group) -> Self {
        Self { replicas: group.replicas.unwrap_or(1), budget: group.budget, version: group.version.clone() }
    }
}

#[derive(Default)]
pub struct GroupPast {
    pub first_seen: f64,
    /// Terms that were replaced within the grace period, and when.
    superseded: VecDeque<(f64, Terms)>,
    /// The most replicas asked for since the group last had no more than it should.
    pub ceiling: usize,
    /// The fewest replicas asked for since the group last had as many as it should.
    pub floor: usize,
    /// When anything but `replicas` last changed.
    pub changed_at: Option<f64>,
    /// The same, for changes that a Machine's version does not reveal.
    pub changed_unversioned_at: Option<f64>,
    /// The most ready Machines that it has had, or claimed when first seen.
    pub most_ready: usize,
    pub has_lost_a_machine: bool,
    /// For traces without steps: the template of each Machine that a change of template outdated.
    outdated: BTreeMap<String, String>,
}

impl GroupPast {
    /// The terms that a controller may still be acting on.
    pub fn recent_terms(&self, since: f64) -> impl Iterator<Item = &Terms> {
        self.superseded.iter().filter(move |(at, _)| *at >= since).map(|(_, terms)| terms)
    }

    /// The UIDs of Machines that were made from another template than the present one.
    pub fn outdated_by(&self, template: Option<&str>) -> BTreeSet<String> {
        self.outdated.iter().filter(|(_, own)| Some(own.as_str()) != template).map(|(uid, _)| uid.clone()).collect()
    }
}

impl History {
    pub fn lives_in<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = (&'a Machine, &'a Life)> + Clone {
        snapshot.machines.iter().filter_map(|(name, machine)| Some((machine, self.lives.get(name)?)))
    }

    /// Call before the snapshot takes in `new`. Returns whether its spec changed.
    pub fn spec_seen(&mut self, t: f64, grace: f64, snapshot: &Snapshot, new: &Group) -> bool {
        let past = self.groups.entry(new.key.clone()).or_default();
        let Some(old) = snapshot.groups.get(&new.key) else {
            (past.first_seen, past.most_ready) = (t, new.claims.ready_replicas);
            return false;
        };
        let rescaled = old.replicas != new.replicas;
        // Redaction can hide a change from the fingerprint, but not from the generation.
        let bumped = new.head.generation > old.head.generation && !new.head.deleting;
        let changed = old.fingerprint != new.fingerprint || (bumped && !rescaled);
        if changed {
            past.changed_at = Some(t);
            if old.version == new.version {
                past.changed_unversioned_at = Some(t);
            }
        }
        if let Some(template) = old.template_name().filter(|name| Some(*name) != new.template_name() && !new.in_place) {
            // A Machine without a Node may already be the new template's, seen early.
            for machine in snapshot.machines_of(&new.key).filter(|machine| machine.node.is_some()) {
                past.outdated.entry(machine.head.uid.clone()).or_insert_with(|| template.to_owned());
            }
        }
        if changed || rescaled {
            past.superseded.retain(|(at, _)| *at >= t - grace);
            past.superseded.push_back((t, Terms::of(old)));
        }
        changed || rescaled
    }

    /// Call before the snapshot lets go of `machine`.
    pub fn machine_removed(&mut self, snapshot: &Snapshot, machine: &Machine) {
        self.lives.remove(machine.head.name());
        self.spare(machine);
        if let Some(node) = snapshot.node_of(machine) {
            self.departed.insert(node.head.name().to_owned(), machine.clone());
        }
    }

    /// Forgets that a change of template outdated this Machine.
    pub fn spare(&mut self, machine: &Machine) {
        if let Some(past) = machine.group.as_ref().and_then(|key| self.groups.get_mut(key)) {
            past.outdated.remove(&machine.head.uid);
        }
    }

    /// Call after the snapshot has changed.
    pub fn refresh(&mut self, snapshot: &Snapshot) {
        // Hosts are reused, so a later Machine may take over a Node's name.
        self.departed.retain(|node, _| snapshot.nodes.contains_key(node) && snapshot.machine_of(node).is_none());
        let members = snapshot.etcd_members().unwrap_or_default();
        for (name, life) in &mut self.lives {
            let Some(machine) = snapshot.machines.get(name) else { continue };
            let node = snapshot.node_of(machine);
            let kubelet = node.and_then(|node| node.kubelet.as_ref());
            life.served |= machine.reports_ready_node() || node.is_some_and(|node| node.is_ready());
            life.version_may_differ |= machine.is_updating_in_place()
                || kubelet.zip(machine.version.as_ref()).is_some_and(|(kubelet, own)| kubelet.matches(own));
            if machine.is_server() {
                for member in members.iter().filter(|m| machine.node.as_ref().is_some_and(|node| m.is_on(node))) {
                    life.was_member = true;
                    self.claimed_members.insert(member.id.clone());
                }
                lower(&mut self.lowest_server, machine.version.as_ref());
            }
        }
        if !members.is_empty() {
            self.claimed_members.retain(|id| members.iter().any(|member| member.id == *id));
        }
        members.iter().for_each(|member| lower(&mut self.lowest_etcd, member.version.as_ref()));
        for (key, past) in &mut self.groups {
            let Some(group) = snapshot.groups.get(key) else { continue };
            let desired = group.replicas.unwrap_or(1);
            let staying = snapshot.machines_of(key).filter(|machine| !machine.head.deleting);
            let joined = staying.clone().filter(|machine| machine.node.is_some()).count();
            past.ceiling = if staying.count() <= desired { desired } else { past.ceiling.max(desired) };
            past.floor = if joined >= desired { desired } else { past.floor.min(desired) };
            past.most_ready = past.most_ready.max(ready_in_fact(snapshot, key));
        }
    }
}

/// How many ready members of a group the Nodes bear out. The k3s providers count Nodes, not Machines.
pub fn ready_in_fact(snapshot: &Snapshot, key: &GroupKey) -> usize {
    let is_ready = |machine: &&Machine| match snapshot.nodes_observed() {
        true => snapshot.node_of(machine).is_some_and(|node| node.is_ready()),
        false => machine.node.is_some() || machine.reports_ready_node(),
    };
    let machines = snapshot.machines_of(key).filter(is_ready).count();
    match key {
        GroupKey::ControlPlane => {
            machines.max(snapshot.nodes.values().filter(|n| n.is_server() && n.is_ready()).count())
        }
        GroupKey::Workers(_) => machines,
    }
}

fn lower(lowest: &mut Option<Version>, seen: Option<&Version>) {
    if let Some(seen) = seen.filter(|seen| lowest.as_ref().is_none_or(|lowest| seen.cmp_release(lowest).is_lt())) {
        *lowest = Some(seen.clone());
    }
}
