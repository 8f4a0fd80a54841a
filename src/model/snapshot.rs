//! The state of one cluster at one moment.

use std::collections::BTreeMap;

use super::{
    ApiSample, Change, Cluster, DisruptionBudget, DrainRule, EtcdMember, EtcdReading, Expectation, Group, GroupKey,
    Head, Machine, Node, Note, Object, ObjectId, Pod, Rollout, Side, Source, Version, Warning, kinds::Distribution,
};

/// The state of one cluster, on both sides, at one moment.
///
/// Kinds are watched separately, so one may trail another by a moment.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Snapshot {
    /// The Cluster, while it exists.
    pub cluster: Option<Cluster>,
    /// Its Machines, by name.
    pub machines: BTreeMap<String, Machine>,
    /// Its Nodes, by name.
    pub nodes: BTreeMap<String, Node>,
    /// Its Pods, by `namespace/name`.
    pub pods: BTreeMap<String, Pod>,
    /// What etcd last said of itself.
    pub etcd: Option<EtcdReading>,
    pub(crate) groups: BTreeMap<GroupKey, Group>,
    pub(crate) dependents: BTreeMap<ObjectId, Head>,
    /// The latest warning about each object.
    pub(crate) warnings: BTreeMap<ObjectId, Warning>,
    pub(crate) rollouts: BTreeMap<ObjectId, Rollout>,
    pub(crate) disruption_budgets: BTreeMap<String, DisruptionBudget>,
    pub(crate) drain_rules: BTreeMap<String, DrainRule>,
    /// The workload cluster's, which are watched only if there is a drain rule.
    pub(crate) namespaces: BTreeMap<String, Head>,
    pub(crate) api: Option<ApiSample>,
    pub(crate) kube_proxy: BTreeMap<String, Result<Option<Version>, String>>,
    pub(crate) crashes: BTreeMap<String, Vec<String>>,
    pub(crate) expectations: BTreeMap<GroupKey, Expectation>,
    /// Each watch, with whether it is delivering. A trace of objects alone has none.
    pub(crate) sources: BTreeMap<Source, Delivery>,
    /// Whether `/version`, etcd and metrics are being sampled, so that their absence means something.
    pub(crate) sampled: bool,
    pub(crate) logs_followed: bool,
    nodes_seen: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Delivery {
    Current,
    Starting,
    Broken(String),
}

/// What a group should be: its spec, unless the Cluster's topology overrides that.
pub struct Wanted<'a> {
    /// The object that says so, and that a patch goes to.
    pub owner: &'a Head,
    pub version: Option<&'a Version>,
    pub replicas: Option<usize>,
}

impl Snapshot {
    /// The control plane, while it exists.
    pub fn control_plane(&self) -> Option<&Group> {
        self.groups.get(&GroupKey::ControlPlane)
    }

    /// The MachineDeployments.
    pub fn workers(&self) -> impl Iterator<Item = &Group> {
        self.groups.values().filter(|group| group.key != GroupKey::ControlPlane)
    }

    /// The control plane's Machines, deleting ones included.
    pub fn servers(&self) -> impl Iterator<Item = &Machine> {
        self.machines.values().filter(|machine| machine.is_server())
    }

    /// A Machine's Node. It can be known by its provider ID well before the NodeRef is set.
    pub fn node_of(&self, machine: &Machine) -> Option<&Node> {
        match (&machine.node, &machine.provider_id) {
            (Some(name), _) => self.nodes.get(name),
            (None, Some(_)) => self.nodes.values().find(|node| node.provider_id == machine.provider_id),
            (None, None) => None,
        }
    }

    pub(crate) fn machine_of(&self, node: &str) -> Option<&Machine> {
        let provider_id = self.nodes.get(node).and_then(|node| node.provider_id.as_ref());
        self.machines.values().find(|machine| match &machine.node {
            Some(name) => name == node,
            None => provider_id.is_some() && machine.provider_id.as_ref() == provider_id,
        })
    }

    pub(crate) fn machines_of<'a>(&'a self, group: &'a GroupKey) -> impl Iterator<Item = &'a Machine> + Clone {
        self.machines.values().filter(move |machine| machine.group.as_ref() == Some(group))
    }

    pub(crate) fn pods_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Pod> {
        self.pods.values().filter(move |pod| pod.node.as_deref() == Some(node))
    }

    pub(crate) fn etcd_members(&self) -> Option<&[EtcdMember]> {
        match &self.etcd {
            Some(EtcdReading::Members(members)) => Some(members),
            _ => None,
        }
    }

    pub(crate) fn wanted<'a>(&'a self, group: &'a Group) -> Wanted<'a> {
        let own = Wanted { owner: &group.head, version: group.version.as_ref(), replicas: group.replicas };
        let Some(Cluster { head, topology: Some(topology), .. }) = &self.cluster else { return own };
        let (held_back, replicas) = match topology.entry(group) {
            _ if group.key == GroupKey::ControlPlane => (false, topology.control_plane_replicas),
            Some((_, entry)) => (entry.held_back, entry.replicas),
            None => return own,
        };
        let version = if held_back { own.version } else { topology.version.as_ref() };
        Wanted { owner: head, version, replicas: replicas.or(own.replicas) }
    }

    pub(crate) fn distribution(&self) -> Distribution {
        let by_suffix = [("k3s", Distribution::K3s), ("rke2", Distribution::Rke2), ("k0s", Distribution::K0s)];
        let by_kubelet = || {
            let kubelet = self.nodes.values().find_map(|node| node.kubelet.as_ref())?;
            by_suffix.iter().find(|(suffix, _)| kubelet.is_built_by(suffix)).map(|(_, distribution)| *distribution)
        };
        let by_kind = self.control_plane().and_then(|plane| plane.kind().distribution);
        by_kind.or_else(by_kubelet).unwrap_or(Distribution::Kubeadm)
    }

    /// Whether the servers are not Nodes of the cluster, as k0s controllers and hosted ones are not.
    pub(crate) fn servers_lack_nodes(&self) -> bool {
        self.control_plane().is_some_and(|plane| plane.claims.without_nodes || plane.template.is_none())
    }

    /// Whether the Nodes have ever been observed, so that a missing one means something.
    pub(crate) fn nodes_observed(&self) -> bool {
        self.nodes_seen
    }

    /// The first essential watch on this side that is not delivering.
    pub(crate) fn blind_spot(&self, side: Side) -> Option<(&Source, &Delivery)> {
        let mut watches = self.sources.iter();
        watches.find(|(source, delivery)| source.side == side && source.essential && **delivery != Delivery::Current)
    }

    /// The head of any object.
    pub(crate) fn head(&self, id: &ObjectId) -> Option<&Head> {
        match id.kind.as_str() {
            "Machine" => self.machines.get(&id.name).map(|machine| &machine.head),
            "Node" => self.nodes.get(&id.name).map(|node| &node.head),
            "Pod" => self.pods.get(&id.name).map(|pod| &pod.head),
            "Deployment" | "DaemonSet" => self.rollouts.get(id).map(|rollout| &rollout.head),
            _ => self.management_heads().find(|head| head.id == *id),
        }
    }

    /// Everything on the management side, from the leaves up to the Cluster.
    pub(crate) fn management_heads(&self) -> impl Iterator<Item = &Head> {
        let machines = self.machines.values().map(|machine| &machine.head);
        let groups = self.groups.values().map(|group| &group.head);
        machines.chain(self.dependents.values()).chain(groups).chain(self.cluster.iter().map(|cluster| &cluster.head))
    }

    pub(crate) fn apply(&mut self, change: Change, object: Object) {
        fn store<K: Ord, V>(map: &mut BTreeMap<K, V>, change: Change, key: K, value: V) {
            match change {
                Change::Deleted => map.remove(&key),
                Change::Added | Change::Modified => map.insert(key, value),
            };
        }
        let id = object.head().id.clone();
        if change == Change::Deleted {
            self.warnings.remove(&id);
        }
        match object {
            Object::Cluster(cluster) => self.cluster = (change != Change::Deleted).then_some(cluster),
            Object::Group(group) => store(&mut self.groups, change, group.key.clone(), *group),
            Object::Machine(machine) => store(&mut self.machines, change, id.name, machine),
            Object::Dependent(head) => store(&mut self.dependents, change, id, head),
            Object::Warning(warning) => {
                // Warnings about strangers, or about what is gone, would pile up.
                if change != Change::Deleted && self.head(&warning.about).is_some() {
                    self.warnings.insert(warning.about.clone(), warning);
                }
            }
            Object::Node(node) => {
                self.nodes_seen = true;
                if change == Change::Deleted {
                    self.kube_proxy.remove(&id.name);
                }
                store(&mut self.nodes, change, id.name, node);
            }
            Object::Pod(pod) => store(&mut self.pods, change, id.name, pod),
            Object::Rollout(rollout) => store(&mut self.rollouts, change, id, rollout),
            Object::DisruptionBudget(budget) => store(&mut self.disruption_budgets, change, id.name, budget),
            Object::DrainRule(rule) => store(&mut self.drain_rules, change, id.name, rule),
            Object::Namespace(head) => store(&mut self.namespaces, change, id.name, head),
            Object::Unread(_) => {}
        }
    }

    pub(crate) fn note(&mut self, note: Note) {
        match note {
            Note::Header(header) => (self.sampled, self.logs_followed) = (true, header.logs_followed),
            Note::Expect(expectation) => drop(self.expectations.insert(expectation.group.clone(), expectation)),
            Note::Reached => {
                // From here on, an autoscaler or the test itself may change these.
                for expectation in self.expectations.values_mut() {
                    (expectation.replicas, expectation.template) = (None, None);
                }
            }
            Note::Blind { source, reason } => {
                self.sources.insert(source, reason.map_or(Delivery::Starting, Delivery::Broken));
            }
            Note::Listed(source) => {
                self.nodes_seen |= source.side == Side::Workload && source.kind == "Node";
                self.sources.insert(source, Delivery::Current);
            }
            Note::FreshRead => {
                let current = self.sources.values_mut().filter(|delivery| **delivery == Delivery::Current);
                current.for_each(|delivery| *delivery = Delivery::Starting);
            }
            Note::Api(sample) => self.api = Some(sample),
            Note::Etcd(reading) => self.etcd = Some(reading),
            Note::KubeProxy { node, reading } => drop(self.kube_proxy.insert(node, reading)),
            Note::ControllerCrash { controller, log } => drop(self.crashes.insert(controller, log)),
            Note::Step(_)
            | Note::StepEnded { .. }
            | Note::Declared { .. }
            | Note::Probe { .. }
            | Note::Met { .. }
            | Note::Failed(_)
            | Note::Deleting
            | Note::Paused(_) => {}
        }
    }
}
