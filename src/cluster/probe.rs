//! Runs probes beside an operation.

use std::{panic::AssertUnwindSafe, time::Duration};

use async_trait::async_trait;
use futures::{FutureExt, future::join_all};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Cluster, Error, Result, Toolbox, error::Ending};
use crate::model::{Check, Event, Mismatch, Note, PROBE_NAMESPACES, ProbeState, Snapshot, counted};

const INTERVAL: Duration = Duration::from_secs(1);
/// Judged by a control-plane upgrade itself, on every probe's pods.
const UNDISTURBED: &str = "pods-undisturbed";

/// A workload that must survive an operation. See [`Cluster::while_running`] and [`probes`](crate::probes).
///
/// Each method gets a [`Toolbox`] in the probe's own namespace, which is deleted afterwards. [`Error::Skipped`] from
/// any of them skips the probe. Any other error, or a panic, fails it and no other.
///
/// ```
/// use capi_harness::{Probe, Toolbox, async_trait, suite::Result};
/// use serde_json::json;
///
/// struct Settings;
///
/// #[async_trait]
/// impl Probe for Settings {
///     fn name(&self) -> &str {
///         "settings"
///     }
///
///     async fn set_up(&mut self, tools: &Toolbox) -> Result<()> {
///         tools.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}})).await?;
///         Ok(())
///     }
///
///     async fn check(&mut self, tools: &Toolbox) -> Result<()> {
///         tools.get("v1", "ConfigMap", "a").await?;
///         Ok(())
///     }
///
///     async fn finish(&mut self, tools: &Toolbox) -> Result<String> {
///         self.check(tools).await.map(|()| "it is still there".into())
///     }
/// }
/// ```
#[async_trait]
pub trait Probe: Send {
    /// Its check is `probe/NAME`. Use lower-case letters, digits and dashes.
    fn name(&self) -> &str;

    /// Whether it proves nothing on simulated machines, and so is skipped there.
    fn needs_containers(&self) -> bool {
        true
    }

    /// How long `check` may fail in all. By default that is the budget of the workload API.
    fn outage_budget(&self) -> Option<Duration> {
        None
    }

    /// Creates the workload, and returns when it is ready.
    async fn set_up(&mut self, tools: &Toolbox) -> anyhow::Result<()>;

    /// Is called every second during the operation. An error is an outage, unless it is only the workload API's.
    async fn check(&mut self, tools: &Toolbox) -> anyhow::Result<()>;

    /// The final check. Returns its evidence, for the reports.
    async fn finish(&mut self, tools: &Toolbox) -> anyhow::Result<String>;

    /// Removes what lies outside the namespace.
    async fn tear_down(&mut self, _tools: &Toolbox) -> anyhow::Result<()> {
        Ok(())
    }
}

/// One probe on its way. Once it has ended, its later stages do nothing.
struct Run<'a> {
    cluster: &'a Cluster,
    probe: Box<dyn Probe>,
    tools: Option<Toolbox>,
    state: Option<ProbeState>,
    passed_checks: usize,
}

impl Cluster {
    /// Runs an operation while these probes run, side by side. All are ready before it starts.
    ///
    /// # Errors
    /// The operation's own, or else that of the first probe that failed. Every probe is a check of the judgement.
    pub async fn while_running<T>(
        &self,
        probes: impl IntoIterator<Item = Box<dyn Probe>>,
        operation: impl IntoFuture<Output = Result<T>>,
    ) -> Result<T> {
        let start = |probe| Run { cluster: self, probe, tools: None, state: None, passed_checks: 0 };
        let mut runs: Vec<_> = probes.into_iter().map(start).collect();
        runs.retain(|run| !self.harness().waived.contains(&Check::Probe(run.probe.name().to_owned())));
        let mut names = std::collections::BTreeSet::new();
        if let Some(twin) = runs.iter().find(|run| !names.insert(run.probe.name().to_owned())) {
            return Err(Error::Input(format!("two probes are named {:?}", twin.probe.name())));
        }
        let tools = self.toolbox().await?;
        self.step("set up the probes", join_all(runs.iter_mut().map(|run| run.set_up(&tools))).map(Ok)).await?;

        let done = CancellationToken::new();
        let checks = join_all(runs.iter_mut().map(|run| run.check_until(&done)));
        let (result, _) = tokio::join!(operation.into_future().inspect(|_| done.cancel()), checks);
        let is_judged = result.is_ok();
        self.step("finish the probes", join_all(runs.iter_mut().map(|run| run.end(is_judged))).map(Ok)).await?;

        let value = result?;
        match self.recorder().read(|judge| judge.failures().find(|finding| matches!(finding.check, Check::Probe(_))).cloned()) {
            Some(finding) => Err(self.give_up(finding, Ending::AtOnce)),
            None => Ok(value),
        }
    }

    /// A control-plane upgrade must leave the probes' pods on the workers as they were in `before`.
    pub(super) fn judge_probe_pods(&self, before: &Snapshot) {
        let is_on_worker = |node: &str| before.machine_of(node).is_some_and(|machine| !machine.is_server());
        let pods = before.pods.values().filter(|pod| pod.head.namespace.starts_with(PROBE_NAMESPACES) && pod.is_live());
        let pods: Vec<_> = pods.filter(|pod| pod.is_ready() && pod.node.as_deref().is_some_and(is_on_worker)).collect();
        let now = self.snapshot();
        let disturbed = pods.iter().find_map(|old| {
            let seen = match now.pods.get(old.head.name()).filter(|pod| pod.head.uid == old.head.uid && pod.is_live()) {
                Some(pod) if pod.restarts == old.restarts => return None,
                Some(pod) => counted(usize::try_from(pod.restarts - old.restarts).unwrap_or(usize::MAX), "restart"),
                None => "it gone".to_owned(),
            };
            Some(Mismatch::new(&old.head.id, "it to run through the control plane's upgrade", seen))
        });
        let state = match disturbed {
            Some(mismatch) => ProbeState::Failed(mismatch.to_string()),
            None if pods.is_empty() => return,
            None => ProbeState::Passed(format!("{} on workers ran through", counted(pods.len(), "pod"))),
        };
        self.note(Note::Probe { name: UNDISTURBED.to_owned(), state });
    }
}

/// Catches a panic, and ends a stage that hangs.
async fn guarded<T>(limit: Duration, stage: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let ended = timeout(limit, AssertUnwindSafe(stage).catch_unwind()).await;
    let ended = ended.map_err(|_| anyhow::anyhow!("it did not return in {}", kube::core::Duration::from(limit)))?;
    ended.unwrap_or_else(|_| Err(Panicked.into()))
}

#[derive(Debug, thiserror::Error)]
#[error("it panicked")]
struct Panicked;

impl Run<'_> {
    fn enter(&mut self, state: ProbeState) {
        let is_same = self.state.as_ref().is_some_and(|own| std::mem::discriminant(own) == std::mem::discriminant(&state));
        if !is_same {
            self.cluster.note(Note::Probe { name: self.probe.name().to_owned(), state: state.clone() });
            self.state = Some(state);
        }
    }

    fn stop(&mut self, stage: &str, error: &anyhow::Error) {
        self.enter(match error.downcast_ref() {
            Some(Error::Skipped(reason)) => ProbeState::Skipped(reason.clone()),
            _ => ProbeState::Failed(format!("{stage}: {error:#}")),
        });
    }

    /// Its tools, while it has not ended.
    fn live_tools(&self) -> Option<Toolbox> {
        self.tools.clone().filter(|_| matches!(self.state, Some(ProbeState::Up | ProbeState::Down(_))))
    }

    fn limit(&self) -> Duration {
        self.cluster.harness().deadlines.create
    }

    async fn set_up(&mut self, tools: &Toolbox) {
        let limit = self.limit();
        let stage = async {
            if self.probe.needs_containers() {
                self.cluster.skip_unless_containers_run()?;
                self.cluster.skip_unless_nodes(1)?;
            }
            let own = tools.temporary_namespace(&format!("{PROBE_NAMESPACES}{}", self.probe.name())).await?;
            self.probe.set_up(self.tools.insert(own)).await
        };
        match guarded(limit, stage).await {
            Ok(()) => self.enter(ProbeState::Up),
            Err(error) => self.stop("its set-up fail", &error),
        }
    }

    async fn check_until(&mut self, done: &CancellationToken) {
        let budget = self.probe.outage_budget().unwrap_or(self.cluster.harness().limits.api_outage);
        let (mut outage, limit) = (Duration::ZERO, self.limit());
        while let Some(tools) = self.live_tools() {
            let began = Instant::now();
            let Some(checked) = done.run_until_cancelled(guarded(limit, self.probe.check(&tools))).await else { return };
            match &checked {
                Ok(()) => {
                    self.passed_checks += 1;
                    self.enter(ProbeState::Up);
                }
                Err(error) if error.is::<Panicked>() => self.stop("its check fail", error),
                Err(error) => match error.downcast_ref() {
                    Some(Error::Skipped(_)) => self.stop("", error),
                    // The API's own outages have a check of their own, and say nothing of the workload.
                    Some(Error::Request { source, .. }) if source.code().is_none_or(|code| code >= 500) => {}
                    _ => {
                        self.enter(ProbeState::Down(format!("{error:#}")));
                        outage += began.elapsed() + INTERVAL;
                        if outage > budget {
                            self.stop(&format!("it fail for more than {}", kube::core::Duration::from(budget)), error);
                        }
                    }
                },
            }
            done.run_until_cancelled(sleep(INTERVAL)).await;
        }
    }

    /// The teardown follows a failed operation too, since a volume would outlive its cluster.
    async fn end(&mut self, is_judged: bool) {
        let limit = self.limit();
        if let Some(tools) = self.live_tools().filter(|_| is_judged) {
            match guarded(limit, self.probe.finish(&tools)).await {
                Ok(evidence) => self.enter(ProbeState::Passed(format!("{evidence}; {} passed on the way", counted(self.passed_checks, "check")))),
                Err(error) => self.stop("its final check fail", &error),
            }
        }
        let Some(tools) = self.tools.take() else { return };
        let tools = if is_judged { tools } else { tools.within(self.cluster.harness().limits.api_outage) };
        let own = guarded(limit, self.probe.tear_down(&tools)).await;
        match own.and(tools.delete_namespace().await.map_err(Into::into)) {
            Err(error) if matches!(self.state, Some(ProbeState::Passed(_))) => self.stop("its teardown fail", &error),
            Err(error) => self.cluster.emit(Event::Remark(format!("the probe {} was not torn down: {error:#}", self.probe.name()))),
            Ok(()) => {}
        }
    }
}
