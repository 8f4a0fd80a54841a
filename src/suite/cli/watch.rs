//! `watch`: judges a cluster that something else drives.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use clap::Args;
use parking_lot::Mutex;

use super::{print_verdict, reach};
use crate::{
    Harness,
    cluster::manifest::is_dns_label,
    management::DockerHosts,
    model::{Redactor, Version, go_duration, with_causes},
    report::{Chronicle, Outcome, Report, ScenarioReport, terminal},
    suite::{Stop, evidence::Evidence, options::Waivers, outputs::Outputs, signals::Signals},
};

#[derive(Args)]
pub struct Watch {
    #[arg(value_name = "NAMESPACE/CLUSTER")]
    cluster: String,
    /// The management cluster
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// End, and pass, only when an upgrade to this version has been seen to finish
    #[arg(long, value_name = "VERSION")]
    until_version: Option<Version>,
    /// End after this long, and judge the cluster as it is then
    #[arg(long, value_name = "DURATION", value_parser = go_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    waivers: Waivers,
    /// Where the reports, the trace and the evidence go
    #[arg(long, value_name = "DIR", env = "ARTIFACTS", default_value = "_artifacts")]
    artifacts: PathBuf,
}

impl Watch {
    pub fn run(self, redactor: &Redactor) -> Result<Outcome, Stop> {
        let target = self.cluster.split_once('/').filter(|(namespace, _)| is_dns_label(namespace));
        let (namespace, name) =
            target.ok_or_else(|| Stop::input(format!("{:?} is not NAMESPACE/CLUSTER", self.cluster)))?;
        let runtime = tokio::runtime::Runtime::new().map_err(Stop::environment)?;
        let outputs = Outputs::begin(&self.artifacts, redactor.clone(), Report::new())?;
        let watched = runtime.block_on(self.watch(namespace, name, &outputs));
        drop(runtime);
        match watched {
            Ok(scenario) => outputs.report().add(scenario),
            Err(stop) => outputs.fail(stop),
        }
        Ok(outputs.conclude())
    }

    async fn watch(&self, namespace: &str, name: &str, outputs: &Outputs) -> Result<ScenarioReport, Stop> {
        let client = reach(&self.kubeconfig, self.context.as_deref(), &outputs.redactor).await?;
        let (signals, started) = (Signals::listen().map_err(Stop::environment)?, Instant::now());
        let progress = terminal::Progress::new(String::new(), outputs.redactor.clone());
        let recorded = Arc::new(Mutex::new(ScenarioReport::new("watch", false)));
        let mut harness =
            Harness::new(client).namespace(namespace).artifacts(&self.artifacts).infrastructure(DockerHosts);
        harness.events = progress.also_into(recorded.clone());
        harness.waived.extend(self.waivers.skip_check.iter().cloned());
        harness.redactor = outputs.redactor.clone();
        let stop = |error: crate::Error| {
            Stop(if error.is_bad_input() { Outcome::BadInput } else { Outcome::NoEnvironment }, with_causes(&error))
        };
        let evidence = Evidence::new(&harness, &self.artifacts, true, signals.clone());
        let cluster = harness.watch(name, self.until_version.clone()).await.map_err(stop)?;

        let followed =
            tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), cluster.follow(self.until_version.as_ref()));
        let followed = match signals.first.run_until_cancelled(followed).await {
            Some(Ok(Err(error))) if error.finding().is_none() => return Err(stop(error)),
            // The judgement says whether it passed.
            followed => followed,
        };
        let (judgement, seconds) = (cluster.finish().await.map_err(stop)?, started.elapsed().as_secs_f64());
        let report = Chronicle::of_live(judgement, &self.artifacts);
        if !report.judgement.passed() {
            evidence.collect(&[cluster]).await;
        }
        let mut scenario = ScenarioReport { seconds, ..recorded.lock().clone() };
        if followed.is_none() {
            let Stop(outcome, reason) = Stop::interrupted();
            scenario.end(outcome, reason);
        }
        scenario.judged(report);
        print_verdict(&scenario, &outputs.redactor)?;
        Ok(scenario)
    }
}
