//! The objects of the workload cluster.

use std::collections::BTreeMap;

use serde_json::Result;

use super::{Head, Version, fields::Fields, group::version_at, one_line};

/// A Node.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node {
    /// Its name, metadata and conditions.
    pub head: Head,
    /// The version that its kubelet reports.
    pub kubelet: Option<Version>,
    /// Whether it is cordoned.
    pub cordoned: bool,
    pub(crate) provider_id: Option<String>,
    /// A simulated kubelet names no container runtime.
    pub(crate) runs_containers: bool,
    /// Whether a taint keeps ordinary pods away.
    pub(crate) repels_pods: bool,
}

impl Node {
    pub(super) fn read(head: Head, spec: &Fields, status: &Fields) -> Result<Self> {
        let mut repels_pods = false;
        for taint in spec.or_default::<Vec<Fields>>("taints")? {
            repels_pods |= taint.or_default::<String>("effect")? != "PreferNoSchedule";
        }
        Ok(Self {
            head,
            repels_pods,
            runs_containers: status.or_default::<String>("nodeInfo/containerRuntimeVersion")?.contains("://"),
            kubelet: version_at(status, "nodeInfo/kubeletVersion")?,
            cordoned: spec.or_default("unschedulable")?,
            provider_id: spec.get("providerID")?,
        })
    }

    /// Whether its `Ready` condition is true.
    pub fn is_ready(&self) -> bool {
        self.head.is_true("Ready")
    }

    /// Whether an ordinary pod can be scheduled on it.
    pub fn is_schedulable(&self) -> bool {
        self.is_ready() && !self.cordoned && !self.repels_pods
    }

    pub(crate) fn is_server(&self) -> bool {
        self.head.labels.contains_key("node-role.kubernetes.io/control-plane")
    }
}

/// A Pod.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pod {
    /// Its name, metadata and conditions.
    pub head: Head,
    /// The Node that it is bound to.
    pub node: Option<String>,
    /// Its phase, such as `Running`.
    pub phase: String,
    pub(crate) containers: Containers,
    pub(crate) host_network: bool,
    pub(crate) restarts: u64,
    /// Why a container does not run, such as `ImagePullBackOff`.
    pub(crate) waiting: Option<String>,
    tolerates_cordon: bool,
}

impl Pod {
    pub(super) fn read(head: Head, spec: &Fields, status: &Fields) -> Result<Self> {
        let (mut waiting, mut restarts) = (None, 0);
        for container in status.or_default::<Vec<Fields>>("containerStatuses")? {
            restarts += container.or_default::<u64>("restartCount")?;
            if let Some(state) = container.get::<Fields>("state/waiting")? {
                let words: [String; 2] = [state.or_default("reason")?, state.or_default("message")?];
                waiting = Some(one_line(&words.join(" ")));
            }
        }
        let mut tolerates_cordon = false;
        for toleration in spec.or_default::<Vec<Fields>>("tolerations")? {
            let (key, effect): (String, String) = (toleration.or_default("key")?, toleration.or_default("effect")?);
            tolerates_cordon |= matches!(&*key, "" | "node.kubernetes.io/unschedulable") && effect != "NoExecute";
        }
        Ok(Self {
            head,
            node: spec.get("nodeName")?,
            phase: status.or_default("phase")?,
            containers: Containers::read(spec)?,
            host_network: spec.or_default("hostNetwork")?,
            waiting,
            restarts,
            tolerates_cordon,
        })
    }

    /// Whether it is running and ready.
    pub fn is_ready(&self) -> bool {
        self.phase == "Running" && self.head.is_true("Ready")
    }

    /// Whether it is neither finished nor on its way out.
    pub(crate) fn is_live(&self) -> bool {
        !self.head.deleting && !matches!(&*self.phase, "Succeeded" | "Failed")
    }

    pub(crate) fn is_static(&self) -> bool {
        self.head.annotations.contains_key("kubernetes.io/config.mirror")
            || self.head.is_owned_by("Node")
            || (self.head.owners.is_empty() && self.head.label("tier") == Some("control-plane"))
    }

    /// Whether a drain must remove it, unless a MachineDrainRule says otherwise.
    pub(crate) fn is_evictable(&self) -> bool {
        self.is_live()
            && !self.is_static()
            && !self.head.is_owned_by("DaemonSet")
            && !self.head.label("cluster.x-k8s.io/drain").is_some_and(|behaviour| behaviour.eq_ignore_ascii_case("skip"))
            // The scheduler may put such a pod back on the drained Node.
            && !self.tolerates_cordon
    }

    /// Its state, for a message.
    pub(crate) fn state(&self) -> String {
        let unscheduled = self.head.condition("PodScheduled").filter(|condition| condition.status == "False");
        match (&self.waiting, unscheduled) {
            (Some(waiting), _) => waiting.clone(),
            (None, Some(condition)) => condition.to_string(),
            (None, None) if self.is_ready() => "ready".to_owned(),
            (None, None) => format!("{}, not ready", one_line(&self.phase)),
        }
    }
}

/// The names and images of a pod's containers.
#[derive(Clone, Debug)]
pub struct Containers(Vec<(String, String)>);

impl Containers {
    fn read(pod_spec: &Fields) -> Result<Self> {
        let containers: Vec<Fields> = pod_spec.or_default("containers")?;
        let pairs =
            containers.iter().map(|container| Ok((container.or_default("name")?, container.or_default("image")?)));
        pairs.collect::<Result<_>>().map(Self)
    }

    /// The image of the container with this name, or of the only one. A sidecar may come first.
    pub fn image(&self, container: &str) -> Option<&str> {
        match self.0.as_slice() {
            [(_, image)] => Some(image),
            all => all.iter().find(|(name, _)| name == container).map(|(_, image)| image.as_str()),
        }
    }
}

/// A Deployment or a DaemonSet.
#[derive(Clone, Debug)]
pub struct Rollout {
    pub head: Head,
    pub containers: Containers,
    pub selector: Selector,
    pub observed_generation: Option<i64>,
    pub desired: usize,
}

impl Rollout {
    pub(super) fn read(head: Head, spec: &Fields, status: &Fields) -> Result<Self> {
        let desired = match &*head.id.kind {
            "DaemonSet" => status.or_default("desiredNumberScheduled")?,
            _ => spec.get("replicas")?.unwrap_or(1),
        };
        Ok(Self {
            head,
            containers: Containers::read(&spec.or_default("template/spec")?)?,
            selector: Selector(spec.or_default("selector/matchLabels")?),
            observed_generation: status.get("observedGeneration")?,
            desired,
        })
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug)]
pub struct DisruptionBudget {
    pub head: Head,
    pub selector: Selector,
    pub allows_eviction: bool,
}

impl DisruptionBudget {
    pub(super) fn read(head: Head, spec: &Fields, status: &Fields) -> Result<Self> {
        let selector = Selector(spec.or_default("selector/matchLabels")?);
        Ok(Self { head, selector, allows_eviction: status.or_default::<i64>("disruptionsAllowed")? > 0 })
    }
}

/// `matchLabels`. An empty one selects nothing, so that it cannot take in strangers.
#[derive(Clone, Debug)]
pub struct Selector(BTreeMap<String, String>);

impl Selector {
    pub fn selects(&self, owner: &Head, pod: &Pod) -> bool {
        owner.namespace == pod.head.namespace
            && !self.0.is_empty()
            && self.0.iter().all(|(key, value)| pod.head.labels.get(key) == Some(value))
    }
}
