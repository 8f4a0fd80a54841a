//! `report`: merges runs and shards into one verdict.

use std::path::PathBuf;

use clap::Args;

use super::print;
use crate::{
    model::Redactor,
    report::{Coverage, Outcome, Requirement, Runs, terminal},
    suite::{Stop, outputs::publish},
};

#[derive(Args)]
pub struct Merge {
    /// A run's artifacts folder, or a folder of such folders
    #[arg(value_name = "DIR", required = true)]
    runs: Vec<PathBuf>,
    /// Show what got slower or newly fails since the runs in this folder
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Fail if this scenario or check did not run, or was skipped, waived or simulated
    #[arg(long, value_name = "NAME", env = "CAPI_HARNESS_REQUIRE", value_delimiter = ',')]
    require: Vec<String>,
    /// Where the merged reports go
    #[arg(long, value_name = "DIR", default_value = "_report")]
    artifacts: PathBuf,
}

impl Merge {
    pub fn run(self, redactor: &Redactor) -> Result<Outcome, Stop> {
        let mut report = Runs::read(&self.runs, &self.artifacts).map_err(Stop::input)?.merge();
        if let Some(folder) = &self.baseline {
            let baseline = Runs::read(std::slice::from_ref(folder), &self.artifacts).map_err(Stop::input)?;
            if baseline.is_empty() {
                return Err(Stop::input(format!("the baseline {} holds no report.json", folder.display())));
            }
            report.compare_with(&baseline.merge());
        }
        for name in &self.require {
            let scenarios = report.scenarios.iter().map(|scenario| &scenario.name).chain(&report.planned);
            let named = Requirement::named(name, scenarios.map(String::as_str));
            // There is no suite here to tell a misspelt name from a scenario that did not run.
            let named = if named.is_empty() { vec![Requirement::Scenario(name.clone())] } else { named };
            let new: Vec<_> = named.into_iter().filter(|requirement| !report.required.contains(requirement)).collect();
            report.required.extend(new);
        }
        for problem in report.unmet_requirements(Coverage::Whole) {
            // A shard may have said so itself.
            if !report.error.as_ref().is_some_and(|error| error.contains(&problem)) {
                report.fail(Outcome::Failed, problem);
            }
        }
        if report.outcome == Outcome::Skipped {
            report.fail(Outcome::BadInput, "nothing ran: every scenario was skipped".into());
        }
        print(&terminal::merged(&report, redactor))?;
        Ok(publish(&mut report, Some(&self.artifacts), redactor))
    }
}
