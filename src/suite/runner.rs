//! One run: select scenarios, check the input, start the management cluster, execute, tear down, report.

use std::{
    path::PathBuf,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use libtest_mimic::{Completion, Trial};
use tokio::runtime::Runtime;

use super::{
    Scenario, Stop, Suite,
    execute::{Executed, Stage},
    options::Options,
    plan::Plan,
    signals::Signals,
    site,
};
use crate::{
    management::{Logs, Management, Setup},
    model::{Redactor, file_name},
    report::{Outcome, Report, ScenarioReport, terminal},
};

const SIMULATED: &str =
    "This run uses the sandbox: its API servers are real, and its provider and machines are simulated.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfNothingRuns {
    Pass,
    #[cfg(feature = "cli")]
    Refuse,
}

pub fn run(suite: Suite, options: Options, if_nothing_runs: IfNothingRuns) -> Outcome {
    let placeholder =
        |scenario: &Scenario| Trial::test(&scenario.name, || Ok(())).with_ignored_flag(suite.ignores(scenario));
    if let Some(name) =
        suite.only.iter().flatten().find(|name| suite.scenarios.iter().all(|other| other.name != **name))
    {
        terminal::say_error(&format!("`Suite::only` names {name:?}, and there is no such scenario"));
        return Outcome::BadInput;
    }
    let is_selected = |scenario: &&Scenario| {
        let trial = placeholder(scenario);
        !options.test.is_filtered_out(&trial) && !options.test.is_ignored(&trial)
    };
    let selected: Vec<_> = suite.scenarios.iter().filter(is_selected).cloned().collect();
    if options.test.list || (selected.is_empty() && if_nothing_runs == IfNothingRuns::Pass) {
        // Neither case calls a trial, so nothing starts.
        let _ = libtest_mimic::run(&options.test, suite.scenarios.iter().map(placeholder).collect());
        return Outcome::Passed;
    }
    let ran = match selected.is_empty() {
        true => {
            let names: Vec<_> = suite.scenarios.iter().map(|scenario| scenario.name.as_str()).collect();
            Err(Stop::input(format!("no scenario is selected; there are {}", names.join(", "))))
        }
        false => run_selected(suite, options, &selected, if_nothing_runs),
    };
    ran.unwrap_or_else(|Stop(outcome, problem)| {
        terminal::say_error(&problem);
        outcome
    })
}

fn run_selected(
    suite: Suite,
    options: Options,
    selected: &[Scenario],
    if_nothing_runs: IfNothingRuns,
) -> Result<Outcome, Stop> {
    let artifacts = match (std::env::var_os("NEXTEST"), selected) {
        // Each scenario is then a run of its own.
        (Some(_), [only]) => options.artifacts.join(file_name(&only.name)),
        _ => options.artifacts.clone(),
    };
    let plan = Plan::new(suite, options)?;
    let cannot_write =
        |error| Stop::environment(format!("cannot write to the artifacts folder {}: {error}", artifacts.display()));
    Report::prepare(&artifacts).map_err(cannot_write)?;
    let redactor = plan.redactor.clone();
    let runtime = Runtime::new().map_err(Stop::environment)?;
    let run = Run {
        report: Arc::new(Mutex::new(Report::new(plan.is_simulated()))),
        redactor: redactor.clone(),
        artifacts: artifacts.clone(),
    };
    if plan.is_simulated() {
        run.remark(SIMULATED.to_owned());
    }
    if let Err(Stop(outcome, problem)) = run.conduct(&runtime, plan, selected) {
        terminal::say_error(&redactor.text(&problem));
        run.report().fail(outcome, problem);
    }
    // A wait for another run's turn cannot be cancelled.
    runtime.shutdown_background();
    let mut report = run.report();
    if report.outcome == Outcome::Skipped && if_nothing_runs != IfNothingRuns::Pass {
        let problem = "nothing ran: every selected scenario was skipped";
        terminal::say_error(problem);
        report.fail(Outcome::BadInput, problem.into());
    }
    report.write(&artifacts, &redactor).map_err(cannot_write)?;
    terminal::say(&format!("Reports and traces are in {}", artifacts.display()));
    Ok(report.outcome)
}

#[derive(Clone)]
struct Run {
    report: Arc<Mutex<Report>>,
    redactor: Redactor,
    artifacts: PathBuf,
}

impl Run {
    fn report(&self) -> std::sync::MutexGuard<'_, Report> {
        self.report.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn remark(&self, remark: String) {
        terminal::say(&self.redactor.text(&remark));
        self.report().remarks.push(remark);
    }

    fn conduct(&self, runtime: &Runtime, mut plan: Plan, selected: &[Scenario]) -> Result<(), Stop> {
        let signals = runtime.block_on(async { Signals::listen() }).map_err(Stop::environment)?;
        let interrupted = || Stop(Outcome::Interrupted, "interrupted by a signal".into());
        let prepare = async {
            let providers = plan.check(selected).await?;
            Ok((
                providers,
                site::take_turn(&plan, || terminal::say("waiting for another run of this config to finish")).await?,
            ))
        };
        let (providers, _turn) =
            runtime.block_on(signals.first.run_until_cancelled(prepare)).ok_or_else(interrupted)??;
        if plan.skipped.len() == selected.len() {
            self.trials(&plan, 1, |_| unreachable!("every scenario is skipped"));
            return Ok(());
        }
        providers.iter().for_each(|provider| self.remark(format!("provider {} {}", provider.label, provider.version)));
        let run = self.clone();
        let setup = Setup {
            providers,
            cert_manager: plan.config.settings.cert_manager.clone(),
            deadline: plan.deadlines("").controllers,
            logs: Logs::new(&self.artifacts, self.redactor.clone()),
            run: plan.run.clone(),
            remark: Box::new(move |remark| run.remark(remark)),
        };
        let (mut management, keep, began) = (site::management(&plan)?, plan.options.keep, Instant::now());
        let started = runtime.block_on(signals.first.run_until_cancelled(management.start(&setup)));
        let executed =
            started.ok_or_else(interrupted).and_then(|started| started.map_err(Stop::environment)).map(|started| {
                self.remark(format!("the management cluster was ready in {:.1} s", began.elapsed().as_secs_f64()));
                let threads = plan.options.test.test_threads.unwrap_or(if plan.config.settings.parallel {
                    selected.len()
                } else {
                    1
                });
                let (crashes, artifacts, is_parallel) = (setup.logs.crashes(), self.artifacts.clone(), threads > 1);
                self.execute(
                    runtime,
                    Stage { plan, management: started, crashes, artifacts, signals: signals.clone(), is_parallel },
                    threads,
                )
            });
        let left_clusters = executed.as_ref().is_ok_and(|left| *left);
        let released = runtime.block_on(self.release(&mut *management, keep, left_clusters));
        executed.and(released)?;
        if signals.first.is_cancelled() { Err(interrupted()) } else { Ok(()) }
    }

    /// Returns whether any cluster was left.
    fn execute(&self, runtime: &Runtime, stage: Stage, threads: usize) -> bool {
        let (stage, left, handle) = (Arc::new(stage), Arc::new(AtomicBool::new(false)), runtime.handle().clone());
        let execute = {
            let (stage, left) = (stage.clone(), left.clone());
            move |scenario: &Scenario| {
                if stage.signals.first.is_cancelled() {
                    return ScenarioReport::skipped(&scenario.name, "the run was interrupted before it began");
                }
                // libtest has begun a line with the scenario's name.
                terminal::say("");
                let Executed { report, left_clusters } = handle.block_on(stage.execute(scenario));
                left.fetch_or(left_clusters, Ordering::Relaxed);
                report
            }
        };
        if self.trials(&stage.plan, threads, execute).has_failed() && self.report().outcome <= Outcome::Passed {
            self.report().fail(Outcome::Failed, "the runner itself panicked".into());
            return true;
        }
        left.load(Ordering::Relaxed)
    }

    fn trials(
        &self,
        plan: &Plan,
        threads: usize,
        execute: impl Fn(&Scenario) -> ScenarioReport + Clone + Send + 'static,
    ) -> libtest_mimic::Conclusion {
        let trial = |scenario: &Scenario| {
            let (run, own, execute) = (self.clone(), scenario.clone(), execute.clone());
            let skipped =
                plan.skipped.get(&scenario.name).map(|reason| ScenarioReport::skipped(&scenario.name, reason));
            let trial = Trial::ignorable_test(&scenario.name, move || {
                let report = skipped.unwrap_or_else(|| execute(&own));
                let ending = match (&report.error, &report.skipped) {
                    (Some(error), _) => Err(run.redactor.text(error).into()),
                    (None, Some(reason)) => Ok(Completion::ignored_with(run.redactor.text(reason))),
                    (None, None) => Ok(Completion::Completed),
                };
                run.report().add(report);
                ending
            });
            trial.with_ignored_flag(plan.suite.ignores(scenario))
        };
        let arguments = libtest_mimic::Arguments { test_threads: Some(threads), ..plan.options.test.clone() };
        libtest_mimic::run(&arguments, plan.suite.scenarios.iter().map(trial).collect())
    }

    /// Removing the management cluster of a cluster that still exists would leak its machines.
    async fn release(&self, management: &mut dyn Management, keep: bool, left_clusters: bool) -> Result<(), Stop> {
        if keep || left_clusters {
            let reason = if keep { "as asked" } else { "since a cluster could not be deleted" };
            match management.keep() {
                Some(how) => {
                    self.remark(format!("the management cluster is kept, {reason}; {how}"));
                    return Ok(());
                }
                None if left_clusters && !self.report().simulated => {
                    self.remark("a cluster is left, and its management cluster ends with this process: remove its machines by hand".into());
                }
                None => {}
            }
        }
        management.stop().await.map_err(Stop::environment)
    }
}
