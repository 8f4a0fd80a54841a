//! `provider-upgrade`, with the sandbox as an existing cluster and a provider that is one ConfigMap.

use anyhow::Result;
use capi_harness::{api::v1beta1::Machine, sandbox::Sandbox};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams},
    runtime::wait::await_condition,
};

use crate::{
    command::{Ran, folder_with, harness, ran},
    support::in_project,
};

const CONFIG: &str = "
providers:
- name: cluster-api
  type: CoreProvider
  versions:
  - {name: v1.0.0, type: url, value: components.yaml}
  - {name: v1.1.0, type: url, value: components.yaml, replacements: [{old: older, new: newer}]}
variables: {KUBERNETES_VERSION: v1.31.4}
capiHarness: {templates: ., pin: {cluster-api: v1.0.0}, limits: {grace: 1s}}
";
const COMPONENTS: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: demo-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, labels: {release: older}}}
";

/// If `replaces`, the test plays a newer provider that deletes a worker.
async fn upgrade(replaces: bool, more: &'static [&str]) -> Result<Ran> {
    let sandbox = Sandbox::start(None).await?;
    let template = std::fs::read_to_string(in_project("templates/sandbox/cluster-template-k3s.yaml"))?;
    let folder =
        folder_with(&[("config.yaml", CONFIG), ("components.yaml", COMPONENTS), ("cluster-template.yaml", &template)]);
    let mut command = harness(folder.path(), &["run", "provider-upgrade", "--config", "config.yaml", "--kubeconfig"]);
    command.arg(sandbox.kubeconfig()).args(more);
    let run = tokio::task::spawn_blocking(move || ran(&mut command));
    if more.is_empty() {
        return Ok(run.await?);
    }

    let is_newer = |found: Option<&ConfigMap>| found.is_some_and(|settings| settings.labels()["release"] == "newer");
    let moved = await_condition(Api::namespaced(sandbox.client().clone(), "demo-system"), "settings", is_newer);
    tokio::time::timeout(std::time::Duration::from_secs(120), moved).await??;
    let workers = ListParams::default().labels("cluster.x-k8s.io/deployment-name");
    for worker in
        Api::<Machine>::all(sandbox.client().clone()).list_metadata(&workers).await?.iter().filter(|_| replaces)
    {
        let api = Api::<Machine>::namespaced(sandbox.client().clone(), &worker.namespace().unwrap());
        api.delete(&worker.name_any(), &DeleteParams::default()).await?;
    }
    Ok(run.await?)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn it_fails_if_the_newer_provider_replaces_a_machine_and_needs_leave_on_an_existing_cluster() -> Result<()> {
    upgrade(false, &["--install-providers"]).await?.assert(0, "provider cluster-api moves to v1.1.0");
    upgrade(true, &["--install-providers"]).await?.assert(1, "custom/none-replaced failed");
    upgrade(false, &[]).await?.assert(2, "change only with --install-providers");
    Ok(())
}
