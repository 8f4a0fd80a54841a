//! What the judge does when an object changes, before the snapshot takes the change in.

use super::Judge;
use crate::{
    checks::{history::Life, invariants::moments},
    model::{Change, Expectation, Group, Machine, Object},
};

impl Judge {
    /// Returns whether invariants read objects of this kind.
    pub(super) fn object(&mut self, change: Change, object: Object, listed: bool) -> bool {
        let head = object.head();
        let is_going = change == Change::Deleted || head.deleting;
        if let Object::Cluster(cluster) = &object {
            self.cluster = format!("{}/{}", head.namespace, head.name());
            if is_going {
                self.deletion_began();
            } else if self.snapshot.cluster.as_ref().is_some_and(|old| old.head.generation != cluster.head.generation)
                && cluster.topology.is_some()
            {
                self.spec_changed();
            }
        }
        if self.deleting {
            let rigor = self.rigor();
            if let Some(ending) = &mut self.ending {
                ending.catch_up(self.now, change, &object, rigor, &self.waived);
            }
        } else {
            // The teardown's first effects can be seen before the Cluster's own change.
            if is_going && self.snapshot.head(&head.id).is_some_and(|old| !old.deleting) {
                self.note_if_settled();
            }
            match &object {
                Object::Group(group) if change != Change::Deleted => self.group(group),
                Object::Machine(machine) => self.machine(change, machine, listed),
                Object::Node(node) if change == Change::Deleted && !listed => {
                    self.suspect(moments::node_removed(self.scene(), node));
                }
                _ => {}
            }
        }
        let is_read = !matches!(object, Object::Dependent(_) | Object::Warning(_) | Object::Unread(_));
        self.snapshot.apply(change, object);
        is_read
    }

    /// Without steps, each change to a spec is an operation.
    fn spec_changed(&mut self) {
        if !self.driven {
            self.note_if_settled();
            self.availability.operation_began();
        }
        self.settled = None;
    }

    fn group(&mut self, group: &Group) {
        self.seen_before_upgrade |= self.is_before_upgrade(group.version.as_ref());
        if !self.history.spec_seen(self.now, self.limits.grace.as_secs_f64(), &self.snapshot, group) {
            return;
        }
        self.spec_changed();
        if !self.driven {
            let replaces = self.history.groups[&group.key].outdated_by(group.template_name());
            let expectation = Expectation { replaces, ..Expectation::nothing_of(group.key.clone()) };
            match expectation.replaces.is_empty() {
                true => self.snapshot.expectations.remove(&group.key),
                false => self.snapshot.expectations.insert(group.key.clone(), expectation),
            };
        }
    }

    fn machine(&mut self, change: Change, machine: &Machine, listed: bool) {
        let name = machine.head.name();
        self.seen_before_upgrade |= self.is_before_upgrade(machine.version.as_ref());
        if listed {
            // The Machines changed unseen, so what looked wrong before may not have lasted.
            self.suspicions.restart_once(self.now);
        }
        if let Some(namesake) = self.snapshot.machines.get(name).filter(|old| old.head.uid != machine.head.uid).cloned()
        {
            self.history.machine_removed(&self.snapshot, &namesake);
            self.snapshot.machines.remove(name);
        }
        match self.snapshot.machines.get(name) {
            None if change == Change::Deleted => return,
            None => self.machine_appeared(machine, listed),
            Some(old) => {
                let is_updated_in_place = old.version != machine.version || machine.is_updating_in_place();
                if !old.head.deleting && (machine.head.deleting || change == Change::Deleted) {
                    self.machine_began_deleting(&old.clone(), listed || machine.is_condemned());
                }
                if is_updated_in_place {
                    self.machine_updated_in_place(machine);
                }
            }
        }
        // A removal that a list found carries only the name.
        if let (Change::Deleted, Some(last)) = (change, self.snapshot.machines.get(name)) {
            self.history.machine_removed(&self.snapshot, last);
        }
    }

    fn machine_appeared(&mut self, machine: &Machine, listed: bool) {
self.machines_seen += 1;
        // Another's recording begins with a list that is not marked as one. Its Machines have Nodes already.
        let past = machine.group.as_ref().and_then(|key| self.history.groups.get(key));
        let is_first_list = past.is_none_or(|past| self.now <= past.first_seen + self.limits.grace.as_secs_f64());
        let is_newborn = !listed && !machine.head.deleting && (machine.node.is_none() || !is_first_list);
        let born_as_replacement = (is_newborn && moments::is_replacement(self.scene(), machine)).then_some(self.now);
        if is_newborn {
            self.suspect(moments::machine_created(self.scene(), self.now, machine));
        }
        self.history.lives.insert(machine.head.name().to_owned(), Life { born_as_replacement, ..Life::default() });
    }

    fn machine_began_deleting(&mut self, machine: &Machine, is_exempt: bool) {
        if !is_exempt && moments::is_healthy(&self.snapshot, machine) {
            self.suspect(moments::machine_leaving(self.scene(), self.now, machine));
            self.history.lives.entry(machine.head.name().to_owned()).or_default().left_healthy = true;
        }
        if let Some(past) = machine.group.as_ref().and_then(|key| self.history.groups.get_mut(key)) {
            past.has_lost_a_machine = true;
        }
    }

    fn machine_updated_in_place(&mut self, machine: &Machine) {
        self.history.lives.entry(machine.head.name().to_owned()).or_default().version_may_differ = true;
        self.history.spare(machine);
        if let Some(expected) = machine.group.as_ref().and_then(|key| self.snapshot.expectations.get_mut(key)) {
            expected.replaces.remove(&machine.head.uid);
        }
    }
}
