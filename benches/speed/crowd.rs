//! 500 clusters with 5,000 Machines, watched at once on real API servers, while 100 Machines change each second.
//!
//! No controller runs. Every cluster's kubeconfig leads to one workload API of ten Nodes, and etcd is not sampled.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use capi_harness::{Check, Harness, management::ApiServer, model::Snapshot};
use futures::{StreamExt, TryStreamExt, stream};
use kube::Client;
use serde_json::{Value, json};

use crate::measure::{counted_client, cpu_time, in_child, peak_memory, percentile, row};

const CLUSTERS: usize = 500;
const MACHINES: usize = 10;
const CHANGES: usize = 3000;
const VERSION: &str = "v1.34.3";
const CORE: &str = "cluster.x-k8s.io";
const PLANES: &str = "controlplane.cluster.x-k8s.io";
const HOSTS: &str = "infrastructure.cluster.x-k8s.io";

async fn post(client: &Client, path: &str, object: Value) -> Result<()> {
    let request =
        http::Request::post(path).header("content-type", "application/json").body(object.to_string().into_bytes())?;
    Ok(client.request::<Value>(request).await.map(drop)?)
}

fn path(group: &str, kind: &str) -> String {
    format!("/apis/{group}/v1beta2/namespaces/default/{}s", kind.to_lowercase())
}

/// Without a status subresource, one request makes a whole object.
fn definition(group: &str, kind: &str) -> Value {
    let (plural, schema) =
        (format!("{}s", kind.to_lowercase()), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    let version = json!({"name": "v1beta2", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let spec = json!({"group": group, "names": {"kind": kind, "plural": plural}, "scope": "Namespaced", "versions": [version]});
    json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec})
}

fn objects(name: &str, kubeconfig: &str) -> Vec<(String, Value)> {
    let object = |group: &str, kind: &str, own: &str, role: &str, spec: Value, status: Value| {
        let metadata = json!({"name": own, "labels": {"cluster.x-k8s.io/cluster-name": name, role: name}});
        (
            path(group, kind),
            json!({"apiVersion": format!("{group}/v1beta2"), "kind": kind, "metadata": metadata, "spec": spec, "status": status}),
        )
    };
    let (host, plane) = (
        json!({"apiGroup": HOSTS, "kind": "Host", "name": name}),
        json!({"apiGroup": PLANES, "kind": "KubeadmControlPlane", "name": name}),
    );
    let status = |count: usize| json!({"replicas": count, "readyReplicas": count, "upToDateReplicas": count, "initialized": true});
    let secret = json!({"metadata": {"name": format!("{name}-kubeconfig")}, "stringData": {"value": kubeconfig}});
    let mut all = vec![
        ("/api/v1/namespaces/default/secrets".to_owned(), secret),
        object(CORE, "Cluster", name, "a", json!({"controlPlaneRef": plane}), json!({"infrastructureReady": true})),
        object(
            PLANES,
            "KubeadmControlPlane",
            name,
            "a",
            json!({"version": VERSION, "replicas": 3, "machineTemplate": {"infrastructureRef": host}}),
            status(3),
        ),
        object(
            CORE,
            "MachineDeployment",
            name,
            "a",
            json!({"replicas": 7, "template": {"spec": {"version": VERSION, "infrastructureRef": host}}}),
            status(7),
        ),
    ];
    // As many conditions as a real Machine has.
    let conditions: Vec<_> = (0..12).map(|n| json!({"type": format!("Condition{n}"), "status": "True", "reason": "AsExpected", "message": "", "lastTransitionTime": "2027-01-01T00:00:00Z"})).collect();
    all.extend((0..MACHINES).map(|n| {
        let role = if n < 3 { "cluster.x-k8s.io/control-plane" } else { "cluster.x-k8s.io/deployment-name" };
        let status = json!({"phase": "Running", "nodeRef": {"name": format!("node-{n}")}, "conditions": conditions});
        object(
            CORE,
            "Machine",
            &format!("{name}-{n}"),
            role,
            json!({"version": VERSION, "infrastructureRef": host}),
            status,
        )
    }));
    all
}

pub async fn run() -> Result<()> {
    let (management, workload) = tokio::try_join!(ApiServer::start(), ApiServer::start())?;
    let kinds = ["Cluster", "Machine", "MachineSet", "MachineDeployment"].map(|kind| (CORE, kind));
    for (group, kind) in kinds.into_iter().chain([(PLANES, "KubeadmControlPlane"), (HOSTS, "Host")]) {
        post(management.client(), "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition(group, kind))
            .await?;
    }
    for n in 0..MACHINES {
        let status =
            json!({"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"kubeletVersion": VERSION}});
        post(workload.client(), "/api/v1/nodes", json!({"metadata": {"name": format!("node-{n}")}, "status": status}))
            .await?;
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    let kubeconfig = std::fs::read_to_string(workload.kubeconfig())?;
    let all = (0..CLUSTERS).flat_map(|n| objects(&format!("c{n}"), &kubeconfig));
    let client = management.client();
    stream::iter(all)
        .map(async |(path, object)| post(client, &path, object).await)
        .buffer_unordered(16)
        .try_collect::<()>()
        .await?;
    in_child(&["measured-crowd", &management.kubeconfig().to_string_lossy()]).await
}

pub async fn measured(kubeconfig: &str) -> Result<()> {
    let (client, _) = counted_client(kubeconfig)?;
    // An invariant of our own is evaluated last, so it tells when an event has been judged.
    let judged = Arc::<Mutex<HashMap<usize, Instant>>>::default();
    let seen = judged.clone();
    let note = move |snapshot: &Snapshot| {
        for change in snapshot.machines.values().filter_map(|machine| machine.head.labels.get("change")?.parse().ok()) {
            seen.lock().unwrap().entry(change).or_insert_with(Instant::now);
        }
        Ok(())
    };
    let waived =
        [Check::NodeVersion, Check::KubeProxy, Check::CoreDns, Check::Etcd, Check::EtcdMembers, Check::EtcdQuorum];
    let harness = waived.into_iter().fold(Harness::new(client.clone()), Harness::skip_check).invariant(
        "seen",
        Duration::ZERO,
        note,
    );
    let began = Instant::now();
    let watch = async |n: usize| {
        let cluster = harness.discover(&format!("c{n}")).await?;
        cluster.wait_until_ready().await.map(|()| cluster)
    };
    let clusters: Vec<_> = stream::iter(0..CLUSTERS).map(watch).buffer_unordered(4).try_collect().await?;
    row("crowd: until all are discovered and ready", format!("{:.1} s", began.elapsed().as_secs_f64()));

    let (began, cpu_before) = (Instant::now(), cpu_time()?);
    let change = async |n: usize| {
        tokio::time::sleep_until((began + Duration::from_millis(10) * u32::try_from(n)?).into()).await;
        let request = http::Request::patch(format!("{}/c{}-{}", path(CORE, "Machine"), n % CLUSTERS, n / CLUSTERS));
        let body = json!({"metadata": {"labels": {"change": n.to_string()}}}).to_string().into_bytes();
        client.request_text(request.header("content-type", "application/merge-patch+json").body(body)?).await?;
        anyhow::Ok((n, Instant::now()))
    };
    let stored: Vec<_> = stream::iter(0..CHANGES).map(change).buffer_unordered(8).try_collect().await?;
    row(
        "crowd: share of one core, with the changes' own requests",
        format!("{:.2}", (cpu_time()? - cpu_before).div_duration_f64(began.elapsed())),
    );
    tokio::time::sleep(Duration::from_secs(2)).await;

    let judged = judged.lock().unwrap().clone();
    let delay = |(n, stored): &(usize, Instant)| Some(judged.get(n)?.saturating_duration_since(*stored));
    let mut delays: Vec<_> = stored.iter().map(delay).collect::<Option<_>>().context("a change was never judged")?;
    let (median, worst) = (percentile(&mut delays, 50), percentile(&mut delays, 99));
    row("crowd: from a patch's reply to its verdict", format!("{median:.1?} median, {worst:.1?} 99th percentile"));
    row("crowd: peak memory", format!("{:.0} MB", peak_memory("self").context("no /proc")?));
    for cluster in clusters {
        ensure!(cluster.finish().await?.passed(), "{} failed", cluster.name());
    }
    Ok(())
}
