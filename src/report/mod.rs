//! The report of a run, and its forms: the terminal, `report.json`, `junit.xml` and `report.html`.

mod junit;
pub(crate) mod terminal;

use std::{io, path::Path};

use askama::Template;
use serde::{Deserialize, Serialize};

use crate::model::{Event, Judgement, Redactor};

/// The version of `report.json`'s format that this build writes.
const FORMAT: u32 = 1;

const FILES: [&str; 3] = ["report.json", "junit.xml", "report.html"];

#[derive(Debug, PartialEq, Deserialize, Serialize, Template)]
#[template(path = "report.html")]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub format: u32,
    pub harness_version: String,
    pub outcome: Outcome,
    /// Whether the machines were the sandbox's, and not real ones.
    pub simulated: bool,
    pub remarks: Vec<String>,
    /// What went wrong outside any scenario.
    pub error: Option<String>,
    pub scenarios: Vec<ScenarioReport>,
}

/// In rising order of what a reader must know first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Nothing was tested, and nothing went wrong.
    Skipped,
    #[default]
    Passed,
    BadInput,
    NoEnvironment,
    Failed,
    Interrupted,
}

impl Outcome {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Skipped | Self::Passed => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::NoEnvironment => 3,
            Self::Interrupted => 130,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Skipped => "was skipped",
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::BadInput => "was given bad input",
            Self::NoEnvironment => "had no working environment",
            Self::Interrupted => "was interrupted",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct ScenarioReport {
    pub name: String,
    pub outcome: Outcome,
    pub seconds: f64,
    pub error: Option<String>,
    /// Why it did not apply.
    pub skipped: Option<String>,
    pub steps: Vec<Step>,
    pub remarks: Vec<String>,
    pub clusters: Vec<Judgement>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Step {
    pub name: String,
    pub seconds: f64,
    pub error: Option<String>,
}

impl ScenarioReport {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn skipped(name: &str, reason: &str) -> Self {
        Self { outcome: Outcome::Skipped, skipped: Some(reason.to_owned()), ..Self::new(name) }
    }

    pub fn record(&mut self, event: &Event) {
        match event {
            Event::StepFinished { name, took, error } => {
                self.steps.push(Step { name: name.clone(), seconds: took.as_secs_f64(), error: error.clone() });
            }
            Event::Remark(remark) => self.remarks.push(remark.clone()),
            _ => {}
        }
    }

    pub fn skip(&mut self, reason: String) {
        (self.outcome, self.skipped) = (Outcome::Skipped, Some(reason));
    }

    /// Adds a reason for not passing. The first one decides the outcome, unless an interrupt follows.
    pub fn fail(&mut self, outcome: Outcome, error: String) {
        if self.outcome <= Outcome::Passed || outcome == Outcome::Interrupted {
            self.outcome = outcome;
        }
        self.error = Some(self.error.take().map_or(error.clone(), |earlier| format!("{earlier}\nand then: {error}")));
    }

    /// A failed check fails the scenario, even one whose code ignored the error.
    pub fn judged(&mut self, judgement: Judgement) {
        if let Some(first) = judgement.failures().next().filter(|_| self.outcome <= Outcome::Passed) {
            let lines: Vec<_> =
                [format!("{} failed", first.check)].into_iter().chain(judgement.diagnosis.iter().cloned()).collect();
            self.fail(Outcome::Failed, lines.join("\n  "));
        }
        self.clusters.push(judgement);
    }
}

impl Report {
    pub fn new(simulated: bool) -> Self {
        let harness_version = env!("CARGO_PKG_VERSION").to_owned();
        Self {
            format: FORMAT,
            harness_version,
            outcome: Outcome::Skipped,
            simulated,
            remarks: Vec::new(),
            error: None,
            scenarios: Vec::new(),
        }
    }

    pub fn add(&mut self, scenario: ScenarioReport) {
        self.outcome = self.outcome.max(scenario.outcome);
        self.scenarios.push(scenario);
    }

    pub fn fail(&mut self, outcome: Outcome, error: String) {
        self.outcome = self.outcome.max(outcome);
        self.error = Some(self.error.take().map_or(error.clone(), |earlier| format!("{earlier}\n{error}")));
    }

    /// Makes the folder, and removes an earlier run's reports, which a killed run would leave standing as its own.
    pub fn prepare(folder: &Path) -> io::Result<()> {
        std::fs::create_dir_all(folder)?;
        FILES.iter().try_for_each(|name| {
            std::fs::write(folder.join(name), "").and_then(|()| std::fs::remove_file(folder.join(name)))
        })
    }

    pub fn write(&self, folder: &Path, redactor: &Redactor) -> io::Result<()> {
        // Before any escaping, which would hide a secret from the redactor.
        let mut value = serde_json::to_value(self)?;
        redactor.strings(&mut value, &["error", "skipped", "remarks", "diagnosis", "detail", "reason"]);
        let clean: Self = serde_json::from_value(value)?;
        let texts = [
            serde_json::to_string_pretty(&clean)? + "\n",
            junit::render(&clean)?,
            clean.render().map_err(io::Error::other)?,
        ];
        FILES.iter().zip(texts).try_for_each(|(name, text)| std::fs::write(folder.join(name), text))
    }
}
