//! Each scenario passes on a healthy provider, and fails by its own check on one that breaks its promise.

use pretty_assertions::assert_eq;
use serde_json::Value;

use crate::command::{folder_with, harness, ran};

/// The scenario, the fault, the check and words that name the culprit.
const BROKEN: [(&str, &str, &str, &str); 21] = [
    ("scale", "leftover-node", "node-removal", "outlive that Machine"),
    ("upgrade-control-plane", "version-reverted", "spec-kept", "as patched"),
    ("upgrade-workers", "stale-workers", "node-version", "as in its spec"),
    ("upgrade-cluster", "skip-drain", "drain", "uncordoned"),
    ("downgrade", "stale-workers", "node-version", "expected kubelet v1.31.0"),
    ("upgrade-etcd", "etcd-stale", "etcd", "expected 3.6.5-0"),
    ("upgrade-coredns", "coredns-masked", "coredns", "ImagePullBackOff"),
    ("rollout", "rollout-ignored", "control-plane", "expected it to be replaced"),
    ("rollout", "rolls-on-labels", "custom/none-replaced", "expected"),
    ("remediation", "never-remediates", "workers", "expected it to be replaced"),
    ("remediation", "limit-ignored", "custom/remediation-limit", "expected it to stay"),
    ("node-drain", "budget-ignored", "custom/budget-honoured", "disruption budget to keep it"),
    ("node-drain", "timeout-ignored", "workers", "allows no disruption"),
    ("disruption", "fragile-rollout", "control-plane", "nothing moved"),
    ("rolling-replace", "leftover-node", "node-removal", "outlive that Machine"),
    ("fleet", "set-spills", "custom/no-other-cluster", "saw revision 1"),
    ("fleet", "set-stale", "custom/set-updated", "expected revision 2, saw revision 1"),
    ("fleet", "set-cascades", "custom/left-in-place", "saw no such object"),
    ("provider-manners", "never-repairs", "custom/repaired", "to be put back"),
    ("provider-manners", "churn", "custom/comes-to-rest", "to stop changing"),
    ("provider-manners", "pause-ignored", "custom/pause-honoured", "no new Machine"),
];

fn each_fails(cases: &[(&str, &str, &str, &str)]) {
    for (scenario, fault, check, culprit) in cases {
        let folder = folder_with(&[]);
        let result = ran(&mut harness(folder.path(), &["run", "--exact", scenario, "--sandbox", "--fault", fault]));
        result.assert(1, &format!("---- {scenario} ----\n{check} "));
        result.assert(1, culprit);
    }
}

#[test]
#[ignore = "live"]
fn broken_promises_of_scaling_upgrading_and_remediating_fail() {
    each_fails(&BROKEN[..11]);
}

#[test]
#[ignore = "live"]
fn broken_promises_of_the_other_scenarios_fail() {
    each_fails(&BROKEN[11..]);
}

/// Each scenario's outcome, and the status of each check that it has, by `scenario check`.
fn outcomes(arguments: &[&str], variables: &[(&str, &str)]) -> std::collections::BTreeMap<String, String> {
    let folder = folder_with(&[]);
    ran(harness(folder.path(), &["run", "--sandbox"]).args(arguments).envs(variables.iter().copied())).assert(0, "");
    let report: Value =
        serde_json::from_slice(&std::fs::read(folder.path().join("_artifacts/report.json")).unwrap()).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut all = std::collections::BTreeMap::new();
    for scenario in report["scenarios"].as_array().unwrap() {
        let name = text(&scenario["name"]);
        for result in
            scenario["clusters"].as_array().unwrap().iter().flat_map(|cluster| cluster["checks"].as_array().unwrap())
        {
            all.insert(
                format!("{name} {}", text(&result["check"])),
                format!("{} {}", text(&result["status"]), text(&result["detail"])),
            );
        }
        all.insert(name, text(&scenario["outcome"]));
    }
    all
}

#[test]
#[ignore = "live"]
fn every_scenario_but_provider_upgrade_passes() {
    let all = outcomes(&["--skip", "quick-start", "--skip", "lifecycle"], &[]);
    let scenarios: Vec<_> = all.iter().filter(|(name, _)| !name.contains(' ')).collect();
    let not_passed: Vec<_> = scenarios
        .iter()
        .filter(|(_, outcome)| *outcome != "passed")
        .map(|(name, outcome)| format!("{name} {outcome}"))
        .collect();
    assert_eq!((scenarios.len(), not_passed), (15, vec!["provider-upgrade skipped".to_owned()]));
    assert!(all["upgrade-cluster probe/api-writes"].starts_with("passed"));
    assert_eq!(
        all["upgrade-cluster probe/dns"],
        "skipped it needs running containers, and the cluster has simulated machines"
    );
    assert!(all["node-drain drain"].starts_with("declared a drain timeout"));
}

#[test]
#[ignore = "live"]
fn a_list_of_versions_makes_a_chain_and_a_kind_without_the_field_is_skipped() {
    let variables = [
        ("KUBERNETES_VERSION_UPGRADE_PATH", "v1.32.4"),
        ("KUBERNETES_VERSION_UPGRADE_TO", "v1.33.4"),
        ("ETCD_VERSION_UPGRADE_TO", "3.5.21"),
    ];
    let all = outcomes(&["upgrade-", "--flavor", "k3s", "--skip", "workers", "--skip", "plane"], &variables);
    assert_eq!(all["upgrade-cluster coredns"], "passed 1.12.0 → 1.12.1 → 1.12.3");
    assert_eq!([&all["upgrade-etcd"], &all["upgrade-coredns"]], ["skipped", "skipped"]);
}
