//! The control plane of cluster-api-k3s. Both of its versions follow the v1beta1 contract.

pub mod v1beta1;
pub mod v1beta2;

partial! {
    /// k3s's configuration.
    pub struct KThreesConfigSpec {
        /// Commands that run before k3s is set up.
        pub pre_k3s_commands: Option<Vec<String>>,
        /// Commands that run after k3s is set up.
        pub post_k3s_commands: Option<Vec<String>>,
    }
}
