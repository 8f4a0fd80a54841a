//! `--require`: a gate that must not pass without a scenario or a check.

use serde::{Deserialize, Serialize};

use super::{Outcome, Report, ScenarioReport};
use crate::model::{Check, Status};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Requirement {
    /// This scenario, or every cell of it in a matrix.
    Scenario(String),
    Check(Check),
}

/// How much of a gate a report holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Whole,
    /// What is absent may be in another shard. The merge judges that.
    Part,
}

impl Requirement {
    /// What a name means among these scenarios. One that is both a scenario's and a check's means both.
    pub fn named<'a>(name: &str, mut scenarios: impl Iterator<Item = &'a str>) -> Vec<Self> {
        let scenario = scenarios.any(|scenario| covers(name, scenario)).then(|| Self::Scenario(name.to_owned()));
        scenario.into_iter().chain(name.parse().ok().map(Self::Check)).collect()
    }

    fn problems(&self, scenarios: &[ScenarioReport], coverage: Coverage) -> Vec<String> {
        let (mut problems, mut ran) = (Vec::new(), false);
        for scenario in scenarios {
            let mut refuse = |why: &str| {
                let place = matches!(self, Self::Scenario(name) if *name == scenario.name);
                problems.push(if place { format!("was {why}") } else { format!("was {why} in {}", scenario.name) });
            };
            match self {
                Self::Scenario(name) if !covers(name, &scenario.name) => {}
                Self::Scenario(_) if scenario.outcome == Outcome::Skipped => refuse("skipped"),
                Self::Scenario(_) if scenario.simulated => refuse("simulated"),
                Self::Scenario(_) => ran = true,
                Self::Check(check) => {
                    for result in scenario.checks().filter(|result| result.check == *check) {
                        match result.status {
                            Status::Waived | Status::Skipped => refuse(&result.status.to_string()),
                            Status::Passed if scenario.simulated => refuse("simulated"),
                            // A violation that one scenario declares proves nothing, and another may yet pass.
                            status => ran |= status == Status::Passed || status.is_failure(),
                        }
                    }
                }
            }
        }
        problems.dedup();
        if problems.is_empty() && !ran && coverage == Coverage::Whole {
            problems.push(if matches!(self, Self::Check(_)) { "was never judged" } else { "did not run" }.to_owned());
        }
        let subject = match self {
            Self::Scenario(name) => format!("scenario {name}"),
            Self::Check(check) => format!("check {check}"),
        };
        problems.iter().map(|problem| format!("the required {subject} {problem}")).collect()
    }
}

/// Whether a name is this scenario's, or that of its row in a matrix.
pub fn covers(name: &str, scenario: &str) -> bool {
    scenario.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Report {
    /// Says which requirements are not met.
    pub fn unmet_requirements(&self, coverage: Coverage) -> Vec<String> {
        self.required.iter().flat_map(|requirement| requirement.problems(&self.scenarios, coverage)).collect()
    }
}
