//! Newer providers under a running cluster.

use super::{inputs::chosen, same_machines};
use crate::suite::{Context, Result};

/// Moves each provider that the config pins to an older version on to its highest. No Machine is replaced, and the
/// cluster still scales.
pub async fn provider_upgrade(t: Context) -> Result<()> {
    let newer = t.newer_providers().await?;
    let cluster = t.sized(chosen)?.create().await?;
    let before = cluster.snapshot();
    let upgrade = async {
        t.upgrade_providers(&newer).await?;
        // A new controller starts with a pause for its leader election.
        cluster.hold("none-replaced", t.patience() * 2, |now| same_machines(&before, now)).await?;
        cluster.settle(t.deadlines.create).await
    };
    cluster.step("upgrade the providers", cluster.replacing(0, upgrade)).await?;

    let servers = before.servers().count();
    cluster.control_plane().scale(servers + 2).await?;
    for group in before.workers() {
        cluster.workers().named(group.head.name()).scale(group.replicas.unwrap_or(0) + 1).await?;
    }
    // By now every controller has certainly run.
    let are_kept = |now: &_| before.machines.values().try_for_each(|machine| super::stays(now, machine));
    cluster.hold("none-replaced", std::time::Duration::ZERO, are_kept).await?;
    Ok(cluster.delete().await?)
}
