//! `report`, on the reports of shards and runs.

use std::sync::LazyLock;

use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::{
    command::{Ran, folder_with, harness, ran, report_in},
    replay::text_of,
    support::assert_contains,
};

const PLANNED: [&str; 3] = ["quick-start", "lifecycle/k3s", "lifecycle/kubeadm"];

fn replayed(fixture: &str) -> Value {
    let folder = folder_with(&[("trace", &text_of(fixture))]);
    ran(&mut harness(folder.path(), &["replay", "trace", "--artifacts", "."]));
    report_in(folder.path())
}

static GREEN: LazyLock<Value> = LazyLock::new(|| replayed("healthy/sandbox-k3s"));

fn as_shard(mut report: Value, index: usize) -> Value {
    (report["shard"], report["planned"]) = (json!({"index": index + 1, "count": 3}), json!(PLANNED));
    report["scenarios"][0]["name"] = PLANNED[index].into();
    report["scenarios"][0]["steps"] = json!([{"name": "upgrade", "seconds": 100, "error": null}]);
    report
}

fn shards() -> Vec<Value> {
    (0..3).map(|index| as_shard(GREEN.clone(), index)).collect()
}

fn set_status(report: &mut Value, check: &str, status: &str) {
    let checks = report["scenarios"][0]["clusters"][0]["checks"].as_array_mut().unwrap();
    checks.iter_mut().find(|result| result["check"] == check).unwrap()["status"] = status.into();
}

/// Merges them from `runs/0`, `runs/1` and so on. Three healthy shards are in `old`.
fn merge(reports: &[Value], arguments: &[&str]) -> (Ran, tempfile::TempDir) {
    let folder = folder_with(&[]);
    for (parent, reports) in [("runs", reports), ("old", &shards())] {
        for (index, report) in reports.iter().enumerate() {
            let path = folder.path().join(format!("{parent}/{index}"));
            std::fs::create_dir_all(&path).unwrap();
            std::fs::write(path.join("report.json"), report.to_string()).unwrap();
        }
    }
    (ran(harness(folder.path(), &["report", "runs"]).args(arguments)), folder)
}

#[test]
fn all_shards_make_one_matrix_which_can_be_merged_again() {
    let mut reports = shards();
    reports.reverse();
    let (result, folder) = merge(&reports, &["runs/0"]);
    result.assert(0, "The run passed");
    let merged = report_in(&folder.path().join("_report"));
    let names: Vec<_> = merged["scenarios"].as_array().unwrap().iter().map(|scenario| &scenario["name"]).collect();
    assert_eq!(names, PLANNED);
    assert_contains(std::fs::read_to_string(folder.path().join("_report/report.html")).unwrap(), "<th>k3s<th>kubeadm");
    ran(&mut harness(folder.path(), &["report", "_report", "--artifacts", "again"])).assert(0, "The run passed");
    ran(&mut harness(folder.path(), &["report", "_report"])).assert(2, "would replace the one in _report");
}

#[test]
fn a_missing_unfinished_or_red_shard_fails_the_merge() {
    merge(&shards()[..2], &[]).0.assert(1, "shard 3/3 is missing, and with it lifecycle/kubeadm");
    merge(&shards(), &["lost"]).0.assert(1, "lost holds no report.json");
    merge(&[], &[]).0.assert(1, "runs holds no report.json");
    let [first, second, _] = shards().try_into().unwrap();
    merge(&[first, second.clone(), second], &[]).0.assert(1, "shard 3/3 is missing");
    for (field, value, words) in [
        ("finished", json!(false), "1: shard 2/3 did not finish"),
        ("outcome", json!("interrupted"), "1: shard 2/3 was interrupted"),
        ("scenarios", json!([]), "there is no verdict on lifecycle/k3s"),
        ("planned", json!(["other", "lifecycle/k3s"]), "shard 2/3 is missing"),
    ] {
        let mut reports = shards();
        reports[1][field] = value;
        merge(&reports, &[]).0.assert(1, words);
    }
    let mut reports = shards();
    reports[0] = as_shard(replayed("faults/over-surge"), 0);
    merge(&reports, &[]).0.assert(1, "surge failed");
}

#[test]
fn runs_of_one_scenario_become_columns() {
    let (result, _) = merge(&[GREEN.clone(), replayed("faults/over-surge")], &[]);
    result.assert(1, "replay/0  passed");
    result.assert(1, "replay/1  failed");
}

#[test]
fn what_is_no_report_is_refused_by_name() {
    merge(&[json!({"format": 2})], &[]).0.assert(2, "runs/0/report.json: it has format 2");
    merge(&[json!({"format": 1})], &[]).0.assert(2, "runs/0/report.json: missing field");
    merge(&shards(), &["--baseline", "absent"]).0.assert(2, "the baseline absent holds no report.json");
}

#[test]
fn a_requirement_is_met_only_by_a_real_pass() {
    let require = |name: &str, change: &dyn Fn(&mut Vec<Value>)| {
        let mut reports = shards();
        change(&mut reports);
        merge(&reports, &["--require", name]).0
    };
    require("lifecycle,etcd,lifecycle/k3s", &|_| {}).assert(0, "The run passed");
    require("life", &|_| {}).assert(1, "the required scenario life did not run");
    require("probe/dns", &|_| {}).assert(1, "the required check probe/dns was never judged");
    require("etcd", &|all| set_status(&mut all[1], "etcd", "waived"))
        .assert(1, "check etcd was waived in lifecycle/k3s");
    require("etcd", &|all| set_status(&mut all[1], "etcd", "skipped"))
        .assert(1, "check etcd was skipped in lifecycle/k3s");
    require("drain", &|all| set_status(&mut all[1], "drain", "declared")).assert(0, "drain declared");
    require("drain", &|all| all.iter_mut().for_each(|one| set_status(one, "drain", "declared")))
        .assert(1, "never judged");
    for name in ["lifecycle", "etcd"] {
        require(name, &|all| all[2]["scenarios"][0]["simulated"] = true.into())
            .assert(1, "was simulated in lifecycle/kubeadm");
    }
    require("quick-start", &|all| all[0]["scenarios"][0]["outcome"] = "skipped".into())
        .assert(1, "quick-start was skipped");
    // A shard cannot know what the others ran, so it leaves its requirements to the merge.
    require("etcd", &|all| all[0]["required"] = json!([{"scenario": "pools"}])).assert(1, "scenario pools did not run");
}

#[test]
fn a_baseline_shows_what_newly_fails_got_slower_or_is_no_longer_tested() {
    merge(&shards(), &["--baseline", "old"]).0.assert(0, "Against the baseline: no change");
    let mut reports = shards();
    reports[0] = as_shard(replayed("faults/over-surge"), 0);
    reports[1]["scenarios"][0]["steps"][0]["seconds"] = 110.into();
    reports[2]["scenarios"][0]["steps"][0]["seconds"] = 150.into();
    set_status(&mut reports[2], "etcd", "waived");
    let (result, folder) = merge(&reports, &["--baseline", "old"]);
    let differences = result.stdout.split_once("Against the baseline:\n").unwrap().1;
    let expected = "  newly fails       quick-start (passed → failed)\n  \
                      newly fails       quick-start: surge (passed → VIOLATED)\n  \
                      no longer tested  lifecycle/kubeadm: etcd (passed → waived)\n  \
                      slower            lifecycle/kubeadm: upgrade (1 min 40 s → 2 min 30 s)\n\
                    The run failed\n";
    assert_eq!(differences, expected);
    assert_contains(
        std::fs::read_to_string(folder.path().join("_report/report.html")).unwrap(),
        "1 min 40 s → 2 min 30 s",
    );
}

#[test]
fn released_reports_open_whole() {
    // Parsing may change a float's last digit, far below a microsecond.
    let digits = regex::Regex::new(r"(\.[0-9]{6})[0-9]+").unwrap();
    let scenarios = |folder: &std::path::Path| {
        let report: Value = serde_json::from_slice(&std::fs::read(folder.join("report.json")).unwrap()).unwrap();
        digits.replace_all(&report["scenarios"].to_string(), "$1").into_owned()
    };
    for (name, code) in [("passed", 0), ("failed", 1)] {
        let (released, folder) = (crate::support::in_project("tests/fixtures/reports").join(name), folder_with(&[]));
        ran(harness(folder.path(), &["report", "--artifacts", "."]).arg(&released)).assert(code, "");
        assert_eq!(scenarios(folder.path()), scenarios(&released));
    }
}
