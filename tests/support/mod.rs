//! What several test targets share.

#![allow(dead_code, reason = "each target uses a part")]

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use capi_harness::{
    Check,
    model::{CheckResult, Judgement},
};
use serde_json::Value;

/// What upstream's in-memory machines cannot show.
pub const FOUR_UPGRADE_CHECKS: [Check; 4] = [Check::NodeVersion, Check::KubeProxy, Check::CoreDns, Check::Etcd];

/// Each fault, the check that must catch it, and words that name the culprit.
pub const FAULTS: [(&str, Check, &str); 18] = [
    ("never-joins", Check::ControlPlane, "expected a NodeRef"),
    ("machine-fails", Check::TerminalFailure, "CreateError: the host cannot be started"),
    ("ready-early", Check::StatusClaims, "readyReplicas 1"),
    ("stale-kubelet", Check::NodeVersion, "expected kubelet v1.32.4, as in its spec, saw v1.31.4+k3s1"),
    ("leftover-node", Check::NodeRemoval, "outlive that Machine"),
    ("leftover-member", Check::EtcdMembers, "etcd still lists it"),
    ("quorum-loss", Check::EtcdQuorum, "leaving 1 voter"),
    ("over-surge", Check::Surge, "saw 5 once Machine"),
    ("member-before-drain", Check::EtcdMembers, "drained before its etcd member is removed"),
    ("skip-drain", Check::Drain, "go uncordoned, with Pod"),
    ("stalled-rollout", Check::ControlPlane, "still there at v1.31.4"),
    ("endless-rollout", Check::ReplacementKept, "replaced in turn"),
    ("version-reverted", Check::SpecKept, "expected version v1.32.4, as patched, saw v1.31.4"),
    ("kube-proxy-stuck", Check::KubeProxy, "CrashLoopBackOff"),
    ("coredns-masked", Check::CoreDns, "ImagePullBackOff"),
    ("etcd-stale", Check::Etcd, "expected 3.6.5-0, saw 3.5.21"),
    ("balancer-lag", Check::ApiAvailability, "unavailable for at most 2 s"),
    ("delete-hangs", Check::Deletion, "still deleting"),
];

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read_trace(path: &Path) -> Vec<Value> {
    let text = std::io::read_to_string(flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap())).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn judge(lines: &[Value], waived: &[Check]) -> Judgement {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(lines.iter().map(|line| format!("{line}\n")).collect::<String>().as_bytes()).unwrap();
    capi_harness::replay(file.path(), waived.to_vec()).unwrap()
}

pub fn failed_checks(judgement: &Judgement) -> Vec<Check> {
    judgement.failures().map(|result| result.check.clone()).collect()
}

pub fn result_of<'a>(judgement: &'a Judgement, check: &Check) -> &'a CheckResult {
    judgement.checks.iter().find(|result| result.check == *check).unwrap()
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    assert!(text.as_ref().contains(part), "{part:?} is not in:\n{}", text.as_ref());
}

/// Every file below a folder.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

/// The same lines, with one kind's arriving later.
pub fn delayed(lines: &[Value], kind: &str, seconds: f64) -> Vec<Value> {
    let mut lines = lines.to_vec();
    for line in lines.iter_mut().filter(|line| line["object"]["kind"] == kind) {
        line["t"] = (line["t"].as_f64().unwrap() + seconds).into();
    }
    lines.sort_by(|left, right| left["t"].as_f64().unwrap().total_cmp(&right["t"].as_f64().unwrap()));
    lines
}

/// The same lines, with every object of one kind announced again before line `at`, as after a new list.
pub fn relisted(lines: &[Value], kind: &str, at: usize) -> Vec<Value> {
    let mut present = std::collections::BTreeMap::new();
    for line in lines[..at].iter().filter(|line| line["object"]["kind"] == kind) {
        let name = line["object"]["metadata"]["name"].to_string();
        match line["type"].as_str() {
            Some("DELETED") => present.remove(&name),
            _ => present.insert(name, line.clone()),
        };
    }
    let again = present.into_values().map(|mut line| {
        (line["t"], line["type"]) = (lines[at]["t"].clone(), "ADDED".into());
        line
    });
    lines[..at].iter().cloned().chain(again).chain(lines[at..].iter().cloned()).collect()
}

/// Runs a property on a fixed seed, so that a failure repeats.
pub fn seeded(cases: u32) -> proptest::test_runner::TestRunner {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(2027);
    let config = proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() };
    proptest::test_runner::TestRunner::new(config)
}
