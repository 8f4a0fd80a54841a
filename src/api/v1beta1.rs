//! Cluster API's own kinds in v1beta1, which releases up to 1.10 store.

use std::collections::BTreeMap;

use kube::CustomResource;

use super::{Condition, KubeadmConfigSpec, NodeRef, Strategy, TemplateMeta, WorkerStrategy};

partial! {
    /// A reference to an object in the same namespace.
    pub struct ObjectRef {
        /// Its group and version.
        pub api_version: String,
        /// Its kind.
        pub kind: String,
        /// Its name.
        pub name: String,
    }

    /// What a Cluster is made of.
    #[derive(CustomResource)]
    #[kube(group = "cluster.x-k8s.io", version = "v1beta1", kind = "Cluster", namespaced)]
    #[kube(status = "ClusterStatus", derive = "Default", derive = "PartialEq")]
    #[kube(doc = "A workload cluster.")]
    pub struct ClusterSpec {
        /// Whether controllers leave it alone.
        pub paused: Option<bool>,
        /// Its control plane.
        pub control_plane_ref: Option<ObjectRef>,
        /// Its infrastructure.
        pub infrastructure_ref: Option<ObjectRef>,
        /// Its shape, where a ClusterClass makes it.
        pub topology: Option<Topology>,
    }

    /// The shape of a ClusterClass cluster.
    pub struct Topology {
        /// The Kubernetes version.
        pub version: String,
    }

    /// What is known of a Cluster.
    pub struct ClusterStatus {
        /// Where it is in its life.
        pub phase: Option<String>,
        /// The generation that this status describes.
        pub observed_generation: Option<i64>,
        /// Its conditions.
        pub conditions: Option<Vec<Condition>>,
        /// Whether its infrastructure is provisioned.
        pub infrastructure_ready: Option<bool>,
        /// Whether its control plane has been ready.
        pub control_plane_ready: Option<bool>,
        /// Its failure domains, by name.
        pub failure_domains: Option<BTreeMap<String, FailureDomain>>,
        /// A terminal failure, for programs.
        pub failure_reason: Option<String>,
        /// A terminal failure, for people.
        pub failure_message: Option<String>,
    }

    /// A place whose Machines fail together.
    pub struct FailureDomain {
        /// Whether control-plane Machines may go there.
        pub control_plane: Option<bool>,
    }

    /// What a Machine is made of.
    #[derive(CustomResource)]
    #[kube(group = "cluster.x-k8s.io", version = "v1beta1", kind = "Machine", namespaced)]
    #[kube(status = "MachineStatus", derive = "Default", derive = "PartialEq")]
    #[kube(doc = "One host of a cluster.")]
    pub struct MachineSpec {
        /// The Cluster that it belongs to.
        pub cluster_name: String,
        /// How it becomes a Node.
        pub bootstrap: Bootstrap,
        /// Its host, or in a template the host's template.
        pub infrastructure_ref: ObjectRef,
        /// The Kubernetes version.
        pub version: Option<String>,
        /// The host's identifier, which its Node shares.
        #[serde(rename = "providerID")]
        pub provider_id: Option<String>,
        /// Where it runs.
        pub failure_domain: Option<String>,
    }

    /// How a Machine becomes a Node.
    pub struct Bootstrap {
        /// The bootstrap provider's object.
        pub config_ref: Option<ObjectRef>,
        /// The Secret that holds the bootstrap data.
        pub data_secret_name: Option<String>,
    }

    /// What is known of a Machine.
    pub struct MachineStatus {
        /// Where it is in its life.
        pub phase: Option<String>,
        /// The generation that this status describes.
        pub observed_generation: Option<i64>,
        /// Its conditions.
        pub conditions: Option<Vec<Condition>>,
        /// The Node that it became.
        pub node_ref: Option<NodeRef>,
        /// A terminal failure, for programs.
        pub failure_reason: Option<String>,
        /// A terminal failure, for people.
        pub failure_message: Option<String>,
    }

    /// What Machines are made from.
    pub struct MachineTemplate {
        /// Their metadata.
        pub metadata: Option<TemplateMeta>,
        /// Their spec.
        pub spec: Option<MachineSpec>,
    }

    /// What a MachineSet makes.
    #[derive(CustomResource)]
    #[kube(group = "cluster.x-k8s.io", version = "v1beta1", kind = "MachineSet", namespaced)]
    #[kube(status = "MachineSetStatus", derive = "Default", derive = "PartialEq")]
    #[kube(doc = "Workers made from one template.")]
    pub struct MachineSetSpec {
        /// The Cluster that it belongs to.
        pub cluster_name: String,
        /// How many Machines there should be.
        pub replicas: Option<i32>,
        /// What they are made from.
        pub template: Option<MachineTemplate>,
    }

    /// What is known of a MachineSet.
    pub struct MachineSetStatus {
        /// The generation that this status describes.
        pub observed_generation: Option<i64>,
        /// Its conditions.
        pub conditions: Option<Vec<Condition>>,
        /// How many Machines exist.
        pub replicas: Option<i32>,
        /// How many are ready.
        pub ready_replicas: Option<i32>,
        /// How many are available.
        pub available_replicas: Option<i32>,
    }

    /// What a MachineDeployment makes.
    #[derive(CustomResource)]
    #[kube(group = "cluster.x-k8s.io", version = "v1beta1", kind = "MachineDeployment", namespaced)]
    #[kube(status = "MachineDeploymentStatus", derive = "Default", derive = "PartialEq")]
    #[kube(doc = "Workers that are rolled out together.")]
    pub struct MachineDeploymentSpec {
        /// The Cluster that it belongs to.
        pub cluster_name: String,
        /// How many Machines there should be.
        pub replicas: Option<i32>,
        /// What they are made from.
        pub template: MachineTemplate,
        /// How they are replaced.
        pub strategy: Option<WorkerStrategy>,
    }

    /// What is known of a MachineDeployment.
    pub struct MachineDeploymentStatus {
        /// Where it is in its life.
        pub phase: Option<String>,
        /// The generation that this status describes.
        pub observed_generation: Option<i64>,
        /// Its conditions.
        pub conditions: Option<Vec<Condition>>,
        /// How many Machines exist.
        pub replicas: Option<i32>,
        /// How many are ready.
        pub ready_replicas: Option<i32>,
        /// How many are available.
        pub available_replicas: Option<i32>,
        /// How many match the spec.
        pub updated_replicas: Option<i32>,
    }

    /// What a KubeadmControlPlane makes.
    #[derive(CustomResource)]
    #[kube(group = "controlplane.cluster.x-k8s.io", version = "v1beta1", kind = "KubeadmControlPlane", namespaced)]
    #[kube(status = "ControlPlaneStatus", derive = "Default", derive = "PartialEq")]
    #[kube(doc = "A control plane that kubeadm sets up.")]
    pub struct KubeadmControlPlaneSpec {
        /// How many Machines there should be.
        pub replicas: Option<i32>,
        /// The Kubernetes version.
        pub version: String,
        /// What its Machines are made from.
        pub machine_template: ControlPlaneMachineTemplate,
        /// kubeadm's configuration.
        pub kubeadm_config_spec: Option<KubeadmConfigSpec>,
        /// How its Machines are replaced.
        pub rollout_strategy: Option<Strategy>,
    }

    /// What control-plane Machines are made from.
    pub struct ControlPlaneMachineTemplate {
        /// Their metadata.
        pub metadata: Option<TemplateMeta>,
        /// The infrastructure provider's machine template.
        pub infrastructure_ref: ObjectRef,
    }

    /// What is known of a control plane under the v1beta1 contract.
    pub struct ControlPlaneStatus {
        /// The generation that this status describes.
        pub observed_generation: Option<i64>,
        /// Its conditions.
        pub conditions: Option<Vec<Condition>>,
        /// How many Machines exist.
        pub replicas: Option<i32>,
        /// How many are ready.
        pub ready_replicas: Option<i32>,
        /// How many match the spec.
        pub updated_replicas: Option<i32>,
        /// Whether its API server has answered.
        pub initialized: Option<bool>,
        /// Whether it has been ready. The k3s kinds never turn this back.
        pub ready: Option<bool>,
        /// A terminal failure, for programs.
        pub failure_reason: Option<String>,
        /// A terminal failure, for people.
        pub failure_message: Option<String>,
    }
}
