//! Starts a local management cluster again, on its data and its ports, after the run that made it.
//!
//! A run's processes end with it. That must not strand the machines of a cluster that is kept, or that a killed run left.

use std::{
    collections::BTreeMap,
    fs::File,
    net::Ipv4Addr,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;

use super::{Local, process::PidFile};
use crate::{
    management::{Doing, Result, connect, readyz, write},
    observe::request::retrying,
};

const RECIPE: &str = "local.json";
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(50);

/// How one process was started.
#[derive(Clone, Deserialize, Serialize)]
pub struct Launch {
    program: PathBuf,
    arguments: Vec<String>,
    variables: BTreeMap<String, String>,
    folder: PathBuf,
}

#[derive(Deserialize, Serialize)]
pub struct Recipe {
    pub kubeconfig: PathBuf,
    pub servers: [Launch; 2],
    /// Each with its webhooks' port.
    pub managers: Vec<(Launch, Option<u16>)>,
    pub controllers: Option<Launch>,
}

impl Launch {
    pub fn of(command: &std::process::Command) -> std::io::Result<Self> {
        let text = |text: &std::ffi::OsStr| text.to_string_lossy().into_owned();
        Ok(Self {
            program: std::path::absolute(command.get_program())?,
            arguments: command.get_args().map(text).collect(),
            variables: command.get_envs().filter_map(|(name, value)| Some((text(name), text(value?)))).collect(),
            folder: std::path::absolute(command.get_current_dir().unwrap_or(Path::new(".")))?,
        })
    }

    /// So that it outlives this process. Only managers take this process's environment, as at their first start.
    fn detach(&self, work: &Path, inherits_environment: bool) -> Result<()> {
        let start = || {
            let (pid_file, mut command) = (PidFile::new(work)?, std::process::Command::new(&self.program));
            let log = work.join(self.program.file_name().unwrap_or_default()).with_extension("log");
            let log = File::options().create(true).append(true).open(log)?;
            if !inherits_environment {
                command.env_clear();
            }
            command.args(&self.arguments).envs(&self.variables).current_dir(&self.folder).process_group(0);
            let child = command.stdin(pid_file.lock()?).stdout(log.try_clone()?).stderr(log).spawn()?;
            pid_file.record(child.id())?;
            pid_file.keep()
        };
        start().doing(format_args!("start {}", self.program.display()))
    }
}

impl Recipe {
    pub fn save(&self, work: &Path) -> Result<()> {
        write(work.join(RECIPE), &serde_json::to_string(self).doing("note how the processes were started")?).map(drop)
    }
}

impl Local {
    /// Starts the cluster whose run had this working folder, and returns its kubeconfig. `None` if it never came up.
    pub async fn revive(work: &Path) -> Result<Option<PathBuf>> {
        Self::end_processes(work).await?;
        let path = work.join(RECIPE);
        if !path.exists() {
            return Ok(None);
        }
        let action = format!("read {}", path.display());
        let recipe: Recipe = serde_json::from_slice(&std::fs::read(&path).doing(&action)?).doing(&action)?;
        recipe.servers.iter().try_for_each(|launch| launch.detach(work, false))?;
        let client = connect(&recipe.kubeconfig, None).await?;
        retrying(|| readyz(&client)).await.doing("start the local management cluster again")?;
        recipe.managers.iter().try_for_each(|(launch, _)| launch.detach(work, true))?;
        for port in recipe.managers.iter().filter_map(|(_, port)| *port) {
            let serves = async {
                while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err() {
                    tokio::time::sleep(PAUSE).await;
                }
            };
            tokio::time::timeout(PATIENCE, serves)
                .await
                .doing(format_args!("reach a manager's webhooks on port {port}"))?;
        }
        recipe.controllers.iter().try_for_each(|launch| launch.detach(work, false))?;
        Ok(Some(recipe.kubeconfig))
    }

    /// Ends the processes that still hold their files in this working folder, and waits until they are gone.
    pub async fn end_processes(work: &Path) -> Result<()> {
        let held = PidFile::held_in(work).doing(format_args!("read {}", work.display()))?;
        for (file, pid) in held {
            // It may have ended just now.
            let _ = killpg(Pid::from_raw(pid), Signal::SIGKILL);
            let gone = async {
                while file.try_lock().is_err() {
                    tokio::time::sleep(PAUSE).await;
                }
            };
            tokio::time::timeout(PATIENCE, gone).await.doing(format_args!("end the process {pid}"))?;
        }
        Ok(())
    }
}
