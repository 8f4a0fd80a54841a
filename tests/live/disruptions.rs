//! What happens to the harness's own view in mid-upgrade must not become a violation.

use std::time::Duration;

use capi_harness::{Cluster, Harness, model::Mismatch, sandbox::Sandbox};
use pretty_assertions::assert_eq;

use crate::{helpers::k3s_template, network::Network, support::failed_checks};

/// Upgrades three servers with the sandbox's short grace periods, and disrupts once the first starts leaving.
/// Returns the reasons of the gaps, which the live judgement and a replay must agree on.
async fn upgrade_despite(
    sandbox: Harness,
    client: kube::Client,
    disruption: impl Future<Output = ()>,
) -> anyhow::Result<String> {
    let (folder, mut limits) = (tempfile::tempdir()?, capi_harness::model::Limits::default());
    (limits.grace, limits.member_lag, limits.status_lag) =
        (Duration::from_secs(2), Duration::from_secs(6), Duration::from_secs(12));
    let harness = Harness::new(client)
        .limits(limits)
        .deadlines(capi_harness::Deadlines::all(Duration::from_secs(180)))
        .artifacts(folder.path());
    let cluster = harness
        .cluster()
        .name("c")
        .template_file(k3s_template())
        .version("v1.31.4")
        .control_plane(3)
        .workers(1)
        .create()
        .await?;
    let onlooker = sandbox.discover("c").await?;
    let disrupt = async {
        server_leaves(&onlooker).await?;
        disruption.await;
        Ok(())
    };
    tokio::try_join!(cluster.control_plane().upgrade("v1.32.4").into_future(), disrupt)?;
    cluster.delete().await?;
    let judgement = cluster.finish().await?;
    assert_eq!(failed_checks(&judgement), []);
    assert_eq!(capi_harness::replay(folder.path().join("clusters/c/trace.jsonl"), [])?, judgement);
    Ok(judgement.gaps.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"))
}

async fn server_leaves(cluster: &Cluster) -> capi_harness::Result<()> {
    let leaves =
        |snapshot: &capi_harness::model::Snapshot| match snapshot.servers().any(|machine| machine.head.deleting) {
            true => Ok(()),
            false => Err(Mismatch::new(&Default::default(), "a leaving server", "none")),
        };
    cluster.wait_for("leaving", Duration::from_secs(60), leaves).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_restart_of_the_management_api_server_is_only_a_gap() -> anyhow::Result<()> {
    let mut sandbox = Sandbox::start(None).await?;
    let gaps = upgrade_despite(sandbox.harness(), sandbox.client().clone(), async {
        sandbox.restart_api_server().await.unwrap()
    })
    .await?;
    crate::support::assert_contains(gaps, "Machine: ");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn expired_watches_are_only_gaps() -> anyhow::Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let (network, client) = Network::to(sandbox.client());
    let expire = async {
        for _ in 0..4 {
            network.expiries.send_replace(());
            tokio::time::sleep(Duration::from_millis(600)).await;
        }
    };
    crate::support::assert_contains(
        upgrade_despite(sandbox.harness(), client, expire).await?,
        "Machine: too old resource version",
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn watches_that_go_silent_for_a_minute_are_only_gaps() -> anyhow::Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let (network, client) = Network::to(sandbox.client());
    let black_hole = async {
        network.watches_black_holed.send_replace(true);
        tokio::time::sleep(Duration::from_secs(60)).await;
        network.watches_black_holed.send_replace(false);
    };
    crate::support::assert_contains(
        upgrade_despite(sandbox.harness(), client, black_hole).await?,
        "the watch had not delivered",
    );
    Ok(())
}
