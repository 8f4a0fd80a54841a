//! Runs one scenario: its namespace, its code, its evidence, its teardown and its verdict.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, ObjectMeta};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Scenario, Stop,
    evidence::Evidence,
    lease::Heartbeat,
    outputs::Outputs,
    plan::{Place, Plan},
    signals::Signals,
};
use crate::{
    Cluster, Harness, Hook,
    cluster::Crashes,
    management::Started,
    model::{RUN_LABEL, with_causes},
    observe::request::retrying,
    report::{Chronicle, Outcome, ScenarioReport, terminal},
};

/// What a request that must still go out may take after a second signal.
const LAST_REQUEST: Duration = Duration::from_secs(2);

/// What every scenario of a run shares.
pub struct Stage {
    pub plan: Plan,
    pub management: Started,
    pub crashes: Crashes,
    pub artifacts: PathBuf,
    pub outputs: Outputs,
    pub signals: Signals,
    /// How many scenarios run side by side.
    pub jobs: usize,
}

pub struct Executed {
    pub report: ScenarioReport,
    pub left: Left,
}

/// What a teardown has left, in rising order of cost.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Left {
    #[default]
    Nothing,
    Objects,
    /// A cluster may still exist, so its management cluster must stay.
    Clusters,
}

/// One scenario under way.
struct Execution<'a> {
    stage: &'a Stage,
    harness: Harness,
    report: Arc<Mutex<ScenarioReport>>,
    clusters: Arc<Mutex<Vec<Cluster>>>,
    started: Instant,
}

impl Stage {
    pub async fn execute(&self, scenario: &Scenario) -> Executed {
        let report = Arc::new(Mutex::new(ScenarioReport::new(&scenario.name, self.plan.is_simulated())));
        let clusters = Arc::<Mutex<Vec<Cluster>>>::default();
        let prefix = if self.jobs > 1 { format!("{} ", scenario.name) } else { String::new() };
        let events = terminal::Progress::new(prefix, self.plan.redactor.clone()).also_into(report.clone());
        let mut harness = self.harness(&scenario.name, events, clusters.clone());
        harness.keeps = self.plan.options.keep;
        let mut execution = Execution { stage: self, harness, report, clusters, started: Instant::now() };

        let created = self.signals.briefly(LAST_REQUEST, execution.create_namespace()).await;
        let left = match created.ok_or_else(Stop::interrupted).flatten() {
            Ok(()) => execution.run(scenario).await,
            Err(Stop(outcome, error)) => {
                execution.end(outcome, error);
                Left::Objects
            }
        };
        execution.judge().await;
        Executed { report: execution.report(), left }
    }
}

impl Execution<'_> {
    async fn run(&mut self, scenario: &Scenario) -> Left {
        let Stage { plan, signals, artifacts, .. } = self.stage;
        let evidence =
            Arc::new(Evidence::new(&self.harness, artifacts, plan.options.namespace.is_some(), signals.clone()));
        self.collect_before_deletion(evidence.clone());
        let heartbeat = matches!(plan.place, Place::Existing(_)).then(|| Heartbeat::start(&self.harness));
        let in_order = async {
            if let Err(Stop(outcome, reason)) = self.play(scenario).await {
                self.end(outcome, reason);
            }
            if self.report().outcome.is_bad() || self.clusters().iter().any(has_failed) {
                evidence.collect(&self.clusters()).await;
            }
            if plan.options.keep {
                self.say_what_is_kept();
            }
            !plan.options.keep && self.tear_down(&evidence).await
        };
        // A hook, or code that blocks its thread, may outlast the few seconds that CI leaves.
        let deletes_in_time = async {
            signals.delete_due.cancelled().await;
            self.harness.send_deletes().await;
            std::future::pending().await
        };
        let is_torn_down = tokio::select! {
            is_torn_down = in_order => is_torn_down,
            never = deletes_in_time, if !plan.options.keep => never,
        };
        if let Some(heartbeat) = heartbeat {
            heartbeat.stop().await;
        }
        match is_torn_down {
            _ if self.harness.has_clusters() => Left::Clusters,
            true => Left::Nothing,
            false => Left::Objects,
        }
    }

    /// A scenario may itself delete a cluster that has failed, before the runner hears of the failure.
    fn collect_before_deletion(&mut self, evidence: Arc<Evidence>) {
        let clusters = Arc::downgrade(&self.clusters);
        self.harness.hooks.add(Hook::BeforeDelete, move |context| {
            let mut failed = clusters.upgrade().map(|all| all.lock().clone()).unwrap_or_default();
            failed.retain(|cluster| cluster.name() == context.cluster && has_failed(cluster));
            let evidence = evidence.clone();
            async move {
                if !failed.is_empty() {
                    evidence.collect(&failed).await;
                }
                Ok(())
            }
        });
    }

    /// As a task, so that a panic is caught and a signal can end it.
    async fn play(&self, scenario: &Scenario) -> Result<(), Stop> {
        let Stage { plan, signals, .. } = self.stage;
        let (run, context) = (scenario.run.clone(), self.stage.context(&scenario.name, self.harness.clone()));
        let mut task = AbortOnDropHandle::new(tokio::spawn(async move { run(context).await }));
        let limit = plan.options.timeout.unwrap_or(Duration::MAX);
        let cut_short = match signals.first.run_until_cancelled(tokio::time::timeout(limit, &mut task)).await {
            Some(Ok(Ok(Ok(())))) => return Ok(()),
            Some(Ok(Ok(Err(error)))) => return Err(Stop(outcome_of(&error), with_causes(error.as_ref()))),
            Some(Ok(Err(panicked))) => return Err(Stop(Outcome::Failed, panicked.to_string())),
            Some(Err(_)) => {
                Stop(Outcome::Failed, format!("it did not finish in {}", kube::core::Duration::from(limit)))
            }
            None => {
                self.harness.remark("interrupted; tearing down, which a second signal cuts short".into());
                Stop::interrupted()
            }
        };
        task.abort();
        // It must have stopped creating before teardown looks at what there is.
        let _ = signals.evidence_over.run_until_cancelled(tokio::time::timeout(Duration::from_secs(60), task)).await;
        Err(cut_short)
    }

    async fn create_namespace(&self) -> Result<(), Stop> {
        if self.stage.plan.options.namespace.is_some() {
            return Ok(());
        }
        let Harness { namespace: name, run, .. } = &self.harness;
        let labels = Some([(RUN_LABEL.to_owned(), run.clone())].into());
        let namespace = Namespace {
            metadata: ObjectMeta { name: Some(name.clone()), labels, ..ObjectMeta::default() },
            ..Namespace::default()
        };
        let (api, params) = (kube::Api::all(self.harness.client().clone()), kube::api::PostParams::default());
        match retrying(|| api.create(&params, &namespace)).await {
            // Its name holds the run's random id, so one that exists is ours from an attempt whose reply was lost.
            Err(error) if error.code() != Some(409) => {
                Err(Stop(Outcome::NoEnvironment, format!("cannot create the namespace {name}: {error}")))
            }
            _ => Ok(()),
        }
    }

    /// Returns whether all of it went well.
    async fn tear_down(&self, evidence: &Evidence) -> bool {
        let Stage { signals, outputs, .. } = self.stage;
        let checkpoint = async {
            // Real machines take minutes to go, and CI may kill the run meanwhile. The cause must be on disk by then.
            if self.report().outcome.is_bad() {
                outputs.report().add(self.report());
                outputs.checkpoint();
            }
        };
        match signals.second.run_until_cancelled(async { tokio::join!(self.delete_all(), checkpoint).0 }).await {
            Some(Ok(())) => return true,
            Some(Err(error)) => {
                self.end(Outcome::Failed, error);
                if self.harness.has_clusters() {
                    evidence.collect_undeleted(&self.clusters()).await;
                }
            }
            None => {
                let _ = tokio::time::timeout(LAST_REQUEST, self.harness.send_deletes()).await;
                self.end(Outcome::Interrupted, "a second signal ended the wait for the teardown".into());
            }
        }
        false
    }

    /// The namespace goes last, and only if the clusters have, since it holds their credentials.
    async fn delete_all(&self) -> Result<(), String> {
        let (Stage { plan, .. }, harness) = (self.stage, &self.harness);
        let torn_down = harness.teardown().await.map_err(|error| with_causes(&error));
        if plan.options.namespace.is_some() || harness.has_clusters() {
            return torn_down;
        }
        // A hook or a plain client may have made a Cluster here, which must not lose its credentials first.
        let strays = async {
            harness.adopt_clusters(Some(&harness.namespace)).await?;
            if harness.has_clusters() { harness.teardown().await } else { Ok(()) }
        };
        strays.await.map_err(|error| with_causes(&error))?;
        // A management cluster that we made goes as a whole.
        if matches!(plan.place, Place::Existing(_)) && !harness.has_clusters() {
            let (api, params) = (kube::Api::<Namespace>::all(harness.client().clone()), DeleteParams::default());
            let deleted = retrying(|| api.delete_opt(&harness.namespace, &params)).await;
            deleted.map_err(|error| format!("cannot delete the namespace {}: {error}", harness.namespace))?;
        }
        torn_down
    }

    fn say_what_is_kept(&self) {
        for cluster in self.clusters().iter().filter(|cluster| cluster.snapshot().cluster.is_some()) {
            let (namespace, name) = (cluster.namespace(), cluster.name());
            self.harness.remark(format!(
                "Cluster {namespace}/{name} is kept; on the management cluster, this prints its kubeconfig: \
                 kubectl -n {namespace} get secret {name}-kubeconfig -o jsonpath='{{.data.value}}' | base64 -d"
            ));
        }
    }

    async fn judge(&self) {
        let Stage { plan, signals, artifacts, .. } = self.stage;
        let clusters = std::mem::take(&mut *self.clusters.lock());
        for cluster in clusters {
            let judgement = match signals.briefly(LAST_REQUEST, cluster.finish()).await {
                Some(Ok(judgement)) => judgement,
                Some(Err(error)) => {
                    self.end(Outcome::NoEnvironment, with_causes(&error));
                    cluster.recorder().conclude().0
                }
                None => cluster.recorder().conclude().0,
            };
            terminal::say(&terminal::judgement(&judgement, &plan.redactor));
            let report = Chronicle::of_live(judgement, artifacts);
            self.report.lock().judged(report);
        }
    }

    fn report(&self) -> ScenarioReport {
        ScenarioReport { seconds: self.started.elapsed().as_secs_f64(), ..self.report.lock().clone() }
    }

    fn clusters(&self) -> Vec<Cluster> {
        self.clusters.lock().clone()
    }

    fn end(&self, outcome: Outcome, reason: String) {
        self.report.lock().end(outcome, reason);
    }
}

fn outcome_of(error: &anyhow::Error) -> Outcome {
    match error.downcast_ref::<crate::Error>() {
        Some(error) if error.is_bad_input() => Outcome::BadInput,
        Some(crate::Error::Skipped(_)) => Outcome::Skipped,
        Some(crate::Error::Trace(_)) => Outcome::NoEnvironment,
        _ => Outcome::Failed,
    }
}

fn has_failed(cluster: &Cluster) -> bool {
    cluster.recorder().read(|judge| judge.has_failed())
}
