//! Runs another program to its end.

use std::{io::ErrorKind, process::Stdio};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::process::Command;

use super::{Result, SetupError};

/// A process group. A program that is cut short must take its own children along.
struct KillOnDrop(Pid);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = killpg(self.0, Signal::SIGKILL);
    }
}

/// Returns its standard output. `advice` says what to do if the program is not installed.
pub async fn run(command: &mut Command, advice: &str) -> Result<String> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    // In a group of its own, Ctrl-C does not end it before teardown has had its say.
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let output = async {
        let child = command.spawn()?;
        let group = child.id().and_then(|id| id.try_into().ok()).map(|id| KillOnDrop(Pid::from_raw(id)));
        let output = child.wait_with_output().await;
        std::mem::forget(group);
        output
    };
    match output.await {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(output) => {
            let text = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
            Err(SetupError(format!("{program} failed ({}):\n{}", output.status, last_lines(&text))))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(SetupError(format!("{program} is not installed; {advice}")))
        }
        Err(error) => Err(SetupError(format!("cannot run {program}: {error}"))),
    }
}

/// The end of a program's output, indented, for an error.
pub fn last_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines[lines.len().saturating_sub(12)..].iter().map(|line| format!("  {}", crate::model::one_line(line)));
    last.collect::<Vec<_>>().join("\n")
}
