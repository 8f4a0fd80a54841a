//! Tests the lifecycle of Cluster API control planes, and checks each claim against a second source.
//!
//! - [`Harness`] needs only a `kube::Client`. It creates or discovers a [`Cluster`], whose [`ControlPlane`] and
//!   [`Workers`] can be scaled and upgraded. Every operation is judged from its first event to its last.
//! - [`probes`] prove that workloads survive an operation, and the [`Toolbox`] serves scenarios of your own.
//! - [`suite`] runs scenarios as `cargo test --test e2e`, from the Go framework's e2e config.
//! - [`replay`] judges a recording with the same code.
//!
//! ```no_run
//! # async fn test(client: kube::Client) -> capi_harness::Result<()> {
//! let cluster = capi_harness::Harness::new(client).namespace("e2e").discover("harbor").await?;
//! cluster.control_plane().scale(3).await?;
//! cluster.control_plane().upgrade("v1.34.2+k3s1").coredns("1.13.1").etcd("3.6.5").await?;
//! # Ok(()) }
//! ```
//!
//! # Cargo features
//! | Feature | Adds |
//! |---|---|
//! | `container` | A management cluster in one container, through testcontainers |
//! | `local` | A management cluster of plain processes |
//! | `sandbox` | A simulated provider on such a cluster |
//! | `cli` (default) | The command line. It picks a k8s-openapi version, so turn default features off in a test crate |

#![warn(missing_docs)]
#![forbid(unsafe_code)]
#![cfg_attr(not(feature = "cli"), allow(dead_code, reason = "the full build, which has every caller, reports it"))]

pub mod api;
mod checks;
mod cluster;
mod config;
pub mod management;
pub mod model;
mod observe;
pub mod probes;
mod report;
#[cfg(feature = "sandbox")]
pub mod sandbox;
pub mod suite;

/// For implementing [`Probe`], [`probes::Database`] and [`Infrastructure`].
pub use async_trait::async_trait;
pub use cluster::{
    Cluster, ClusterBuilder, ControlPlane, CutOff, Dependents, Error, Failure, Fleet, Forward, Harness, HookContext,
    Infrastructure, Probe, Result, RollingReplace, Running, Toolbox, Upgrade, Upgraded, Workers,
};
pub use config::{Config, ConfigError, Deadlines, Problem, Template, TemplateError, Variables};
pub use model::{Check, Hook};
pub use observe::{KindsError, ReplayError, replay, request::RequestError};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/scenarios.md")]
#[doc = include_str!("../docs/probes.md")]
struct Manual;
