//! What Cluster API's contract asks of every provider, besides getting the job done.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use kube::{Api, api::DynamicObject};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{inputs::fixed, same_machines};
use crate::{
    Cluster, Error, Hook,
    checks::goals::Unmet,
    cluster::patch::{Change, send},
    model::{GroupKey, Head, Mismatch, ObjectId, Reference, Snapshot},
    observe::request::retrying,
    suite::{Context, Result},
};

/// The patches that undo what the scenario has done, for as long as it stands.
type Taken = Arc<Mutex<Vec<(Api<DynamicObject>, ObjectId, Value)>>>;

/// Owner references and finalizers are set, and repaired once they are removed. A stable cluster stops changing. A
/// paused one is left alone. As in every scenario, no controller panics.
pub async fn provider_manners(mut t: Context) -> Result<()> {
    let taken = Taken::default();
    let to_restore = taken.clone();
    // Without its finalizers, deleting the cluster would leak its machines. This runs after a signal too.
    t.harness.hooks.add(Hook::BeforeDelete, move |context| restore(to_restore.clone(), context));
    let cluster = t.sized(fixed::<1, 1>)?.create().await?;
    let unpause = (cluster.core_api("Cluster"), cluster.id(), json!({"spec": {"paused": false}}));
    taken.lock().push(unpause);
    cluster.step("check owners and finalizers", repair(&t, &cluster, &taken)).await?;
    cluster.step("wait until nothing changes", come_to_rest(&t, &cluster)).await?;
    cluster.step("scale while paused", pause(&t, &cluster)).await?;
    Ok(cluster.delete().await?)
}

/// Also ends a pause, under which nothing would be deleted.
async fn restore(taken: Taken, context: crate::HookContext) -> Result<()> {
    let taken = std::mem::take(&mut *taken.lock());
    let patches = taken.iter().map(|(api, id, patch)| send(api, id, patch.clone()));
    let failure = futures::future::join_all(patches.collect::<Vec<_>>()).await.into_iter().find_map(Result::err);
    failure.map_or(Ok(()), |error| {
        Err(anyhow::Error::from(error).context(format!("{} was not restored", context.cluster)))
    })
}

/// The Cluster and everything below it, but for the Secrets.
fn graph(snapshot: &Snapshot) -> impl Iterator<Item = &Head> {
    snapshot.management_heads().filter(|head| head.id.kind != "Secret")
}

/// Those that hold something outside the management cluster, or wait for what does.
fn needs_finalizer(snapshot: &Snapshot, id: &ObjectId) -> bool {
    let mut references = snapshot
        .cluster
        .iter()
        .map(|cluster| &cluster.infrastructure)
        .chain(snapshot.machines.values().map(|machine| &machine.infrastructure));
    let is_infrastructure =
        references.any(|reference| reference.as_ref().is_some_and(|reference| reference.id() == *id));
    let is_plane = snapshot.control_plane().is_some_and(|plane| plane.head.id == *id && plane.template.is_some());
    matches!(&*id.kind, "Cluster" | "Machine") || is_plane || is_infrastructure
}

fn are_set(snapshot: &Snapshot) -> Result<(), Mismatch> {
    for head in graph(snapshot) {
        if head.id.kind != "Cluster" && !head.owners.iter().any(|owner| snapshot.head(owner).is_some()) {
            return Err(Mismatch::new(&head.id, "an owner within its cluster", "none"));
        }
        if head.finalizers.is_empty() && needs_finalizer(snapshot, &head.id) {
            return Err(Mismatch::new(&head.id, "a finalizer", "none"));
        }
    }
    Ok(())
}

async fn repair(t: &Context, cluster: &Cluster, taken: &Taken) -> crate::Result<()> {
    cluster.wait_for("owners-and-finalizers", t.deadlines.workloads, are_set).await?;
    set_paused(t, cluster, true).await?;
    let before = cluster.snapshot();
    let strip = async |head: &Head| {
        let (api, id) = (api_of(cluster, &before, &head.id).await?, &head.id);
        let stored =
            retrying(|| api.get_metadata(&id.name)).await.map_err(Error::request(format!("read {id}")))?.metadata;
        let metadata = json!({"finalizers": stored.finalizers, "ownerReferences": stored.owner_references});
        taken.lock().push((api.clone(), id.clone(), json!({"metadata": metadata})));
        send(&api, id, json!({"metadata": {"finalizers": null, "ownerReferences": null}})).await
    };
    try_join_all(graph(&before).map(strip).collect::<Vec<_>>()).await?;
    // Only a list from after the patches can show that they were repaired.
    cluster.recorder().fresh_read();
    set_paused(t, cluster, false).await?;

    let is_repaired = |now: &Snapshot| {
        for old in graph(&before) {
            let new = now.head(&old.id).ok_or_else(|| Mismatch::new(&old.id, "it to stay", "it gone"))?;
            if let Some(owner) = old.owners.iter().find(|owner| !new.owners.contains(owner)) {
                return Err(Mismatch::new(&old.id, format!("its owner {owner} to be put back"), "it missing"));
            }
            if let Some(finalizer) = old.finalizers.iter().find(|finalizer| !new.finalizers.contains(finalizer)) {
                return Err(Mismatch::new(&old.id, format!("its finalizer {finalizer} to be put back"), "it missing"));
            }
        }
        Ok(())
    };
    cluster
        .steady("repaired", (Duration::ZERO, t.deadlines.workloads), |now| is_repaired(now).map_err(Unmet::Pending))
        .await?;
    taken.lock().truncate(1);
    cluster.settle(t.deadlines.create).await
}

fn reference_to<'a>(snapshot: &'a Snapshot, id: &ObjectId) -> Option<&'a Reference> {
    let of_cluster = snapshot.cluster.iter().flat_map(|cluster| [&cluster.infrastructure, &cluster.control_plane]);
    let of_machines = snapshot.machines.values().flat_map(|machine| [&machine.infrastructure, &machine.bootstrap]);
    of_cluster.chain(of_machines).flatten().find(|reference| reference.id() == *id)
}

async fn api_of(cluster: &Cluster, snapshot: &Snapshot, id: &ObjectId) -> crate::Result<Api<DynamicObject>> {
    let harness = cluster.harness();
    Ok(match reference_to(snapshot, id) {
        Some(reference) => harness.kinds.referenced(reference).await?.api(harness.client(), cluster.namespace()),
        None => cluster.core_api(&id.kind),
    })
}

/// Also gives every controller time to see it.
async fn set_paused(t: &Context, cluster: &Cluster, paused: bool) -> crate::Result<()> {
    cluster.patch_core(&cluster.id(), json!({"spec": {"paused": paused}})).await?;
    if paused {
        tokio::time::sleep(t.limits.grace).await;
    }
    Ok(())
}

async fn come_to_rest(t: &Context, cluster: &Cluster) -> crate::Result<()> {
    let versions = |now: &Snapshot| -> Vec<_> {
        now.management_heads().map(|head| (head.id.clone(), head.resource_version.clone())).collect()
    };
    let last = Mutex::new(versions(&cluster.snapshot()));
    let is_unchanged = |now: &Snapshot| {
        let now = versions(now);
        let last = std::mem::replace(&mut *last.lock(), now.clone());
        let changed = now.into_iter().find(|version| !last.contains(version));
        changed.map_or(Ok(()), |(id, _)| {
            Err(Unmet::Pending(Mismatch::new(&id, "it to stop changing", "another resourceVersion")))
        })
    };
    cluster.steady("comes-to-rest", (t.patience(), t.limits.status_lag + t.patience()), is_unchanged).await
}

async fn pause(t: &Context, cluster: &Cluster) -> crate::Result<()> {
    set_paused(t, cluster, true).await?;
    let before = cluster.snapshot();
    for group in before.groups.values().filter(|group| !group.add_ons.single_server_only) {
        let replicas = Some(if group.key == GroupKey::ControlPlane { 3 } else { 2 });
        // Under a ClusterClass this patches the topology, so it is the topology's controller that must keep still.
        cluster.patch(&before, group, &Change { replicas, ..Change::default() }).await?;
    }
    cluster.hold("pause-honoured", t.patience(), |now| same_machines(&before, now)).await?;
    set_paused(t, cluster, false).await?;
    cluster.settle(t.deadlines.scale_control_plane).await
}
