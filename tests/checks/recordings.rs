//! Recordings of real runs. They also show that a released trace format still opens, so never rewrite one.

use capi_harness::replay;
use pretty_assertions::assert_eq;

use crate::support::{FAULTS, assert_contains, failed_checks, files_in, in_project, result_of};

#[test]
fn each_fault_fails_by_its_own_check_alone() {
    for (fault, check, culprit) in FAULTS {
        let judgement = replay(in_project(&format!("tests/fixtures/faults/{fault}.jsonl.gz")), []).unwrap();
        assert_eq!(failed_checks(&judgement), std::slice::from_ref(&check), "{fault}");
        assert_contains(&result_of(&judgement, &check).detail, culprit);
        assert!((1..=20).contains(&judgement.diagnosis.len()), "{fault}");
    }
}

#[test]
fn the_checks_find_each_fault_without_being_told_that_a_wait_failed() {
    for (fault, check, _) in FAULTS {
        let mut lines = crate::support::read_trace(&in_project(&format!("tests/fixtures/faults/{fault}.jsonl.gz")));
        lines.retain(|line| line["note"]["failed"].is_null());
        assert_eq!(failed_checks(&crate::support::judge(&lines, &[])), [check], "{fault}");
    }
}

#[test]
fn healthy_recordings_pass() {
    let paths = files_in(&in_project("tests/fixtures/healthy"));
    assert!(paths.len() >= 2);
    for path in paths {
        assert_eq!(failed_checks(&replay(&path, []).unwrap()), [], "{}", path.display());
    }
}

#[test]
fn upstreams_controllers_raise_no_false_alarm_on_objects_alone() {
    for name in ["budgets", "changes-in-mid-rollout", "remediation", "unhealthy-nodes", "cluster-class"] {
        let mut lines =
            crate::support::read_trace(&in_project(&format!("tests/fixtures/healthy/upstream-{name}.jsonl.gz")));
        lines.retain(|line| line["object"].is_object());
        lines.iter_mut().for_each(|line| line["listed"] = false.into());
        assert_eq!(failed_checks(&crate::support::judge(&lines, &crate::support::FOUR_UPGRADE_CHECKS)), [], "{name}");
    }
}

#[test]
fn real_nodes_meet_the_four_upgrade_checks_unwaived_and_on_objects_alone() {
    let mut lines = crate::support::read_trace(&in_project("tests/fixtures/healthy/real-nodes.jsonl.gz"));
    let judgement = crate::support::judge(&lines, &[]);
    let details = crate::support::FOUR_UPGRADE_CHECKS.map(|check| result_of(&judgement, &check).detail.clone());
    assert_eq!(
        details,
        ["v1.33.4 → v1.33.4 and v1.34.3 → v1.34.3", "v1.33.4 → v1.34.3", "v1.12.0 → v1.12.1", "3.5.16 → 3.5.30"]
    );

    lines.retain(|line| line["object"].is_object());
    assert_eq!(failed_checks(&crate::support::judge(&lines, &[])), []);
}
