//! Whether CoreDNS's running pods are ready, alike, and at the expected version if there is one.

use super::{Verdict, image_version, not_observable, pending, require_ready, system_pods, the_control_plane};
use crate::model::{GroupKey, ObjectId, Snapshot, Version, counted, kinds::Distribution};

pub fn coredns(snapshot: &Snapshot) -> Verdict {
    let name = if snapshot.distribution() == Distribution::Rke2 { "rke2-coredns-rke2-coredns" } else { "coredns" };
    let id = ObjectId::new("Deployment", format!("kube-system/{name}"));
    let Some(deployment) = snapshot.rollouts.get(&id) else { return pending(&id, "it to exist", "no such object") };
    let pods: Vec<_> = system_pods(snapshot).filter(|pod| deployment.selector.selects(&deployment.head, pod)).collect();
    if deployment.observed_generation.is_none() && pods.is_empty() {
        return not_observable(&id, "pods", "neither a status nor pods");
    }
    if deployment.observed_generation < Some(deployment.head.generation) {
        return pending(&id, format!("a status for generation {}", deployment.head.generation), "an older one");
    }
    let image = deployment.containers.image("coredns").unwrap_or("no image");
    let templated = Version::of_image(image);
    let asked = snapshot.expectations.get(&GroupKey::ControlPlane).and_then(|expected| expected.coredns.as_ref());
    match (asked.or(the_control_plane(snapshot)?.add_ons.coredns.as_ref()), &templated) {
        (Some(wanted), Some(own)) if !wanted.matches(own) => return pending(&id, format!("an image at {wanted}"), own),
        (Some(wanted), None) => return not_observable(&id, format!("an image at {wanted}"), image),
        _ => {}
    }
    pods.iter().try_for_each(|pod| require_ready(pod))?;
    for pod in &pods {
        // An admission webhook may point a pod at a mirror, so equal versions are enough.
        let running = pod.containers.image("coredns").unwrap_or("no image");
        let is_current = match &templated {
            Some(templated) => image_version(pod, "coredns")?.matches(templated),
            None => running == image,
        };
        if !is_current {
            return pending(&pod.head.id, image, running);
        }
    }
    let desired = deployment.desired.max(1);
    if pods.len() < desired {
        return pending(&id, counted(desired, "ready pod"), pods.len());
    }
    Ok(templated.map_or_else(|| image.to_owned(), |version| version.to_string()))
}
