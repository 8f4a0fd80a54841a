//! The standard scenarios, probes and the toolbox on the sandbox. They are slow, so `.ci/run` runs them.

#![cfg(feature = "cli")]

#[path = "../support/command.rs"]
mod command;
mod crowd;
mod drain_rules;
mod probes;
mod promises;
mod provider_upgrade;
mod replace;
#[path = "../support/mod.rs"]
mod support;
mod toolbox;
mod volumes;

use capi_harness::{Cluster, sandbox::Sandbox};

async fn cluster(sandbox: &Sandbox, servers: usize, workers: usize) -> capi_harness::Result<Cluster> {
    sandbox.harness().cluster().control_plane(servers).workers(workers).create().await
}
