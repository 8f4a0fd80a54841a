//! The `capi-harness` command.

mod clean;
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
    outputs::publish,
    runner::{self, IfNothingRuns},
};
use crate::{
    Config, Template, Variables,
    checks::Judge,
    config::yaml,
    management::connect,
    model::{Record, Redactor, counted},
    observe::request::within,
    report::{Chronicle, Outcome, Report, ScenarioReport, terminal},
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
    let (command, redactor) = (Command::parse(), Redactor::default());
    Config::default().find_credentials(&Variables::from_environment(), &redactor);
    let outcome = match command {
        Command::Run(options) => Ok(runner::run(Suite::standard(), *options, IfNothingRuns::Refuse)),
        Command::Watch(watch) => watch.run(&redactor),
        Command::Replay { trace, waivers, artifacts } => replay(&trace, waivers, artifacts.as_deref(), &redactor),
        Command::Render { template, config } => render(&template, config.as_deref(), &redactor),
        Command::Check { config } => check(&config, &redactor),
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

fn print(text: &str) -> Result<(), Stop> {
    match writeln!(anstream::stdout(), "{}", text.trim_end()) {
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

fn replay(trace: &Path, waivers: Waivers, artifacts: Option<&Path>, redactor: &Redactor) -> Result<Outcome, Stop> {
    let (judge, mut chronicle) =
        (Judge::new(waivers.skip_check.into_iter().collect(), Vec::new()), Chronicle::default());
    let judgement = judge.replay(trace, |t, record, line, judge| {
        // Another tool's recording may hold whole Secrets.
        if matches!(record, Record::Object { object, .. } if object.head().id.kind == "Secret") {
            redactor.learn_object(&serde_json::from_str::<serde_json::Value>(line).unwrap_or_default()["object"]);
        }
        // A timeline grows with the trace, which a plain replay must not.
        if artifacts.is_some() {
            chronicle.record(t, record, line, judge);
        }
    });
    let mut report = Report { finished: true, ..Report::new() };
    match judgement {
        Ok(judgement) => {
            let cluster = chronicle.finish(judgement);
            report.seconds = cluster.timeline.seconds;
            let mut scenario = ScenarioReport { seconds: report.seconds, ..ScenarioReport::new("replay", false) };
            scenario.judged(cluster);
            print_verdict(&scenario, redactor)?;
            report.add(scenario);
        }
        Err(error) => report.fail(Stop::input(&error).say(redactor), error.to_string()),
    }
    Ok(publish(&mut report, artifacts, redactor))
}

fn render(path: &Path, config: Option<&Path>, redactor: &Redactor) -> Result<Outcome, Stop> {
    let environment = Variables::from_environment();
    let mut config =
        config.map(|config| Config::load(config, &environment)).transpose().map_err(Stop::input)?.unwrap_or_default();
    config.find_credentials(&environment, redactor);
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

fn check(path: &Path, redactor: &Redactor) -> Result<Outcome, Stop> {
    let environment = Variables::from_environment();
    let problems = match Config::load(path, &environment) {
        Ok(config) => {
            config.find_credentials(&environment, redactor);
            config.chosen_versions().try_for_each(|(label, version)| print(&format!("provider {label} {version}")))?;
            config.all_problems()
        }
        Err(error) => vec![error.to_string()],
    };
    problems.iter().try_for_each(|problem| print(&redactor.shown(problem)))?;
    print(&format!(
        "{}: {}",
        path.display(),
        if problems.is_empty() { "no problems".into() } else { counted(problems.len(), "problem") }
    ))?;
    Ok(if problems.is_empty() { Outcome::Passed } else { Outcome::BadInput })
}
