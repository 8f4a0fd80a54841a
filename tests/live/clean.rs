//! What is kept, and what `clean` removes.

use std::path::Path;

use capi_harness::sandbox::Fault;
use kube::ResourceExt;
use pretty_assertions::assert_eq;
use serde_json::json;

use crate::{
    command::{ran, report_in},
    lab::{self, CLUSTERS, CONFIG, LINGERS, Lab, MACHINES, eventually},
    runs::{Running, processes_below, signal, started},
    support::{assert_contains, files_in, in_project},
};

const PROVIDER: &str = "providers: [{name: cluster-api, type: CoreProvider, versions: [{name: v1.0.0, type: url, value: components.yaml}]}]\n";
const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: demo-system}}\n";

fn run_id(artifacts: &Path) -> String {
    report_in(artifacts)["run"].as_str().unwrap().to_owned()
}

fn kill(mut run: Running) {
    run.0.kill().unwrap();
    run.0.wait().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn it_removes_a_killed_run_and_nothing_of_a_live_run_or_a_stranger() -> anyhow::Result<()> {
    let lab = Lab::start(&[("config.yaml", &format!("{CONFIG}{LINGERS}"))]).await;
    let start = |name: &str| started(lab.run("quick-start").env("ARTIFACTS", name), lab.path(), "delete quick-start");
    lab.sandbox.harness().cluster().name("stranger").create().await?;
    kill(start("far"));
    kill(start("near"));
    let mut live = start("live");
    let [far, near, alive] = ["far", "near", "live"].map(|name| run_id(&lab.path().join(name)));
    assert_eq!(report_in(&lab.path().join("near"))["outcome"], "unfinished");
    ran(&mut lab.command(&["report", "near"])).assert(1, "the run did not finish");
    let clusters = async || lab.list(CLUSTERS).await.iter().map(ResourceExt::name_any).collect::<Vec<_>>().join(" ");
    let before = lab.census().await;

    let listed = ran(&mut lab.command(&["clean", "--dry-run"]));
    listed.assert(0, &format!("run {near}:\n  would remove Cluster quick-start-{near}"));
    listed.assert(0, &format!("run {alive} is alive"));
    ran(&mut lab.command(&["clean", "--run", &alive])).assert(2, "is alive");
    assert_eq!(lab.census().await, before);

    // Another machine has no record of these runs.
    let elsewhere = |run: &str| {
        ran(lab.command(&["clean", "--kubeconfig", "kubeconfig", "--run", run]).env("CAPI_HARNESS_STATE", "elsewhere"))
    };
    elsewhere(&alive).assert(2, "is alive");
    elsewhere(&far).assert(0, &format!("removing Namespace quick-start-{far}"));
    assert!(!clusters().await.contains(&far) && clusters().await.contains(&near));

    ran(&mut lab.command(&["clean"])).assert(0, &format!("removing Cluster quick-start-{near}"));
    assert!(!clusters().await.contains(&near) && clusters().await.contains(&alive));
    std::fs::write(lab.path().join("go"), "")?;
    assert_eq!((live.0.wait()?.code(), clusters().await), (Some(0), "stranger".to_owned()));
    ran(&mut lab.command(&["clean"])).assert(0, "no run has left anything");
    assert_eq!(files_in(&lab.path().join("tmp")).len(), 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn skip_resource_cleanup_keeps_everything_until_it_is_cleaned_by_name() -> anyhow::Result<()> {
    let lab = Lab::start(&[]).await;
    let result = ran(lab.run("quick-start").env("SKIP_RESOURCE_CLEANUP", "true"));
    let run = run_id(&lab.path().join("_artifacts"));
    for words in ["-kubeconfig -o jsonpath", "reach it with --kubeconfig kubeconfig", &format!("clean --run {run}")] {
        result.assert(0, words);
    }
    ran(&mut lab.command(&["clean"])).assert(0, "was kept on purpose");
    assert_eq!(lab.census().await[..2], [1, 2]);

    let namespace = lab.list(CLUSTERS).await[0].namespace().unwrap();
    lab.sandbox.harness().namespace(namespace).cluster().name("guest").create().await?;
    ran(&mut lab.command(&["clean", "--run", &run])).assert(0, "stays, since it holds Cluster guest");
    assert_eq!(lab.census().await[..2], [1, 1]);
    Ok(())
}

/// kind and Docker are stand-ins, which hand over the sandbox as the cluster that they made.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_management_cluster_stays_for_as_long_as_a_cluster_cannot_be_deleted() {
    let kind = "#!/bin/sh\ncase \"$1 $2\" in\n\
        'create cluster') cp kubeconfig \"$KUBECONFIG\"; for name; do :; done; echo \"$name\" > made;;\n\
        'get clusters') cat made;;\n'get kubeconfig') cat kubeconfig;;\n'delete cluster') : > made;;\nesac\n";
    let config = format!("{PROVIDER}intervals: {{default/wait-delete-cluster: [4s]}}\n{CONFIG}");
    let files =
        [("config.yaml", &*config), ("components.yaml", NAMESPACE), ("bin/kind", kind), ("bin/docker", "#!/bin/sh\n")];
    let lab = Lab::with_fault(Some(Fault::DeleteHangs), &files).await;
    let made = || std::fs::read_to_string(lab.path().join("made")).unwrap();

    ran(&mut lab.command(&["run", "quick-start", "--exact", "--config", "config.yaml"]))
        .assert(1, "deletion was not met");
    assert_contains(
        lab.report()["error"].as_str().unwrap(),
        "a cluster was not deleted, so its management cluster is kept",
    );
    ran(&mut lab.command(&["clean", "--timeout", "2s"])).assert(1, "the management cluster is kept");
    eventually("only the held Machine is left", async || lab.list(MACHINES).await.len() == 1).await;
    let machine = lab.list(MACHINES).await.remove(0);
    assert!(made().starts_with("capi-harness-") && !machine.finalizers().is_empty());
    assert!(lab.list("/api/v1/secrets").await.iter().any(|secret| secret.name_any() == "cloud"));

    // The Cluster now goes, and a piece of its infrastructure outlasts it.
    let namespace = machine.namespace().unwrap();
    let templates =
        format!("/apis/infrastructure.cluster.x-k8s.io/v1beta1/namespaces/{namespace}/sandboxmachinetemplates");
    let held = format!("{templates}/{}", lab.list(&templates).await[0].name_any());
    lab.patch(&held, json!({"metadata": {"finalizers": ["example.test/hold"]}})).await;
    lab.sandbox.client().request_text(http::Request::delete(&held).body(Vec::new()).unwrap()).await.unwrap();
    let hook = machine.annotations().keys().find(|key| key.contains(".delete.hook.")).unwrap();
    let path = format!("/apis/cluster.x-k8s.io/v1beta1/namespaces/{namespace}/machines/{}", machine.name_any());
    lab.patch(&path, json!({"metadata": {"annotations": {hook: null}}})).await;
    eventually("the Cluster is gone", async || lab.list(CLUSTERS).await.is_empty()).await;
    ran(&mut lab.command(&["clean", "--timeout", "2s"])).assert(1, "held by the finalizer example.test/hold");

    lab.patch(&held, json!({"metadata": {"finalizers": null}})).await;
    ran(&mut lab.command(&["clean"])).assert(0, "removing the kind cluster capi-harness-");
    assert_eq!(made(), "");
}

/// Its one provider is definitions and a manager that only logs, so a cluster is created and never comes up.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_local_management_cluster_outlives_its_run_until_its_clusters_are_deleted() {
    let pod = json!({"spec": {"containers": [{"name": "manager"}]}});
    let manager =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "demo"}, "spec": {"template": pod}});
    let definitions = files_in(&in_project("crds")).into_iter().map(|path| std::fs::read_to_string(path).unwrap());
    let components = definitions.chain([NAMESPACE.into(), manager.to_string()]).collect::<Vec<_>>().join("\n---\n");
    let folder = lab::folder(&[
        ("config.yaml", &format!("{PROVIDER}{CONFIG}  management: local\n  binaries: {{cluster-api: bin/manager}}\n")),
        ("components.yaml", &components),
        (
            "cluster-template.yaml",
            "{apiVersion: cluster.x-k8s.io/v1beta2, kind: Cluster, metadata: {name: c}, spec: {paused: false}}",
        ),
        ("bin/manager", "#!/bin/sh\n[ \"$1\" = --help ] && exit\ncd \"$TMPDIR\" && exec sleep 600\n"),
    ]);
    let command = |arguments: &[&str]| lab::command(folder.path(), arguments);
    let run = async |flags: &[&str]| {
        let mut run = command(&["run", "quick-start", "--exact", "--config", "config.yaml"]);
        let running = started(run.args(flags), folder.path(), "create c");
        let trace = || std::fs::read_to_string(folder.path().join("_artifacts/clusters/c/trace.jsonl")).unwrap();
        eventually("the Cluster exists", async || trace().contains("\"ADDED\"")).await;
        running
    };
    let left = || (processes_below(&folder.path().join("tmp")), files_in(&folder.path().join("tmp")).is_empty());

    let mut kept = run(&["--keep"]).await;
    signal(&kept, "-INT");
    let code = kept.0.wait().unwrap().code();
    let (report, while_kept) = (report_in(&folder.path().join("_artifacts")), left());
    let cleaned = ran(&mut command(&["clean", "--run", report["run"].as_str().unwrap()]));
    assert_contains(report["remarks"].to_string(), "is kept, as asked; reach it with --kubeconfig /");
    cleaned.assert(0, "removing Cluster c");
    assert_eq!((code, while_kept, left()), (Some(130), (4, false), (0, true)));

    kill(run(&[]).await);
    ran(&mut command(&["clean"])).assert(0, "removing Cluster c");
    assert_eq!(left(), (0, true));
}
