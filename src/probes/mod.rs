//! Workloads that must survive an operation. Run them with [`Cluster::while_running`](crate::Cluster::while_running).
//!
//! ```no_run
//! # async fn test(cluster: capi_harness::Cluster) -> capi_harness::Result<()> {
//! use capi_harness::probes;
//!
//! cluster.while_running(probes::standard(), cluster.control_plane().upgrade("v1.34.2")).await?;
//! cluster.while_running([probes::service(), probes::dns()], cluster.workers().upgrade("v1.34.2")).await?;
//! # Ok(()) }
//! ```
//!
//! They use two images, which the variables `PROBE_IMAGE` (busybox) and `PROBE_ETCD_IMAGE` name.

mod autoscaler;
mod controllers;
mod etcd;
pub(crate) mod manifests;
mod mounted;
mod node_features;
mod storage;
mod traffic;
mod writes;

pub use autoscaler::autoscaler;
pub use controllers::{daemon_set, deployment, job, replica_set};
pub use etcd::etcd_writes;
pub use mounted::{config_map, secret};
pub use node_features::{app_armor, extended_resource};
pub use storage::{persistent_volume, stateful_set, volume_mode};
pub use traffic::{dns, service};
pub use writes::{Database, api_writes, writes_to};

use crate::Probe;

/// Every probe here. Those that do not apply to a cluster are skipped, with the reason.
pub fn standard() -> Vec<Box<dyn Probe>> {
    vec![
        service(),
        dns(),
        secret(),
        config_map(),
        replica_set(),
        deployment(),
        daemon_set(),
        job(),
        stateful_set(),
        persistent_volume(),
        volume_mode(),
        autoscaler(),
        app_armor(),
        extended_resource(),
        api_writes(),
        etcd_writes(),
    ]
}
