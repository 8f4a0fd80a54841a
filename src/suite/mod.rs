//! Scenarios, and the runner behind both `cargo test --test e2e` and the command line.
//!
//! A provider's test target sets `harness = false`, and needs only this:
//!
//! ```no_run
//! use capi_harness::suite::{Context, Result, Suite};
//!
//! async fn ha_upgrade(t: Context) -> Result<()> {
//!     let cluster = t.cluster().control_plane(3).workers(2).create().await?;
//!     cluster.control_plane().upgrade("v1.34.2+k3s1").await?;
//!     Ok(())
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     Suite::standard().config("e2e/config.yaml").scenario("ha-upgrade", ha_upgrade).main()
//! }
//! ```

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod command_hook;
mod conduct;
mod context;
mod evidence;
mod execute;
mod lease;
mod ledger;
mod options;
mod outputs;
mod plan;
mod runner;
pub mod scenarios;
mod scrub;
mod selection;
mod signals;
mod site;
mod trials;

use std::{path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

/// What a scenario returns. Any error can be passed up with `?`.
pub use anyhow::Result;
use clap::Parser;
pub use context::Context;
use futures::{FutureExt, future::BoxFuture};

use crate::{
    Config, HookContext, Infrastructure, Variables,
    checks::Custom,
    cluster::{Hooks, Size},
    config::ScenarioSettings,
    model::{Hook, Mismatch, Redactor, Snapshot},
    report::{Outcome, terminal},
};

/// Checks a scenario's input before anything starts, and says which cluster it will ask for.
type Preflight = fn(&ScenarioSettings, &Variables) -> crate::Result<Size>;

#[derive(Clone)]
struct Scenario {
    name: String,
    run: Arc<dyn Fn(Context) -> BoxFuture<'static, Result<()>> + Send + Sync>,
    preflight: Option<Preflight>,
    /// It runs only with `--ignored` or `--include-ignored`.
    is_ignored: bool,
}

/// Where a suite runs when its command line and environment do not say.
#[derive(Clone)]
enum Home {
    Config(PathBuf),
    #[cfg(feature = "sandbox")]
    Sandbox,
}

/// A set of scenarios, and the `main` of a test target that runs them.
#[derive(Clone, Default)]
#[must_use = "nothing runs until `main` is called"]
pub struct Suite {
    scenarios: Vec<Scenario>,
    /// Those that run by default, if not all do.
    only: Option<Vec<String>>,
    home: Option<Home>,
    hooks: Hooks,
    customs: Vec<Custom>,
    infrastructure: Option<Arc<dyn Infrastructure>>,
}

/// Why a run or a scenario could not start or go on.
#[derive(Debug)]
struct Stop(Outcome, String);

impl Stop {
    fn input(problem: impl ToString) -> Self {
        Self(Outcome::BadInput, problem.to_string())
    }

    fn environment(problem: impl ToString) -> Self {
        Self(Outcome::NoEnvironment, problem.to_string())
    }

    fn interrupted() -> Self {
        Self(Outcome::Interrupted, "interrupted by a signal".into())
    }

    fn say(self, redactor: &Redactor) -> Outcome {
        terminal::say_error(&self.1, redactor);
        self.0
    }
}

/// Knows the environment's variables that are named like credentials.
fn redactor_of_environment() -> Redactor {
    let redactor = Redactor::default();
    Config::default().find_credentials(&Variables::from_environment(), &redactor);
    redactor
}

impl Suite {
    /// A suite with no scenarios.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a scenario, or replaces the one of this name.
    pub fn scenario<F>(self, name: &str, run: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.with_preflight(name, run, None)
    }

    /// Runs only these scenarios by default. The others are ignored tests, which `--include-ignored` runs.
    pub fn only(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Uses this config, unless `--config` or `E2E_CONF_FILE` names another.
    pub fn config(self, path: impl Into<PathBuf>) -> Self {
        Self { home: Some(Home::Config(path.into())), ..self }
    }

    /// Uses the sandbox, unless `--config` or `E2E_CONF_FILE` names a config.
    #[cfg(feature = "sandbox")]
    pub fn sandbox(self) -> Self {
        Self { home: Some(Home::Sandbox), ..self }
    }

    /// Adds a hook to every scenario. See [`Harness::hook`](crate::Harness::hook).
    pub fn hook<F>(mut self, hook: Hook, run: impl Fn(HookContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.hooks.add(hook, run);
        self
    }

    /// Adds an invariant to every scenario. See [`Harness::invariant`](crate::Harness::invariant).
    pub fn invariant(
        mut self,
        name: &str,
        grace: Duration,
        holds: impl Fn(&Snapshot) -> Result<(), Mismatch> + Send + Sync + 'static,
    ) -> Self {
        self.customs.push(Custom::new(name, grace, holds));
        self
    }

    /// Reaches Machines' hosts through this, for their logs and to disrupt them. The default knows the Docker provider.
    pub fn infrastructure(self, infrastructure: impl Infrastructure) -> Self {
        Self { infrastructure: Some(Arc::new(infrastructure)), ..self }
    }

    /// Reads the command line, and runs the scenarios that it selects.
    ///
    /// It takes libtest's filters and flags, and those of `capi-harness run`. As in any test target, a filter that
    /// selects nothing passes, so that `cargo test FILTER` works across a workspace. A gate guards against that with
    /// `--require`.
    #[must_use = "return it from `main`"]
    pub fn main(self) -> ExitCode {
        runner::run(self, options::Options::parse(), runner::IfNothingRuns::Pass).exit_code().into()
    }

    fn with_preflight<F>(
        mut self,
        name: &str,
        run: impl Fn(Context) -> F + Send + Sync + 'static,
        preflight: Option<Preflight>,
    ) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.scenarios.retain(|scenario| scenario.name != name);
        self.scenarios.push(Scenario {
            name: name.to_owned(),
            run: Arc::new(move |context| run(context).boxed()),
            preflight,
            is_ignored: false,
        });
        self
    }
}
