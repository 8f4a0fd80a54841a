//! How a report differs from an earlier one.

use std::{collections::HashMap, fmt};

use serde::{Deserialize, Serialize};

use super::{Outcome, Report, ScenarioReport, duration};
use crate::model::{Check, Status};

/// Less than a quarter more, or less than two seconds more, is the noise between any two runs.
const SLOWER_BY: (f64, f64) = (1.25, 2.0);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Difference {
    pub change: Change,
    pub scenario: String,
    /// A check or a step, or else it is about the scenario as a whole.
    pub part: Option<String>,
    pub before: String,
    pub after: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    NewlyFails,
    NoLongerTested,
    Slower,
    Fixed,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NewlyFails => "newly fails",
            Self::NoLongerTested => "no longer tested",
            Self::Slower => "slower",
            Self::Fixed => "fixed",
        })
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = self.part.as_ref().map(|part| format!(": {part}")).unwrap_or_default();
        write!(f, "{}{part} ({} → {})", self.scenario, self.before, self.after)
    }
}

impl Report {
    /// Notes the differences. They do not change the verdict.
    pub fn compare_with(&mut self, baseline: &Self) {
        let mut earlier: HashMap<_, _> = baseline.scenarios.iter().map(|scenario| (&scenario.name, scenario)).collect();
        let pairs =
            self.scenarios.iter().map(|scenario| (&scenario.name, earlier.remove(&scenario.name), Some(scenario)));
        let mut pairs: Vec<_> = pairs.collect();
        let dropped = baseline.scenarios.iter().filter(|scenario| earlier.contains_key(&scenario.name));
        pairs.extend(dropped.map(|scenario| (&scenario.name, Some(scenario), None)));
        let mut all: Vec<_> =
            pairs.into_iter().flat_map(|(name, before, after)| differences(name, before, after)).collect();
        all.sort_by_key(|difference| difference.change);
        self.differences = Some(all);
    }
}

fn differences(name: &str, before: Option<&ScenarioReport>, after: Option<&ScenarioReport>) -> Vec<Difference> {
    let mut all = Vec::new();
    let mut add =
        |change, part, before, after| all.push(Difference { change, scenario: name.to_owned(), part, before, after });
    let outcome = |scenario: Option<&ScenarioReport>| scenario.map_or(Outcome::Skipped, |scenario| scenario.outcome);
    let words =
        |scenario: Option<&ScenarioReport>| scenario.map_or("did not run", |one| one.outcome.words()).to_owned();
    let change = match (outcome(before), outcome(after)) {
        (old, new) if !old.is_bad() && new.is_bad() => Some(Change::NewlyFails),
        (old, Outcome::Passed) if old.is_bad() => Some(Change::Fixed),
        (old, Outcome::Skipped) if old != Outcome::Skipped => Some(Change::NoLongerTested),
        _ => None,
    };
    change.inspect(|change| add(*change, None, words(before), words(after)));
    let (Some(before), Some(after)) = (before, after) else { return all };

    let old_checks = statuses(before);
    for (check, new) in statuses(after) {
        let old = old_checks.get(check).copied().unwrap_or(Status::NotJudged);
        let change = match new {
            _ if new.is_failure() && !old.is_failure() => Change::NewlyFails,
            Status::Waived | Status::Skipped | Status::Declared if old == Status::Passed => Change::NoLongerTested,
            _ => continue,
        };
        add(change, Some(check.to_string()), old.to_string(), new.to_string());
    }

    // A failure's time is a deadline's, and says nothing of speed.
    let old_steps: HashMap<_, _> = before.stable_steps().into_iter().collect();
    let steps = after.stable_steps().into_iter().filter_map(|(name, new)| {
        let old = old_steps.get(&name).filter(|old| old.error.is_none() && new.error.is_none())?;
        Some((Some(name), old.seconds, new.seconds))
    });
    let have_passed = before.outcome == Outcome::Passed && after.outcome == Outcome::Passed;
    for (part, old, new) in have_passed.then_some((None, before.seconds, after.seconds)).into_iter().chain(steps) {
        if new >= old * SLOWER_BY.0 && new >= old + SLOWER_BY.1 {
            add(Change::Slower, part, duration(old), duration(new));
        }
    }
    all
}

/// A failure in any of the scenario's clusters counts.
fn statuses(scenario: &ScenarioReport) -> std::collections::BTreeMap<&Check, Status> {
    let mut results: Vec<_> = scenario.checks().map(|result| (&result.check, result.status)).collect();
    results.sort_by_key(|(_, status)| status.is_failure());
    results.into_iter().collect()
}
