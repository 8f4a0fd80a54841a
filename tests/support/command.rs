//! Runs the `capi-harness` command as a user would.

#![allow(dead_code, reason = "each target uses a part")]

use std::{path::Path, process::Command};

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    /// Standard output, then standard error.
    pub text: String,
}

/// The command, without the settings that the developer's own environment may hold.
pub fn harness(folder: &Path, arguments: &[&str]) -> Command {
    isolated(Path::new(env!("CARGO_BIN_EXE_capi-harness")), folder, arguments)
}

/// Its record of runs is its own, so that `clean` never meets another test's.
pub fn isolated(program: &Path, folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    let needed =
        ["PATH", "HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "HTTPS_PROXY", "CAPI_HARNESS_CACHE", "CAPI_HARNESS_BINARIES"];
    command
        .args(arguments)
        .current_dir(folder)
        .env_clear()
        .env("CAPI_HARNESS_STATE", folder.join("state"))
        .envs(std::env::vars().filter(|(name, _)| needed.contains(&name.as_str())));
    command
}

pub fn ran(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    Ran {
        code: output.status.code().unwrap(),
        text: stdout.clone() + &String::from_utf8(output.stderr).unwrap(),
        stdout,
    }
}

impl Ran {
    #[track_caller]
    pub fn assert(&self, code: i32, words: &str) {
        assert!(
            self.code == code && self.text.contains(words),
            "expected exit {code} and {words:?}, got {}:\n{}",
            self.code,
            self.text
        );
    }
}

/// A new folder with these files in it.
pub fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

/// The `report.json` in a folder, which must hold the other two reports as well.
#[track_caller]
pub fn report_in(folder: &Path) -> serde_json::Value {
    let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
    assert!(
        read("junit.xml").trim_end().ends_with("</testsuites>") && read("report.html").trim_end().ends_with("</html>")
    );
    serde_json::from_str(&read("report.json")).unwrap()
}
