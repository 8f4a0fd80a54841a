//! Keeps the account of each probe: its outages, and how it ended.

use std::collections::BTreeMap;

use crate::model::{Check, CheckResult, Finding, Interval, Mismatch, ObjectId, ProbeState, Status, one_line};

#[derive(Default)]
pub struct Probes(BTreeMap<String, Account>);

struct Account {
    last: ProbeState,
    outages: Vec<Interval>,
}

impl Probes {
    /// Takes in a probe's state, and returns the finding if it failed.
    pub fn changed(&mut self, t: f64, name: &str, state: &ProbeState) -> Option<Finding> {
        let account = self.0.entry(name.to_owned()).or_insert(Account { last: ProbeState::Up, outages: Vec::new() });
        if let (ProbeState::Down(_), Some(outage)) = (&account.last, account.outages.last_mut()) {
            outage.seconds = t - outage.start;
        }
        account.last = state.clone();
        match state {
            ProbeState::Down(error) => account.outages.push(Interval { start: t, seconds: 0.0, reason: error.clone() }),
            ProbeState::Failed(problem) => {
                let mismatch = Mismatch::new(&ObjectId::new("probe", name), "its workload to survive", problem);
                return Some(Check::Probe(name.to_owned()).finding(mismatch));
            }
            _ => {}
        }
        None
    }

    pub fn checks(&self) -> impl Iterator<Item = Check> {
        self.0.keys().cloned().map(Check::Probe)
    }

    /// For a probe that has not failed.
    pub fn result(&self, name: &str) -> Option<CheckResult> {
        let (status, detail) = match &self.0.get(name)?.last {
            ProbeState::Passed(evidence) => (Status::Passed, one_line(evidence)),
            ProbeState::Skipped(reason) => (Status::Skipped, one_line(reason)),
            _ => (Status::NotJudged, "the run stopped before its final check".to_owned()),
        };
        Some(CheckResult { check: Check::Probe(name.to_owned()), status, detail })
    }

    pub fn outages(&self) -> BTreeMap<String, Vec<Interval>> {
        let affected = self.0.iter().filter(|(_, account)| !account.outages.is_empty());
        affected.map(|(name, account)| (name.clone(), account.outages.clone())).collect()
    }
}
