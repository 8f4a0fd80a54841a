//! Evidence that no watch gives: whether the workload API answers, its version, and kube-proxy's metrics.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use http::{Request, header::CONNECTION};
use kube::Client;
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use super::{
    Recorder,
    request::{RequestError, within},
};
use crate::model::{ApiSample, Note, Snapshot, Version, kinds::Distribution};

const API_INTERVAL: Duration = Duration::from_millis(500);
const API_TIMEOUT: Duration = Duration::from_secs(5);
/// A k3s server's metrics run to megabytes, so the pause between reads grows up to this.
const METRICS_INTERVAL: Duration = Duration::from_secs(4);
const METRICS_TIMEOUT: Duration = Duration::from_secs(15);

/// Waits for at most `limit`, and less if `view` of the snapshot comes to differ from `last`.
pub async fn rest<T: PartialEq>(recorder: &Recorder, limit: Duration, last: &T, view: impl Fn(&Snapshot) -> T) {
    let _ = timeout(limit, recorder.until(|judge| (view(judge.snapshot()) != *last).then_some(()))).await;
}

/// Samples the endpoint. `client` must not be shared, or a pooled connection would bypass the balancer.
pub async fn sample_api(recorder: Arc<Recorder>, client: Client) {
    let servers = |snapshot: &Snapshot| snapshot.servers().map(|machine| machine.node.clone()).collect::<Vec<_>>();
    let mut covered_until = recorder.awake();
    loop {
        let (began, began_awake) = (Instant::now(), recorder.awake());
        let before = recorder.read(|judge| servers(judge.snapshot()));
        let answer = within(API_TIMEOUT, ask_api(&client)).await;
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
        rest(&recorder, API_INTERVAL, &before, servers).await;
    }
}

async fn ask_api(client: &Client) -> kube::Result<Option<Version>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Info {
        git_version: Version,
    }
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
