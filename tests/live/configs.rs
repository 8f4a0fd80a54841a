//! Runs from a config, with the sandbox standing in for its management cluster.

use std::process::Command;

use base64::{Engine, prelude::BASE64_STANDARD};
use capi_harness::sandbox::Sandbox;
use k8s_openapi::api::core::v1::{Namespace, Pod, Secret};
use kube::{
    Api,
    api::{DynamicObject, ListParams, PostParams},
};
use pretty_assertions::assert_eq;
use serde_json::json;

use crate::{
    command::{folder_with, harness, ran},
    helpers::k3s_template,
    support::files_in,
};

const HEAD: &str = "variables: {KUBERNETES_VERSION: v1.31.4}\ncapiHarness:\n  templates: .\n";

fn quick_start(sandbox: &Sandbox, folder: &tempfile::TempDir) -> Command {
    harness(
        folder.path(),
        &["run", "quick-start", "--config", "config.yaml", "--kubeconfig", sandbox.kubeconfig().to_str().unwrap()],
    )
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn command_hooks_run_and_no_credential_reaches_an_artifact() -> anyhow::Result<()> {
    let secrets =
        [("CLOUD_PASSWORD", "named-like-one"), ("IN_SECRET", "goes-into-a-secret"), ("LISTED", "listed-in-the-config")];
    let files = "  k3sConfigSpec: {files: [{path: /a, content: plain-bootstrap-data}], note: '${CLOUD_PASSWORD} ${IN_SECRET} ${LISTED} ${ENCODED}'}\n  machineTemplate:";
    let secret =
        "---\n{apiVersion: v1, kind: Secret, metadata: {name: cloud}, stringData: {key: 'key = ${IN_SECRET}'}}";
    let template = std::fs::read_to_string(k3s_template())?.replace("  machineTemplate:", files) + secret;
    let hooks = "  credentialVariables: [LISTED]\n  hooks:\n\
        \x20   beforeApply: echo \"$CLUSTER_NAME $KUBERNETES_VERSION $ODD\" > applied\n\
        \x20   apiAnswers: cp \"$KUBECONFIG\" workload\n\
        \x20   afterDelete: echo \"cannot log in with $CLOUD_PASSWORD\"; false\n";
    let (sandbox, folder) = (
        Sandbox::start(None).await?,
        folder_with(&[("config.yaml", &format!("{HEAD}{hooks}")), ("cluster-template.yaml", &template)]),
    );
    let encoded = BASE64_STANDARD.encode("user:named-like-one!");
    let result = ran(quick_start(&sandbox, &folder).envs(secrets).env("ENCODED", &encoded).env("ODD", "$(touch run)"));
    result.assert(1, "the afterDelete hook failed: sh failed (exit status: 1):\n  cannot log in with [redacted]");
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("applied").starts_with("quick-start-") && read("applied").ends_with(" v1.31.4 $(touch run)\n"));

    let kubeconfig: serde_json::Value = serde_json::from_str(&read("workload"))?;
    let token = kubeconfig["users"][0]["user"]["token"].as_str().unwrap();
    let outputs: Vec<_> = files_in(&folder.path().join("_artifacts"))
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
        .chain([result.text])
        .collect();
    assert_eq!(outputs.len(), 5);
    for secret in secrets.map(|(_, value)| value).into_iter().chain(["plain-bootstrap-data", &encoded, token]) {
        assert!(outputs.iter().all(|output| !output.contains(secret)), "{secret} leaked");
    }
    let made =
        Api::<Namespace>::all(sandbox.client().clone()).list(&ListParams::default().labels("capi-harness/run")).await?;
    assert!(made.iter().all(|namespace| namespace.metadata.deletion_timestamp.is_some()));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_named_namespace_and_what_was_in_it_stay() -> anyhow::Result<()> {
    let template = std::fs::read_to_string(k3s_template())?;
    let (sandbox, folder) =
        (Sandbox::start(None).await?, folder_with(&[("config.yaml", HEAD), ("cluster-template.yaml", &template)]));
    let secrets = Api::<Secret>::default_namespaced(sandbox.client().clone());
    secrets.create(&PostParams::default(), &serde_json::from_value(json!({"metadata": {"name": "theirs"}}))?).await?;
    ran(quick_start(&sandbox, &folder).args(["--namespace", "default"])).assert(0, "Cluster default/quick-start-");
    assert_eq!(secrets.list(&ListParams::default()).await?.items.len(), 1);
    ran(quick_start(&sandbox, &folder).args(["--context", "production"])).assert(3, "production");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn missing_rights_are_named_before_anything_is_created() -> anyhow::Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let nobody = std::fs::read_to_string(sandbox.kubeconfig())?.replace("\"token\":", "\"as\":\"nobody\",\"token\":");
    let folder = folder_with(&[
        ("config.yaml", HEAD),
        ("cluster-template.yaml", &std::fs::read_to_string(k3s_template())?),
        ("nobody", &nobody),
    ]);
    let result =
        ran(&mut harness(folder.path(), &["run", "quick-start", "--config", "config.yaml", "--kubeconfig", "nobody"]));
    result.assert(3, "the user of nobody may not get clusters, list clusters");
    result.assert(3, "create namespaces, delete namespaces");
    Ok(())
}

/// With no Deployment, since this cluster has no nodes.
const COMPONENTS: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: demo-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: elsewhere}, data: {level: '${LEVEL:=1}', image: 'demo:main'}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: demo}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: manager, namespace: elsewhere}]
";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn providers_are_installed_only_when_asked_and_never_overwritten() -> anyhow::Result<()> {
    let providers = "providers:\n- name: cluster-api\n  type: CoreProvider\n  versions:\n\
        \x20 - {name: v1.0.0, type: url, value: absent.yaml}\n\
        \x20 - {name: v1.2.0, type: url, value: components.yaml, replacements: [{old: '(demo):main', new: '${1}:${TAG}'}]}\n";
    let template = std::fs::read_to_string(k3s_template())?;
    let folder = folder_with(&[
        ("config.yaml", &format!("{providers}{HEAD}")),
        ("components.yaml", COMPONENTS),
        ("cluster-template.yaml", &template),
    ]);
    let sandbox = Sandbox::start(None).await?;
    let get = async |path: &str| {
        sandbox.client().request::<DynamicObject>(http::Request::get(path).body(Vec::new()).unwrap()).await
    };
    let settings = "/api/v1/namespaces/demo-system/configmaps/settings";
    ran(&mut quick_start(&sandbox, &folder)).assert(0, "");
    get(settings).await.unwrap_err();

    let install =
        |level| ran(quick_start(&sandbox, &folder).arg("--install-providers").envs([("TAG", "e2e"), ("LEVEL", level)]));
    install("4").assert(0, "provider cluster-api v1.2.0");
    install("9").assert(0, "cluster-api v1.2.0 is installed already");
    let settings = get(settings).await?;
    assert_eq!(settings.data["data"], json!({"level": "4", "image": "demo:e2e"}));
    assert_eq!(
        json!(settings.metadata.labels),
        json!({"cluster.x-k8s.io/provider": "cluster-api", "clusterctl.cluster.x-k8s.io": ""})
    );
    assert_eq!(
        get("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/demo").await?.data["subjects"][0]["namespace"],
        "demo-system"
    );
    let inventory =
        get("/apis/clusterctl.cluster.x-k8s.io/v1alpha3/namespaces/demo-system/providers/cluster-api").await?.data;
    assert_eq!(inventory, json!({"providerName": "cluster-api", "type": "CoreProvider", "version": "v1.2.0"}));
    Ok(())
}

/// kind and Docker are stand-ins that log their calls, and hand over the sandbox as the cluster that they made.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn kind_is_created_loaded_and_deleted_with_a_kubeconfig_of_its_own() -> anyhow::Result<()> {
    let providers = "managementClusterName: mgmt\nimages: [{name: 'have:{ARCH}'}, {name: 'lack:1', loadBehavior: tryLoad}]\n\
        providers: [{name: cluster-api, type: CoreProvider, versions: [{name: v1.0.0, type: url, value: components.yaml}]}]\n";
    let kind = "#!/bin/sh\necho \"$1 $2\" >> calls\nif [ \"$1\" = create ]; then cp \"$SANDBOX\" \"$KUBECONFIG\"; fi\n";
    let docker = "#!/bin/sh\ncase \"$*\" in *lack:1) exit 1;; esac\n";
    let (config, template) = (format!("{providers}{HEAD}"), std::fs::read_to_string(k3s_template())?);
    let files = [("config.yaml", &*config), ("components.yaml", COMPONENTS), ("cluster-template.yaml", &template)];
    let folder =
        folder_with(&[&files[..], &[("bin/kind", kind), ("bin/docker", docker), ("mine", "untouched")]].concat());
    for program in files_in(&folder.path().join("bin")) {
        std::fs::set_permissions(program, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    }
    let sandbox = Sandbox::start(None).await?;
    let mut command = harness(folder.path(), &["run", "quick-start", "--config", "config.yaml"]);
    command.env("PATH", format!("{}:/usr/bin:/bin", folder.path().join("bin").display()));
    let result = ran(command.env("SANDBOX", sandbox.kubeconfig()).env("KUBECONFIG", "mine"));
    result.assert(0, "the image lack:1 is not available");
    result.assert(0, "creating the kind cluster mgmt-");
    let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(
        (&*read("calls"), &*read("mine")),
        ("version \ncreate cluster\nload docker-image\ndelete cluster\n", "untouched")
    );
    Ok(())
}

/// No pod can run here, so only a Deployment of no replicas becomes available.
fn deployment(name: &str, namespace: &str, replicas: usize) -> serde_json::Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "manager", "image": "m:1"}]}});
    let metadata = json!({"name": name, "namespace": namespace, "labels": {"cluster.x-k8s.io/provider": name}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn cert_manager_comes_first_and_a_controller_that_never_starts_is_named() -> anyhow::Result<()> {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "certificates.cert-manager.io"},
        "spec": {"group": "cert-manager.io", "names": {"kind": "Certificate", "plural": "certificates"}, "scope": "Namespaced", "versions": versions},
    });
    let cert_manager = format!("{definition}\n---\n{}", deployment("webhook", "default", 0));
    let certificate = "{apiVersion: cert-manager.io/v1, kind: Certificate, metadata: {name: c, namespace: old}, spec: {dnsNames: [s.old.svc]}}";
    let components = format!("{COMPONENTS}---\n{certificate}\n---\n{}", deployment("demo", "old", 1));
    let config = format!(
        "providers: [{{name: cluster-api, type: CoreProvider, versions: [{{name: v1.0.0, type: url, value: components.yaml}}]}}]\n\
         intervals: {{default/wait-controllers: [8s]}}\n{HEAD}  certManager: cert-manager.yaml\n"
    );
    let template = std::fs::read_to_string(k3s_template())?;
    let files = [
        ("config.yaml", &*config),
        ("components.yaml", &components),
        ("cert-manager.yaml", &cert_manager),
        ("cluster-template.yaml", &template),
    ];
    let (sandbox, folder) = (Sandbox::start(None).await?, folder_with(&files));
    // The sandbox has no Deployment controller to give the stand-in its status.
    let deployments = Api::<k8s_openapi::api::apps::v1::Deployment>::default_namespaced(sandbox.client().clone());
    tokio::spawn(async move {
        let status = kube::api::Patch::Merge(json!({"status": {"observedGeneration": 1}}));
        while deployments.patch_status("webhook", &Default::default(), &status).await.is_err() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    });
    let result = ran(quick_start(&sandbox, &folder).arg("--install-providers"));
    result.assert(3, "Deployment demo in demo-system is not available after 8s: it has no pod");
    let request =
        http::Request::get("/apis/cert-manager.io/v1/namespaces/demo-system/certificates/c").body(Vec::new())?;
    assert_eq!(
        sandbox.client().request::<DynamicObject>(request).await?.data["spec"]["dnsNames"],
        json!(["s.demo-system.svc"])
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_controller_that_starts_to_crash_loop_ends_the_wait() -> anyhow::Result<()> {
    let template = std::fs::read_to_string(k3s_template())?;
    let (sandbox, folder) =
        (Sandbox::start(None).await?, folder_with(&[("config.yaml", HEAD), ("cluster-template.yaml", &template)]));
    let (controller, creator) =
        (deployment("demo", "default", 1), capi_harness::Harness::new(sandbox.client().clone()));
    creator.create(&controller).await?;
    let (metadata, spec) =
        (json!({"name": "demo-1", "labels": {"app": "demo"}}), &controller["spec"]["template"]["spec"]);
    creator.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await?;

    let mut run = crate::runs::started(&mut quick_start(&sandbox, &folder), folder.path(), "create quick-start");
    let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let container =
        json!({"name": "manager", "image": "m:1", "imageID": "", "ready": false, "restartCount": 3, "state": state});
    let (pods, patch) = (
        Api::<Pod>::default_namespaced(sandbox.client().clone()),
        json!({"status": {"containerStatuses": [container]}}),
    );
    pods.patch_status("demo-1", &Default::default(), &kube::api::Patch::Merge(patch)).await?;
    assert_eq!(run.0.wait()?.code(), Some(1));
    let error = crate::runs::report(folder.path())["scenarios"][0]["error"].to_string();
    crate::support::assert_contains(
        error,
        "controller default/demo: expected it to keep running, saw CrashLoopBackOff after 3 restarts",
    );
    Ok(())
}
