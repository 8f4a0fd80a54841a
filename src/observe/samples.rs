//! Evidence that no watch gives: whether the workload API answers, its version, and kube-proxy's metrics.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use http::{Request, header::CONNECTION};
use kube::{Client, Config};
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use super::{
    Feeds, Recorder, client_for,
    request::{RequestError, within},
};
use crate::{
    checks::{Judge, goals::Rigor},
    model::{ApiSample, Note, Snapshot, Version, kinds::Distribution},
};

const API_INTERVAL: Duration = Duration::from_millis(500);
/// All calm clusters together are sampled about this often.
const SHARE: Duration = Duration::from_millis(20);
const API_TIMEOUT: Duration = Duration::from_secs(5);
/// A k3s server's metrics run to megabytes, so the pause between reads grows up to this.
const METRICS_INTERVAL: Duration = Duration::from_secs(4);
const METRICS_TIMEOUT: Duration = Duration::from_secs(15);

/// Waits for at most `limit`, and less if `view` of the snapshot comes to differ from `last`.
pub async fn rest<T: PartialEq>(recorder: &Recorder, limit: Duration, last: &T, view: impl Fn(&Snapshot) -> T) {
    let _ = timeout(limit, recorder.until(|judge| (view(judge.snapshot()) != *last).then_some(()))).await;
}

/// The pause between two samples. Among many clusters, one in which nothing is going on can wait for its share.
pub async fn pace<T: PartialEq>(
    recorder: &Recorder,
    feeds: &Feeds,
    usual: Duration,
    last: &T,
    view: impl Fn(&Snapshot) -> T,
) {
    rest(recorder, usual, last, &view).await;
    let more =
        (SHARE * u32::try_from(feeds.crowd()).unwrap_or(u32::MAX)).saturating_sub(usual).mul_f64(0.5 + fastrand::f64());
    let is_calm = |judge: &Judge| {
        view(judge.snapshot()) == *last
            && judge.suspicion().is_none()
            && judge.goals(Rigor::FactsOnly).iter().all(|(_, verdict)| verdict.is_ok())
    };
    if !more.is_zero() {
        let _ = timeout(more, recorder.until(|judge| (!is_calm(judge)).then_some(()))).await;
    }
}

/// Samples the endpoint.
pub async fn sample_api(recorder: Arc<Recorder>, config: Config, feeds: Arc<Feeds>) {
    let servers = |snapshot: &Snapshot| snapshot.servers().map(|machine| machine.node.clone()).collect::<Vec<_>>();
    let mut covered_until = recorder.awake();
    loop {
        let (began, began_awake) = (Instant::now(), recorder.awake());
        let before = recorder.read(|judge| servers(judge.snapshot()));
        let answer = Box::pin(within(API_TIMEOUT, ask_api(&config))).await;
        let now = recorder.awake();
        let seconds = now.saturating_sub(std::mem::replace(&mut covered_until, now)).as_millis() as f64 / 1000.0;
        // A request that timed out while the harness stood still says nothing of the cluster.
        let was_paused = began.elapsed() > now.saturating_sub(began_awake) + Duration::from_secs(1);
        let sample = match answer {
            Ok(version) => ApiSample::Up { version },
            Err(_) if was_paused => continue,
            Err(error) => ApiSample::Down { error: error.to_string(), seconds },
        };
        if recorder.read(|judge| judge.snapshot().api.as_ref() != Some(&sample))
            || matches!(sample, ApiSample::Down { .. })
        {
            recorder.note(Note::Api(sample));
        }
        pace(&recorder, &feeds, API_INTERVAL, &before, servers).await;
        // A sample stands for no more than the usual pause before it.
        covered_until = covered_until.max(recorder.awake().saturating_sub(API_INTERVAL));
    }
}

async fn ask_api(config: &Config) -> kube::Result<Option<Version>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Info {
        git_version: Version,
    }
    // A client of its own, since a pooled connection would bypass the balancer. An idle one would hold 25 kB.
    let client = client_for(config.clone())?;
    let get = async |path: &str| {
        let request =
            Request::get(path).header(CONNECTION, "close").body(Vec::new()).map_err(kube::Error::HttpError)?;
        match client.request_text(request).await {
            // A refusal is an answer too.
            Err(kube::Error::Api(status)) if status.code < 500 => Ok(String::new()),
            answer => answer,
        }
    };
    // Unlike `/version`, this read needs etcd's quorum.
    get("/api/v1/namespaces/default").await?;
    Ok(serde_json::from_str::<Info>(&get("/version").await?).ok().map(|info| info.git_version))
}

/// Reads each ready k3s Node's metrics until they show kube-proxy, and again when its version changes.
pub async fn sample_kube_proxy(recorder: Arc<Recorder>, client: Client) {
    let unproven = |snapshot: &Snapshot| -> Vec<String> {
        let nodes =
            snapshot.nodes.values().filter(|node| node.is_ready() && snapshot.distribution() == Distribution::K3s);
        let is_proven = |node: &&crate::model::Node| match snapshot.kube_proxy.get(node.head.name()) {
            Some(Ok(Some(version))) => node.kubelet.as_ref().is_none_or(|kubelet| kubelet.matches(version)),
            _ => false,
        };
        nodes.filter(|node| !is_proven(node)).map(|node| node.head.name().to_owned()).collect()
    };
    let (mut pause, mut last) = (METRICS_INTERVAL, Vec::new());
    loop {
        let nodes = recorder.read(|judge| unproven(judge.snapshot()));
        pause = if nodes == last { (pause * 2).min(METRICS_INTERVAL) } else { METRICS_INTERVAL / 64 };
        let reads = stream::iter(nodes.clone()).map(|node| read_kube_proxy(client.clone(), node));
        let readings: HashMap<_, _> = reads.buffer_unordered(8).collect().await;
        for (node, reading) in readings {
            let reading = reading.map_err(|error| error.to_string());
            let is_news = |snapshot: &Snapshot| {
                snapshot.nodes.contains_key(&node) && snapshot.kube_proxy.get(&node) != Some(&reading)
            };
            if recorder.read(|judge| is_news(judge.snapshot())) {
                recorder.note(Note::KubeProxy { node, reading });
            }
        }
        rest(&recorder, pause, &nodes, unproven).await;
        last = nodes;
    }
}

async fn read_kube_proxy(client: Client, node: String) -> (String, Result<Option<Version>, RequestError>) {
    let metrics = async {
        let request = Request::get(format!("/api/v1/nodes/{node}/proxy/metrics")).body(Vec::new());
        client.request_text(request.map_err(kube::Error::HttpError)?).await
    };
    let reading = within(METRICS_TIMEOUT, metrics).await.and_then(|metrics| kube_proxy_version(&metrics));
    (node, reading)
}

/// The build info stays when kube-proxy is switched off. Only its own series vanish.
fn kube_proxy_version(metrics: &str) -> Result<Option<Version>, RequestError> {
    if !metrics.lines().any(|line| line.starts_with("kubeproxy_")) {
        return Ok(None);
    }
    let version = version_label(metrics, "kubernetes_build_info", "git_version");
    version.map(Some).ok_or_else(|| RequestError::Unanswered("no kubernetes_build_info among its metrics".into()))
}

/// The version in one label of a series, from Prometheus's text format.
pub fn version_label(metrics: &str, series: &str, label: &str) -> Option<Version> {
    let labels = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix('{'))?;
    let value = labels.split(',').find_map(|pair| pair.strip_prefix(label)?.strip_prefix("=\""))?;
    value.split('"').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;

    #[test]
    fn a_real_k3s_server_shows_kube_proxy_only_while_it_runs() {
        let version = |metrics| kube_proxy_version(metrics).unwrap().map(|version| version.to_string());
        assert_eq!(version(include_str!("../../tests/fixtures/k3s/node-metrics.txt")).as_deref(), Some("v1.21.3+k3s1"));
        let without = include_str!("../../tests/fixtures/k3s/node-metrics-without-kube-proxy.txt");
        assert_eq!((version(without), without.contains("kubernetes_build_info")), (None, true));
    }
}
