//! The report of a run, and its forms: the terminal, `report.json`, `junit.xml`, `report.html` and GitHub's.
//!
//! Every form is drawn from [`Report`], which is what `report.json` holds. `docs/reports.md` describes it.

mod baseline;
mod chronicle;
mod findings;
pub(crate) mod github;
mod html;
mod junit;
mod merge;
mod require;
mod scenario;
pub(crate) mod terminal;
mod timeline;

use std::{
    collections::BTreeMap,
    fmt,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use baseline::Difference;
pub use chronicle::Chronicle;
#[cfg(feature = "cli")]
pub use merge::Runs;
pub use require::{Coverage, Requirement};
pub use scenario::{ClusterReport, ScenarioReport};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Redactor;

/// The version of `report.json`'s format that this build writes.
const FORMAT: u32 = 1;

const JSON: &str = "report.json";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub format: u32,
    pub harness_version: String,
    pub outcome: Outcome,
    /// False while the run goes on, and so for good if it was killed.
    pub finished: bool,
    /// The id on all that the run created.
    pub run: Option<String>,
    /// RFC 3339.
    pub started: String,
    pub seconds: f64,
    /// Whether any machines were the sandbox's, and not real ones.
    pub simulated: bool,
    pub shard: Option<Shard>,
    /// The scenarios that were selected, over all shards.
    pub planned: Vec<String>,
    pub required: Vec<Requirement>,
    /// The version of each provider that was installed.
    pub providers: BTreeMap<String, String>,
    pub remarks: Vec<String>,
    /// What went wrong outside any scenario.
    pub error: Option<String>,
    pub scenarios: Vec<ScenarioReport>,
    /// How it differs from a baseline, if it was given one.
    pub differences: Option<Vec<Difference>>,
}

/// One of several runs that share the selected scenarios between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Shard {
    /// From 1.
    pub index: u16,
    pub count: u16,
}

impl Shard {
    /// Whether the selected scenario at this position is this shard's.
    pub fn takes(self, position: usize) -> bool {
        position % usize::from(self.count) + 1 == usize::from(self.index)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// In rising order of what a reader must know first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// Nothing was tested, and nothing went wrong.
    #[default]
    Skipped,
    Passed,
    /// There is no verdict yet.
    Unfinished,
    BadInput,
    NoEnvironment,
    Failed,
    Interrupted,
}

impl Outcome {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Skipped | Self::Passed => 0,
            Self::Failed | Self::Unfinished => 1,
            Self::BadInput => 2,
            Self::NoEnvironment => 3,
            Self::Interrupted => 130,
        }
    }

    pub fn is_bad(self) -> bool {
        self > Self::Passed
    }

    fn words(self) -> &'static str {
        match self {
            Self::Skipped => "was skipped",
            Self::Passed => "passed",
            Self::Unfinished => "did not finish",
            Self::Failed => "failed",
            Self::BadInput => "was given bad input",
            Self::NoEnvironment => "had no working environment",
            Self::Interrupted => "was interrupted",
        }
    }
}

impl Report {
    pub fn new() -> Self {
        let (harness_version, now) = (env!("CARGO_PKG_VERSION").to_owned(), k8s_openapi::jiff::Timestamp::now());
        Self { format: FORMAT, harness_version, started: format!("{now:.0}"), ..Self::default() }
    }

    /// Adds a scenario, or replaces what was known of it. They stay in the order in which they were planned.
    pub fn add(&mut self, scenario: ScenarioReport) {
        self.outcome = self.outcome.max(scenario.outcome);
        self.scenarios.retain(|other| other.name != scenario.name);
        self.scenarios.push(scenario);
        self.scenarios.sort_by_cached_key(|scenario| self.planned.iter().position(|name| *name == scenario.name));
    }

    pub fn fail(&mut self, outcome: Outcome, error: String) {
        self.outcome = self.outcome.max(outcome);
        self.error = Some(self.error.take().map_or(error.clone(), |earlier| format!("{earlier}\n{error}")));
    }

    /// The report as it may be published.
    fn redacted(&self, redactor: &Redactor) -> Self {
        fn clean(value: &mut Value, redactor: &Redactor) {
            // Our own words, which a weak secret must not garble, and objects, which have their own rules.
            const EXEMPT: [&str; 9] =
                ["outcome", "check", "status", "role", "tone", "change", "planned", "required", "object"];
            match value {
                Value::String(text) => *text = redactor.shown(text),
                Value::Array(items) => items.iter_mut().for_each(|item| clean(item, redactor)),
                Value::Object(fields) => {
                    fields.get_mut("object").into_iter().for_each(|object| redactor.object(object));
                    let free = fields.iter_mut().filter(|(key, _)| !EXEMPT.contains(&key.as_str()));
                    free.for_each(|(_, value)| clean(value, redactor));
                }
                _ => {}
            }
        }
        let mut value = serde_json::to_value(self).expect("a report has only text for keys");
        clean(&mut value, redactor);
        let mut report: Self = serde_json::from_value(value).expect("only free text has changed");
        // Shards are matched by these.
        report.scenarios.iter_mut().zip(&self.scenarios).for_each(|(clean, own)| clean.name.clone_from(&own.name));
        if !report.finished {
            let advice =
                self.run.as_ref().map(|run| format!("; if it was killed, see `capi-harness clean --run {run}`"));
            report.fail(Outcome::Unfinished, format!("the run has not finished{}", advice.unwrap_or_default()));
        }
        report
    }

    /// Writes the three files, each whole or not at all. Redaction comes before any escaping, which would hide a secret.
    pub fn write(&self, folder: &Path, redactor: &Redactor) -> io::Result<()> {
        let report = self.redacted(redactor);
        std::fs::create_dir_all(folder)?;

        let names = ["report.html", "junit.xml", JSON];
        let texts = [html::render(&report)?, junit::render(&report)?, serde_json::to_string_pretty(&report)? + "\n"];
        let written = names.iter().zip(texts).try_for_each(|(name, text)| replace_file(&folder.join(name), text));
        // An earlier verdict must not stand as this one's if the disk is full.
        written.inspect_err(|_| names.iter().for_each(|name| drop(std::fs::remove_file(folder.join(name)))))
    }

    /// Such as "The run failed".
    fn headline(&self) -> String {
        let subject = self.shard.map_or("The run".to_owned(), |shard| format!("Shard {shard}"));
        let words = if self.outcome == Outcome::Skipped { "tested nothing" } else { self.outcome.words() };
        format!("{subject} {words}")
    }
}

fn replace_file(path: &Path, text: String) -> io::Result<()> {
    let usual = std::fs::Permissions::from_mode(0o666);
    let mut file = tempfile::Builder::new().permissions(usual).tempfile_in(path.with_file_name("."))?;
    file.as_file_mut().write_all(text.as_bytes())?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// `4.2 s`, or `12 min 5 s`.
fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        ..100 => format!("{seconds:.1} s"),
        whole => format!("{} min {} s", whole / 60, whole % 60),
    }
}
