//! A matrix in the config, and how shards split its scenarios.

use capi_harness::Config;
use pretty_assertions::assert_eq;

use crate::command::{Ran, folder_with, harness, ran, report_in};

const CONFIG: &str = "
variables: {ZONE: a}
intervals: {lifecycle/wait-delete-cluster: [7s]}
capiHarness:
  scenarios: {lifecycle: {variables: {ZONE: b}}, lifecycle/k3s: {variables: {ZONE: c}}}
  matrix:
    flavors: ['', k3s]
    versions:
      - {from: v1.32.4, to: v1.33.4}
      - {from: v1.33.4, to: v1.34.3, variables: {ETCD_VERSION_UPGRADE_TO: 3.6.5}}
";

fn command(config: &str, arguments: &[&str]) -> Ran {
    ran(harness(folder_with(&[("c.yaml", config)]).path(), arguments).args(["--config", "c.yaml"]))
}

fn listed(arguments: &[&str]) -> Vec<String> {
    let list = command(CONFIG, &[&["run", "--list", "--format", "terse"], arguments].concat()).text;
    list.lines().map(|line| line.trim_end_matches(": test").to_owned()).collect()
}

#[test]
fn it_expands_into_named_scenarios_that_filters_and_flavors_select() {
    let cells = ["default/v1.32.4-v1.33.4", "default/v1.33.4-v1.34.3", "k3s/v1.32.4-v1.33.4", "k3s/v1.33.4-v1.34.3"];
    let cells = cells.map(|cell| format!("lifecycle/{cell}"));
    assert_eq!(listed(&["lifecycle/"]), cells);
    assert_eq!(listed(&["lifecycle/", "--flavor", "k3s"]), cells[2..]);
    assert_eq!(listed(&["lifecycle", "--exact"]), [""; 0]);
    command(CONFIG, &["run", "--flavor", "rke2"]).assert(2, "the matrix has no flavor \"rke2\"");
}

#[test]
fn a_cells_versions_beat_the_environment_and_it_takes_the_nearest_settings() {
    let environment = [("KUBERNETES_VERSION_UPGRADE_TO", "v1.20.0")].into_iter().collect();
    let config = Config::load(folder_with(&[("c.yaml", CONFIG)]).path().join("c.yaml"), &environment).unwrap();
    let values = |scenario| {
        let names =
            ["KUBERNETES_VERSION_UPGRADE_FROM", "KUBERNETES_VERSION_UPGRADE_TO", "ETCD_VERSION_UPGRADE_TO", "ZONE"];
        names.map(|name| config.variables(scenario, &environment).get(name).unwrap_or_default().to_owned())
    };
    assert_eq!(values("lifecycle/default/v1.32.4-v1.33.4"), ["v1.32.4", "v1.33.4", "", "b"]);
    assert_eq!(values("lifecycle/k3s/v1.33.4-v1.34.3"), ["v1.33.4", "v1.34.3", "3.6.5", "c"]);
    assert_eq!(values("quick-start"), ["", "v1.20.0", "", "a"]);
    assert_eq!(config.deadlines("lifecycle/k3s/v1.33.4-v1.34.3").delete.as_secs(), 7);
}

#[test]
fn its_mistakes_are_named() {
    let check = |matrix: &str| command(&format!("capiHarness:\n  matrix: {matrix}"), &["check"]);
    check("{}").assert(2, "c.yaml:2: the matrix needs flavors, versions or both");
    check("{flavors: [a, a]}").assert(2, "the matrix has the cell a twice");
    check("{versions: [{from: v1.33.4}]}").assert(2, "to is missing");
    check("{versions: [{from: '1.33', to: v1.34.0}]}").assert(2, "from: \"1.33\" is not a version");
    check(&format!("{{flavors: {:?}}}", (0..300).collect::<Vec<_>>())).assert(2, "has 300 cells, and may have 256");
    command("capiHarness: {matrix: {scenarios: [lifecyle], flavors: [a]}}", &["run"])
        .assert(2, "no scenario \"lifecyle\"");
}

#[test]
fn shards_take_every_scenario_once() {
    let shards = ["1/3", "2/3", "3/3"].map(|shard| listed(&["--shard", shard]));
    assert!(shards.iter().all(|shard| shard.len().abs_diff(shards[0].len()) <= 1));
    let (mut together, mut all) = (shards.concat(), listed(&[]));
    together.sort();
    all.sort();
    assert_eq!(together, all);
    for bad in ["0/3", "4/3", "1", "1/0", "a/b"] {
        command(CONFIG, &["run", "--shard", bad]).assert(2, "shards count from 1");
    }
}

#[test]
fn a_shard_with_nothing_to_do_starts_nothing_and_still_reports() {
    let folder = folder_with(&[]);
    let mut command = harness(folder.path(), &["run", "quick-start", "--exact", "--sandbox", "--shard", "2/2"]);
    ran(command.env("CAPI_HARNESS_BINARIES", "nowhere")).assert(0, "running 0 tests");
    assert_eq!(report_in(&folder.path().join("_artifacts"))["outcome"], "skipped");
    ran(&mut harness(folder.path(), &["report", "_artifacts"]))
        .assert(1, "shard 1/2 is missing, and with it quick-start");
}
