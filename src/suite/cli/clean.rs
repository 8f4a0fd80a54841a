//! `clean`: removes what killed runs left, and nothing of a live run or of anyone else.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use clap::Args;
use tokio::process::Command;

use super::{print, reach};
use crate::{
    Deadlines, Harness,
    cluster::manifest::is_dns_label,
    management::{Local, SetupError, container_kubeconfig, private_folder, remove_container, tool, write},
    model::{Redactor, go_duration, with_causes},
    report::{Outcome, terminal},
    suite::{
        Stop, lease,
        ledger::{Entry, Found, Ledger, Phase, Site},
    },
};

#[derive(Args)]
pub struct Clean {
    /// Only this run, even if it was kept on purpose
    #[arg(long, value_name = "ID", value_parser = name)]
    run: Option<String>,
    /// Find the run's objects in this management cluster, and not by this machine's records
    #[arg(long, value_name = "FILE", requires = "run")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,
    /// Look in this namespace alone
    #[arg(long, value_name = "NAME", requires = "kubeconfig", value_parser = name)]
    namespace: Option<String>,
    /// Say what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
    /// How long a cluster's deletion may take
    #[arg(long, value_name = "DURATION", value_parser = go_duration, default_value = "30m")]
    timeout: Duration,
}

/// It goes into a selector and a path.
fn name(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.to_owned()).ok_or("it may hold only lower-case letters, digits and dashes")
}

impl From<SetupError> for Stop {
    fn from(error: SetupError) -> Self {
        Self::environment(error)
    }
}

impl Clean {
    pub fn run(self, redactor: &Redactor) -> Result<Outcome, Stop> {
        let runtime = tokio::runtime::Runtime::new().map_err(Stop::environment)?;
        let mut records = Ledger::find(self.run.as_deref())?;
        let cleaner = Cleaner { options: &self, redactor };
        if let (Some(kubeconfig), Some(run)) = (&self.kubeconfig, &self.run) {
            let record = records.pop().transpose()?;
            return runtime.block_on(cleaner.named(kubeconfig, run, record)).map(|()| Outcome::Passed);
        }
        match &self.run {
            Some(run) if records.is_empty() => Err(Stop::input(format!(
                "this machine has no record of a run {run}; name its management cluster with --kubeconfig"
            ))),
            None if records.is_empty() => print("no run has left anything").map(|()| Outcome::Passed),
            // One run's trouble must not leave another's machines running.
            _ => Ok(records.into_iter().fold(Outcome::Passed, |worst, record| {
                let cleaned = record.and_then(|record| runtime.block_on(cleaner.recorded(record)));
                cleaned.map_or_else(|stop| stop.say(redactor).max(worst), |()| worst)
            })),
        }
    }
}

struct Cleaner<'a> {
    options: &'a Clean,
    redactor: &'a Redactor,
}

impl Cleaner<'_> {
    async fn named(&self, kubeconfig: &Path, run: &str, record: Option<Found>) -> Result<(), Stop> {
        let Clean { context, namespace, .. } = self.options;
        let harness = self.harness(kubeconfig, context.as_deref()).await?;
        let is_alive = match record {
            Some(record) => matches!(record, Found::Live(_)),
            None => {
                let waiting = |rest: Duration| {
                    terminal::say(&format!("waiting up to {} s for a sign of life from run {run}", rest.as_secs() + 1))
                };
                let is_alive = lease::is_alive(harness.client(), run, namespace.as_deref(), waiting).await;
                is_alive.map_err(|error| Stop::environment(format!("cannot list Leases: {error}")))?
            }
        };
        if is_alive {
            return Err(still_running(run));
        }
        self.objects(&harness, run, namespace.as_deref()).await
    }

    async fn recorded(&self, record: Found) -> Result<(), Stop> {
        let is_named = self.options.run.is_some();
        let ledger = match record {
            Found::Live(run) if is_named => return Err(still_running(&run)),
            Found::Live(run) => return print(&format!("run {run} is alive, and is left alone")),
            Found::Ended(Ledger { entry: Entry { run, phase: Phase::Kept, .. }, .. }) if !is_named => {
                return print(&format!("run {run} was kept on purpose; `clean --run {run}` removes it"));
            }
            Found::Ended(ledger) => ledger,
        };
        print(&format!("run {}:", ledger.entry.run))?;
        self.site(&ledger.entry).await?;
        self.announce(&format!("its processes and working files in {}", ledger.entry.work.display()))?;
        if self.options.dry_run {
            return Ok(());
        }
        Local::end_processes(&ledger.entry.work).await?;
        ledger.close()
    }

    async fn site(&self, Entry { run, site, work, phase }: &Entry) -> Result<(), Stop> {
        let (may_have_clusters, acts) = (*phase != Phase::Bare, !self.options.dry_run);
        let folder = private_folder()?;
        let file = folder.path().join("kubeconfig");
        // kind never sees the user's own kubeconfig.
        let kind = async |arguments: &[&str]| {
            tool::run(Command::new("kind").args(arguments).env("KUBECONFIG", &file), "this run used it").await
        };
        match site {
            Site::Existing { kubeconfig, context, namespace } if may_have_clusters => {
                self.objects(&self.harness(kubeconfig, context.as_deref()).await?, run, namespace.as_deref()).await?;
            }
            Site::Kind { name } if kind(&["get", "clusters"]).await?.lines().any(|line| line == name) => {
                if may_have_clusters {
                    self.clusters(&write(file.clone(), &kind(&["get", "kubeconfig", "--name", name]).await?)?).await?;
                }
                self.announce(&format!("the kind cluster {name}"))?;
                if acts {
                    kind(&["delete", "cluster", "--name", name]).await?;
                }
            }
            Site::Container => {
                if may_have_clusters && let Some(text) = container_kubeconfig(run).await? {
                    self.clusters(&write(file.clone(), &text)?).await?;
                }
                self.announce("its management cluster's container")?;
                if acts {
                    remove_container(run).await?;
                }
            }
            Site::Local if may_have_clusters => {
                self.announce("every Cluster of its local management cluster, which starts again for that")?;
                if acts && let Some(kubeconfig) = Local::revive(work).await? {
                    self.clusters(&kubeconfig).await?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// In a management cluster that the run made, every Cluster is the run's.
    async fn clusters(&self, kubeconfig: &Path) -> Result<(), Stop> {
        let deleted = async {
            let harness = self.harness(kubeconfig, None).await?;
            let adopted = harness.adopt_clusters(None).await.and(harness.adopt_leaving(None).await);
            adopted.map_err(|error| Stop::environment(with_causes(&error)))?;
            self.delete(&harness).await
        };
        let kept = "the management cluster is kept, since its clusters' machines would otherwise leak";
        deleted.await.map_err(|Stop(outcome, problem)| Stop(outcome, format!("{problem}\n{kept}")))
    }

    async fn objects(&self, harness: &Harness, run: &str, namespace: Option<&str>) -> Result<(), Stop> {
        let spared = harness.adopt_run(run, namespace).await.map_err(|error| Stop::environment(with_causes(&error)))?;
        spared.iter().try_for_each(|line| print(&self.redactor.shown(line)))?;
        if harness.to_delete().is_empty() {
            print(&format!("no object carries the id {run}"))?;
        }
        self.delete(harness).await
    }

    async fn delete(&self, harness: &Harness) -> Result<(), Stop> {
        harness.to_delete().iter().try_for_each(|object| self.announce(object))?;
        match self.options.dry_run {
            true => Ok(()),
            false => harness.teardown().await.map_err(|error| Stop(Outcome::Failed, with_causes(&error))),
        }
    }

    async fn harness(&self, kubeconfig: &Path, context: Option<&str>) -> Result<Harness, Stop> {
        let progress = terminal::Progress::new(String::new(), self.redactor.clone());
        let deadlines = Deadlines { delete: self.options.timeout, ..Deadlines::default() };
        let mut harness = Harness::new(reach(kubeconfig, context, self.redactor).await?).deadlines(deadlines);
        harness.redactor = self.redactor.clone();
        Ok(harness.on_event(move |event| progress.show(event)))
    }

    fn announce(&self, what: &str) -> Result<(), Stop> {
        print(&format!(
            "  {} {}",
            if self.options.dry_run { "would remove" } else { "removing" },
            self.redactor.shown(what)
        ))
    }
}

fn still_running(run: &str) -> Stop {
    Stop::input(format!("run {run} is alive; send it SIGTERM, and it removes what it created"))
}
