//! The `capi-harness` command.

mod clean;
mod inputs;
mod replay;
mod report;
mod watch;

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use clap::{CommandFactory, Parser};
use kube::Client;

use super::{
    Stop, Suite,
    options::{Options, Waivers},
    redactor_of_environment,
    runner::{self, IfNothingRuns},
};
use crate::{
    management::connect,
    model::Redactor,
    observe::request::within,
    report::{Outcome, ScenarioReport, terminal},
};

/// Tests the lifecycle of Cluster API control planes.
///
/// Exit codes: 0 passed, 1 a check failed, 2 bad usage or input, 3 no working environment, 130 interrupted.
#[derive(Parser)]
#[command(name = "capi-harness", version)]
enum Command {
    /// Run scenarios
    Run(Box<Options>),
    /// Judge a cluster that something else drives, and write nothing to it
    Watch(watch::Watch),
    /// Judge a recording, plain or gzipped
    Replay {
        trace: PathBuf,
        #[command(flatten)]
        waivers: Waivers,
        /// Also write the reports to this folder
        #[arg(long, value_name = "DIR")]
        artifacts: Option<PathBuf>,
    },
    /// Print a template's objects as YAML, with variables from the environment
    Render {
        template: PathBuf,
        /// Take further variables, and placeholders' files, from this e2e config
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    /// Report every problem in an e2e config, and start nothing
    Check {
        #[arg(long, value_name = "FILE", env = "E2E_CONF_FILE")]
        config: PathBuf,
    },
    /// Merge runs or shards into one report, and fail if any is missing, unfinished or red
    Report(report::Merge),
    /// Remove what killed runs left behind
    Clean(clean::Clean),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    let (command, redactor) = (Command::parse(), redactor_of_environment());
    let outcome = match command {
        Command::Run(options) => Ok(runner::run(Suite::standard(), *options, IfNothingRuns::Refuse)),
        Command::Watch(watch) => watch.run(&redactor),
        Command::Replay { trace, waivers, artifacts } => {
            replay::replay(&trace, waivers, artifacts.as_deref(), &redactor)
        }
        Command::Render { template, config } => inputs::render(&template, config.as_deref(), &redactor),
        Command::Check { config } => inputs::check(&config, &redactor),
        Command::Report(merge) => merge.run(&redactor),
        Command::Clean(clean) => clean.run(&redactor),
        Command::Completions { shell } => completions(shell),
    };
    outcome.unwrap_or_else(|stop| stop.say(&redactor)).exit_code().into()
}

fn completions(shell: clap_complete::Shell) -> Result<Outcome, Stop> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "capi-harness", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| Outcome::Passed)
}

/// Prints a line or more, without colours unless it is to a terminal.
fn print(text: &str) -> Result<(), Stop> {
    print_exactly(anstream::stdout(), &format!("{}\n", text.trim_end()))
}

/// A reader that has stopped reading, as `head` does, is no error.
fn print_exactly(mut output: impl Write, text: &str) -> Result<(), Stop> {
    match output.write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Stop::environment(format!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}

fn print_verdict(scenario: &ScenarioReport, redactor: &Redactor) -> Result<(), Stop> {
    scenario.clusters.iter().try_for_each(|cluster| print(&terminal::judgement(&cluster.judgement, redactor)))?;
    print(&redactor.shown(scenario.error.as_deref().unwrap_or("passed")))
}

/// A client of a cluster that answers.
async fn reach(kubeconfig: &Path, context: Option<&str>, redactor: &Redactor) -> Result<Client, Stop> {
    let client = connect(kubeconfig, context).await.map_err(Stop::input)?;
    redactor.learn(&std::fs::read_to_string(kubeconfig).unwrap_or_default());
    // One attempt, so that a wrong address fails now and not after minutes of retries.
    let answer = within(Duration::from_secs(20), client.list_api_groups()).await;
    answer.map_err(|error| Stop::environment(format!("cannot reach the management cluster: {error}")))?;
    Ok(client)
}
