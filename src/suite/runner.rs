//! One run: select scenarios, check the input, start the management cluster, execute, tear down, report.

use std::{
    io::IsTerminal,
    path::Path,
    time::{Duration, Instant},
};

use tokio::runtime::Runtime;

use super::{
    Stop, Suite,
    execute::{Left, Stage},
    ledger::{Ledger, Phase, Site},
    options::Options,
    outputs::{Outputs, cannot_write},
    plan::{self, Plan},
    selection::Selection,
    signals::Signals,
    site, trials,
};
use crate::{
    Config, Variables,
    management::{Logs, Management, Setup},
    model::{Redactor, file_name},
    report::{Coverage, Outcome, Report, terminal},
};

const SIMULATED: &str =
    "This run uses the sandbox: its API servers are real, and its provider and machines are simulated.";

/// What removing a management cluster may still take after a second signal.
const LAST_REMOVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfNothingRuns {
    Pass,
    #[cfg(feature = "cli")]
    Refuse,
}

pub fn run(suite: Suite, options: Options, if_nothing_runs: IfNothingRuns) -> Outcome {
    let redactor = Redactor::default();
    Config::default().find_credentials(&Variables::from_environment(), &redactor);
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

fn conduct(plan: Plan, selection: &Selection, outputs: &Outputs) -> Result<(), Stop> {
    let runtime = Runtime::new().map_err(Stop::environment)?;
    let signals = runtime.block_on(async { Signals::listen() }).map_err(Stop::environment)?;
    let conducted = Run { runtime: &runtime, outputs, signals }.conduct(plan, selection);
    // Tasks that write artifacts end here. A wait for another run's turn cannot be cancelled.
    runtime.shutdown_timeout(Duration::from_millis(200));
    conducted
}

struct Run<'a> {
    runtime: &'a Runtime,
    outputs: &'a Outputs,
    signals: Signals,
}

impl Run<'_> {
    fn conduct(&self, mut plan: Plan, selection: &Selection) -> Result<(), Stop> {
        if plan.is_simulated() {
            self.outputs.remark(SIMULATED.to_owned());
        }
        let providers = self.unless_interrupted(plan.check(&selection.own))?;
        if plan.skipped.len() == selection.own.len() {
            trials::skip_all(&plan, selection, self.outputs);
            return Ok(());
        }
        redact_panics(plan.redactor.clone());
        let waiting = || terminal::say("waiting for another run of this config to finish");
        let _turn = self.unless_interrupted(site::take_turn(&plan, waiting))?;
        terminal::say(&format!("the id of this run is {}", plan.run));
        for provider in &providers {
            self.outputs.remark(format!("provider {} {}", provider.label, provider.version));
            self.outputs.report().providers.insert(provider.label.clone(), provider.version.to_string());
        }
        let outputs = self.outputs.clone();
        let setup = Setup {
            providers,
            cert_manager: plan.config.settings.cert_manager.clone(),
            deadline: plan.deadlines("").controllers,
            logs: Logs::new(&self.outputs.folder, self.outputs.redactor.clone()),
            run: plan.run.clone(),
            remark: Box::new(move |remark| outputs.remark(remark)),
        };
        let (mut management, mut ledger) = (site::management(&plan)?, Ledger::begin(&plan)?);
        let (keep, began, mut kubeconfig) = (plan.options.keep, Instant::now(), None);
        let started = self.unless_interrupted(async { management.start(&setup).await.map_err(Stop::environment) });
        let left = started.and_then(|started| {
            self.outputs.remark(format!("the management cluster was ready in {:.1} s", began.elapsed().as_secs_f64()));
            self.outputs.redactor.learn(&std::fs::read_to_string(&started.kubeconfig).unwrap_or_default());
            ledger.enter(Phase::Testing)?;
            kubeconfig = Some(started.kubeconfig.clone());
            let (outputs, signals) = (self.outputs.clone(), self.signals.clone());
            let (crashes, artifacts) = (setup.logs.crashes(), outputs.folder.clone());
            let jobs = plan.jobs(selection.own.len());
            let stage = Stage { plan, management: started, crashes, artifacts, outputs, signals, jobs };
            Ok(trials::execute_all(self.runtime.handle(), stage, selection))
        });
        let left = left.map_err(|stop| self.outputs.fail(stop)).unwrap_or_default();
        if self.signals.first.is_cancelled() && self.outputs.report().outcome != Outcome::Interrupted {
            self.outputs.fail(interrupted());
        }
        if let Some(problem) = setup.logs.failure() {
            self.outputs.fail(cannot_write(&self.outputs.folder, &problem));
        }
        self.outputs.checkpoint();
        match left {
            _ if keep || left == Left::Clusters => self.keep(&mut *management, ledger, keep, kubeconfig.as_deref()),
            // They do not go with the management cluster, so the record of them stays.
            Left::Objects if matches!(ledger.entry.site, Site::Existing { .. }) => {
                self.outputs.remark(format!(
                    "objects may be left; `capi-harness clean --run {}` removes them",
                    ledger.entry.run
                ));
                Ok(())
            }
            _ => self.remove(&mut *management, ledger),
        }
    }

    fn unless_interrupted<T>(&self, work: impl Future<Output = Result<T, Stop>>) -> Result<T, Stop> {
        self.runtime.block_on(self.signals.first.run_until_cancelled(work)).ok_or_else(interrupted)?
    }

    /// Removing the management cluster of a cluster that still exists would leak its machines.
    fn keep(
        &self,
        management: &mut dyn Management,
        mut ledger: Ledger,
        as_asked: bool,
        kubeconfig: Option<&Path>,
    ) -> Result<(), Stop> {
        let clean = format!("`capi-harness clean --run {}`", ledger.entry.run);
        match self.runtime.block_on(management.keep()) {
            Some(how) if as_asked => {
                self.outputs.remark(format!("the management cluster is kept, as asked; {how}; {clean} removes it all"));
                ledger.enter(Phase::Kept)
            }
            Some(how) => Err(Stop(
                Outcome::Failed,
                format!("a cluster was not deleted, so its management cluster is kept; {how}; {clean} tries again"),
            )),
            None => {
                match kubeconfig.filter(|_| as_asked) {
                    Some(kubeconfig) if std::io::stdin().is_terminal() => self.hold(kubeconfig),
                    Some(_) => self
                        .outputs
                        .remark("the sandbox ends with this process; only on a terminal is it held open".into()),
                    None => {}
                }
                self.remove(management, ledger)
            }
        }
    }

    /// The sandbox's provider is a part of this process.
    fn hold(&self, kubeconfig: &Path) {
        terminal::say(&format!(
            "the sandbox is kept until Ctrl-C; reach it with --kubeconfig {}",
            kubeconfig.display()
        ));
        let next = if self.signals.first.is_cancelled() { &self.signals.second } else { &self.signals.first };
        self.runtime.block_on(next.cancelled());
    }

    fn remove(&self, management: &mut dyn Management, mut ledger: Ledger) -> Result<(), Stop> {
        // A full disk must not stop the removal.
        let _ = ledger.enter(Phase::Bare);
        let left = |problem: &str| Stop::environment(format!("{problem}; `capi-harness clean` removes what is left"));
        let stopped = self.runtime.block_on(self.signals.briefly(LAST_REMOVAL, management.stop()));
        stopped
            .ok_or_else(|| left("a second signal ended the removal of the management cluster"))?
            .map_err(|error| left(&error.to_string()))?;
        ledger.close()
    }
}

/// The usual hook would print a secret in a panic's message.
fn redact_panics(redactor: Redactor) {
    std::panic::set_hook(Box::new(move |panic| {
        let stack = std::backtrace::Backtrace::capture();
        let is_captured = stack.status() == std::backtrace::BacktraceStatus::Captured;
        terminal::say(&redactor.shown(&if is_captured { format!("{panic}\n{stack}") } else { panic.to_string() }));
    }));
}

fn interrupted() -> Stop {
    Stop(Outcome::Interrupted, "interrupted by a signal".into())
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
