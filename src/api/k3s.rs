//! KubeKey's k3s kinds.

use kube::CustomResource;

use super::Strategy;
use super::v1beta1::{ControlPlaneMachineTemplate, ControlPlaneStatus};

partial! {
    /// What a K3sControlPlane makes.
    #[derive(CustomResource)]
    #[kube(group = "controlplane.cluster.x-k8s.io", version = "v1beta1", kind = "K3sControlPlane", namespaced)]
    #[kube(status = "ControlPlaneStatus", derive = "Default", derive = "PartialEq")]
    #[kube(doc = "KubeKey's k3s control plane.")]
    pub struct K3sControlPlaneSpec {
        /// How many Machines there should be.
        pub replicas: Option<i32>,
        /// The Kubernetes version, such as `v1.33.4`. KubeKey adds `+k3s1` itself.
        pub version: String,
        /// What its Machines are made from.
        pub machine_template: ControlPlaneMachineTemplate,
        /// k3s's configuration. Only its files and commands can change later.
        pub k3s_config_spec: Option<K3sConfigSpec>,
        /// How its Machines are replaced.
        pub rollout_strategy: Option<Strategy>,
    }

    /// k3s's configuration.
    pub struct K3sConfigSpec {
        /// Settings for servers.
        pub server_configuration: Option<ServerConfiguration>,
        /// Commands that run before k3s is set up.
        pub pre_k3s_commands: Option<Vec<String>>,
        /// Commands that run after k3s is set up.
        pub post_k3s_commands: Option<Vec<String>>,
    }

    /// Settings for k3s servers.
    pub struct ServerConfiguration {
        /// Where the cluster keeps its state.
        pub database: Option<Database>,
        /// What k3s leaves out.
        pub kubernetes_components: Option<KubernetesComponents>,
    }

    /// Where k3s keeps its state. With neither field it uses SQLite, and no second server can join.
    pub struct Database {
        /// Whether the servers run an embedded etcd.
        pub cluster_init: Option<bool>,
        /// An external datastore.
        pub data_store_end_point: Option<String>,
    }

    /// What k3s leaves out.
    pub struct KubernetesComponents {
        /// Bundled add-ons, separated by commas.
        pub disable: Option<String>,
        /// Whether kube-proxy is switched off.
        pub disable_kube_proxy: Option<bool>,
    }

    /// What a K3sConfigTemplate holds.
    #[derive(CustomResource)]
    #[kube(group = "bootstrap.cluster.x-k8s.io", version = "v1beta1", kind = "K3sConfigTemplate", namespaced)]
    #[kube(derive = "Default", derive = "PartialEq")]
    #[kube(doc = "KubeKey's bootstrap template for k3s agents.")]
    pub struct K3sConfigTemplateSpec {
        /// The configuration of each Machine.
        pub template: K3sConfigTemplateResource,
    }

    /// The configuration of each Machine.
    pub struct K3sConfigTemplateResource {
        /// k3s's configuration.
        pub spec: Option<K3sConfigSpec>,
    }
}
