//! MachineDrainRules, and which pods a drain must remove.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::de::Error as _;
use serde_json::Result;

use super::{Head, Machine, Pod, Snapshot, fields::Fields};

type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct DrainRule {
    pub head: Head,
    /// Under its other behaviours, a pod goes or ends before its Node does.
    skips: bool,
    machines: Scope,
    pods: Scope,
}

/// Selectors of an object, and of its Cluster or its Namespace. One pair must match, unless there is none.
#[derive(Clone, Debug)]
struct Scope(Vec<(Selector, Selector)>);

impl DrainRule {
    pub const KIND: &str = "MachineDrainRule";

    pub(super) fn read(head: Head, spec: &Fields) -> Result<Self> {
        Ok(Self {
            head,
            skips: spec.or_default::<String>("drain/behavior")? == "Skip",
            machines: Scope::read(spec, "machines", "clusterSelector")?,
            pods: Scope::read(spec, "pods", "namespaceSelector")?,
        })
    }
}

impl Scope {
    fn read(spec: &Fields, list: &str, of_parent: &str) -> Result<Self> {
        let selector = |entry: &Fields, field| {
            Selector::try_from(entry.or_default::<LabelSelector>(field)?).map_err(serde_json::Error::custom)
        };
        let entries: Vec<Fields> = spec.or_default(list)?;
        let pairs = entries.iter().map(|entry| Ok((selector(entry, "selector")?, selector(entry, of_parent)?)));
        pairs.collect::<Result<_>>().map(Self)
    }

    fn holds(&self, own: &Labels, of_parent: &Labels) -> bool {
        self.0.is_empty() || self.0.iter().any(|pair| pair.0.matches(own) && pair.1.matches(of_parent))
    }
}

impl Snapshot {
    /// The pods on a Node that its drain must remove. The rules apply only where the Node has a Machine.
    pub(crate) fn to_evict<'a>(&'a self, node: &'a str, machine: Option<&'a Machine>) -> impl Iterator<Item = &'a Pod> {
        let is_skipped =
            move |pod: &Pod| machine.and_then(|machine| self.drain_rule(machine, pod)).is_some_and(|rule| rule.skips);
        self.pods_on(node).filter(move |pod| pod.is_evictable() && !is_skipped(pod))
    }

    /// Those, and then the pods that are on their way out. A drain waits for both.
    pub(crate) fn drain_awaits<'a>(
        &'a self,
        node: &'a str,
        machine: Option<&'a Machine>,
    ) -> impl Iterator<Item = &'a Pod> {
        self.to_evict(node, machine).chain(self.pods_on(node).filter(|pod| pod.head.deleting))
    }

    /// The first by name that applies.
    fn drain_rule(&self, machine: &Machine, pod: &Pod) -> Option<&DrainRule> {
        let cluster = &self.cluster.as_ref()?.head;
        // A recording may lack the Namespaces. Each has this label.
        let by_name = Labels::from([("kubernetes.io/metadata.name".to_owned(), pod.head.namespace.clone())]);
        let namespace = self.namespaces.get(&pod.head.namespace).map_or(&by_name, |namespace| &namespace.labels);
        self.drain_rules.values().find(|rule| {
            rule.machines.holds(&machine.head.labels, &cluster.labels) && rule.pods.holds(&pod.head.labels, namespace)
        })
    }
}
