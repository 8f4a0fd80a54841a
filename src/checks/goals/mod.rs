//! What must hold when an operation ends.

mod coredns;
mod deletion;
mod etcd;
mod failure_domains;
mod groups;
mod kube_proxy;
mod node_version;

use std::fmt::Display;

pub use deletion::deletion;
pub use failure_domains::failure_domains;
pub use groups::{all_node_refs, control_plane, control_plane_exists, first_node_ref, patch_seen, serving};

use crate::model::{Check, Delivery, Group, Mismatch, Node, ObjectId, Pod, Side, Snapshot, Status, Version};

/// The evidence on which a goal is met, or why it is not.
pub type Verdict = Result<String, Unmet>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Unmet {
    Pending(Mismatch),
    /// The evidence cannot be had, which never counts as met.
    NotObservable(Mismatch),
}

impl Unmet {
    pub fn mismatch(&self) -> &Mismatch {
        let (Self::Pending(mismatch) | Self::NotObservable(mismatch)) = self;
        mismatch
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Pending(_) => Status::Unmet,
            Self::NotObservable(_) => Status::NotObservable,
        }
    }
}

/// Whether status must have caught up with the Machines and Nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rigor {
    /// For our own operations, which can wait for it.
    WithStatus,
    /// For what others drive. They may move on while status still lags.
    FactsOnly,
}

/// Until these are met, what the others say is only a consequence.
pub const FOUNDATIONS: [Check; 3] = [Check::Infrastructure, Check::ControlPlane, Check::Workers];

/// Every goal of a cluster that has reached its spec, foundations first.
pub fn settled(snapshot: &Snapshot, rigor: Rigor) -> Vec<(Check, Verdict)> {
    let on_nodes = |goal: fn(&Snapshot) -> Verdict| watching(snapshot, Side::Workload).and_then(|()| goal(snapshot));
    let verdicts = [
        (Check::Infrastructure, groups::infrastructure(snapshot)),
        (Check::ControlPlane, control_plane(snapshot, rigor)),
        (Check::Workers, groups::workers(snapshot, rigor)),
        (Check::NodeVersion, on_nodes(node_version::node_version)),
        (Check::KubeProxy, on_nodes(kube_proxy::kube_proxy)),
        (Check::CoreDns, on_nodes(coredns::coredns)),
        (Check::Etcd, on_nodes(etcd::etcd)),
    ];
    verdicts.into_iter().map(|(check, verdict)| (check, watching(snapshot, Side::Management).and(verdict))).collect()
}

pub(super) fn pending<T>(object: &ObjectId, expected: impl Display, seen: impl Display) -> Result<T, Unmet> {
    Err(Unmet::Pending(Mismatch::new(object, expected, seen)))
}

fn not_observable<T>(object: &ObjectId, expected: impl Display, seen: impl Display) -> Result<T, Unmet> {
    Err(Unmet::NotObservable(Mismatch::new(object, expected, seen)))
}

/// Stale state must not meet a goal.
pub fn watching(snapshot: &Snapshot, side: Side) -> Result<(), Unmet> {
    let api = ObjectId::new("API of", if side == Side::Management { "the management cluster" } else { "the cluster" });
    match snapshot.blind_spot(side) {
        Some((source, Delivery::Broken(reason))) => not_observable(&api, format!("a watch of {}", source.kind), reason),
        Some((source, _)) => not_observable(&api, format!("a watch of {}", source.kind), "no answer yet"),
        None if side == Side::Workload && !snapshot.nodes_observed() => {
            not_observable(&api, "its Nodes", "nothing of it")
        }
        None => Ok(()),
    }
}

fn cluster_id(snapshot: &Snapshot) -> ObjectId {
    snapshot.cluster.as_ref().map_or_else(|| ObjectId::new("Cluster", ""), |cluster| cluster.head.id.clone())
}

fn the_control_plane(snapshot: &Snapshot) -> Result<&Group, Unmet> {
    let reference = snapshot.cluster.as_ref().and_then(|cluster| cluster.control_plane.as_ref());
    match (snapshot.control_plane(), reference) {
        (Some(plane), _) => Ok(plane),
        (None, Some(reference)) => pending(&reference.id(), "it to exist", "no such object"),
        (None, None) => pending(&cluster_id(snapshot), "a controlPlaneRef", "none"),
    }
}

fn wanted_version<'a>(snapshot: &'a Snapshot, group: &'a Group) -> Result<&'a Version, Unmet> {
    snapshot.wanted(group).version.map_or_else(|| not_observable(&group.head.id, "a version in its spec", "none"), Ok)
}

/// Each Node that a Machine accounts for, with the version that it should run.
fn managed_nodes(snapshot: &Snapshot) -> Result<Vec<(&Node, &Version)>, Unmet> {
    let mut nodes = Vec::new();
    for machine in snapshot.machines.values() {
        let Some(node) = snapshot.node_of(machine) else { continue };
        match (machine.group.as_ref().and_then(|key| snapshot.groups.get(key)), &machine.version) {
            (Some(group), _) => nodes.push((node, wanted_version(snapshot, group)?)),
            (None, Some(version)) => nodes.push((node, version)),
            (None, None) => {}
        }
    }
    Ok(nodes)
}

/// Live pods of `kube-system`. Those of a removed Node linger until they are collected, and run nothing.
pub(super) fn system_pods(snapshot: &Snapshot) -> impl Iterator<Item = &Pod> {
    let has_home = |pod: &Pod| pod.node.as_ref().is_none_or(|node| snapshot.nodes.contains_key(node));
    snapshot.pods.values().filter(move |pod| pod.head.namespace == "kube-system" && pod.is_live() && has_home(pod))
}

pub(super) fn require_ready(pod: &Pod) -> Result<(), Unmet> {
    if pod.is_ready() { Ok(()) } else { pending(&pod.head.id, "it to be ready", pod.state()) }
}

/// The version in the tag of a pod's image.
fn image_version(pod: &Pod, container: &str) -> Result<Version, Unmet> {
    let image = pod.containers.image(container);
    let expected = "an image whose tag is a version";
    image
        .and_then(Version::of_image)
        .map_or_else(|| not_observable(&pod.head.id, expected, image.unwrap_or("none")), Ok)
}

/// The distinct versions, for a goal's evidence.
fn distinct<'a>(versions: impl IntoIterator<Item = &'a Version>) -> String {
    let mut texts: Vec<String> = versions.into_iter().map(Version::to_string).collect();
    texts.sort();
    texts.dedup();
    texts.join(" and ")
}
