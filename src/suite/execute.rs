//! Runs one scenario: its namespace, its code, its teardown and its verdict.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{DeleteParams, ObjectMeta};
use tokio_util::task::AbortOnDropHandle;

use super::{
    Scenario,
    plan::{Place, Plan},
    signals::Signals,
};
use crate::{
    Cluster, Harness,
    cluster::Crashes,
    management::Started,
    model::{Event, Events, RUN_LABEL, with_causes},
    observe::request::retrying,
    report::{Outcome, ScenarioReport, terminal},
};

/// What every scenario of a run shares.
pub struct Stage {
    pub plan: Plan,
    pub management: Started,
    pub crashes: Crashes,
    pub artifacts: PathBuf,
    pub signals: Signals,
    pub is_parallel: bool,
}

pub struct Executed {
    pub report: ScenarioReport,
    /// A cluster may still exist, so its management cluster must stay.
    pub left_clusters: bool,
}

impl Stage {
    pub async fn execute(&self, scenario: &Scenario) -> Executed {
        let (started, report) = (Instant::now(), Arc::new(Mutex::new(ScenarioReport::new(&scenario.name))));
        let clusters = Arc::<Mutex<Vec<Cluster>>>::default();
        let harness = self.harness(&scenario.name, self.events(&scenario.name, report.clone()), clusters.clone());
        let fail = |outcome, error| report.lock().unwrap_or_else(PoisonError::into_inner).fail(outcome, error);

        let has_namespace =
            self.create_namespace(&harness).await.map_err(|error| fail(Outcome::NoEnvironment, error)).is_ok();
        if has_namespace && let Err((outcome, error)) = self.play(scenario, &harness).await {
            match outcome {
                Outcome::Skipped => report.lock().unwrap_or_else(PoisonError::into_inner).skip(error),
                _ => fail(outcome, error),
            }
        }
        if has_namespace && !self.plan.options.keep {
            match self.signals.second.run_until_cancelled(self.tear_down(&harness)).await {
                Some(Ok(())) => {}
                Some(Err(error)) => fail(Outcome::Failed, error),
                None => fail(Outcome::Interrupted, "a second signal ended the teardown".into()),
            }
        }
        let clusters = std::mem::take(&mut *clusters.lock().unwrap_or_else(PoisonError::into_inner));
        for cluster in clusters {
            match cluster.finish().await {
                Ok(judgement) => {
                    terminal::say(&self.plan.redactor.text(&terminal::judgement(&judgement)));
                    report.lock().unwrap_or_else(PoisonError::into_inner).judged(judgement);
                }
                Err(error) => fail(Outcome::NoEnvironment, with_causes(&error)),
            }
        }
        let report = ScenarioReport {
            seconds: started.elapsed().as_secs_f64(),
            ..report.lock().unwrap_or_else(PoisonError::into_inner).clone()
        };
        Executed { report, left_clusters: harness.has_clusters() }
    }

    fn events(&self, scenario: &str, report: Arc<Mutex<ScenarioReport>>) -> Events {
        let prefix = if self.is_parallel { format!("{scenario} ") } else { String::new() };
        let progress = terminal::Progress::new(prefix, self.plan.redactor.clone());
        Arc::new(move |event| {
            progress.show(event);
            report.lock().unwrap_or_else(PoisonError::into_inner).record(event);
        })
    }

    /// As a task, so that a panic is caught and a signal can end it.
    async fn play(&self, scenario: &Scenario, harness: &Harness) -> Result<(), (Outcome, String)> {
        let (run, context) = (scenario.run.clone(), self.context(&scenario.name, harness.clone()));
        let mut task = AbortOnDropHandle::new(tokio::spawn(async move { run(context).await }));
        match self.signals.first.run_until_cancelled(&mut task).await {
            Some(Ok(Ok(()))) => Ok(()),
            Some(Ok(Err(error))) => {
                let outcome = match error.downcast_ref::<crate::Error>() {
                    Some(error) if error.is_bad_input() => Outcome::BadInput,
                    Some(crate::Error::Skipped(_)) => Outcome::Skipped,
                    Some(crate::Error::Trace(_)) => Outcome::NoEnvironment,
                    _ => Outcome::Failed,
                };
                Err((outcome, with_causes(error.as_ref())))
            }
            Some(Err(panicked)) => Err((Outcome::Failed, panicked.to_string())),
            None => {
                task.abort();
                // It must have stopped creating before teardown looks at what there is.
                let _ = self.signals.second.run_until_cancelled(task).await;
                (harness.events)(&Event::Remark("interrupted; tearing down, which a second signal cuts short".into()));
                Err((Outcome::Interrupted, "interrupted by a signal".into()))
            }
        }
    }

    async fn create_namespace(&self, harness: &Harness) -> Result<(), String> {
        if self.plan.options.namespace.is_some() {
            return Ok(());
        }
        let labels = Some([(RUN_LABEL.to_owned(), self.plan.run.clone())].into());
        let namespace = Namespace {
            metadata: ObjectMeta { name: Some(harness.namespace.clone()), labels, ..ObjectMeta::default() },
            ..Namespace::default()
        };
        let (api, params) = (kube::Api::all(self.management.client.clone()), kube::api::PostParams::default());
        match retrying(|| api.create(&params, &namespace)).await {
            // Its name holds the run's random id, so one that exists is ours from an attempt whose reply was lost.
            Err(error) if error.code() != Some(409) => {
                Err(format!("cannot create the namespace {}: {error}", harness.namespace))
            }
            _ => Ok(()),
        }
    }

    /// The namespace goes last, and only if the clusters have, since it holds their credentials.
    async fn tear_down(&self, harness: &Harness) -> Result<(), String> {
        let torn_down = harness.teardown().await.map_err(|error| with_causes(&error));
        // A management cluster that we made goes as a whole.
        if matches!(self.plan.place, Place::Existing(_))
            && self.plan.options.namespace.is_none()
            && !harness.has_clusters()
        {
            let (api, params) = (kube::Api::<Namespace>::all(self.management.client.clone()), DeleteParams::default());
            let deleted = retrying(|| api.delete_opt(&harness.namespace, &params)).await;
            deleted.map_err(|error| format!("cannot delete the namespace {}: {error}", harness.namespace))?;
        }
        torn_down
    }
}
