//! `run` refuses bad input, and a missing environment, before anything is created.

use pretty_assertions::assert_eq;

use crate::command::{Ran, folder_with, harness, ran, report_in};

/// With binaries that are not there, a run that got as far as starting something would exit 3.
fn run(arguments: &[&str], variables: &[(&str, &str)]) -> Ran {
    let template = include_str!("../../templates/sandbox/cluster-template-k3s.yaml")
        .replace("selector: {}", "selector: {a: '${ZONE}', b: '${SIZE}'}");
    let config = "providers: [{name: cluster-api, type: CoreProvider, versions: [{name: v1.0.0, type: url, value: core.yaml}]}]\n\
                  variables: {KUBERNETES_VERSION: v1.33.4}\ncapiHarness: {templates: .}";
    let core = "{apiVersion: v1, kind: Namespace, metadata: {name: '${CORE_NAMESPACE}'}}";
    let folder = folder_with(&[("config.yaml", config), ("core.yaml", core), ("cluster-template.yaml", &template)]);
    let mut command = harness(folder.path(), &["run"]);
    command.env("CAPI_HARNESS_BINARIES", "nowhere").env("CAPI_HARNESS_CACHE", "cache").env("PATH", "");
    ran(command.args(arguments).envs(variables.iter().copied()))
}

#[test]
fn listing_starts_nothing() {
    let listed = run(&["--sandbox", "--list", "--format", "terse"], &[]);
    listed.assert(0, "quick-start: test\nlifecycle: test\n");
    assert_eq!(listed.text.lines().find(|line| !line.ends_with(": test")), None);
}

#[test]
fn it_never_falls_back_to_the_sandbox_or_the_ambient_kubeconfig() {
    run(&["lifecycle"], &[]).assert(2, "--config FILE or --sandbox");
    run(&["--config", "absent.yaml"], &[]).assert(2, "absent.yaml:1: cannot be read");
    run(&["--config", "config.yaml"], &[("USE_EXISTING_CLUSTER", "true"), ("KUBECONFIG", "config.yaml")])
        .assert(2, "ambient");
    run(&["--config", "config.yaml", "--fault", "over-surge"], &[]).assert(2, "only with the sandbox");
}

#[test]
fn a_run_in_which_nothing_ran_is_bad_usage() {
    run(&["--sandbox", "lifecyle"], &[]).assert(2, "no scenario is selected; there are quick-start, lifecycle");
}

#[test]
fn bad_versions_and_counts_are_named() {
    let lifecycle = |name, value| run(&["--sandbox", "lifecycle"], &[(name, value)]);
    lifecycle("KUBERNETES_VERSION_UPGRADE_TO", "1.32")
        .assert(2, "KUBERNETES_VERSION_UPGRADE_TO: \"1.32\" is not a version");
    lifecycle("KUBERNETES_VERSION_UPGRADE_TO", "v1.31.4+k3s1").assert(2, "there is nothing to upgrade");
    lifecycle("KUBERNETES_VERSION_UPGRADE_FROM", "v1.32.4").assert(2, "there is nothing to upgrade");
    lifecycle("ETCD_VERSION_UPGRADE_TO", "newest").assert(2, "ETCD_VERSION_UPGRADE_TO: \"newest\"");
    lifecycle("CONTROL_PLANE_MACHINE_COUNT", "0").assert(2, "CONTROL_PLANE_MACHINE_COUNT is \"0\"");
}

#[test]
fn a_flavor_must_exist_and_suit_the_fault() {
    run(&["--sandbox", "--flavor", "rke2"], &[]).assert(2, "no flavor \"rke2\"");
    run(&["--sandbox", "--flavor", "k3s", "--fault", "etcd-stale"], &[]).assert(2, "only the flavor kubeadm");
    run(&["--config", "config.yaml", "--flavor", "ipv6", "quick-start"], &[])
        .assert(2, "there is no cluster-template-ipv6.yaml");
}

#[test]
fn variables_missing_from_templates_and_components_are_named_together() {
    run(&["--config", "config.yaml", "quick-start"], &[])
        .assert(2, "these variables are not set: CORE_NAMESPACE, SIZE, ZONE");
}

#[test]
fn a_missing_environment_exits_3_and_says_what_to_do() {
    run(&["--sandbox"], &[]).assert(3, "CAPI_HARNESS_BINARIES names");
    let variables = [("CORE_NAMESPACE", "n"), ("SIZE", "s"), ("ZONE", "z")];
    run(&["--config", "config.yaml", "quick-start"], &variables).assert(3, "kind is not installed; install it");
    run(&["--sandbox", "--artifacts", "config.yaml/out"], &[]).assert(3, "cannot write to the artifacts folder");
}

#[test]
fn a_requirement_must_name_something_and_a_filter_cannot_dodge_it() {
    run(&["--sandbox", "lifecycle", "--require", "etdc"], &[])
        .assert(2, "--require etdc: no scenario or check has this name");
    run(&["--sandbox", "lifecyle"], &[("CAPI_HARNESS_REQUIRE", "lifecycle,etcd")])
        .assert(1, "the required check etcd was never judged");
}

#[test]
fn a_run_that_cannot_start_replaces_an_earlier_runs_verdict() {
    let folder = folder_with(&[("_artifacts/report.json", r#"{"outcome": "passed"}"#)]);
    ran(&mut harness(folder.path(), &["run", "--config", "absent.yaml"])).assert(2, "cannot be read");
    assert_eq!(report_in(&folder.path().join("_artifacts"))["outcome"], "bad-input");
}

#[test]
fn a_problem_that_quotes_a_credential_does_not_show_it() {
    let config = "variables: {DB_PASSWORD: in-the-file}\ncapiHarness: {credentialVariables: [SEAT], skipChecks: ['${SEAT}', in-the-file]}";
    let folder = folder_with(&[("c.yaml", config)]);
    for command in ["check", "run"] {
        let result = ran(harness(folder.path(), &[command, "--config", "c.yaml"]).env("SEAT", "from-outside"));
        result.assert(2, "there is no check \"[redacted]\"");
        assert!(!result.text.contains("in-the-file") && !result.text.contains("from-outside"), "{}", result.text);
    }
}

#[test]
fn clean_needs_a_run_that_it_can_find() {
    let clean = |arguments: &[&str]| ran(harness(folder_with(&[]).path(), &["clean"]).args(arguments));
    clean(&[]).assert(0, "no run has left anything");
    clean(&["--run", "x7k2pq"]).assert(2, "no record of a run x7k2pq");
    clean(&["--kubeconfig", "k"]).assert(2, "--run <ID>");
    clean(&["--kubeconfig", "k", "--run", "a,b!=c"]).assert(2, "only lower-case letters");
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let folder = folder_with(&[]);
    ran(&mut harness(folder.path(), &["completions", "bash"])).assert(0, "--skip-check");
    ran(&mut harness(folder.path(), &["completions", "cmd"])).assert(2, "possible values: bash");
}

#[test]
fn the_help_names_the_command_and_not_libtests_defaults() {
    let result = ran(&mut harness(folder_with(&[]).path(), &["run", "--help"]));
    result.assert(0, "Run scenarios\n\nUsage: capi-harness run [OPTIONS] [FILTER]");
    assert!(!result.text.contains("all tests are run in parallel"), "{}", result.text);
}
