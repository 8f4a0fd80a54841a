//! Whether etcd has one healthy voter for each server, all alike, and at the expected version if there is one.

use super::{Unmet, Verdict, image_version, not_observable, pending, require_ready, system_pods, the_control_plane};
use crate::model::{EtcdMember, EtcdReading, GroupKey, ObjectId, Pod, Snapshot, Version};

pub fn etcd(snapshot: &Snapshot) -> Verdict {
    let plane = the_control_plane(snapshot)?;
    if let Some(datastore) = plane.add_ons.without_etcd {
        return not_observable(&plane.head.id, "etcd on its servers", format!("that it uses {datastore}"));
    }
    let nodes: Vec<&str> = snapshot.servers().filter_map(|machine| machine.node.as_deref()).collect();
    let pods: Vec<_> = system_pods(snapshot).filter(|pod| pod.head.label("component") == Some("etcd")).collect();
    let (versions, source) = match &snapshot.etcd {
        Some(EtcdReading::Members(members)) => (of_members(members, &nodes)?, ""),
        Some(EtcdReading::Unreachable(error)) => return not_observable(&plane.head.id, "an answer from etcd", error),
        None if snapshot.sampled || pods.is_empty() => {
            return not_observable(&plane.head.id, "an answer from etcd", "none");
        }
        None => (of_pods(&pods, &nodes)?, " (inferred from its pods' images)"),
    };
    pods.iter().try_for_each(|pod| require_ready(pod))?;
    let Some((_, first)) = versions.first() else { return pending(&plane.head.id, "an etcd member", "none") };
    let asked = snapshot.expectations.get(&GroupKey::ControlPlane).and_then(|expected| expected.etcd.as_ref());
    let wanted = asked.or(plane.add_ons.etcd.as_ref());
    match versions.iter().find(|(_, version)| !version.matches(wanted.unwrap_or(first))) {
        Some((id, version)) => {
            pending(id, wanted.map_or_else(|| format!("{first} like the others"), Version::to_string), version)
        }
        None => Ok(format!("{first}{source}")),
    }
}

fn of_members(members: &[EtcdMember], nodes: &[&str]) -> Result<Vec<(ObjectId, Version)>, Unmet> {
    if let Some(stranger) = members.iter().find(|member| !nodes.iter().any(|node| member.is_on(node))) {
        return pending(&stranger.object_id(), "a server for it", "none");
    }
    for node in nodes {
        let count = members.iter().filter(|member| member.is_on(node)).count();
        if count != 1 {
            return pending(&ObjectId::new("Node", *node), "one etcd member on it", count);
        }
    }
    let version_of = |member: &EtcdMember| match (&member.version, &member.problem) {
        _ if member.learner => pending(&member.object_id(), "it to vote", "a learner"),
        (Some(version), None) => Ok((member.object_id(), version.clone())),
        (Some(_), Some(problem)) => pending(&member.object_id(), "it to be healthy", problem),
        (None, problem) => not_observable(&member.object_id(), "its version", problem.as_deref().unwrap_or("none")),
    };
    members.iter().map(version_of).collect()
}

/// For recordings of objects alone.
fn of_pods(pods: &[&Pod], nodes: &[&str]) -> Result<Vec<(ObjectId, Version)>, Unmet> {
    let version_on = |node: &&str| match pods.iter().find(|pod| pod.node.as_deref() == Some(node)) {
        Some(pod) => Ok((pod.head.id.clone(), image_version(pod, "etcd")?)),
        None => pending(&ObjectId::new("Node", *node), "an etcd pod on it", "none"),
    };
    nodes.iter().map(version_on).collect()
}
