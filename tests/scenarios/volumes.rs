//! Volumes must not outlive their cluster. The test plays their provisioner.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use capi_harness::{Toolbox, model::Event, sandbox::Sandbox};
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume};
use kube::{
    Api,
    api::{DeleteParams, Patch, PatchParams},
    runtime::wait::await_condition,
};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::support::assert_contains;

async fn provision(tools: &Toolbox, name: &str, host: Option<&str>) -> Result<()> {
    let on_host =
        |host| json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [host]}]});
    let affinity: Value = host.map(|host| json!({"required": {"nodeSelectorTerms": [on_host(host)]}})).into();
    let spec = json!({
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "persistentVolumeReclaimPolicy": "Delete",
        "csi": {"driver": "disks.test", "volumeHandle": format!("disk-{name}")}, "nodeAffinity": affinity,
        "claimRef": {"namespace": tools.namespace(), "name": name},
    });
    let metadata = json!({"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": "disks.test"}});
    tools.apply(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})).await?;
    Ok(())
}

/// Deletes a volume a while after its namespace has gone. That fails if the cluster has gone first.
async fn reclaim(tools: &Toolbox, name: &str) -> Result<()> {
    let (namespaces, volumes) =
        (Api::<Namespace>::all(tools.client().clone()), Api::<PersistentVolume>::all(tools.client().clone()));
    await_condition(namespaces, tools.namespace(), |found: Option<&Namespace>| found.is_none()).await?;
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(tools.cluster().snapshot().cluster.is_some_and(|cluster| !cluster.head.deleting));
    volumes.patch(name, &PatchParams::default(), &Patch::Merge(json!({"metadata": {"finalizers": null}}))).await?;
    volumes.delete(name, &DeleteParams::default()).await?;
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_teardown_first_releases_the_volumes_of_temporary_namespaces_and_names_the_others() -> Result<()> {
    let (sandbox, remarks) = (Sandbox::start(None).await?, Arc::new(Mutex::new(Vec::new())));
    let heard = remarks.clone();
    let harness = sandbox.harness().on_event(move |event| {
        if let Event::Remark(remark) = event {
            heard.lock().unwrap().push(remark.clone());
        }
    });
    let cluster = harness.cluster().name("c").create().await?;
    let tools = cluster.toolbox().await?;
    let (stuck, left) = (tools.temporary_namespace("stuck").await?, tools.temporary_namespace("left").await?);
    provision(&stuck, "stuck", None).await?;
    provision(&left, "left", None).await?;
    provision(&left, "local", Some("a-host")).await?;
    provision(&tools, "theirs", None).await?;

    let error = stuck.within(Duration::from_secs(15)).delete_namespace().await.unwrap_err();
    assert_contains(error.to_string(), "expected its volumes to be deleted, saw PersistentVolume stuck (disk-stuck)");

    tokio::try_join!(async { Ok(harness.teardown().await?) }, reclaim(&left, "left"))?;
    let stays = |name| format!("PersistentVolume {name} (disk-{name}) may outlive Cluster c; if so, delete it by hand");
    let first =
        format!("deleting the namespace {} first, since its volumes would outlive the cluster", left.namespace());
    assert_eq!(*remarks.lock().unwrap(), [first, stays("stuck"), stays("theirs")]);
    Ok(())
}
