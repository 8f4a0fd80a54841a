//! The life of a run's management cluster: it starts, serves the scenarios, and is removed or kept.

use std::{
    io::IsTerminal,
    path::Path,
    time::{Duration, Instant},
};

use tokio::runtime::Runtime;

use super::{
    Stop,
    execute::{Left, Stage},
    ledger::{Ledger, Phase, Site},
    outputs::{Outputs, cannot_write},
    plan::Plan,
    selection::Selection,
    signals::Signals,
    site, trials,
};
use crate::{
    management::{Logs, Management, Setup},
    model::Redactor,
    report::{Outcome, terminal},
};

const SIMULATED: &str =
    "This run uses the sandbox: its API servers are real, and its provider and machines are simulated.";

/// What removing a management cluster may still take after a second signal.
const LAST_REMOVAL: Duration = Duration::from_secs(10);

pub fn conduct(plan: Plan, selection: &Selection, outputs: &Outputs) -> Result<(), Stop> {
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
            self.outputs.fail(Stop::interrupted());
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
        self.runtime.block_on(self.signals.first.run_until_cancelled(work)).ok_or_else(Stop::interrupted)?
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
