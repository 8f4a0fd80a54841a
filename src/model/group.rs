//! The objects that say what a cluster should be: the Cluster, its control plane and its MachineDeployments.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Result, Value};

use super::{
    Head, Reference, Version,
    fields::Fields,
    kinds::{self, Kind},
};

/// A Cluster.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Cluster {
    /// Its name, metadata and conditions.
    pub head: Head,
    /// Whether its infrastructure is provisioned.
    pub infrastructure_ready: bool,
    /// The failure domains that admit control-plane Machines.
    pub control_plane_domains: Vec<String>,
    pub(crate) paused: bool,
    pub(crate) control_plane: Option<Reference>,
    pub(crate) infrastructure: Option<Reference>,
    pub(crate) topology: Option<Topology>,
}

/// `spec.topology`, which overrides the objects that a ClusterClass generates.
#[derive(Clone, Debug)]
pub struct Topology {
    pub version: Option<Version>,
    pub control_plane_replicas: Option<usize>,
    pub workers: Vec<TopologyWorkers>,
}

#[derive(Clone, Debug)]
pub struct TopologyWorkers {
    pub name: String,
    pub replicas: Option<usize>,
    /// Whether an annotation keeps it at its present version.
    pub held_back: bool,
}

impl Topology {
    pub const DEFER_UPGRADE: &str = "topology.cluster.x-k8s.io/defer-upgrade";
    const HOLD_SEQUENCE: &str = "topology.cluster.x-k8s.io/hold-upgrade-sequence";

    /// The entry that generates this MachineDeployment, and its index.
    pub fn entry(&self, workers: &Group) -> Option<(usize, &TopologyWorkers)> {
        let name = workers.head.label("topology.cluster.x-k8s.io/deployment-name")?;
        self.workers.iter().enumerate().find(|(_, entry)| entry.name == name)
    }

    fn read(topology: &Fields) -> Result<Self> {
        let mut workers = Vec::new();
        let mut sequence_held = false;
        for entry in topology.or_default::<Vec<Fields>>("workers/machineDeployments")? {
            let annotations: BTreeMap<String, IgnoredAny> = entry.or_default("metadata/annotations")?;
            sequence_held |= annotations.contains_key(Self::HOLD_SEQUENCE);
            let held_back = sequence_held || annotations.contains_key(Self::DEFER_UPGRADE);
            workers.push(TopologyWorkers {
                name: entry.or_default("name")?,
                replicas: entry.get("replicas")?,
                held_back,
            });
        }
        Ok(Self {
            version: version_at(topology, "version")?,
            control_plane_replicas: topology.get("controlPlane/replicas")?,
            workers,
        })
    }
}

impl Cluster {
    pub(super) fn read(head: Head, spec: &Fields, status: &Fields) -> Result<Self> {
        let admits = |domain: &Value| domain["controlPlane"] == true;
        let control_plane_domains = match status.or_default("failureDomains")? {
            Value::Object(map) => map.into_iter().filter(|(_, domain)| admits(domain)).map(|(name, _)| name).collect(),
            Value::Array(list) => {
                list.iter().filter(|domain| admits(domain)).filter_map(|d| Some(d["name"].as_str()?.into())).collect()
            }
            _ => Vec::new(),
        };
        let provisioned = status.first(&["initialization/infrastructureProvisioned", "infrastructureReady"])?;
        Ok(Self {
            head,
            infrastructure_ready: provisioned.unwrap_or(false),
            control_plane_domains,
            paused: spec.or_default("paused")?,
            control_plane: spec.get("controlPlaneRef")?,
            infrastructure: spec.get("infrastructureRef")?,
            topology: spec.get("topology")?.map(|topology| Topology::read(&topology)).transpose()?,
        })
    }
}

/// Which group a Machine belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum GroupKey {
    ControlPlane,
    Workers(String),
}

/// How far a rollout may stray from the desired number of Machines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub surge: usize,
    pub unavailable: usize,
}

/// Machines that are scaled and rolled out together: a control plane or a MachineDeployment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Group {
    /// Its name, metadata and conditions.
    pub head: Head,
    /// How many Machines its spec asks for.
    pub replicas: Option<usize>,
    /// The Kubernetes version that its spec asks for.
    pub version: Option<Version>,
    pub(crate) key: GroupKey,
    pub(crate) api_version: String,
    /// Its machine template, and the path of that reference under `spec`. Hosted control planes have none.
    pub(crate) template: Option<(&'static str, Reference)>,
    pub(crate) budget: Option<Budget>,
    pub(crate) rollout_after: Option<String>,
    /// Changes with every field of the spec but `replicas`.
    pub(crate) fingerprint: u64,
    pub(crate) in_place: bool,
    pub(crate) add_ons: AddOns,
    pub(crate) claims: Claims,
}

/// What a control plane's spec says of etcd, CoreDNS and kube-proxy.
#[derive(Clone, Debug, Default)]
pub struct AddOns {
    pub etcd: Option<Version>,
    pub coredns: Option<Version>,
    /// Why the servers run no etcd, if they do not.
    pub without_etcd: Option<&'static str>,
    /// SQLite: no second server can join.
    pub single_server_only: bool,
    pub kube_proxy_disabled: bool,
}

/// What a group's status says of it.
#[derive(Clone, Debug)]
pub struct Claims {
    pub observed_generation: Option<i64>,
    pub replicas: usize,
    pub ready_replicas: usize,
    pub updated_replicas: Option<usize>,
    pub version: Option<Version>,
    pub initialized: bool,
    pub ready: Option<bool>,
    /// The servers are not Nodes of the cluster.
    pub without_nodes: bool,
}

impl Group {
    pub(crate) fn kind(&self) -> &'static Kind {
        kinds::by_name(&self.head.id.kind)
    }

    pub(crate) fn template_name(&self) -> Option<&str> {
        self.template.as_ref().map(|(_, reference)| reference.name.as_str())
    }

    /// Whether its status describes its present spec. Some kinds never say.
    pub(crate) fn status_is_current(&self) -> bool {
        self.claims.observed_generation.is_none_or(|observed| observed >= self.head.generation)
    }

    pub(super) fn read_control_plane(head: Head, api_version: &str, spec: &Fields, status: &Fields) -> Result<Self> {
        let kind = kinds::by_name(&head.id.kind);
        let mut group = Self::read(head, GroupKey::ControlPlane, api_version, spec, status)?;
        group.version = version_at(spec, "version")?;
        for path in kinds::MACHINE_TEMPLATE_PATHS {
            if let Some(reference) = spec.get::<Reference>(path)?.filter(|reference| !reference.name.is_empty()) {
                group.template = Some((path, reference));
                break;
            }
        }
        let stated = spec.first(&kinds::SURGE_PATHS)?.map(|surge| scaled(&surge, group.replicas, usize::div_ceil));
        let surge = stated.or(kind.default_surge);
        group.budget = surge.map(|surge| Budget { surge, unavailable: usize::from(surge == 0) });
        if let Some(path) = kind.update_strategy {
            let strategy = spec.get::<String>(path)?;
            group.in_place = matches!(strategy.as_deref(), None | Some("InPlace"));
            if strategy.as_deref() == Some("RecreateDeleteFirst") {
                // Small control planes surge all the same, to keep their quorum.
                group.budget = Some(Budget { surge: 1, unavailable: 1 });
            }
        }
        group.add_ons = AddOns::read(kind, spec)?;
        Ok(group)
    }

    pub(super) fn read_workers(head: Head, api_version: &str, spec: &Fields, status: &Fields) -> Result<Self> {
        const TEMPLATE: &str = "template/spec/infrastructureRef";
        let key = GroupKey::Workers(head.name().to_owned());
        let mut group = Self::read(head, key, api_version, spec, status)?;
        group.version = version_at(spec, "template/spec/version")?;
        group.template = spec.get(TEMPLATE)?.map(|reference| (TEMPLATE, reference));
        let strategy: Fields = spec.first(&["rollout/strategy", "strategy"])?.unwrap_or_default();
        if strategy.get::<String>("type")?.as_deref() != Some("OnDelete") {
            let surge = strategy.get("rollingUpdate/maxSurge")?.unwrap_or(IntOrString::Int(1));
            let surge = scaled(&surge, group.replicas, usize::div_ceil);
            let unavailable = strategy.get("rollingUpdate/maxUnavailable")?.unwrap_or(IntOrString::Int(0));
            let unavailable = scaled(&unavailable, group.replicas, |part, whole| part / whole);
            // With no room on either side nothing could move, so Cluster API allows one to be unavailable.
            group.budget = Some(Budget { surge, unavailable: unavailable.max(usize::from(surge == 0)) });
        }
        Ok(group)
    }

    fn read(head: Head, key: GroupKey, api_version: &str, spec: &Fields, status: &Fields) -> Result<Self> {
        let mut fingerprint = DefaultHasher::new();
        spec.texts().filter(|(name, _)| *name != "replicas").for_each(|field| field.hash(&mut fingerprint));
        Ok(Self {
            head,
            replicas: spec.get("replicas")?,
            version: None,
            key,
            api_version: api_version.to_owned(),
            template: None,
            budget: None,
            rollout_after: spec.first(&kinds::ROLLOUT_AFTER_PATHS)?,
            fingerprint: fingerprint.finish(),
            in_place: false,
            add_ons: AddOns::default(),
            claims: Claims {
                observed_generation: status.get("observedGeneration")?,
                replicas: status.or_default("replicas")?,
                ready_replicas: status.or_default("readyReplicas")?,
                updated_replicas: status.first(&["upToDateReplicas", "updatedReplicas"])?,
                version: version_at(status, "version")?,
                initialized: status.first(&["initialization/controlPlaneInitialized", "initialized"])?.unwrap_or(false),
                ready: status.get("ready")?,
                without_nodes: status.or_default("externalManagedControlPlane")?,
            },
        })
    }
}

impl AddOns {
    fn read(kind: &Kind, spec: &Fields) -> Result<Self> {
        let is_set = |path: Option<&str>| -> Result<bool> {
            let value = path.map(|path| spec.get::<Value>(path)).transpose()?.flatten();
            Ok(value.is_some_and(|value| value != false && value != ""))
        };
        let tag = |path: Option<&str>| path.map_or(Ok(None), |path| version_at(spec, path));
        let external = is_set(kind.external_datastore)?;
        let single_server_only = kind.cluster_init.is_some() && !external && !is_set(kind.cluster_init)?;
        Ok(Self {
            etcd: tag(kind.etcd_tag)?,
            coredns: tag(kind.coredns_tag)?,
            without_etcd: external.then_some("an external datastore").or(single_server_only.then_some("SQLite")),
            single_server_only,
            kube_proxy_disabled: is_set(kind.kube_proxy_disabled)?,
        })
    }
}

/// Text that is not a version reads as none, which no version check is met by.
pub(super) fn version_at(fields: &Fields, path: &str) -> Result<Option<Version>> {
    Ok(fields.get::<String>(path)?.and_then(|text| text.parse().ok()))
}

/// A number of Machines, or a percentage of `replicas` rounded by `divide`.
fn scaled(amount: &IntOrString, replicas: Option<usize>, divide: fn(usize, usize) -> usize) -> usize {
    match amount {
        IntOrString::Int(count) => usize::try_from(*count).unwrap_or(0),
        IntOrString::String(text) => match text.strip_suffix('%') {
            Some(percent) => divide(percent.parse::<usize>().unwrap_or(0).saturating_mul(replicas.unwrap_or(0)), 100),
            None => text.parse().unwrap_or(0),
        },
    }
}
