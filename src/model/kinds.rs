//! How control-plane kinds differ. This is the only place that knows them by name.
//!
//! Paths are under `spec`. Where API versions keep a field in different places, the object's own
//! shape decides, because a version's name does not tell its contract.

pub const GROUP: &str = "controlplane.cluster.x-k8s.io";

pub const MACHINE_TEMPLATE_PATHS: [&str; 4] = [
    "machineTemplate/spec/infrastructureRef",
    "machineTemplate/infrastructureRef",
    "infrastructureTemplate",
    "infrastructureRef",
];
pub const SURGE_PATHS: [&str; 2] =
    ["rollout/strategy/rollingUpdate/maxSurge", "rolloutStrategy/rollingUpdate/maxSurge"];
pub const ROLLOUT_AFTER_PATHS: [&str; 3] = ["rollout/after", "rolloutAfter", "upgradeAfter"];

/// Decides where the evidence for kube-proxy, CoreDNS and etcd is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Kubeadm,
    K3s,
    Rke2,
    K0s,
}

#[derive(Debug)]
pub struct Kind {
    pub name: &'static str,
    /// `None` leaves it to the kubelets' version suffix.
    pub distribution: Option<Distribution>,
    /// The surge of an object that states none. `None` means that the kind promises no budget.
    pub default_surge: Option<usize>,
    /// Chooses between updating Machines in place, which is then the default, and replacing them.
    pub update_strategy: Option<&'static str>,
    pub etcd_tag: Option<&'static str>,
    pub coredns_tag: Option<&'static str>,
    /// Set when the cluster's state is kept outside its servers.
    pub external_datastore: Option<&'static str>,
    /// Must be true, or an external datastore given, before a second server can join.
    pub cluster_init: Option<&'static str>,
    pub kube_proxy_disabled: Option<&'static str>,
    /// Counts its ready servers by a Node label that k3s dropped in 1.34.
    pub counts_master_label: bool,
/// Has a field that forces a rollout.
pub forces_rollouts: bool,
/// Has a drain timeout in its machine template.
pub times_drains: bool,
/// Passes new labels on to the Machines that it has.
pub relabels_in_place: bool,
}

/// Any other kind, known only through the Cluster API contract.
static CONTRACT: Kind = Kind {
    name: "",
    distribution: None,
    default_surge: None,
    update_strategy: None,
    etcd_tag: None,
    coredns_tag: None,
    external_datastore: None,
    cluster_init: None,
    kube_proxy_disabled: None,
    counts_master_label: false, forces_rollouts: false, times_drains: false, relabels_in_place: false,
};

static KINDS: [Kind; 5] = [
    Kind {
        name: "K3sControlPlane",
        distribution: Some(Distribution::K3s),
        default_surge: Some(1),
        external_datastore: Some("k3sConfigSpec/serverConfiguration/database/dataStoreEndPoint"),
        cluster_init: Some("k3sConfigSpec/serverConfiguration/database/clusterInit"),
        kube_proxy_disabled: Some("k3sConfigSpec/serverConfiguration/kubernetesComponents/disableKubeProxy"),
        counts_master_label: true, forces_rollouts: true, times_drains: true,
        ..CONTRACT
    },
    Kind {
        name: "KThreesControlPlane",
        distribution: Some(Distribution::K3s),
        default_surge: Some(1),
        counts_master_label: true, forces_rollouts: true, times_drains: true,
        ..CONTRACT
    },
    Kind {
        name: "KubeadmControlPlane",
        distribution: Some(Distribution::Kubeadm),
        default_surge: Some(1),
        etcd_tag: Some("kubeadmConfigSpec/clusterConfiguration/etcd/local/imageTag"),
        coredns_tag: Some("kubeadmConfigSpec/clusterConfiguration/dns/imageTag"),
        external_datastore: Some("kubeadmConfigSpec/clusterConfiguration/etcd/external"), forces_rollouts: true, times_drains: true, relabels_in_place: true,
        ..CONTRACT
    },
    Kind {
        name: "RKE2ControlPlane",
        distribution: Some(Distribution::Rke2),
        default_surge: Some(1),
        external_datastore: Some("serverConfig/externalDatastoreSecret"), times_drains: true,
        ..CONTRACT
    },
    Kind {
        name: "K0sControlPlane",
        distribution: Some(Distribution::K0s),
        default_surge: Some(1),
        update_strategy: Some("updateStrategy"),
        ..CONTRACT
    },
];

pub fn by_name(name: &str) -> &'static Kind {
    KINDS.iter().find(|kind| kind.name == name).unwrap_or(&CONTRACT)
}

/// Whether objects of this type are control planes, rather than templates for them.
pub fn is_control_plane(api_version: &str, kind: &str) -> bool {
    api_version.split('/').next() == Some(GROUP) && !kind.ends_with("Template")
}
