//! Child processes that never outlive the harness.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
    process::ExitStatus,
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop, ProcessGroup};
use tempfile::NamedTempFile;
use tokio::process::Command;

use super::revival::Launch;
use crate::management::{Doing, Result};

pub struct Process {
    child: Box<dyn ChildWrapper>,
    pub launch: Launch,
    _pid_file: PidFile,
}

impl Process {
    pub async fn spawn(mut command: Command) -> Result<Self> {
        let action = format!("start {}", command.as_std().get_program().display());
        let (launch, pid_file) =
            (Launch::of(command.as_std()).doing(&action)?, PidFile::new(&tempfile::env::temp_dir()).doing(&action)?);
        command.stdin(pid_file.lock().doing(&action)?);
        let mut command = CommandWrap::from(command);
        // In a group of its own, Ctrl-C does not end it before the clusters are deleted.
        command.wrap(ProcessGroup::leader()).wrap(KillOnDrop);
        #[cfg(target_os = "linux")]
        {
            const SIGKILL: i32 = 9;
            command.wrap(process_wrap::tokio::PropagateThreadDeath::new(SIGKILL).doing(&action)?);
        }
        // It dies with the thread that spawns it, and a task runs on one that lasts as long as the runtime.
        let child = tokio::spawn(async move { command.spawn() }).await.doing(&action)?.doing(&action)?;
        child.id().map_or(Ok(()), |pid| pid_file.record(pid)).doing(&action)?;
        Ok(Self { child, launch, _pid_file: pid_file })
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// It holds nothing worth a graceful end.
    pub async fn kill(&mut self) {
        if self.child.start_kill().is_ok() {
            let _ = self.child.wait().await;
        }
    }
}

/// Holds a process's id. The process has it, locked, as its standard input, so a held lock proves that the id is still its.
pub struct PidFile(NamedTempFile);

impl PidFile {
    pub fn new(folder: &Path) -> io::Result<Self> {
        tempfile::Builder::new().prefix("capi-harness-").suffix(".pid").tempfile_in(folder).map(Self)
    }

    /// For the process alone.
    pub fn lock(&self) -> io::Result<File> {
        let file = self.0.reopen()?;
        file.lock().map(|()| file)
    }

    pub fn record(&self, pid: u32) -> io::Result<()> {
        self.0.as_file().write_all(pid.to_string().as_bytes())
    }

    pub fn keep(self) -> io::Result<()> {
        Ok(self.0.keep().map(drop)?)
    }

    /// The files of the processes that still run, with their ids.
    pub fn held_in(folder: &Path) -> io::Result<Vec<(File, i32)>> {
        let entries = match folder.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let paths = entries.flatten().map(|entry| entry.path()).filter(|path| path.extension() == Some("pid".as_ref()));
        let is_held = |file: &File| matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
        let with_pid =
            |file: File| io::read_to_string(&file).ok()?.parse().ok().filter(|pid| *pid > 1).map(|pid| (file, pid));
        Ok(paths.filter_map(|path| File::open(path).ok()).filter(is_held).filter_map(with_pid).collect())
    }
}
