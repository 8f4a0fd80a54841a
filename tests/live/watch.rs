//! `watch`, on a cluster that the test drives.

use std::{path::Path, process::Command};

use capi_harness::sandbox::{Fault, Sandbox};
use k8s_openapi::api::apps::v1::DaemonSet;
use kube::{Api, api::ListParams};
use pretty_assertions::assert_eq;

use crate::{
    command::{folder_with, harness, ran},
    runs::{report, started},
    support::assert_contains,
};

fn watch(sandbox: &Sandbox, folder: &Path, arguments: &[&str]) -> Command {
    let mut command = harness(folder, &["watch", "default/c", "--kubeconfig", sandbox.kubeconfig().to_str().unwrap()]);
    command.args(arguments);
    command
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn it_passes_only_after_it_has_seen_the_whole_upgrade() -> anyhow::Result<()> {
    let (sandbox, whole, upgrade) = (Sandbox::start(None).await?, folder_with(&[]), folder_with(&[]));
    let mut whole_life = started(&mut watch(&sandbox, whole.path(), &[]), whole.path(), "watching");
    let cluster =
        sandbox.harness().cluster().flavor("kubeadm").name("c").version("v1.33.4").workers(1).create().await?;
    let until = |version| watch(&sandbox, upgrade.path(), &["--until-version", version]);
    ran(&mut until("v1.33.4")).assert(2, "at v1.33.4 already");
    ran(until("v1.34.3").args(["--timeout", "3s"])).assert(1, "expected an upgrade to v1.34.3, saw v1.33.4");

    let mut watching = started(&mut until("v1.34.3"), upgrade.path(), "has reached its spec");
    cluster.control_plane().upgrade("v1.34.3").await?;
    assert_eq!(watching.0.try_wait()?, None);
    cluster.workers().upgrade("v1.34.3").await?;
    assert_eq!(watching.0.wait()?.code(), Some(0));
    assert_contains(report(upgrade.path()).to_string(), "v1.33.4 → v1.34.3");
    cluster.delete().await?;
    assert_eq!(whole_life.0.wait()?.code(), Some(0), "{:#}", report(whole.path()));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn it_writes_nothing_and_ends_at_a_violation() -> anyhow::Result<()> {
    let (sandbox, folder) = (Sandbox::start(Some(Fault::SkipDrain)).await?, folder_with(&[]));
    let blind = [capi_harness::Check::Etcd, capi_harness::Check::EtcdMembers, capi_harness::Check::EtcdQuorum];
    let cluster = blind
        .into_iter()
        .fold(sandbox.harness(), capi_harness::Harness::skip_check)
        .cluster()
        .name("c")
        .workers(1)
        .create()
        .await?;
    ran(&mut watch(&sandbox, folder.path(), &["--timeout", "3s"])).assert(1, "no running host-network pod");
    let sets = Api::<DaemonSet>::all(cluster.workload_client().await?).list(&ListParams::default()).await?;
    assert_eq!(sets.items.len(), 0);

    let mut watching = started(&mut watch(&sandbox, folder.path(), &[]), folder.path(), "etcd");
    cluster.workers().scale(0).await.unwrap_err();
    assert_eq!(watching.0.wait()?.code(), Some(1));
    assert_contains(report(folder.path())["scenarios"][0]["error"].to_string(), "drain failed");
    Ok(())
}
