//! Whether kube-proxy runs on every Node, at the right version.

use super::{
    Verdict, distinct, image_version, managed_nodes, not_observable, pending, require_ready, system_pods,
    the_control_plane, wanted_version,
};
use crate::model::{Node, ObjectId, Pod, Rollout, Snapshot, Version, kinds::Distribution};

pub fn kube_proxy(snapshot: &Snapshot) -> Verdict {
    let plane = the_control_plane(snapshot)?;
    if plane.add_ons.kube_proxy_disabled {
        return pending(&plane.head.id, "kube-proxy to run", "it switched off in the spec");
    }
    let mut nodes = managed_nodes(snapshot)?;
    nodes.retain(|(node, _)| node.head.label("kubernetes.io/os") != Some("windows"));
    if nodes.is_empty() {
        return pending(&plane.head.id, "a Node to run kube-proxy on", "none");
    }
    match snapshot.distribution() {
        Distribution::K3s => inside_k3s(snapshot, &nodes),
        _ => in_pods(snapshot, &nodes),
    }
}

/// k3s has no pod for it. Only kube-proxy's own metric series prove that it runs.
fn inside_k3s(snapshot: &Snapshot, nodes: &[(&Node, &Version)]) -> Verdict {
    let mut running = Vec::new();
    for (node, wanted) in nodes {
        let (id, expected) = (&node.head.id, format!("kube-proxy {wanted}"));
        let version = match (snapshot.kube_proxy.get(node.head.name()), &node.kubelet) {
            (Some(Ok(Some(version))), _) => version,
            (Some(Ok(None)), _) => return pending(id, expected, "no kubeproxy_ series among its metrics"),
            (Some(Err(error)), _) => return not_observable(id, expected, error),
            (None, Some(kubelet)) if !snapshot.sampled => kubelet,
            (None, _) => return not_observable(id, expected, "no metrics"),
        };
        if !version.matches(wanted) {
            return pending(id, expected, version);
        }
        running.push(version);
    }
    let source = if snapshot.sampled { "the k3s process that runs it" } else { "the kubelets; not seen to run" };
    Ok(format!("{} (inferred from {source})", distinct(running)))
}

/// A DaemonSet follows the control plane's version, and a static pod its own Node's.
fn in_pods(snapshot: &Snapshot, nodes: &[(&Node, &Version)]) -> Verdict {
    let plane = the_control_plane(snapshot)?;
    let set_id = ObjectId::new("DaemonSet", "kube-system/kube-proxy");
    
    let is_proxy = |pod: &&Pod| ["k8s-app", "component"].iter().any(|key| pod.head.label(key) == Some("kube-proxy"));
    let pods: Vec<_> = system_pods(snapshot).filter(is_proxy).collect();
    // A move to static pods may leave the DaemonSet behind, selecting no Node.
let is_retired = |set: &&Rollout| set.desired == 0 && !pods.is_empty() && pods.iter().all(|pod| pod.is_static());
let set = snapshot.rollouts.get(&set_id).filter(|set| !is_retired(set));
match set { None if pods.is_empty() => return pending(&set_id, "it or static kube-proxy pods", "neither"),
        Some(set) if set.observed_generation.is_none() && pods.is_empty() => {
            return not_observable(&set_id, "pods", "neither a status nor pods");
        }
        Some(set) if set.observed_generation < Some(set.head.generation) => {
            return pending(&set_id, format!("a status for generation {}", set.head.generation), "an older one");
        }
        _ => {}
    }
    let templated = set.and_then(|set| set.containers.image("kube-proxy")).and_then(Version::of_image);
    let is_left_alone = plane.head.annotations.contains_key("controlplane.cluster.x-k8s.io/skip-kube-proxy");
    let of_set = match &templated {
        Some(templated) if is_left_alone => templated,
        _ => wanted_version(snapshot, plane)?,
    };
    if let Some(templated) = templated.as_ref().filter(|templated| templated.cmp_release(of_set).is_ne()) {
        return pending(&set_id, format!("an image at {of_set}"), templated);
    }
    pods.iter().try_for_each(|pod| require_ready(pod))?;
    let mut running = Vec::new();
    for (node, of_node) in nodes {
        let own: Vec<_> = pods.iter().filter(|pod| pod.node.as_deref() == Some(node.head.name())).collect();
if own.is_empty() { return pending(&node.head.id, "a kube-proxy pod on it", "none"); }
if own.iter().any(|pod| pod.is_static()) && own.iter().any(|pod| !pod.is_static()) { return pending(&node.head.id, "one kube-proxy on it", "both a static pod and the DaemonSet's"); }
for pod in own {
            let wanted = if pod.is_static() { of_node } else { of_set };
            let version = image_version(pod, "kube-proxy")?;
            // Images carry their own suffixes, unlike those of the distribution's version.
            if version.cmp_release(wanted).is_ne() {
                return pending(&pod.head.id, wanted, version);
            }
            running.push(version);
        }
        
    }
    Ok(distinct(&running))
}
