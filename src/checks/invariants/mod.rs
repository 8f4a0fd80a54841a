//! What must hold throughout.
//!
//! A *state* is wrong if it lasts for its grace period. A *moment*, such as a Machine's creation, is wrong
//! however briefly its effect lasts, unless a watch that was trailing brings an excuse.

mod etcd;
pub mod moments;
mod status;
mod versions;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

pub use etcd::voter_removed;

use super::history::History;
use crate::model::{Check, Limits, Mismatch, ObjectId, Snapshot};

/// What invariants read.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub snapshot: &'a Snapshot,
    pub history: &'a History,
    pub limits: &'a Limits,
}

/// A wrong state.
pub struct State {
    pub check: Check,
    pub mismatch: Mismatch,
    /// Zero for what one watch proves alone.
    pub grace: Duration,
    pub reads_workload: bool,
}

/// A wrong moment.
pub struct Moment {
    pub check: Check,
    pub mismatch: Mismatch,
    pub reads_workload: bool,
    /// Weighs it again as other kinds catch up.
    pub review: Box<dyn Fn(Scene) -> Ruling + Send>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    Excused,
    Stands,
    /// It stands only if more evidence arrives.
    Unproven,
}

type Predicate = dyn Fn(&Snapshot) -> Result<(), Mismatch> + Send + Sync;

/// An invariant of the user's.
#[derive(Clone)]
pub struct Custom {
    pub name: String,
    pub grace: Duration,
    pub holds: Arc<Predicate>,
}

impl Custom {
    pub fn new(
        name: &str,
        grace: Duration,
        holds: impl Fn(&Snapshot) -> Result<(), Mismatch> + Send + Sync + 'static,
    ) -> Self {
        // It runs in the task of a watch, where a panic would pass unnoticed.
        let guarded = move |snapshot: &Snapshot| {
            let panicked =
                |_| Err(Mismatch::new(&ObjectId::new("invariant", "of the test's own"), "a verdict", "it panic"));
            catch_unwind(AssertUnwindSafe(|| holds(snapshot))).unwrap_or_else(panicked)
        };
        Self { name: name.to_owned(), grace, holds: Arc::new(guarded) }
    }
}

/// Every wrong state in the scene.
pub fn states(scene: Scene) -> Vec<State> {
    let mut found = Vec::new();
    terminal_failures(scene, &mut found);
    undone_patches(scene, &mut found);
    leftover_nodes(scene, &mut found);
    versions::stale_kubelets(scene, &mut found);
    versions::skew(scene, &mut found);
    status::overclaims(scene, &mut found);
    etcd::membership(scene, &mut found);
    etcd::quorum(scene, &mut found);
    found
}

impl State {
    fn at_once(check: Check, mismatch: Mismatch) -> Self {
        Self { check, mismatch, grace: Duration::ZERO, reads_workload: false }
    }

    fn across_sides(check: Check, mismatch: Mismatch, grace: Duration) -> Self {
        Self { check, mismatch, grace, reads_workload: true }
    }
}

fn terminal_failures(Scene { snapshot, .. }: Scene, found: &mut Vec<State>) {
    // A failed Machine that a health check covers is about to be replaced.
    let machines = snapshot.machines.values().map(|machine| &machine.head);
    let unprotected =
        machines.filter(|head| head.failure.is_some() && head.condition("HealthCheckSucceeded").is_none());
    let owners = snapshot.groups.values().map(|group| &group.head).chain(snapshot.cluster.iter().map(|c| &c.head));
    for head in unprotected.chain(owners).filter(|head| !head.deleting) {
        if let Some(failure) = &head.failure {
            found.push(State::at_once(Check::TerminalFailure, Mismatch::new(&head.id, "no terminal failure", failure)));
        }
    }
}

fn undone_patches(Scene { snapshot, .. }: Scene, found: &mut Vec<State>) {
    for (key, asked) in &snapshot.expectations {
        let Some(group) = snapshot.groups.get(key) else { continue };
        let wanted = snapshot.wanted(group);
        if wanted.owner.generation < asked.generation {
            continue;
        }
        let mut undone = |field: &str, asked: &dyn ToString, seen: Option<String>| {
            let expected = format!("{field} {}, as patched", asked.to_string());
            let mismatch = Mismatch::new(&wanted.owner.id, expected, seen.as_deref().unwrap_or("none"));
            found.push(State::at_once(Check::SpecKept, mismatch));
        };
        if let Some(version) = asked.version.as_ref().filter(|asked| !wanted.version.is_some_and(|v| v.matches(asked)))
        {
            undone("version", version, wanted.version.map(ToString::to_string));
        }
        if let Some(replicas) = asked.replicas.filter(|asked| wanted.replicas != Some(*asked)) {
            undone("replicas", &replicas, wanted.replicas.map(|count| count.to_string()));
        }
        if let Some(template) = asked.template.as_ref().filter(|asked| group.template_name() != Some(asked)) {
            undone("machine template", template, group.template_name().map(str::to_owned));
        }
    }
}

fn leftover_nodes(Scene { history, limits, .. }: Scene, found: &mut Vec<State>) {
    for (node, machine) in &history.departed {
        let expected = format!("it to go with {}", machine.head.id);
        let mismatch = Mismatch::new(&ObjectId::new("Node", node), expected, "it outlive that Machine");
        found.push(State::across_sides(Check::NodeRemoval, mismatch, limits.grace));
    }
}
