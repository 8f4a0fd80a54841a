//! What a report holds of one scenario, and of each of its clusters.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Outcome, findings::Finding, timeline::Timeline};
use crate::model::{CheckResult, Event, Judgement, Status};

const UNENDED: &str = "it did not finish";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct ScenarioReport {
    pub name: String,
    pub outcome: Outcome,
    pub simulated: bool,
    pub seconds: f64,
    pub error: Option<String>,
    /// Why it did not apply.
    pub skipped: Option<String>,
    pub steps: Vec<Step>,
    pub remarks: Vec<String>,
    pub clusters: Vec<ClusterReport>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Step {
    pub name: String,
    pub seconds: f64,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct ClusterReport {
    #[serde(flatten)]
    pub judgement: Judgement,
    /// Each component's versions, in the order in which they were first seen.
    pub versions: BTreeMap<String, Vec<String>>,
    /// One for each failed check, the cause first.
    pub findings: Vec<Finding>,
    pub timeline: Timeline,
}

/// The failed check that the diagnosis is about.
pub fn cause(judgement: &Judgement) -> Option<&CheckResult> {
    let is_diagnosed =
        |result: &&CheckResult| judgement.diagnosis.iter().any(|line| line.starts_with(&format!("{}: ", result.check)));
    judgement.failures().find(is_diagnosed).or_else(|| judgement.failures().next())
}

impl ScenarioReport {
    pub fn new(name: &str, simulated: bool) -> Self {
        Self {
            name: name.to_owned(),
            outcome: Outcome::Passed,
            simulated,
            seconds: 0.0,
            error: None,
            skipped: None,
            steps: Vec::new(),
            remarks: Vec::new(),
            clusters: Vec::new(),
        }
    }

    pub fn record(&mut self, event: &Event) {
        match event {
            Event::StepStarted(name) => {
                self.steps.push(Step { name: name.clone(), seconds: 0.0, error: Some(UNENDED.into()) });
            }
            Event::StepFinished { name, took, error } => {
                let begun = |step: &&mut Step| step.name == *name && step.error.as_deref() == Some(UNENDED);
                if let Some(step) = self.steps.iter_mut().rfind(begun) {
                    (step.seconds, step.error) = (took.as_secs_f64(), error.clone());
                }
            }
            Event::Remark(remark) => self.remarks.push(remark.clone()),
            _ => {}
        }
    }

    /// Adds a reason for not passing. The first failure decides the outcome, unless an interrupt follows.
    pub fn end(&mut self, outcome: Outcome, reason: String) {
        if !self.outcome.is_bad() || outcome == Outcome::Interrupted {
            self.outcome = outcome;
        }
        if outcome == Outcome::Skipped {
            self.skipped = Some(reason);
        } else {
            self.error = Some(self.error.take().map_or(reason.clone(), |first| format!("{first}\nand then: {reason}")));
        }
    }

    /// A failed check fails the scenario, even one whose code ignored the error.
    pub fn judged(&mut self, cluster: ClusterReport) {
        if let Some(first) = cause(&cluster.judgement).filter(|_| !self.outcome.is_bad()) {
            let lines = [format!("{} failed", first.check)].into_iter().chain(cluster.judgement.diagnosis.clone());
            self.end(Outcome::Failed, lines.collect::<Vec<_>>().join("\n  "));
        }
        self.clusters.push(cluster);
    }

    pub(super) fn checks(&self) -> impl Iterator<Item = &CheckResult> {
        self.clusters.iter().flat_map(|cluster| &cluster.judgement.checks)
    }

    /// What a pass of it does not vouch for, such as `etcd: waived`.
    pub(super) fn exemptions(&self) -> Vec<String> {
        let is_exempt =
            |result: &&CheckResult| matches!(result.status, Status::Waived | Status::Declared | Status::Skipped);
        let mut lines: Vec<_> = self.skipped.iter().map(|reason| format!("skipped: {reason}")).collect();
        for result in self.checks().filter(is_exempt) {
            let line = format!("{} {}: {}", result.check, result.status, result.detail);
            let line = line.trim_end_matches([':', ' ']).to_owned();
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines
    }

    /// The steps under names that are distinct, and alike in every run: without the clusters' random names.
    pub(super) fn stable_steps(&self) -> Vec<(String, &Step)> {
        let mut seen = BTreeMap::<String, usize>::new();
        let clusters = || self.clusters.iter().filter_map(|cluster| cluster.judgement.cluster.rsplit('/').next());
        let word = |word: &str| {
            let rest = clusters()
                .find_map(|name| word.strip_prefix(name).filter(|rest| !rest.starts_with(char::is_alphanumeric)));
            rest.map_or(word.to_owned(), |rest| format!("CLUSTER{rest}"))
        };
        let mut stable = |step: &Step| {
            let name = step.name.split(' ').map(word).collect::<Vec<_>>().join(" ");
            let name = name.strip_suffix(" CLUSTER").unwrap_or(&name).to_owned();
            let count = seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            if *count == 1 { name } else { format!("{name} ({count})") }
        };
        self.steps.iter().map(|step| (stable(step), step)).collect()
    }
}
