//! Many clusters on shared watches.

use std::time::Duration;

use anyhow::Result;
use capi_harness::{
    Check,
    sandbox::{Fault, Sandbox},
};
use pretty_assertions::assert_eq;

/// The first eight handles of a harness have watches of their own, and later ones share.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn shared_watches_keep_clusters_apart_survive_a_restart_and_find_a_violation() -> Result<()> {
    let mut sandbox = Sandbox::start(Some(Fault::OverSurge)).await?;
    let harness = sandbox.harness();
    let other = harness.cluster().create().await?;
    let crowd = futures::future::try_join_all((0..8).map(|_| harness.discover(other.name()))).await?;
    let cluster = harness.cluster().workers(1).create().await?;

    sandbox.restart_api_server().await?;
    cluster.control_plane().scale(3).await?;
    assert_eq!((cluster.snapshot().machines.len(), crowd[7].snapshot().machines.len()), (4, 1));
    let error = cluster.control_plane().upgrade("v1.32.4").await.unwrap_err();
    assert_eq!(error.finding().unwrap().check, Check::Surge);
    tokio::time::timeout(Duration::from_secs(60), harness.teardown()).await??;
    Ok(())
}
