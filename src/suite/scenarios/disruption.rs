//! Trouble in mid-upgrade.

use std::time::Duration;

use super::inputs::{chain, upgradable};
use crate::{
    Cluster, Error, Variables,
    cluster::Size,
    config::ScenarioSettings,
    model::{Event, Mismatch, Snapshot, counted},
    probes,
    suite::{Context, Result},
};

/// During an upgrade of three servers, restarts the providers' controllers, then restarts one server, and then cuts
/// one off. The upgrade must finish with every invariant kept and no write lost.
///
/// What cannot be done here is left out and remarked on. If nothing can, the scenario is skipped.
pub async fn disruption(t: Context) -> Result<()> {
    let cluster = t.sized(three_servers)?.create().await?;
    let (before, link) = (cluster.snapshot(), chain(&t.variables)?.1.remove(0));
    let both =
        async { tokio::try_join!(link.of_control_plane(&cluster).into_future(), disrupt(&t, &cluster, &before)) };
    let (_, left_out) = cluster.while_running([probes::api_writes()], both).await?;
    // The last disruption may outlast the upgrade.
    cluster.wait_until_ready().await?;
    cluster.delete().await?;
    match left_out.len() {
        3 => Err(Error::Skipped(left_out.join("; ")).into()),
        _ => Ok(()),
    }
}

pub(super) fn three_servers(settings: &ScenarioSettings, variables: &Variables) -> crate::Result<Size> {
    Ok(Size {
        control_plane: Some(3),
        workers: Some(settings.worker_machines.unwrap_or(1)),
        ..upgradable(settings, variables)?
    })
}

/// Returns the reason for each disruption that was left out.
async fn disrupt(t: &Context, cluster: &Cluster, before: &Snapshot) -> crate::Result<Vec<String>> {
    if before.control_plane().is_some_and(|plane| plane.in_place) || before.servers_lack_nodes() {
        return Err(Error::Skipped("it needs servers that are Nodes, and are replaced by an upgrade".into()));
    }
    let (tools, mut left_out) = (cluster.toolbox().await?, Vec::new());
    let mut tried = |result: crate::Result<()>, what: String| {
        let remark = match result {
            Err(Error::Skipped(reason)) => format!("left out: {}", left_out.push_mut(reason)),
            done => done.map(|()| what)?,
        };
        cluster.emit(Event::Remark(remark));
        Ok::<_, Error>(())
    };

    progress(t, cluster, before, 0).await?;
    tried(t.restart_controllers().await, "restarted the providers' controllers".into())?;

    let node = progress(t, cluster, before, 1).await?;
    tried(tools.restart_node(&node).await, format!("restarted the server {node}"))?;

    let node = progress(t, cluster, before, 2).await?;
    let period = t.patience();
    let cut = async {
        let cut_off = tools.cut_off(&node).await?;
        tokio::time::sleep(period).await;
        cut_off.reconnect().await
    };
    tried(cut.await, format!("cut the server {node} off for {} s", period.as_secs()))?;
    Ok(left_out)
}

/// Waits until `replaced` old servers have gone and the next new one is there, and returns the Node of a new one
/// that has joined, if any has. So each disruption meets a whole etcd, and a rollout that still has work to do.
async fn progress(t: &Context, cluster: &Cluster, before: &Snapshot, replaced: usize) -> crate::Result<String> {
    let is_new = |machine: &&crate::model::Machine| !before.machines.contains_key(machine.head.name());
    let reached = |now: &Snapshot| {
        let gone = before.servers().filter(|old| !now.machines.contains_key(old.head.name())).count();
        match gone >= replaced && now.servers().filter(is_new).count() > replaced {
            true => Ok(()),
            false => Err(Mismatch::new(&cluster.id(), format!("{} replaced", counted(replaced, "server")), gone)),
        }
    };
    // The upgrade's own wait says better why it does not get there.
    let limit =
        t.deadlines.create.saturating_add(t.deadlines.upgrade_control_plane).saturating_add(Duration::from_secs(60));
    let waited = tokio::time::timeout(limit, cluster.recorder().until(|judge| reached(judge.snapshot()).ok())).await;
    let now = cluster.snapshot();
    if let (Err(_), Err(mismatch)) = (waited, reached(&now)) {
        return Err(Error::Unmet { mismatch, after: limit });
    }
    let joined =
        now.servers().filter(is_new).filter(|server| server.node.is_some()).min_by_key(|server| &server.head.created);
    Ok(joined.and_then(|server| server.node.clone()).unwrap_or_default())
}
