//! A provider's `cargo test --test e2e`: the standard scenarios, one of its own, a hook and an invariant.

use std::{process::ExitCode, time::Duration};

use capi_harness::{
    Hook, HookContext,
    model::{Mismatch, Snapshot},
    suite::{Context, Result, Suite},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

fn main() -> ExitCode {
    Suite::standard()
        // A real provider says `.config("e2e/config.yaml")` here.
        .sandbox()
        .scenario("ha-upgrade", ha_upgrade)
        .only(["quick-start", "ha-upgrade"])
        .hook(Hook::ApiAnswers, install_network)
        .invariant("servers-are-zoned", Duration::ZERO, servers_are_zoned)
        .main()
}

async fn ha_upgrade(t: Context) -> Result<()> {
    let cluster = t.cluster().flavor("k3s").version("v1.33.4+k3s1").control_plane(1).workers(2).create().await?;
    Api::<ConfigMap>::namespaced(cluster.workload_client().await?, "kube-system").get("network").await?;
    let plane = cluster.control_plane();
    plane.scale(3).await?;
    plane.upgrade("v1.34.2+k3s1").coredns("1.13.1").etcd("3.6.5").await?;
    cluster.workers().upgrade("v1.34.2+k3s1").await?;
    Ok(())
}

/// Stands for installing a CNI or a cloud controller.
async fn install_network(context: HookContext) -> Result<()> {
    let workload = context.workload.ok_or_else(|| anyhow::anyhow!("the workload API has not answered"))?;
    let mut settings = ConfigMap::default();
    settings.metadata.name = Some("network".into());
    Api::namespaced(workload, "kube-system").create(&Default::default(), &settings).await?;
    Ok(())
}

fn servers_are_zoned(snapshot: &Snapshot) -> Result<(), Mismatch> {
    match snapshot.servers().find(|machine| machine.failure_domain.is_none()) {
        Some(machine) => Err(Mismatch::new(&machine.head.id, "a failure domain", "none")),
        None => Ok(()),
    }
}
