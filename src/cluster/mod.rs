//! Handles and operations: create, scale, upgrade and delete. Each patches, then waits on the checks.

mod blueprint;
mod builder;
mod control_plane;
mod created;
mod delete;
mod discover;
mod error;
mod handle;
mod harness;
mod hooks;
mod infrastructure;
pub(crate) mod manifest;
mod patch;
mod upgrade;
mod wait;
mod watch;
mod workers;

pub(crate) use blueprint::{Blueprint, Size, Source};
pub use builder::ClusterBuilder;
pub use control_plane::ControlPlane;
pub use error::{Error, Failure, Result};
pub use handle::Cluster;
pub use harness::Harness;
pub(crate) use harness::{Crash, Crashes, random_suffix};
pub use hooks::HookContext;
pub(crate) use hooks::Hooks;
pub use infrastructure::Infrastructure;
pub use upgrade::{Running, Upgrade, Upgraded};
pub use workers::Workers;
