//! Parts that have one shape in every API version.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

partial! {
    /// One entry of `status.conditions`.
    pub struct Condition {
        /// What the condition is about.
        pub r#type: String,
        /// `True`, `False` or `Unknown`.
        pub status: String,
        /// The cause, for programs.
        pub reason: Option<String>,
        /// The cause, for people.
        pub message: Option<String>,
    }

    /// The Node that a Machine became.
    pub struct NodeRef {
        /// The Node's name.
        pub name: String,
    }

    /// How control-plane Machines are replaced.
    pub struct Strategy {
        /// `RollingUpdate`.
        pub r#type: Option<String>,
        /// The budget of a rolling update.
        pub rolling_update: Option<RollingUpdate>,
    }

    /// The budget of a rolling update.
    pub struct RollingUpdate {
        /// How many Machines may exist above the desired number.
        pub max_surge: Option<IntOrString>,
    }

    /// Metadata for the objects that a template makes.
    pub struct TemplateMeta {
        /// Their labels.
        pub labels: Option<BTreeMap<String, String>>,
        /// Their annotations.
        pub annotations: Option<BTreeMap<String, String>>,
    }

    /// How workers are replaced.
    pub struct WorkerStrategy {
        /// `RollingUpdate` or `OnDelete`.
        pub r#type: Option<String>,
        /// The budget of a rolling update.
        pub rolling_update: Option<WorkerRollingUpdate>,
    }

    /// The budget of a rolling update of workers, as numbers or percentages.
    pub struct WorkerRollingUpdate {
        /// How many Machines may exist above the desired number.
        pub max_surge: Option<IntOrString>,
        /// How many Machines may be unavailable below the desired number.
        pub max_unavailable: Option<IntOrString>,
    }

    /// kubeadm's configuration.
    pub struct KubeadmConfigSpec {
        /// Settings for the whole cluster.
        pub cluster_configuration: Option<ClusterConfiguration>,
    }

    /// kubeadm's settings for the whole cluster.
    pub struct ClusterConfiguration {
        /// Where etcd runs.
        pub etcd: Option<Etcd>,
        /// CoreDNS's image.
        pub dns: Option<Image>,
    }

    /// Where kubeadm's etcd runs.
    pub struct Etcd {
        /// The image of an etcd that runs on the control plane.
        pub local: Option<Image>,
    }

    /// An image that overrides kubeadm's choice.
    pub struct Image {
        /// The registry and path.
        pub image_repository: Option<String>,
        /// The tag.
        pub image_tag: Option<String>,
    }
}
