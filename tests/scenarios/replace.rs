//! Rolling replace.

use std::time::Duration;

use anyhow::Result;
use capi_harness::{
    Check, Cluster, Deadlines, Error,
    model::{Mismatch, ObjectId, Snapshot},
    sandbox::Sandbox,
};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use pretty_assertions::assert_eq;
use serde_json::json;

use crate::{cluster, support::assert_contains};

const BRIEFLY: Duration = Duration::from_millis(200);

fn names(cluster: &Cluster) -> Vec<String> {
    cluster.snapshot().machines.into_keys().collect()
}

/// Ends when a worker from `before` has gone.
async fn first_worker_gone(cluster: &Cluster, before: &Snapshot) -> capi_harness::Result<()> {
    let is_gone = |now: &Snapshot| match before
        .machines
        .iter()
        .any(|(name, old)| !old.is_server() && !now.machines.contains_key(name))
    {
        true => Ok(()),
        false => Err(Mismatch::new(&ObjectId::new("worker", "any"), "it gone", "it there")),
    };
    cluster.wait_for("gone", Duration::from_secs(120), is_gone).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_forced_one_goes_servers_first_within_its_budget_and_resumes() -> Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let within_budget = |now: &Snapshot| match now
        .machines
        .values()
        .filter(|machine| !machine.is_server() && !machine.head.deleting)
        .count()
    {
        ..=4 => Ok(()),
        count => Err(Mismatch::new(&ObjectId::new("workers", "all"), "at most 4", count)),
    };
    let harness = sandbox.harness().invariant("budget", Duration::ZERO, within_budget);
    let cluster = harness.cluster().control_plane(3).workers(3).create().await?;
    let (before, old) = (cluster.snapshot(), names(&cluster));
    let planned = cluster.rolling_replace().force().dry_run().await?;
    assert_eq!(
        planned.iter().map(|name| before.machines[name].is_server()).collect::<Vec<_>>(),
        [true, true, true, false, false, false]
    );

    tokio::select! {
        ended = cluster.rolling_replace().force().steady_for(BRIEFLY).into_future() => panic!("it was not interrupted: {ended:?}"),
        gone = first_worker_gone(&cluster, &before) => gone?,
    }
    let waiting = cluster.toolbox().await?.list("v1", "Node", "").await?;
    let waiting: Vec<_> =
        waiting.iter().filter(|node| old.iter().any(|name| node["metadata"]["name"] == *name)).collect();
    assert!(
        waiting.iter().all(|node| node["spec"]["taints"].to_string().contains("capi-harness/replace")),
        "{waiting:?}"
    );
    let servers: Vec<_> = cluster.snapshot().servers().map(|server| server.head.name().to_owned()).collect();
    assert!(servers.iter().all(|server| !old.contains(server)));

    assert_eq!(cluster.rolling_replace().force().without_validation().await?.len(), 2);
    cluster.wait_until_ready().await?;
    let new = names(&cluster);
    assert!(
        new.len() == 6 && new.iter().all(|name| !old.contains(name)) && servers.iter().all(|name| new.contains(name)),
        "{new:?}"
    );
    assert!(cluster.finish().await?.passed());
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_flapping_node_stops_it_unless_its_group_is_unrelated() -> Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let cluster = cluster(&sandbox, 3, 1).await?;
    let before = cluster.snapshot();
    let (server, worker) =
        (before.servers().next().unwrap(), before.machines.values().find(|machine| !machine.is_server()).unwrap());
    let machines = Api::<capi_harness::api::v1beta1::Machine>::default_namespaced(sandbox.client().clone());
    let mark = Patch::Merge(json!({"metadata": {"annotations": {"capi-harness/replace": ""}}}));
    for machine in [server, worker] {
        machines.patch_metadata(machine.head.name(), &PatchParams::default(), &mark).await?;
    }

    let (nodes, flapping) = (Api::<Node>::all(cluster.workload_client().await?), worker.head.name().to_owned());
    let _flaps = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
        for status in ["False", "True", "True"].into_iter().cycle() {
            let patch = Patch::Merge(json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}));
            let _ = nodes.patch_status(&flapping, &PatchParams::default(), &patch).await;
            tokio::time::sleep(BRIEFLY).await;
        }
    }));
    let hasty = sandbox.harness().deadlines(Deadlines::all(Duration::from_secs(20))).discover(cluster.name()).await?;
    let error = hasty.rolling_replace().await.unwrap_err();
    assert_eq!(error.finding().unwrap().check, Check::Custom("validation".into()));
    assert_contains(error.to_string(), &format!("Node {}: expected it to be Ready", worker.head.name()));
    let now = names(&cluster);
    assert_eq!([server, worker].map(|machine| now.iter().any(|name| name == machine.head.name())), [false, true]);

    assert!(matches!(cluster.rolling_replace().budget(0, 0).await, Err(Error::Input(_))));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn the_only_server_is_never_deleted() -> Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let cluster = cluster(&sandbox, 1, 0).await?;
    assert_contains(cluster.rolling_replace().force().await.unwrap_err().to_string(), "fewer than 3 servers");
    assert!(cluster.rolling_replace().await?.is_empty());
    Ok(())
}
