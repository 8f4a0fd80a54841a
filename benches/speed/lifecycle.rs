//! What the harness adds to a six-step lifecycle, and how soon a terminal failure turns it red.
//!
//! It runs on the sandbox, unless `BENCH_KUBECONFIG` and `BENCH_TEMPLATE` name a management cluster and a template.
//! The four upgrade checks are then waived, for the sake of Cluster API's in-memory machines.

use std::{path::Path, time::Instant};

use anyhow::{Context, Result};
use capi_harness::{
    Check, Harness,
    sandbox::{Fault, Sandbox},
};
use serde_json::Value;

use crate::measure::{counted_client, in_child, in_project, peak_memory, row};

pub async fn run() -> Result<()> {
    if let (Ok(kubeconfig), Ok(template)) = (std::env::var("BENCH_KUBECONFIG"), std::env::var("BENCH_TEMPLATE")) {
        return in_child(&["measured-lifecycle", &kubeconfig, &template]).await;
    }
    let (sandbox, template) =
        (Sandbox::start(None).await?, in_project("templates/sandbox/cluster-template-kubeadm.yaml"));
    in_child(&["measured-lifecycle", &sandbox.kubeconfig().to_string_lossy(), &template.to_string_lossy()]).await?;
    sandbox.stop().await;

    let (sandbox, folder) = (Sandbox::start(Some(Fault::MachineFails)).await?, tempfile::tempdir()?);
    let cluster = sandbox.harness().artifacts(folder.path()).cluster().name("red").create().await?;
    cluster.control_plane().upgrade("v1.32.4").await.err().context("the fault was not found")?;
    let lines = trace(folder.path(), "red")?;
    let time = |is_it: fn(&Value) -> bool| {
        lines.iter().find(|line| is_it(line)).and_then(|line| line["t"].as_f64()).context("no such line")
    };
    let red = time(|line| line["note"]["stepEnded"]["failed"] == true)?
        - time(|line| line["object"]["status"]["phase"] == "Failed")?;
    row("from a terminal failure to red", format!("{:.0} ms", red * 1e3));
    sandbox.stop().await;
    Ok(())
}

pub async fn measured(kubeconfig: &str, template: &str) -> Result<()> {
    let ((client, requests), folder, began) = (counted_client(kubeconfig)?, tempfile::tempdir()?, Instant::now());
    let mut harness = Harness::new(client).artifacts(folder.path());
    if std::env::var_os("BENCH_KUBECONFIG").is_some() {
        harness = [Check::NodeVersion, Check::KubeProxy, Check::CoreDns, Check::Etcd]
            .into_iter()
            .fold(harness, Harness::skip_check);
    }
    let cluster = harness.cluster().template_file(template).version("v1.33.4").workers(2).create().await?;
    cluster.control_plane().scale(3).await?;
    cluster.control_plane().upgrade("v1.34.3").await?;
    cluster.workers().upgrade("v1.34.3").await?;
    cluster.control_plane().scale(1).await?;
    cluster.delete().await?;
    row("lifecycle: wall time", format!("{:.1} s", began.elapsed().as_secs_f64()));
    row("lifecycle: peak memory", format!("{:.1} MB", peak_memory("self").context("no /proc")?));

    let requests = requests.lock().unwrap();
    let of =
        |method: &str| format!("{} {method}", requests.iter().filter(|request| request.starts_with(method)).count());
    let by_method = ["GET", "WATCH", "POST", "PATCH", "DELETE"].map(of).join(", ");
    row("lifecycle: requests to the management cluster", format!("{} ({by_method})", requests.len()));

    // Only objects count as events, so the time until a sample of etcd or /version is ours.
    let (mut last_event, mut added, mut fresh_reads) = (0.0, 0.0, 0);
    for line in trace(folder.path(), cluster.name())? {
        let t = line["t"].as_f64().context("no time")?;
        match () {
            () if line["object"].is_object() => last_event = t,
            () if line["note"]["stepEnded"].is_object() => added += t - last_event,
            () => fresh_reads += usize::from(line["note"] == "freshRead"),
        }
    }
    row("lifecycle: from each step's last event to its end, summed", format!("{:.0} ms", added * 1e3));
    row("lifecycle: fresh reads", fresh_reads);
    Ok(())
}

fn trace(artifacts: &Path, cluster: &str) -> Result<Vec<Value>> {
    let text = std::fs::read_to_string(artifacts.join("clusters").join(cluster).join("trace.jsonl"))?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}
