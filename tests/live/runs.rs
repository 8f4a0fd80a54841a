//! Whole runs of the command: both flavors, signals, and what they leave behind.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use pretty_assertions::assert_eq;
use serde_json::Value;

use crate::{
    command::{folder_with, harness, ran, report_in},
    support::{assert_contains, files_in},
};

/// A process that a failing test does not leave behind.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// A command that has printed these words. Its working files go to `folder/tmp`.
pub fn started(command: &mut Command, folder: &Path, words: &str) -> Running {
    std::fs::create_dir_all(folder.join("tmp")).unwrap();
    let mut child = Running(
        command.env("TMPDIR", folder.join("tmp")).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap(),
    );
    let mut lines = BufReader::new(child.0.stderr.take().unwrap()).lines().map_while(Result::ok);
    assert!(lines.any(|line| line.contains(words)), "it ended without printing {words:?}");
    std::thread::spawn(move || lines.for_each(|line| eprintln!("{line}")));
    child
}

pub fn signal(child: &Running, name: &str) {
    assert!(Command::new("kill").args([name, &child.0.id().to_string()]).status().unwrap().success());
}

pub fn report(folder: &Path) -> Value {
    report_in(&folder.join("_artifacts"))
}

/// The API servers work below `folder`, which tells them from those of other tests.
pub fn processes_below(folder: &Path) -> usize {
    let folders =
        Path::new("/proc").read_dir().unwrap().filter_map(|entry| entry.ok()?.path().join("cwd").read_link().ok());
    folders.filter(|cwd| cwd.starts_with(folder)).count()
}

fn lifecycle(folder: &Path, words: &str) -> Running {
    started(&mut harness(folder, &["run", "lifecycle", "--exact", "--sandbox"]), folder, words)
}

#[test]
#[ignore = "live"]
fn the_kubeadm_flavor_passes_and_leaves_only_its_artifacts() {
    let folder = folder_with(&[("tmp/.keep", "")]);
    let result = ran(harness(folder.path(), &["run", "lifecycle", "--exact", "--sandbox", "--flavor", "kubeadm"])
        .env("TMPDIR", folder.path().join("tmp")));
    result.assert(0, "machines are simulated");
    for words in ["v1.33.4 → v1.34.3", "v1.12.0 → v1.12.1", "3.5.21 → 3.6.5"] {
        assert_contains(&result.text, words);
    }
    let names: Vec<_> = files_in(folder.path()).iter().map(|path| path.file_name().unwrap().to_owned()).collect();
    assert_eq!(names, ["trace.jsonl", "junit.xml", "report.html", "report.json", ".keep"]);
    assert_eq!((processes_below(folder.path()), &report(folder.path())["simulated"]), (0, &true.into()));
}

#[test]
#[ignore = "live"]
fn a_signal_leaves_the_reports_and_no_process() {
    for (name, words) in [
        ("-INT", "the id of this run"),
        ("-TERM", "the id of this run"),
        ("-TERM", "create lifecycle"),
        ("-INT", "scale the"),
    ] {
        let folder = folder_with(&[]);
        let mut child = lifecycle(folder.path(), words);
        std::thread::sleep(Duration::from_millis(300));
        signal(&child, name);
        assert_eq!(
            (child.0.wait().unwrap().code(), &report(folder.path())["outcome"]),
            (Some(130), &"interrupted".into())
        );
        assert_eq!((processes_below(folder.path()), files_in(&folder.path().join("tmp")).len()), (0, 0));
    }
}

#[test]
#[ignore = "live"]
fn a_killed_run_takes_its_processes_along_and_clean_its_files() {
    let folder = folder_with(&[]);
    let mut child = lifecycle(folder.path(), "scale the control plane");
    assert_eq!(processes_below(&folder.path().join("tmp")), 6);
    child.0.kill().unwrap();
    child.0.wait().unwrap();
    let left = (0..100)
        .map(|_| processes_below(folder.path()))
        .inspect(|_| std::thread::sleep(Duration::from_millis(50)))
        .find(|left| *left == 0);
    assert_eq!(left, Some(0));
    assert!(!files_in(&folder.path().join("tmp")).is_empty());
    ran(&mut harness(folder.path(), &["clean"])).assert(0, "removing its processes and working files");
    assert_eq!(files_in(&folder.path().join("tmp")).len(), 0);
}

#[test]
#[ignore = "live"]
fn a_harness_that_is_stopped_for_30_seconds_reports_a_gap_and_passes() {
    let folder = folder_with(&[]);
    let mut child = lifecycle(folder.path(), "upgrade the control plane");
    std::thread::sleep(Duration::from_secs(1));
    signal(&child, "-STOP");
    std::thread::sleep(Duration::from_secs(30));
    signal(&child, "-CONT");
    assert_eq!(child.0.wait().unwrap().code(), Some(0));
    assert_contains(
        report(folder.path())["scenarios"][0]["clusters"][0]["gaps"].to_string(),
        "the harness was not running",
    );
}
