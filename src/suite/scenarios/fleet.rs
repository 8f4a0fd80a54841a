//! ClusterResourceSets.

use futures::future::try_join_all;
use serde_json::{Value, json};

use super::inputs::fixed;
use crate::{
    Cluster, Error, KindsError,
    cluster::patch::send,
    model::{Mismatch, ObjectId, Snapshot, json::handle},
    probes::manifests::{IDLE, pod, workload},
    suite::{Context, Result},
};

const NAME: &str = "capi-harness-fleet";
const REVISION: &str = "capi-harness/revision";

/// A DaemonSet in a ClusterResourceSet reaches two selected clusters and not a third, and so does its update. Deleting
/// the set leaves it in place.
pub async fn fleet(t: Context) -> Result<()> {
    let served = match t.kinds.in_group("addons.cluster.x-k8s.io", "ClusterResourceSet").await {
        Err(KindsError::Unknown { .. }) => {
            return Err(Error::Skipped("the management cluster has no ClusterResourceSets".into()).into());
        }
        served => served?,
    };
    let clusters = try_join_all((0..3).map(|_| async { t.sized(fixed::<1, 0>)?.create().await })).await?;
    let (selected, other) = (&clusters[..2], &clusters[2]);
    let (name, tools) = (format!("{}-add-on", other.name()), other.toolbox().await?);
    let source = |revision: &str| {
        let mut template = pod(&tools, IDLE);
        template["metadata"]["labels"][REVISION] = revision.into();
        template["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
        let mut set = workload("DaemonSet", None, template);
        set["metadata"] = json!({"name": NAME, "namespace": "kube-system", "labels": {REVISION: revision}});
        let mut source = handle("v1", "ConfigMap", &name);
        source["data"] = json!({"add-on.json": set.to_string()});
        source
    };
    let everywhere = async |check: &str, revision: &str| {
        try_join_all(
            selected
                .iter()
                .map(|cluster| cluster.wait_for(check, t.deadlines.workloads, |now| has(now, Some(revision)))),
        )
        .await?;
        other.hold("no-other-cluster", t.patience(), |now| has(now, None)).await
    };

    let mut set = handle(&served.resource.api_version, "ClusterResourceSet", &name);
    let create = async {
        for cluster in selected {
            cluster.patch_core(&cluster.id(), json!({"metadata": {"labels": {NAME: name}}})).await?;
        }
        let resources = json!([{"kind": "ConfigMap", "name": name}]);
        set["spec"] =
            json!({"strategy": "Reconcile", "clusterSelector": {"matchLabels": {NAME: name}}, "resources": resources});
        t.create(&source("1")).await?;
        t.create::<Value>(&set).await?;
        everywhere("set-applied", "1").await
    };
    other.step("create a ClusterResourceSet", create).await?;

    let update = async {
        let api = t.kinds.exact("v1", "ConfigMap").await?.api(t.client(), t.namespace_name());
        send(&api, &ObjectId::new("ConfigMap", &name), source("2")).await?;
        everywhere("set-updated", "2").await
    };
    other.step("update its DaemonSet", update).await?;

    let delete = async {
        t.delete_object(&ObjectId::new("ClusterResourceSet", &name)).await?;
        try_join_all(
            selected.iter().map(|cluster| cluster.hold("left-in-place", t.patience(), |now| has(now, Some("2")))),
        )
        .await
    };
    other.step("delete the set", delete).await?;
    try_join_all(clusters.iter().map(Cluster::delete)).await?;
    Ok(())
}

/// The DaemonSet is there at this revision, with a ready pod of it on each Node that runs containers. Or it is not there.
fn has(now: &Snapshot, revision: Option<&str>) -> Result<(), Mismatch> {
    let id = ObjectId::new("DaemonSet", format!("kube-system/{NAME}"));
    let words =
        |revision: Option<&str>| revision.map_or("no such object".into(), |revision| format!("revision {revision}"));
    let own =
        now.rollouts.get(&id).filter(|set| !set.head.deleting).map(|set| set.head.label(REVISION).unwrap_or_default());
    if own != revision {
        return Err(Mismatch::new(&id, words(revision), words(own)));
    }
    let runs_it = |node: &str| now.pods_on(node).any(|pod| pod.head.label(REVISION) == revision && pod.is_ready());
    let without =
        now.nodes.values().find(|node| revision.is_some() && node.runs_containers && !runs_it(node.head.name()));
    without
        .map_or(Ok(()), |node| Err(Mismatch::new(&node.head.id, format!("a ready pod of {}", words(revision)), "none")))
}
