//! One run, from its command line to its outcome: which scenarios it takes, and what its gate requires.

use super::{
    Stop, Suite,
    conduct::conduct,
    options::Options,
    outputs::Outputs,
    plan::{self, Plan},
    redactor_of_environment,
    selection::Selection,
};
use crate::{
    model::{Redactor, file_name},
    report::{Coverage, Outcome, Report},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfNothingRuns {
    Pass,
    #[cfg(feature = "cli")]
    Refuse,
}

pub fn run(suite: Suite, options: Options, if_nothing_runs: IfNothingRuns) -> Outcome {
    let redactor = redactor_of_environment();
    try_run(suite, options, if_nothing_runs, &redactor).unwrap_or_else(|stop| stop.say(&redactor))
}

fn try_run(
    mut suite: Suite,
    options: Options,
    if_nothing_runs: IfNothingRuns,
    redactor: &Redactor,
) -> Result<Outcome, Stop> {
    suite.settle_defaults()?;
    let home = plan::home(&suite, &options);
    let has_home = home.is_ok();
    // A matrix in the config has a say in the names. Listing them must work without one too.
    let plan = home.and_then(|home| Plan::new(suite.clone(), options.clone(), home, redactor.clone()));
    // No other test's name begins like this, so a mistake in the filter or the matrix must not pass.
    let stem = options.test.filter.as_ref().and_then(|filter| Some(filter.split_once('/')?.0));
    let names_a_cell = suite.names().any(|name| Some(name) == stem);
    let suite = plan.as_ref().map_or(&suite, |plan| &plan.suite);
    let selection = Selection::new(suite, &options);
    let is_idle = selection.planned.is_empty() && options.require.is_empty();
    if options.test.list || (is_idle && if_nothing_runs == IfNothingRuns::Pass && !names_a_cell) {
        selection.show(&options);
        return Ok(Outcome::Passed);
    }
    let (names, required) = (suite.names().collect::<Vec<_>>().join(", "), suite.requirements(&options.require));
    let plan = match plan {
        Ok(_) if is_idle => return Err(Stop::input(format!("no scenario is selected; there are {names}"))),
        Err(stop) if !has_home => return Err(stop),
        plan => plan,
    };

    let (artifacts, coverage) = match (std::env::var_os("NEXTEST"), &selection.own[..]) {
        // Each scenario is then a run of its own.
        (Some(_), [only]) => (options.artifacts.join(file_name(&only.name)), Coverage::Part),
        _ => (options.artifacts.clone(), if options.shard.is_some() { Coverage::Part } else { Coverage::Whole }),
    };
    let report = Report {
        run: plan.as_ref().ok().map(|plan| plan.run.clone()),
        simulated: plan.as_ref().is_ok_and(Plan::is_simulated),
        shard: options.shard,
        planned: selection.planned.clone(),
        ..Report::new()
    };
    let outputs = Outputs::begin(&artifacts, redactor.clone(), report)?;
    let conducted = plan.and_then(|plan| {
        outputs.report().required = required?;
        conduct(plan, &selection, &outputs)
    });
    match conducted {
        Err(stop) => outputs.fail(stop),
        // What did not run because of a failure is no news.
        Ok(()) if outputs.report().outcome.is_bad() => {}
        Ok(()) => {
            let unmet = outputs.report().unmet_requirements(coverage);
            unmet.into_iter().for_each(|problem| outputs.fail(Stop(Outcome::Failed, problem)));
        }
    }
    let has_tested_nothing = outputs.report().outcome == Outcome::Skipped && coverage == Coverage::Whole;
    if has_tested_nothing && if_nothing_runs != IfNothingRuns::Pass {
        outputs.fail(Stop::input("nothing ran: every selected scenario was skipped"));
    }
    Ok(outputs.conclude())
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use clap::Parser;
    use pretty_assertions::assert_eq;

    use super::*;

    /// The outcome and the JUnit report of a suite whose one scenario does not apply.
    fn run_skipped(flags: &[&str], if_nothing_runs: IfNothingRuns) -> (Outcome, String) {
        let suite = Suite::new().with_preflight(
            "pools",
            async |_| unreachable!(),
            Some(|_, _| Err(crate::Error::Skipped("no pools".into()))),
        );
        let folder = tempfile::tempdir().unwrap();
        let arguments = ["e2e", "--sandbox", "--artifacts", folder.path().to_str().unwrap()];
        let outcome = run(suite, Options::parse_from([&arguments, flags].concat()), if_nothing_runs);
        let junit =
            walkdir::WalkDir::new(folder.path()).into_iter().flatten().find(|entry| entry.file_name() == "junit.xml");
        (outcome, std::fs::read_to_string(junit.unwrap().path()).unwrap())
    }

    #[test]
    fn a_preflight_skips_its_scenario_without_starting_anything() {
        let (outcome, junit) = run_skipped(&[], IfNothingRuns::Pass);
        assert_eq!((outcome, junit.contains(r#"<skipped message="no pools"/>"#)), (Outcome::Skipped, true), "{junit}");
    }

    #[test]
    fn under_cargo_a_required_scenario_may_not_be_skipped_or_filtered_out() {
        for (flags, words) in [
            (&["--require", "pools"][..], "pools was skipped"),
            (&["--require", "pools", "other"], "pools did not run"),
        ] {
            let (outcome, junit) = run_skipped(flags, IfNothingRuns::Pass);
            assert_eq!((outcome, junit.contains(words)), (Outcome::Failed, true), "{junit}");
        }
    }

    #[test]
    fn under_cargo_a_filter_may_select_nothing_unless_it_names_a_cell() {
        let filtered =
            |filter| run(Suite::standard(), Options::parse_from(["e2e", "--sandbox", filter]), IfNothingRuns::Pass);
        assert_eq!([filtered("unit::test"), filtered("lifecycle/k3z")], [Outcome::Passed, Outcome::BadInput]);
    }

    #[test]
    fn on_the_command_line_a_run_that_skips_everything_is_bad_usage() {
        assert_eq!(run_skipped(&[], IfNothingRuns::Refuse).0, Outcome::BadInput);
    }
}
