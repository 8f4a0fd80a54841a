//! Causes that no single object shows, and that users are known to meet.

use super::invariants::Scene;
use crate::model::{Version, kinds::Distribution};

const MASTER_LABEL: &str = "node-role.kubernetes.io/master";

/// Causes that explain a standstill whatever the finding is, likeliest first.
pub fn certain(scene: Scene) -> Vec<String> {
    let crashes = scene.snapshot.crashes.iter().flat_map(|(controller, log)| {
        [format!("the controller {controller} crashed:")]
            .into_iter()
            .chain(log.iter().take(4).map(|line| format!("  {line}")))
    });
    crashes.chain(paused(scene)).chain(sqlite(scene)).chain(master_label(scene)).collect()
}

fn paused(Scene { snapshot, .. }: Scene) -> Option<String> {
    let by_spec = snapshot.cluster.as_ref().filter(|cluster| cluster.paused).map(|cluster| &cluster.head);
    let head = by_spec.or_else(|| {
        snapshot.management_heads().find(|head| head.annotations.contains_key("cluster.x-k8s.io/paused"))
    })?;
    Some(format!("{} is paused, so its controller does nothing", head.id))
}

fn sqlite(Scene { snapshot, .. }: Scene) -> Option<String> {
    let plane =
        snapshot.control_plane().filter(|plane| plane.add_ons.single_server_only && snapshot.servers().count() > 1)?;
    Some(format!("{} has neither clusterInit nor an external datastore, so no second server can join", plane.head.id))
}

fn master_label(Scene { snapshot, .. }: Scene) -> Option<String> {
    let plane = snapshot.control_plane().filter(|plane| plane.kind().counts_master_label)?;
    let ready = || snapshot.nodes.values().filter(|node| node.is_server() && node.is_ready());
    let lacks_label = |node: &&crate::model::Node| node.head.label(MASTER_LABEL).is_none();
    let node = ready().filter(lacks_label).find(|node| node.kubelet.as_ref().is_some_and(is_from_1_34))?;
    (plane.claims.ready_replicas < ready().count()).then(|| {
        format!(
            "known trap: {} counts its servers by the Node label {MASTER_LABEL}, which k3s 1.34 dropped, so it does \
             not count {}; set the label on the servers, or use a provider that does not need it",
            plane.head.id, node.head.id
        )
    })
}

/// A possible cause of trouble when k3s crosses into 1.34.
pub fn old_etcd(Scene { snapshot, history, .. }: Scene) -> Option<String> {
    let target = snapshot.control_plane()?.version.as_ref()?;
    let crosses = is_from_1_34(target) && !is_from_1_34(history.lowest_server.as_ref()?);
    if snapshot.distribution() != Distribution::K3s || !crosses {
        return None;
    }
    let before = match &history.lowest_etcd {
        Some(version) if version.numbers() >= (3, 5, 26) => return None,
        Some(version) => format!("this cluster ran {version}"),
        None => "this cluster's was not read".to_owned(),
    };
    Some(format!("known trap: k3s 1.34 wants etcd 3.5.26 first, or removed members may reappear; {before}"))
}

fn is_from_1_34(version: &Version) -> bool {
    version.numbers() >= (1, 34, 0)
}
