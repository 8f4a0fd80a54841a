//! Volumes that would outlive their cluster. Only a running cluster can delete a cloud's disk.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use k8s_openapi::api::core::v1::{Namespace, PersistentVolume};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
    runtime::watcher,
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::Toolbox;
use crate::{
    checks::{Judge, goals},
    cluster::{Cluster, Result},
    model::{
        ObjectId, RUN_LABEL, Side,
        json::{items, text},
    },
    observe::{await_objects, request::within},
};

/// The cluster may be the thing that is broken, and its machines cost money while its deletion waits.
const LOOK: Duration = Duration::from_secs(5);
const RELEASE: Duration = Duration::from_secs(120);

/// The hosts that a volume cannot leave.
pub fn local_hosts(volume: &Value) -> impl Iterator<Item = &str> {
    let terms = items(volume, "/spec/nodeAffinity/required/nodeSelectorTerms")
        .flat_map(|term| items(term, "/matchExpressions"));
    let is_by_host = |term: &&Value| {
        term["operator"] == "In"
            && matches!(text(term, "/key").rsplit('/').next(), Some("hostname" | "node" | "nodename"))
    };
    terms.filter(is_by_host).map(|term| text(term, "/values/0"))
}

/// Whether a provisioner made it somewhere other than on a host, and deletes it after its claim.
fn outlives_machines(volume: &Value) -> bool {
    volume["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"].is_string()
        && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        && local_hosts(volume).next().is_none()
}

fn claim_namespace(volume: &Value) -> &str {
    text(volume, "/spec/claimRef/namespace")
}

/// With the id by which its cloud knows it.
fn describe(volume: &Value) -> String {
    let name = text(volume, "/metadata/name");
    match text(volume, "/spec/csi/volumeHandle") {
        "" => format!("PersistentVolume {name}"),
        id => format!("PersistentVolume {name} ({id})"),
    }
}

impl Toolbox {
    fn volumes(&self) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &ApiResource::erase::<PersistentVolume>(&()))
    }

    /// One attempt. A cluster that does not answer cannot delete any either.
    async fn lasting_volumes(&self) -> Option<Vec<Value>> {
        let listed = within(LOOK, self.volumes().list(&ListParams::default())).await.ok()?;
        Some(listed.into_iter().map(|volume| json!(volume)).filter(outlives_machines).collect())
    }

    /// Call it once this namespace is gone.
    pub(super) async fn wait_for_volumes_to_go(&self) -> Result<()> {
        let is_own = |volume: &Value| claim_namespace(volume) == self.namespace && outlives_machines(volume);
        if !self.lasting_volumes().await.is_some_and(|volumes| volumes.iter().any(is_own)) {
            return Ok(());
        }
        let are_gone =
            |all: &[Value]| all.iter().find(|volume| is_own(volume)).map_or(Ok(()), |left| Err(describe(left)));
        let waited = await_objects(self.volumes(), watcher::Config::default(), self.deadline, are_gone).await;
        waited.map_err(|seen| {
            self.unmet((&ObjectId::new("Namespace", &self.namespace), "its volumes to be deleted"), &seen)
        })
    }
}

impl Cluster {
    /// Deletes each temporary namespace that still has such volumes, as after a signal, and names those that stay.
    pub(in crate::cluster) async fn release_volumes(&self) {
        // A handle that is made for a teardown has yet to find its way to the workload cluster.
        let has_looked = |judge: &Judge| {
            let now = judge.snapshot();
            let has_no_node = || {
                goals::watching(now, Side::Management).is_ok()
                    && now.machines.values().all(|machine| machine.node.is_none())
            };
            (judge.is_deleting() || now.nodes_observed() || has_no_node()).then_some(())
        };
        let _ = timeout(LOOK, self.recorder().until(has_looked)).await;
        let Some(tools) = self.observer().workload().map(|(client, _)| self.toolbox_on(client)) else { return };
        let Some(volumes) = tools.lasting_volumes().await.filter(|volumes| !volumes.is_empty()) else { return };

        let (namespaces, labelled) =
            (Api::<Namespace>::all(tools.client.clone()), ListParams::default().labels(RUN_LABEL));
        let temporary = within(LOOK, namespaces.list_metadata(&labelled)).await;
        let temporary: BTreeSet<_> = temporary.iter().flatten().map(ResourceExt::name_any).collect();
        let to_delete: BTreeSet<_> =
            volumes.iter().map(claim_namespace).filter(|name| temporary.contains(*name)).collect();
        let deletions = join_all(to_delete.iter().map(async |name| {
            self.harness()
                .remark(format!("deleting the namespace {name} first, since its volumes would outlive the cluster"));
            Toolbox { is_temporary: true, ..tools.in_namespace(name) }.delete_namespace().await
        }));
        // After a signal the Cluster's deletion cannot wait, and may overtake them.
        let cluster_gone = self.recorder().until(|judge| judge.snapshot().cluster.is_none().then_some(()));
        tokio::select! {
            _ = timeout(RELEASE.min(tools.deadline), deletions) => {}
            () = cluster_gone => {}
        }
        for volume in tools.lasting_volumes().await.unwrap_or(volumes) {
            self.harness().remark(format!("{} may outlive {}; if so, delete it by hand", describe(&volume), self.id()));
        }
    }
}
