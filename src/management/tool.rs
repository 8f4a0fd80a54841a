//! Runs another program to its end.

use std::{io::ErrorKind, process::Stdio};

use tokio::process::Command;

use super::{Result, SetupError};

/// Returns its standard output. `advice` says what to do if the program is not installed.
pub async fn run(command: &mut Command, advice: &str) -> Result<String> {
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    // In a group of its own, Ctrl-C does not end it before teardown has had its say.
    match command.stdin(Stdio::null()).process_group(0).kill_on_drop(true).output().await {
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
