//! Whether the cluster had reached its spec when its deletion began, or the recording ended.

use std::collections::{BTreeMap, BTreeSet};

use super::goals::{self, Rigor, Verdict};
use crate::model::{Change, Check, Object, Snapshot};

pub type Verdicts = Vec<(Check, Verdict)>;

/// The verdicts of every goal that is not waived.
pub fn unwaived(snapshot: &Snapshot, rigor: Rigor, waived: &BTreeSet<Check>) -> Verdicts {
    let mut verdicts = goals::settled(snapshot, rigor);
    verdicts.retain(|(check, _)| !waived.contains(check));
    verdicts
}

pub fn all_met(verdicts: &Verdicts) -> bool {
    verdicts.iter().all(|(_, verdict)| verdict.is_ok())
}

pub struct Ending {
    pub verdicts: Verdicts,
    pub snapshot: Snapshot,
    /// Until when a trailing watch may still show that the spec had been reached.
    open_until: f64,
    /// For each kind, the snapshot as it would have been had that kind not trailed. Other kinds' later
    /// events already show the teardown.
    caught_up: BTreeMap<String, Snapshot>,
}

impl Ending {
    pub fn new(verdicts: Verdicts, snapshot: Snapshot, open_until: f64) -> Self {
        Self { verdicts, snapshot, open_until, caught_up: BTreeMap::new() }
    }

    pub fn catch_up(&mut self, t: f64, change: Change, object: &Object, rigor: Rigor, waived: &BTreeSet<Check>) {
        if t > self.open_until || all_met(&self.verdicts) {
            return self.caught_up.clear();
        }
        let snapshot = self.caught_up.entry(object.head().id.kind.clone()).or_insert_with(|| self.snapshot.clone());
        snapshot.apply(change, object.clone());
        let verdicts = unwaived(snapshot, rigor, waived);
        if all_met(&verdicts) {
            self.verdicts = verdicts;
        }
    }
}
