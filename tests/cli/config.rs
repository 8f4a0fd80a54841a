//! The e2e config, and `check`.

use std::time::Duration;

use capi_harness::Config;
use pretty_assertions::assert_eq;

use crate::{
    command::{folder_with, harness, ran},
    support::in_project,
};

fn load(text: &str, environment: &[(&str, &str)]) -> Config {
    Config::load(
        folder_with(&[("config.yaml", text)]).path().join("config.yaml"),
        &environment.iter().copied().collect(),
    )
    .unwrap()
}

#[test]
fn check_lists_every_problem_with_its_line() {
    let config = r#"images:
  - {name: "${IMAGE}", loadBehavior: always}
providers:
  - name: cluster-api
    type: CoreProvider
    versions:
      - name: latest
        value: nowhere
        replacements: [{old: "(", new: x}]
  - name: docker
    type: Infrastructure
    versions: [{name: v1.0.0, type: url, value: "https://example.test/a.yaml"}]
variables: {KUBERNETES_VERSION: 1.30}
intervals: {default/wait-cluster: [5 minutes, 10s]}
capiHarness:
  skipChecks: [etcd, dns]
  limits: {patience: 5s}
  pin: {bootstrap-k3s: v1.0.0}
  scenarios: {lifecycle: {controlPlaneMachines: 0}}
"#;
    let result = ran(&mut harness(folder_with(&[("c.yaml", config)]).path(), &["check", "--config", "c.yaml"]));
    result.assert(2, "c.yaml: 12 problems");
    for problem in [
        "c.yaml:2: the environment variable IMAGE is not set",
        "c.yaml:2: loadBehavior \"always\" is none of mustLoad, tryLoad",
        "c.yaml:7: \"latest\" is neither a version",
        "c.yaml:8: ./nowhere: it does not exist",
        "c.yaml:9: \"(\" is not a regular expression",
        "c.yaml:11: the provider type \"Infrastructure\"",
        "c.yaml:13: KUBERNETES_VERSION: \"1.30\" is not a version",
        "c.yaml:14: \"5 minutes\" is not a positive duration",
        "c.yaml:16: there is no check \"dns\"",
        "c.yaml:17: the limit \"patience\"",
        "c.yaml:18: there is no provider bootstrap-k3s to pin",
        "c.yaml:19: controlPlaneMachines is \"0\"",
    ] {
        result.assert(2, problem);
    }
}

#[test]
fn a_misspelt_setting_of_ours_is_a_problem_and_a_strangers_key_is_not() {
    let config = load("somethingElse: 1\ncapiHarness:\n  skipCheck: [etcd]\n", &[]);
    let [problem] = config.problems() else { panic!("{:?}", config.problems()) };
    assert_eq!((problem.line, problem.message.contains("skipCheck")), (3, true));
}

#[test]
fn the_highest_version_is_chosen_unless_one_is_pinned() {
    let version = |name| format!("{{name: '{name}', type: url, value: 'https://example.test/c.yaml'}}");
    let versions = ["v1.9.0", "{go://example.test/m@v1.10}", "v1.10.99", "v1.2.0"].map(version).join(",");
    let text = format!("providers: [{{name: cluster-api, type: CoreProvider, versions: [{versions}]}}]\n");
    assert_eq!(load(&text, &[]).chosen_versions().collect::<Vec<_>>(), [("cluster-api", "v1.10.99")]);
    let pinned = load(&format!("{text}capiHarness: {{pin: {{cluster-api: '${{PIN}}'}}}}"), &[("PIN", "v1.9.0")]);
    assert_eq!(pinned.chosen_versions().collect::<Vec<_>>(), [("cluster-api", "v1.9.0")]);
}

#[test]
fn variables_keep_their_text_and_the_environment_wins() {
    let text = "\u{feff}variables:\r\n  A: &n 1.30\r\n  B: *n\r\n  C: true\r\n  D: ${E:-x}\r\n  F: own\r\n  G:\r\n  H: ${I}\r\n  J: 010\r\n\
                capiHarness: {scenarios: {lifecycle: {variables: {C: false, F: other}}}}\r\n";
    let environment = [("F", ""), ("I", "a: b # c")];
    let variables = load(text, &environment).variables("lifecycle", &environment.into_iter().collect());
    let values = ["A", "B", "C", "D", "F", "G", "H", "J"].map(|name| variables.get(name).unwrap());
    assert_eq!(values, ["1.30", "1.30", "false", "x", "", "", "a: b # c", "010"]);
}

#[test]
fn a_missing_interval_falls_back_to_a_real_deadline() {
    let config = load("intervals: {default/wait-delete-cluster: [3m, 10s], scale/wait-delete-cluster: [1h30m]}", &[]);
    let minutes = |count: u64| Duration::from_secs(count * 60);
    assert_eq!((config.deadlines("lifecycle").delete, config.deadlines("scale").delete), (minutes(3), minutes(90)));
    assert_eq!(config.deadlines("lifecycle").upgrade_control_plane, minutes(30));
}

#[test]
fn the_ready_configs_and_templates_have_no_problem() {
    for (name, plane) in [("kubekey", "kind: K3sControlPlane"), ("cluster-api-k3s", "kind: KThreesControlPlane")] {
        let (config, template) = (format!("e2e/{name}.yaml"), format!("templates/{name}/cluster-template.yaml"));
        let lab =
            ["INSTANCES=[{address: 192.0.2.1}]", "USER_NAME=u", "PASSWORD=p", "CONTROL_PLANE_ENDPOINT_IP=192.0.2.9"];
        let standard = ["CLUSTER_NAME=c", "CONTROL_PLANE_MACHINE_COUNT=1", "WORKER_MACHINE_COUNT=1"];
        let variables = || lab.iter().chain(&standard).filter_map(|pair| pair.split_once('='));
        ran(harness(&in_project(""), &["check", "--config", &config]).envs(variables())).assert(0, "no problems");
        ran(harness(&in_project(""), &["render", &template, "--config", &config]).envs(variables())).assert(0, plane);
    }
}
