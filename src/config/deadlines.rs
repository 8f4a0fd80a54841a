//! How long operations may take.

use std::time::Duration;

/// How long each operation may take before its wait fails. A violation ends a wait sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Deadlines {
    /// Creating a cluster, or waiting for one to be ready.
    pub create: Duration,
    /// Scaling the control plane.
    pub scale_control_plane: Duration,
    /// Scaling workers.
    pub scale_workers: Duration,
    /// Upgrading the control plane.
    pub upgrade_control_plane: Duration,
    /// Upgrading workers.
    pub upgrade_workers: Duration,
    /// Deleting a cluster.
    pub delete: Duration,
    /// Starting the providers' controllers.
    pub controllers: Duration,
    /// Each wait for pods, volumes and the like in the workload cluster.
pub workloads: Duration,
/// After this long without progress, a wait says what blocks it.
    pub quiet: Duration,
    /// After this long without progress, a wait fails. There is no such limit by default, since a real
    /// machine may show none for many minutes.
    pub stall: Option<Duration>,
}

impl Default for Deadlines {
    fn default() -> Self {
        let short = Duration::from_secs(5 * 60);
Self { controllers: short, workloads: short, ..Self::all(Duration::from_secs(30 * 60)) }
    }
}

impl Deadlines {
    /// The same deadline for every operation.
    pub fn all(deadline: Duration) -> Self {
        Self {
            create: deadline,
            scale_control_plane: deadline,
            scale_workers: deadline,
            upgrade_control_plane: deadline,
            upgrade_workers: deadline,
            delete: deadline,
            controllers: deadline, workloads: deadline,
            quiet: Duration::from_secs(30),
            stall: None,
        }
    }

    /// From the Go framework's intervals. Where it waits in stages, an operation has their sum.
    pub(super) fn from_intervals(interval: impl Fn(&str) -> Option<Duration>) -> Self {
        let default = Self::default();
        let sum = |first: &[&str], then: &str| {
            Some(first.iter().find_map(|name| interval(name))? + interval(then).unwrap_or_default())
        };
        let (servers, workers) = (interval("wait-control-plane"), interval("wait-worker-nodes"));
        let upgrade_workers = ["wait-machine-deployment-upgrade", "wait-machine-upgrade", "wait-worker-nodes"];
        Self {
            create: sum(&["wait-control-plane"], "wait-cluster")
                .map_or(default.create, |sum| sum + workers.unwrap_or_default()),
            scale_control_plane: servers.unwrap_or(default.scale_control_plane),
            scale_workers: workers.unwrap_or(default.scale_workers),
            upgrade_control_plane: sum(&["wait-machine-upgrade"], "wait-nodes-ready")
                .unwrap_or(default.upgrade_control_plane),
            upgrade_workers: sum(&upgrade_workers, "wait-nodes-ready").unwrap_or(default.upgrade_workers),
            delete: interval("wait-delete-cluster").unwrap_or(default.delete),
            controllers: interval("wait-controllers").unwrap_or(default.controllers),
            workloads: interval("wait-deployment-available").unwrap_or(default.workloads), ..default }
    }
}
