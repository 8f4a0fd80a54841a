//! The `capi-harness` command.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use clap::{Args, Parser};

use super::{
    Stop, Suite,
    options::{Options, Waivers},
    runner::{self, IfNothingRuns},
    signals::Signals,
};
use crate::{
    Config, Harness, Template, Variables,
    cluster::manifest::is_dns_label,
    config::yaml,
    management::connect,
    model::{Judgement, Redactor, Version, counted, go_duration, with_causes},
    report::{Outcome, Report, ScenarioReport, terminal},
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
    Watch(Watch),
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
}

#[derive(Args)]
struct Watch {
    #[arg(value_name = "NAMESPACE/CLUSTER")]
    cluster: String,
    /// The management cluster
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// End, and pass, only when an upgrade to this version has been seen to finish
    #[arg(long, value_name = "VERSION")]
    until_version: Option<Version>,
    /// End after this long, and judge the cluster as it is then
    #[arg(long, value_name = "DURATION", value_parser = go_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    waivers: Waivers,
    /// Where the reports and the trace go
    #[arg(long, value_name = "DIR", env = "ARTIFACTS", default_value = "_artifacts")]
    artifacts: PathBuf,
}

/// Runs the command that this process's arguments name.
pub fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(options) => Ok(runner::run(Suite::standard(), *options, IfNothingRuns::Refuse)),
        Command::Watch(watch) => {
            tokio::runtime::Runtime::new().map_err(Stop::environment).and_then(|runtime| runtime.block_on(watch.run()))
        }
        Command::Replay { trace, waivers, artifacts } => replay(&trace, waivers, artifacts.as_deref()),
        Command::Render { template, config } => render(&template, config.as_deref()),
        Command::Check { config } => check(&config),
    };
    let outcome = outcome.unwrap_or_else(|Stop(outcome, problem)| {
        terminal::say_error(&problem);
        outcome
    });
    outcome.exit_code().into()
}

fn print(text: &str) -> Result<(), Stop> {
    match writeln!(anstream::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Stop::environment(format!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}

fn replay(trace: &Path, waivers: Waivers, artifacts: Option<&Path>) -> Result<Outcome, Stop> {
    let judgement = crate::replay(trace, waivers.skip_check).map_err(Stop::input)?;
    conclude(ScenarioReport::new("replay"), judgement, artifacts)
}

fn conclude(mut scenario: ScenarioReport, judgement: Judgement, artifacts: Option<&Path>) -> Result<Outcome, Stop> {
    print(&terminal::judgement(&judgement))?;
    scenario.judged(judgement);
    print(scenario.error.as_deref().unwrap_or("passed"))?;
    let mut report = Report::new(false);
    report.add(scenario);
    if let Some(folder) = artifacts {
        Report::prepare(folder)
            .and_then(|()| report.write(folder, &Redactor::default()))
            .map_err(|error| cannot_write(folder, &error))?;
    }
    Ok(report.outcome)
}

fn cannot_write(folder: &Path, error: &std::io::Error) -> Stop {
    Stop::environment(format!("cannot write to the artifacts folder {}: {error}", folder.display()))
}

fn render(path: &Path, config: Option<&Path>) -> Result<Outcome, Stop> {
    let environment = Variables::from_environment();
    let mut config =
        config.map(|config| Config::load(config, &environment)).transpose().map_err(Stop::input)?.unwrap_or_default();
    if let Some(cni) = environment.non_empty("CNI") {
        config.templates.placeholders.entry("CNI_RESOURCES".into()).or_insert(cni.into());
    }
    let template = Template::from_file(path).and_then(|template| config.templates.fill(template));
    let objects =
        template.and_then(|template| template.render(&config.variables("", &environment))).map_err(Stop::input)?;
    // Not through `print`, which would drop the escape characters and trailing blanks of a value.
    match std::io::stdout().write_all(yaml::print(&objects).as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Stop::environment(format!("cannot print: {error}")))
        }
        _ => Ok(Outcome::Passed),
    }
}

fn check(path: &Path) -> Result<Outcome, Stop> {
    let problems = match Config::load(path, &Variables::from_environment()) {
        Ok(config) => {
            config.chosen_versions().try_for_each(|(label, version)| print(&format!("provider {label} {version}")))?;
            config.all_problems()
        }
        Err(error) => vec![error.to_string()],
    };
    problems.iter().try_for_each(|problem| print(problem))?;
    print(&format!(
        "{}: {}",
        path.display(),
        if problems.is_empty() { "no problems".into() } else { counted(problems.len(), "problem") }
    ))?;
    Ok(if problems.is_empty() { Outcome::Passed } else { Outcome::BadInput })
}

impl Watch {
    async fn run(self) -> Result<Outcome, Stop> {
        let target = self.cluster.split_once('/').filter(|(namespace, _)| is_dns_label(namespace));
        let (namespace, name) =
            target.ok_or_else(|| Stop::input(format!("{:?} is not NAMESPACE/CLUSTER", self.cluster)))?;
        let client = connect(&self.kubeconfig, self.context.as_deref()).await.map_err(Stop::input)?;
        // One attempt, so that a wrong address fails now and not after minutes of retries.
        let answer = crate::observe::request::within(Duration::from_secs(20), client.list_api_groups()).await;
        answer.map_err(|error| Stop::environment(format!("cannot reach the management cluster: {error}")))?;
        Report::prepare(&self.artifacts).map_err(|error| cannot_write(&self.artifacts, &error))?;
        let (signals, started) = (Signals::listen().map_err(Stop::environment)?, Instant::now());
        let progress = terminal::Progress::new(String::new(), Redactor::default());
        let harness = Harness::new(client)
            .namespace(namespace)
            .artifacts(&self.artifacts)
            .on_event(move |event| progress.show(event));
        let harness = self.waivers.skip_check.into_iter().fold(harness, Harness::skip_check);
        let stop = |error: crate::Error| {
            Stop(if error.is_bad_input() { Outcome::BadInput } else { Outcome::NoEnvironment }, with_causes(&error))
        };
        let cluster = harness.watch(name, self.until_version.clone()).await.map_err(stop)?;

        let mut scenario = ScenarioReport::new("watch");
        let followed =
            tokio::time::timeout(self.timeout.unwrap_or(Duration::MAX), cluster.follow(self.until_version.as_ref()));
        match signals.first.run_until_cancelled(followed).await {
            None => scenario.fail(Outcome::Interrupted, "interrupted by a signal".into()),
            Some(Ok(Err(error))) if error.finding().is_none() => return Err(stop(error)),
            // The judgement says whether it passed.
            Some(_) => {}
        }
        scenario.seconds = started.elapsed().as_secs_f64();
        conclude(scenario, cluster.finish().await.map_err(stop)?, Some(&self.artifacts))
    }
}
