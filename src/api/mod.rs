//! Typed Cluster API resources.
//!
//! Each type models the fields that a lifecycle test needs and keeps all others in `unmodelled`, so
//! an object survives a read, a create and a patch whole.

/// Declares structs that model part of an object and carry the rest along.
macro_rules! partial {
    ($($(#[$attribute:meta])* pub struct $name:ident { $($field:tt)* })*) => {$(
        #[serde_with::skip_serializing_none]
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            $($field)*
            /// The fields that this type does not model.
            #[serde(flatten)]
            pub unmodelled: serde_json::Map<String, serde_json::Value>,
        }
    )*};
}

mod common;
pub mod k3s;
pub mod kthrees;
pub mod v1beta1;
pub mod v1beta2;

pub use common::{
    ClusterConfiguration, Condition, Etcd, Image, KubeadmConfigSpec, NodeRef, RollingUpdate, Strategy, TemplateMeta,
    WorkerRollingUpdate, WorkerStrategy,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, core::crd::merge_crds};

/// The definitions of every resource here, as written to `crds/`.
///
/// They accept unmodelled fields and convert nothing between versions. They suit test API servers,
/// and must not replace a provider's own.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let both = |old, new| merge_crds(vec![old, new], "v1beta2").expect("both versions describe one kind");
    vec![
        both(v1beta1::Cluster::crd(), v1beta2::Cluster::crd()),
        both(v1beta1::Machine::crd(), v1beta2::Machine::crd()),
        both(v1beta1::MachineSet::crd(), v1beta2::MachineSet::crd()),
        both(v1beta1::MachineDeployment::crd(), v1beta2::MachineDeployment::crd()),
        both(v1beta1::KubeadmControlPlane::crd(), v1beta2::KubeadmControlPlane::crd()),
        both(kthrees::v1beta1::KThreesControlPlane::crd(), kthrees::v1beta2::KThreesControlPlane::crd()),
        k3s::K3sControlPlane::crd(),
        k3s::K3sConfigTemplate::crd(),
    ]
}
