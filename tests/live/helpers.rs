//! The helpers, from a plain test that has only a client.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use capi_harness::{
    Check, Deadlines, Error, Harness, Hook,
    api::{k3s::*, v1beta1},
    model::{Event, Mismatch, Status},
    sandbox::Sandbox,
};
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{Api, ResourceExt, api::ListParams};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::support::{assert_contains, failed_checks, in_project, result_of};

pub fn k3s_template() -> std::path::PathBuf {
    in_project("templates/sandbox/cluster-template-k3s.yaml")
}

pub fn infrastructure(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": kind, "metadata": {"name": name}})
}

fn reference(group: &str, kind: &str, name: &str) -> v1beta1::ObjectRef {
    let api_version = format!("{group}.cluster.x-k8s.io/v1beta1");
    v1beta1::ObjectRef { api_version, kind: kind.into(), name: name.into(), ..Default::default() }
}

fn control_plane(name: &str) -> K3sControlPlane {
    let infrastructure_ref = reference("infrastructure", "SandboxMachineTemplate", "first");
    let mut spec = K3sControlPlaneSpec { replicas: Some(3), version: "v1.31.4".into(), ..Default::default() };
    spec.machine_template = v1beta1::ControlPlaneMachineTemplate { infrastructure_ref, ..Default::default() };
    spec.unmodelled.insert("rolloutAfter".into(), "2020-01-01T00:00:00Z".into());
    K3sControlPlane::new(name, spec)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_typed_control_plane_is_created_discovered_upgraded_and_deleted() -> anyhow::Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let harness = Harness::new(sandbox.client().clone());
    let spec = v1beta1::ClusterSpec {
        control_plane_ref: Some(reference("controlplane", "K3sControlPlane", "plane")),
        infrastructure_ref: Some(reference("infrastructure", "SandboxCluster", "typed")),
        ..Default::default()
    };
    harness.create(&infrastructure("SandboxCluster", "typed")).await?;
    harness.create(&v1beta1::Cluster::new("typed", spec)).await?;
    let created = harness
        .create_control_plane("typed", &infrastructure("SandboxMachineTemplate", "first"), &control_plane("plane"))
        .await?;
    let database = created.spec.k3s_config_spec.and_then(|spec| spec.server_configuration?.database);
    assert_eq!(database.and_then(|database| database.cluster_init), Some(true));

    let cluster = harness.discover("typed").await?;
    let plane = cluster.control_plane();
    plane.wait_for_first_node_ref().await?;
    plane.wait_for_node_refs().await?;
    plane.wait_until_ready().await?;
    plane.assert_failure_domains().await?;
    let nodes = Api::<Node>::all(cluster.workload_client().await?);
    let first: Vec<_> = nodes.list(&ListParams::default()).await?.iter().map(Node::name_any).collect();
    assert_eq!(first.len(), 3);

    for (refused, words) in [
        (plane.scale(0).await.unwrap_err(), "0 replicas"),
        (plane.upgrade("1.32").await.unwrap_err(), "\"1.32\" is not a version"),
        (plane.upgrade("v1.31.4+k3s1").await.unwrap_err(), "already at v1.31.4+k3s1"),
        (
            plane.upgrade("v1.31.4").machine_template("absent").await.unwrap_err(),
            "no SandboxMachineTemplate \"absent\"",
        ),
        (cluster.workers().scale(1).await.unwrap_err(), "has no MachineDeployment"),
    ] {
        assert_contains(refused.to_string(), words);
    }

    harness.create(&infrastructure("SandboxMachineTemplate", "second")).await?;
    plane.upgrade("v1.31.4").machine_template("second").await?;
    assert!(nodes.list(&ListParams::default()).await?.iter().all(|node| !first.contains(&node.name_any())));
    let upgraded = plane.upgrade("v1.32.4").coredns("v1.12.1").etcd("3.5.21").await?;
    assert_eq!((upgraded.before.etcd.as_deref(), upgraded.after.etcd.as_deref()), (Some("3.5.16"), Some("3.5.21")));
    let planes = Api::<K3sControlPlane>::default_namespaced(sandbox.client().clone());
    assert_eq!(planes.get("plane").await?.spec.unmodelled["rolloutAfter"], "2020-01-01T00:00:00Z");

    harness
        .create_control_plane("typed", &infrastructure("SandboxMachineTemplate", "third"), &control_plane("other"))
        .await?;
    let two = harness.discover("typed").await.err().unwrap();
    assert_eq!(two.to_string(), "Cluster typed has 2 control planes: K3sControlPlane other, K3sControlPlane plane");

    cluster.delete().await?;
    assert_eq!(failed_checks(&cluster.finish().await?), []);
    harness.teardown().await?;
    assert_eq!(planes.list(&ListParams::default()).await?.items.len(), 0);
    assert_eq!(
        Api::<Secret>::default_namespaced(sandbox.client().clone()).list(&ListParams::default()).await?.items.len(),
        0
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn hooks_run_in_order_and_a_failing_one_leaks_nothing() -> anyhow::Result<()> {
    let (sandbox, seen) = (Sandbox::start(None).await?, Arc::new(Mutex::new(Vec::new())));
    let mut harness = sandbox.harness();
    for hook in [Hook::AfterDelete, Hook::BeforeDelete, Hook::ApiAnswers, Hook::BeforeApply] {
        let seen = seen.clone();
        harness = harness.hook(hook, move |context| {
            let seen = seen.clone();
            async move {
                let clusters = Api::<v1beta1::Cluster>::namespaced(context.management, &context.namespace);
                let exists = clusters.get_opt(&context.cluster).await?.is_some();
                let answers =
                    futures::future::OptionFuture::from(context.workload.as_ref().map(kube::Client::apiserver_version))
                        .await;
                seen.lock().unwrap().push((hook, exists, answers.is_some_and(|version| version.is_ok())));
                assert_ne!(hook, Hook::BeforeDelete, "this hook panics");
                Ok(())
            }
        });
    }
    let failure = harness.cluster().create().await?.delete().await.unwrap_err();
    assert_eq!(failure.to_string(), "the beforeDelete hook failed: it panicked");
    let expected = [
        (Hook::BeforeApply, false, false),
        (Hook::ApiAnswers, true, true),
        (Hook::BeforeDelete, true, true),
        (Hook::AfterDelete, false, false),
    ];
    assert_eq!(*seen.lock().unwrap(), expected);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn an_invariant_of_ones_own_ends_the_wait_and_survives_a_replay() -> anyhow::Result<()> {
    let (sandbox, folder) = (Sandbox::start(None).await?, tempfile::tempdir()?);
    let harness = sandbox.harness().artifacts(folder.path()).invariant("small", Duration::ZERO, |snapshot| {
        snapshot.servers().nth(1).map_or(Ok(()), |second| Err(Mismatch::new(&second.head.id, "one server", "two")))
    });
    let cluster = harness.cluster().name("own").create().await?;
    let error = cluster.control_plane().scale(3).await.unwrap_err();
    assert_eq!(error.finding().map(|finding| finding.check.to_string()).as_deref(), Some("custom/small"));
    harness.teardown().await?;
    let replayed = capi_harness::replay(folder.path().join("clusters/own/trace.jsonl"), [])?;
    assert_eq!(result_of(&replayed, &Check::Custom("small".into())).status, Status::Violated);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_quiet_wait_says_what_blocks_and_fails_only_at_its_deadline() -> anyhow::Result<()> {
    let (sandbox, quiet) = (Sandbox::start(None).await?, Arc::new(Mutex::new(Vec::new())));
    let (mut deadlines, heard) = (Deadlines::all(Duration::from_secs(20)), quiet.clone());
    deadlines.quiet = Duration::from_secs(2);
    let harness = sandbox.harness().deadlines(deadlines).on_event(move |event| {
        if let Event::Quiet(lines) = event {
            heard.lock().unwrap().clone_from(lines);
        }
    });
    let without_kube_proxy =
        "  k3sConfigSpec: {serverConfiguration: {kubernetesComponents: {disableKubeProxy: true}}}\n  machineTemplate:";
    let text = std::fs::read_to_string(k3s_template())?.replace("  machineTemplate:", without_kube_proxy);
    let error =
        harness.cluster().template(capi_harness::Template::from_text("test", text)).create().await.err().unwrap();
    assert!(matches!(error, Error::Check(_)));
    assert_contains(error.to_string(), "kube-proxy was not met by its deadline of 20s");
    assert_contains(&quiet.lock().unwrap()[0], "expected kube-proxy to run, saw it switched off in the spec");
    Ok(())
}
