//! Whether every kubelet and the API server run the version asked for.

use super::{
    Verdict, distinct, managed_nodes, not_observable, pending, system_pods, the_control_plane, wanted_version,
};
use crate::model::{ApiSample, ObjectId, Snapshot, Version};

pub fn node_version(snapshot: &Snapshot) -> Verdict {
    let plane = the_control_plane(snapshot)?;
    let wanted = wanted_version(snapshot, plane)?;
    let mut running = Vec::new();
    for (node, wanted) in managed_nodes(snapshot)? {
        match &node.kubelet {
            Some(kubelet) if kubelet.matches(wanted) => running.push(kubelet),
            Some(kubelet) => return pending(&node.head.id, format!("kubelet {wanted}"), kubelet),
            None => return not_observable(&node.head.id, format!("kubelet {wanted}"), "no kubeletVersion"),
        }
    }
    if running.is_empty() && !snapshot.servers_lack_nodes() {
        return pending(&plane.head.id, "a Node", "none");
    }
    // `/version` shows whichever server the balancer picked. Static pods, where there are any, show all.
    for pod in system_pods(snapshot).filter(|pod| pod.head.label("component") == Some("kube-apiserver")) {
        let version = pod.containers.image("kube-apiserver").and_then(Version::of_image);
        if let Some(version) = version.filter(|version| version.cmp_release(wanted).is_ne()) {
            return pending(&pod.head.id, wanted, version);
        }
    }
    let api = ObjectId::new("API of", "the cluster");
    match &snapshot.api {
        Some(ApiSample::Up { version: Some(version) }) if version.matches(wanted) => running.push(version),
        Some(ApiSample::Up { version: Some(version) }) => return pending(&api, format!("/version {wanted}"), version),
        Some(ApiSample::Down { error, .. }) => return not_observable(&api, format!("/version {wanted}"), error),
        _ if snapshot.sampled || running.is_empty() => {
            return not_observable(&api, format!("/version {wanted}"), "no version");
        }
        _ => {}
    }
    Ok(distinct(running))
}
