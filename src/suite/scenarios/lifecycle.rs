//! Creating, scaling and upgrading, with no workload.

use super::inputs::{chain, chosen, fixed, upgradable};
use crate::{
    Cluster,
    suite::{Context, Result},
};

/// Creates a cluster at `KUBERNETES_VERSION`, waits until every check is met, and deletes it.
pub async fn quick_start(t: Context) -> Result<()> {
    Ok(t.sized(chosen)?.create().await?.delete().await?)
}

/// Creates one server and two workers, scales to three servers, upgrades the control plane and then the
/// workers, scales back, and deletes the cluster.
///
/// It goes from `KUBERNETES_VERSION_UPGRADE_FROM`, or else `KUBERNETES_VERSION`, to
/// `KUBERNETES_VERSION_UPGRADE_TO`, and refuses to start if they are equal.
pub async fn lifecycle(t: Context) -> Result<()> {
    let builder = t.sized(upgradable)?;
    let servers = builder.blueprint.size.control_plane.unwrap_or(1);
    let cluster = builder.create().await?;
    cluster.control_plane().scale(t.settings.scale_to.unwrap_or(3)).await?;
    assert_spread(&cluster).await?;
    for link in chain(&t.variables)?.1 {
        link.of_control_plane(&cluster).await?;
        assert_spread(&cluster).await?;
        if cluster.snapshot().workers().next().is_some() {
            link.of_workers(&cluster).await?;
        }
    }
    cluster.control_plane().scale(servers).await?;
    Ok(cluster.delete().await?)
}

/// Scales the control plane from 1 to 3, 5 and 1, and the workers from 1 to 3 and 0.
pub async fn scale(t: Context) -> Result<()> {
    let cluster = t.sized(fixed::<1, 1>)?.create().await?;
    for servers in [3, 5, 1] {
        cluster.control_plane().scale(servers).await?;
        assert_spread(&cluster).await?;
    }
    if cluster.snapshot().workers().next().is_some() {
        cluster.workers().scale(3).await?;
        cluster.workers().scale(0).await?;
    }
    Ok(cluster.delete().await?)
}

async fn assert_spread(cluster: &Cluster) -> crate::Result<()> {
    match cluster.snapshot().cluster.is_some_and(|cluster| !cluster.control_plane_domains.is_empty()) {
        true => cluster.control_plane().assert_failure_domains().await,
        false => Ok(()),
    }
}
