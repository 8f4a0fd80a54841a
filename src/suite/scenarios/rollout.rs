//! Replacing Machines without a new version: by their controllers, and by the harness.

use std::time::Duration;

use serde_json::json;

use super::{
    has_topology,
    inputs::{chosen, fixed},
    same_machines, stays, worker_group,
};
use crate::{
    Cluster, Error,
    model::{Event, Group, GroupKey, Machine, Mismatch, Snapshot},
    suite::{Context, Result},
};

const LABEL: &str = "capi-harness/relabelled";

/// A change of labels and timeouts replaces no Machine. A forced rollout, and one to a copy of the machine template,
/// each replace every Machine once.
pub async fn rollout(t: Context) -> Result<()> {
    let cluster = t.sized(chosen)?.create().await?;
    cluster.step("change labels and timeouts", relabel(&t, &cluster)).await?;
    let mut has_rolled = false;
    for group in cluster.snapshot().groups.values() {
        for is_forced in [true, false] {
            match roll(&cluster, group, is_forced).await {
                Err(Error::Skipped(reason)) => cluster.emit(Event::Remark(format!("left out: {reason}"))),
                rolled => has_rolled |= rolled.map(|()| true)?,
            }
        }
    }
    cluster.delete().await?;
    if has_rolled { Ok(()) } else { Err(Error::Skipped("nothing in this flavor can be rolled out".into()).into()) }
}

async fn relabel(t: &Context, cluster: &Cluster) -> crate::Result<()> {
    let before = cluster.snapshot();
    for group in before.groups.values().filter(|group| group.template.is_some()) {
        let label = (group.machine_labels_path(), json!({LABEL: "true"}));
        cluster.set_fields(group, [label].into_iter().chain(group.drain_timeout(1200))).await?;
    }
    let have_label = |now: &Snapshot| {
        // Replacements would come with the label, and must not make this wait long.
        let mut machines =
            now.groups.values().filter(|group| group.relabels_in_place()).flat_map(|group| now.machines_of(&group.key));
        let behind = machines
            .find(|machine| machine.head.label(LABEL).is_none())
            .filter(|_| same_machines(&before, now).is_ok());
        behind.map_or(Ok(()), |machine| Err(Mismatch::new(&machine.head.id, format!("the label {LABEL}"), "none")))
    };
    cluster.wait_for("labels-passed-on", t.deadlines.workloads, have_label).await?;
    cluster.hold("none-replaced", t.patience(), |now| same_machines(&before, now)).await?;
    cluster.settle(t.deadlines.create).await
}

async fn roll(cluster: &Cluster, group: &Group, is_forced: bool) -> crate::Result<()> {
    let (plane, workers) = (cluster.control_plane(), cluster.workers().named(group.head.name()));
    let is_plane = group.key == GroupKey::ControlPlane;
    if is_forced {
        return if is_plane { plane.roll_out().await } else { workers.roll_out().await };
    }
    if group.in_place {
        return Err(Error::Skipped(format!("{} updates its Machines in place", group.head.id)));
    }
    let template = cluster.copy_machine_template(&group.key).await?;
    let version = group.version.as_ref().map(ToString::to_string).unwrap_or_default();
    let upgrade = if is_plane { plane.upgrade(version) } else { workers.upgrade(version) };
    let count = cluster.snapshot().machines_of(&group.key).count();
    cluster.replacing(count, upgrade.machine_template(template).into_future()).await.map(drop)
}

/// A rolling replacement takes an annotated server, and the workers that an `OnDelete` strategy leaves out of date,
/// and no other Machine. Its dry run names the same and changes nothing.
pub async fn rolling_replace(t: Context) -> Result<()> {
    let cluster = t.sized(fixed::<3, 2>)?.create().await?;
    let before = cluster.snapshot();
    let workers = worker_group(&before)?;
    let due: Vec<_> = before.servers().take(1).chain(before.machines_of(&workers.key)).collect();
    // A ClusterClass owns the strategy and the template.
    let marked = if has_topology(&cluster) { &due[..] } else { &due[..1] };
    for machine in marked {
        cluster
            .patch_core(&machine.head.id, json!({"metadata": {"annotations": {"capi-harness/replace": ""}}}))
            .await?;
    }
    if let Some((path, _)) = workers.template.as_ref().filter(|_| marked.len() == 1) {
        let (path, template) = (format!("{path}/name"), cluster.copy_machine_template(&workers.key).await?);
        let on_delete = json!({"type": "OnDelete", "rollingUpdate": null});
        cluster.set_fields(workers, [(workers.strategy_path(), on_delete), (&path, template.into())]).await?;
    }
    cluster.hold("none-replaced", t.patience(), |now| same_machines(&before, now)).await?;

    let mut expected: Vec<_> = due.iter().map(|machine| machine.head.name().to_owned()).collect();
    let mut planned = cluster.rolling_replace().dry_run().await?;
    expected[1..].sort();
    planned.get_mut(1..).unwrap_or_default().sort();
    let as_planned = |now: &Snapshot| match planned == expected {
        true => same_machines(&before, now),
        false => Err(Mismatch::new(&cluster.id(), format!("a plan of {expected:?}"), format!("{planned:?}"))),
    };
    cluster.hold("dry-run", Duration::ZERO, as_planned).await?;

    // One server may be away, and the surge lets no worker be.
    let two_serve = |now: &Snapshot| {
        [&GroupKey::ControlPlane, &workers.key].into_iter().try_for_each(|key| {
            let serves = |machine: &&Machine| {
                !machine.head.deleting && now.node_of(machine).map_or(machine.is_server(), |node| !node.cordoned)
            };
            let count = now.machines_of(key).filter(serves).count();
            if count >= 2 {
                Ok(())
            } else {
                Err(Mismatch::new(&before.groups[key].head.id, "2 Machines in service", count))
            }
        })
    };
    tokio::select! {
     replaced = cluster.replacing(due.len(), cluster.rolling_replace().into_future()) => drop(replaced?),
     held = cluster.hold("within-budget", Duration::MAX, two_serve) => held?,
    }
    cluster.hold("within-budget", Duration::ZERO, two_serve).await?;
    cluster.wait_until_ready().await?;
    cluster
        .hold("others-kept", Duration::ZERO, |now| before.servers().skip(1).try_for_each(|server| stays(now, server)))
        .await?;
    Ok(cluster.delete().await?)
}
