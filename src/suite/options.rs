//! The runner's command line.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{Args, Parser, builder::FalseyValueParser};

use crate::{
    config::Backend,
    model::{Check, go_duration},
    report::Shard,
};

/// Runs scenarios.
#[derive(Clone, Debug, Parser)]
// In place of libtest-mimic's own, which names no command and says that tests run in parallel.
#[command(help_template = "{about-with-newline}\n{usage-heading} {usage}\n\n{all-args}", long_about = None)]
pub struct Options {
    /// Use the built-in simulated provider, on real API servers
    #[cfg(feature = "sandbox")]
    #[arg(long, conflicts_with_all = ["config", "kubeconfig", "management"])]
    pub sandbox: bool,

    /// Make the sandbox's provider misbehave in this way
    #[cfg(feature = "sandbox")]
    #[arg(long, value_name = "NAME")]
    pub fault: Option<crate::sandbox::Fault>,

    /// The e2e config [env: E2E_CONF_FILE]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Use cluster-template-NAME.yaml
    #[arg(long, value_name = "NAME", env = "CAPI_HARNESS_FLAVOR")]
    pub flavor: Option<String>,

    /// Where reports, traces and logs go
    #[arg(long, value_name = "DIR", env = "ARTIFACTS", default_value = "_artifacts")]
    pub artifacts: PathBuf,

    #[command(flatten)]
    pub waivers: Waivers,

    /// Make this sort of management cluster, whatever the config says
    #[arg(long, conflicts_with = "kubeconfig")]
    pub management: Option<Backend>,

    /// Use this existing management cluster
    #[arg(long, value_name = "FILE", env = "CAPI_HARNESS_KUBECONFIG")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context
    #[arg(long, value_name = "NAME", requires = "kubeconfig", env = "CAPI_HARNESS_CONTEXT")]
    pub context: Option<String>,

    /// Work in this existing namespace, and not in a fresh one
    #[arg(long, value_name = "NAME", requires = "kubeconfig", env = "CAPI_HARNESS_NAMESPACE")]
    pub namespace: Option<String>,

    /// Install the config's providers into the existing cluster, where they are absent
    #[arg(long, requires = "kubeconfig")]
    pub install_providers: bool,

    /// Keep the existing cluster's log lines about other clusters too
    #[arg(long, requires = "kubeconfig")]
    pub all_logs: bool,
    /// Let scenarios restart the existing cluster's controllers
    #[arg(long, requires = "kubeconfig")]
    pub restart_controllers: bool,

    /// Delete nothing, and keep the management cluster
    #[arg(long, env = "SKIP_RESOURCE_CLEANUP", value_parser = FalseyValueParser::new())]
    pub keep: bool,

    /// Run this many scenarios side by side, on one management cluster
    #[arg(long, short, value_name = "N", conflicts_with = "test_threads")]
    pub jobs: Option<NonZeroUsize>,

    /// Run the Ith of N equal parts of the selected scenarios; `capi-harness report` merges the parts
    #[arg(long, value_name = "I/N", value_parser = shard)]
    pub shard: Option<Shard>,

    /// Fail if this scenario or check did not run, or was skipped, waived or simulated
    #[arg(long, value_name = "NAME", env = "CAPI_HARNESS_REQUIRE", value_delimiter = ',')]
    pub require: Vec<String>,

    /// Fail a scenario that takes longer than this, teardown aside
    #[arg(long, value_name = "DURATION", env = "CAPI_HARNESS_TIMEOUT", value_parser = go_duration)]
    pub timeout: Option<Duration>,

    #[command(flatten, next_help_heading = "Test options")]
    pub test: libtest_mimic::Arguments,
}

#[derive(Clone, Debug, Args)]
pub struct Waivers {
    /// Waive a check; every report lists it as waived
    #[arg(long, value_name = "NAME", env = "CAPI_HARNESS_SKIP_CHECKS", value_delimiter = ',')]
    pub skip_check: Vec<Check>,
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    let shard = text
        .split_once('/')
        .and_then(|(index, count)| Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? }));
    shard.filter(|shard| (1..=shard.count).contains(&shard.index)).ok_or("write it like 2/3; shards count from 1")
}
