//! Hands the scenarios to libtest, which runs them, side by side if asked, and prints their verdicts.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use libtest_mimic::{Arguments, Completion, Trial};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{
    Scenario, Stop,
    execute::{Executed, Left, Stage},
    outputs::Outputs,
    plan::Plan,
    selection::Selection,
};
use crate::report::{Outcome, ScenarioReport, terminal};

/// Returns the worst that any scenario has left.
pub fn execute_all(runtime: &Handle, stage: Stage, selection: &Selection) -> Left {
    let (stage, leftovers) = (Arc::new(stage), Arc::new(Mutex::new(BTreeMap::new())));
    let (own_stage, own_leftovers, runtime) = (stage.clone(), leftovers.clone(), runtime.clone());
    run(&stage.plan, selection, stage.jobs, &stage.outputs, move |scenario| {
        if own_stage.signals.first.is_cancelled() {
            return skipped(&own_stage.plan, scenario, "the run was interrupted before it began");
        }
        if own_stage.jobs == 1 {
            // libtest has begun a line with the scenario's name.
            terminal::say("");
        }
        // A panic of our own must count as the worst.
        own_leftovers.lock().insert(scenario.name.clone(), Left::Clusters);
        let Executed { report, left } = runtime.block_on(own_stage.execute(scenario));
        own_leftovers.lock().insert(scenario.name.clone(), left);
        report
    });
    leftovers.lock().values().copied().max().unwrap_or_default()
}

/// For a run in which every preflight has skipped its scenario.
pub fn skip_all(plan: &Plan, selection: &Selection, outputs: &Outputs) {
    run(plan, selection, 1, outputs, |scenario| unreachable!("{} is skipped", scenario.name));
}

fn skipped(plan: &Plan, scenario: &Scenario, reason: &str) -> ScenarioReport {
    let mut report = ScenarioReport::new(&scenario.name, plan.is_simulated());
    report.end(Outcome::Skipped, reason.to_owned());
    report
}

fn run(
    plan: &Plan,
    selection: &Selection,
    jobs: usize,
    outputs: &Outputs,
    execute: impl Fn(&Scenario) -> ScenarioReport + Clone + Send + 'static,
) {
    let trial = |scenario: &Scenario| {
        let (outputs, own, execute) = (outputs.clone(), scenario.clone(), execute.clone());
        let skipped = plan.skipped.get(&scenario.name).map(|reason| skipped(plan, scenario, reason));
        let trial = Trial::ignorable_test(&scenario.name, move || {
            let report = skipped.unwrap_or_else(|| execute(&own));
            let ending = match (&report.error, &report.skipped) {
                (Some(error), _) => Err(outputs.redactor.shown(error).into()),
                (None, Some(reason)) => Ok(Completion::ignored_with(outputs.redactor.shown(reason))),
                (None, None) => Ok(Completion::Completed),
            };
            outputs.report().add(report);
            outputs.checkpoint();
            ending
        });
        trial.with_ignored_flag(scenario.is_ignored)
    };
    let arguments = Arguments { test_threads: Some(jobs), ..plan.options.test.clone() };
    let trials = selection.shown.iter().map(trial).collect();
    // libtest panics if its output is a closed pipe or a full disk, and the management cluster must still go.
    let concluded = catch_unwind(AssertUnwindSafe(|| libtest_mimic::run(&arguments, trials)));
    let has_failed = outputs.report().outcome.is_bad();
    match concluded {
        Err(_) => outputs.fail(Stop::environment("cannot print to standard output")),
        Ok(conclusion) if conclusion.has_failed() && !has_failed => {
            outputs.fail(Stop(Outcome::Failed, "the runner itself panicked".into()));
        }
        Ok(_) => {}
    }
}
