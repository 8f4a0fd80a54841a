//! The shipped Job's shards, under its account, against one whole run.

use std::process::Command;

use capi_harness::{Harness, Template, Variables};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::{
    command::{ran, report_in},
    lab::{CONFIG, LINGERS, Lab, eventually, template},
    runs::started,
    support::{files_in, in_project},
};

/// Four cells, of which one fails.
const MATRIX: &str = "  hooks: {apiAnswers: '[ $KUBERNETES_VERSION$FLAVOR != v1.32.4k3s ]'}
  scenarios: {quick-start/k3s: {variables: {FLAVOR: k3s}, skipChecks: [surge]}}
  matrix:
    scenarios: [quick-start]
    flavors: [k3s, kubeadm]
    versions: [{from: v1.32.4, to: v1.33.4}, {from: v1.33.4, to: v1.34.3}]
";

fn objects(name: &str) -> Vec<Value> {
    Template::from_file(in_project(&format!("examples/gate/{name}"))).unwrap().render(&Variables::default()).unwrap()
}

/// Each scenario's outcome, and the status of each check of those that passed.
fn verdicts(report: &Value) -> Vec<Value> {
    let verdict = |scenario: &Value| {
        let checks =
            scenario["clusters"][0]["checks"].as_array().unwrap().iter().filter(|_| scenario["outcome"] == "passed");
        let checks: Vec<_> = checks.map(|result| [&result["check"], &result["status"]]).collect();
        json!([scenario["name"], scenario["outcome"], scenario["error"], checks])
    };
    report["scenarios"].as_array().unwrap().iter().map(verdict).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn three_shards_merged_give_the_verdicts_of_one_run() -> anyhow::Result<()> {
    let (config, k3s, kubeadm) = (format!("{CONFIG}{MATRIX}"), template("k3s"), template("kubeadm"));
    let files =
        [("config.yaml", &*config), ("cluster-template-k3s.yaml", &k3s), ("cluster-template-kubeadm.yaml", &kubeadm)];
    let lab = Lab::start(&files).await;
    let creator = Harness::new(lab.sandbox.client().clone()).namespace("capi-gate");
    let shipped = ["rbac.yaml", "job.yaml", "merge.yaml"].map(objects).concat();
    for object in &shipped {
        creator.create(object).await?;
    }
    let account = "\"as\":\"system:serviceaccount:capi-gate:capi-harness\",\"token\":";
    std::fs::write(
        lab.path().join("pod"),
        std::fs::read_to_string(lab.sandbox.kubeconfig())?.replace("\"token\":", account),
    )?;

    let whole = ["run", "quick-start/", "--config", "config.yaml", "--kubeconfig", "kubeconfig", "--jobs", "2"];
    ran(&mut lab.command(&whole)).assert(1, "3 passed; 1 failed");

    // The Job's own script, with this folder for the pod's mounts.
    let script =
        shipped.iter().find_map(|object| object.pointer("/spec/template/spec/containers/0/args/0")?.as_str()).unwrap();
    let script = script.replace("/gate/", "").replace("/kube/kubeconfig", "pod").replace("/artifacts/", "");
    let script = script.replace("capi-harness run", "\"$0\" run");
    let mut codes = Vec::new();
    for index in ["0", "1", "2"] {
        let (harness, mut pod) = (lab.command(&[]), Command::new("sh"));
        pod.args(["-ec", &script]).arg(harness.get_program()).current_dir(lab.path()).env_clear();
        pod.envs(harness.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let result = ran(pod.envs([("JOB_COMPLETION_INDEX", index), ("FILTER", "quick-start/")]));
        assert!(!["forbidden", "may not"].iter().any(|words| result.text.contains(words)), "{}", result.text);
        codes.push(result.code);
    }
    assert_eq!(codes, [1, 0, 0]);
    assert!(!files_in(&lab.path().join("shards/1/clusters/bootstrap/resources")).is_empty());
    ran(&mut lab.command(&["report", "shards"])).assert(1, "surge waived");
    assert_eq!(verdicts(&report_in(&lab.path().join("_report"))), verdicts(&lab.report()));
    ran(&mut lab.command(&["report", "shards/2", "shards/3"])).assert(1, "shard 1/3 is missing");
    // The one namespace is the Job's own.
    assert_eq!(lab.census().await, [0, 0, 0, 1]);

    eventually("its namespaces are gone", async || {
        lab.list("/api/v1/namespaces?labelSelector=capi-harness/run").await.len() == 1
    })
    .await;
    let run = report_in(&lab.path().join("shards/1"))["run"].take();
    ran(&mut lab.command(&["clean", "--kubeconfig", "pod", "--run", run.as_str().unwrap()]))
        .assert(0, "no object carries the id");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn two_processes_of_one_config_take_turns() -> anyhow::Result<()> {
    let lab = Lab::start(&[("config.yaml", &CONFIG.replace("  parallel: true\n", LINGERS))]).await;
    let start = |name: &str, words| started(lab.run("quick-start").env("ARTIFACTS", name), lab.path(), words);
    let mut first = start("first", "delete quick-start");
    let mut second = start("second", "waiting for another run of this config");
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    assert_eq!(lab.census().await[3], 1);
    std::fs::write(lab.path().join("go"), "")?;
    assert_eq!([first.0.wait()?.code(), second.0.wait()?.code()], [Some(0); 2]);
    Ok(())
}
