//! KThreesControlPlane in v1beta2.

use kube::CustomResource;

use super::KThreesConfigSpec;
use crate::api::v1beta1::{ControlPlaneMachineTemplate, ControlPlaneStatus};

partial! {
    /// What a KThreesControlPlane makes.
    #[derive(CustomResource)]
    #[kube(group = "controlplane.cluster.x-k8s.io", version = "v1beta2", kind = "KThreesControlPlane", namespaced)]
    #[kube(status = "ControlPlaneStatus", derive = "Default", derive = "PartialEq")]
    #[kube(doc = "The control plane of cluster-api-k3s.")]
    pub struct KThreesControlPlaneSpec {
        /// How many Machines there should be.
        pub replicas: Option<i32>,
        /// The k3s version, such as `v1.33.4+k3s1`.
        pub version: String,
        /// What its Machines are made from.
        pub machine_template: Option<ControlPlaneMachineTemplate>,
        /// k3s's configuration.
        pub kthrees_config_spec: Option<KThreesConfigSpec>,
    }
}
