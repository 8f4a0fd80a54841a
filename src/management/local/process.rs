//! Child processes that never outlive the harness.

use std::{
    net::{Ipv4Addr, TcpListener},
    process::ExitStatus,
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop, ProcessGroup};
use tokio::process::Command;

use crate::management::{Doing, Result, SetupError};

pub struct Process(Box<dyn ChildWrapper>);

impl Process {
    pub async fn spawn(command: Command) -> Result<Self> {
        let action = format!("start {}", command.as_std().get_program().display());
        let mut command = CommandWrap::from(command);
        // In a group of its own, Ctrl-C does not end it before the clusters are deleted.
        command.wrap(ProcessGroup::leader()).wrap(KillOnDrop);
        #[cfg(target_os = "linux")]
        {
            const SIGKILL: i32 = 9;
            command.wrap(process_wrap::tokio::PropagateThreadDeath::new(SIGKILL).doing(&action)?);
        }
        // It dies with the thread that spawns it, and a task runs on one that lasts as long as the runtime.
        tokio::spawn(async move { command.spawn() }).await.doing(&action)?.map(Self).doing(&action)
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().ok().flatten()
    }

    /// It holds nothing worth a graceful end.
    pub async fn kill(&mut self) {
        if self.0.start_kill().is_ok() {
            let _ = self.0.wait().await;
        }
    }
}

/// A free port below the kernel's own range, where no outgoing connection can take it first.
pub fn free_port() -> Result<u16> {
    let mut candidates = std::iter::repeat_with(|| fastrand::u16(22_000..32_000)).take(100);
    let free = candidates.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok());
    free.ok_or_else(|| SetupError("no port is free on loopback".into()))
}
