//! What we send, against a real API server that holds upstream's definitions. No controller runs.

use std::time::Duration;

use capi_harness::{Check, Cluster, Deadlines, Error, Harness, Template, Variables, management::ApiServer};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams},
    runtime::{conditions, wait::await_condition},
};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::{definitions::upstream_definitions, support::in_project};

const PROVIDERS: [&str; 4] =
    ["kubekey-v3.0.13", "cluster-api-k3s-v0.3.1", "cluster-api-provider-rke2-v0.25.0", "k0smotron-v2.1.0"];

/// Nothing converts between versions, so each definition keeps only the one under test.
async fn server_with(core: &str, version: &str) -> ApiServer {
    let server = ApiServer::start().await.unwrap();
    let api = Api::<CustomResourceDefinition>::all(server.client().clone());
    for mut definition in PROVIDERS.into_iter().chain([core]).flat_map(upstream_definitions) {
        let versions = definition["spec"]["versions"].as_array_mut().unwrap();
        let mut kept = versions.iter().find(|one| one["name"] == version).or(versions.last()).unwrap().clone();
        (kept["storage"], kept["served"]) = (true.into(), true.into());
        *versions = vec![kept];
        definition["spec"].as_object_mut().unwrap().remove("conversion");
        let created = api.create(&PostParams::default(), &serde_json::from_value(definition).unwrap()).await.unwrap();
        await_condition(api.clone(), created.metadata.name.as_ref().unwrap(), conditions::is_crd_established())
            .await
            .unwrap();
    }
    server
}

fn api_of(client: &Client, object: &Value) -> Api<DynamicObject> {
    let (group, version) = object["apiVersion"].as_str().unwrap().split_once('/').unwrap();
    let resource =
        ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk(group, version, object["kind"].as_str().unwrap()));
    Api::namespaced_with(client.clone(), "default", &resource)
}

async fn apply_strictly(client: &Client, object: &Value) {
    let (params, name) = (PatchParams::apply("test").validation_strict(), object["metadata"]["name"].as_str().unwrap());
    api_of(client, object)
        .patch(name, &params, &Patch::Apply(object))
        .await
        .unwrap_or_else(|error| panic!("{}: {error}", object["kind"]));
}

async fn stored(client: &Client, object: &Value) -> Value {
    api_of(client, object).get(object["metadata"]["name"].as_str().unwrap()).await.unwrap().data
}

/// With every goal waived, an operation ends as soon as its patch has been accepted.
async fn discover(client: &Client, name: &str) -> Cluster {
    let harness = Harness::new(client.clone()).deadlines(Deadlines::all(Duration::from_secs(20)));
    let goals = [Check::Infrastructure, Check::ControlPlane, Check::Workers]
        .into_iter()
        .chain(crate::support::FOUR_UPGRADE_CHECKS);
    goals.fold(harness, Harness::skip_check).discover(name).await.unwrap()
}

#[tokio::main]
pub async fn each_kind_accepts_ours_under_strict_validation() {
    for (core, version) in [("cluster-api-v1.10.10", "v1beta1"), ("cluster-api-v1.14.0", "v1beta2")] {
        let server = server_with(core, version).await;
        let client = server.client();
        let by_version = |group: &str, version: &str, kind: &str, name: &str| json!({"apiVersion": format!("{group}/{version}"), "kind": kind, "name": name});
        let reference = |group: &str, own_version: &str, kind: &str, name: &str| match version {
            "v1beta1" => by_version(group, own_version, kind, name),
            _ => json!({"apiGroup": group, "kind": kind, "name": name}),
        };
        let object = |group: &str, version: &str, kind: &str, name: &str, spec: Value| {
            let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": name}});
            json!({"apiVersion": format!("{group}/{version}"), "kind": kind, "metadata": metadata, "spec": spec})
        };
        const INFRA: &str = "infrastructure.cluster.x-k8s.io";
        apply_strictly(
            client,
            &object(INFRA, "v1beta1", "KKMachineTemplate", "second", json!({"template": {"spec": {}}})),
        )
        .await;
        let (old, own) = (
            by_version(INFRA, "v1beta1", "KKMachineTemplate", "first"),
            reference(INFRA, "v1beta1", "KKMachineTemplate", "first"),
        );
        let of_contract = if version == "v1beta1" {
            json!({"infrastructureRef": old})
        } else {
            json!({"spec": {"infrastructureRef": own}})
        };
        let database = json!({"serverConfiguration": {"database": {"clusterInit": true}}});
        let planes = [
            (
                "K3sControlPlane",
                "v1beta1",
                json!({"machineTemplate": {"infrastructureRef": old}, "k3sConfigSpec": database}),
            ),
            (
                "KThreesControlPlane",
                version,
                if version == "v1beta1" {
                    json!({"infrastructureTemplate": old})
                } else {
                    json!({"machineTemplate": {"infrastructureRef": old}})
                },
            ),
            (
                "KubeadmControlPlane",
                version,
                json!({"machineTemplate": of_contract, "kubeadmConfigSpec": {"preKubeadmCommands": ["true"]}}),
            ),
            (
                "RKE2ControlPlane",
                version,
                json!({"machineTemplate": of_contract, "rolloutStrategy": {"type": "RollingUpdate"}}),
            ),
            (
                "K0sControlPlane",
                version,
                json!({"machineTemplate": {"infrastructureRef": old}, "k0sConfigSpec": {"args": ["--debug"]}}),
            ),
        ];
        for (kind, plane_version, mut spec) in planes {
            let (name, suffix) = (kind.to_lowercase(), if kind == "RKE2ControlPlane" { "+rke2r1" } else { "" });
            let (from, to) = (format!("v1.33.4{suffix}"), format!("v1.34.3{suffix}"));
            (spec["replicas"], spec["version"]) = (1.into(), from.as_str().into());
            let plane = object("controlplane.cluster.x-k8s.io", plane_version, kind, &name, spec);
            let cluster = object(
                "cluster.x-k8s.io",
                version,
                "Cluster",
                &name,
                json!({"controlPlaneRef": reference("controlplane.cluster.x-k8s.io", plane_version, kind, &name)}),
            );
            let machine = json!({"spec": {"clusterName": name, "version": from, "bootstrap": {"dataSecretName": "b"}, "infrastructureRef": own}});
            let workers = object(
                "cluster.x-k8s.io",
                version,
                "MachineDeployment",
                &name,
                json!({"clusterName": name, "replicas": 1, "selector": {}, "template": machine}),
            );
            for object in [&plane, &cluster, &workers] {
                apply_strictly(client, object).await;
            }
            let (mut expected_plane, mut expected_workers) =
                (stored(client, &plane).await, stored(client, &workers).await);

            let cluster = discover(client, &name).await;
            cluster.control_plane().scale(3).await.unwrap();
            cluster
                .control_plane()
                .upgrade(&to)
                .machine_template("second")
                .coredns("v1.12.1")
                .etcd("3.6.5-0")
                .await
                .unwrap();
            cluster.workers().scale(0).await.unwrap();
            cluster.workers().upgrade(&to).machine_template("second").await.unwrap();

            for (expected, replicas) in [(&mut expected_plane, 3), (&mut expected_workers, 0)] {
                *expected =
                    serde_json::from_str(&expected.to_string().replace(&from, &to).replace("first", "second")).unwrap();
                expected["spec"]["replicas"] = replicas.into();
            }
            if kind == "KubeadmControlPlane" {
                expected_plane["spec"]["kubeadmConfigSpec"]["clusterConfiguration"] =
                    json!({"dns": {"imageTag": "v1.12.1"}, "etcd": {"local": {"imageTag": "3.6.5-0"}}});
            }
            assert_eq!(
                (stored(client, &plane).await, stored(client, &workers).await),
                (expected_plane, expected_workers)
            );
        }
        topology_accepts_ours(client, version).await;
        if version == "v1beta2" {
            a_stranger_is_patched_in_its_contracts_version(client).await;
        }
        server.stop().await;
    }
}

/// Its preferred version, v2, knows none of the contract's fields.
async fn a_stranger_is_patched_in_its_contracts_version(client: &Client) {
    const GROUP: &str = "controlplane.cluster.x-k8s.io";
    let version = |name: &str, keeps_contract: bool| {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": keeps_contract.then_some(true)});
        json!({"name": name, "served": true, "storage": keeps_contract, "schema": {"openAPIV3Schema": schema}})
    };
    let name = format!("othercontrolplanes.{GROUP}");
    let names = json!({"kind": "OtherControlPlane", "plural": "othercontrolplanes"});
    let definition = json!({
        "metadata": {"name": name, "labels": {"cluster.x-k8s.io/v1beta2": "v1alpha1"}},
        "spec": {"group": GROUP, "names": names, "scope": "Namespaced", "versions": [version("v2", false), version("v1alpha1", true)]},
    });
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    definitions.create(&PostParams::default(), &serde_json::from_value(definition).unwrap()).await.unwrap();
    await_condition(definitions, &name, conditions::is_crd_established()).await.unwrap();
    let spec = json!({"replicas": 1, "version": "v1.33.4"});
    let plane = json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": "OtherControlPlane", "metadata": {"name": "other"}, "spec": spec});
    let spec = json!({"controlPlaneRef": {"apiGroup": GROUP, "kind": "OtherControlPlane", "name": "other"}});
    apply_strictly(client, &plane).await;
    apply_strictly(client, &json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "metadata": {"name": "other"}, "spec": spec})).await;

    let handle = discover(client, "other").await.control_plane();
    handle.scale(3).await.unwrap();
    handle.upgrade("v1.34.3").await.unwrap();
    assert_eq!(stored(client, &plane).await["spec"], json!({"replicas": 3, "version": "v1.34.3"}));
}

async fn topology_accepts_ours(client: &Client, version: &str) {
    let name = "kubeadmcontrolplane";
    let mut cluster =
        json!({"apiVersion": format!("cluster.x-k8s.io/{version}"), "kind": "Cluster", "metadata": {"name": name}});
    let mut topology = json!({
        "version": "v1.34.3",
        "variables": [{"name": "etcdImageTag", "value": ""}],
        "workers": {"machineDeployments": [{"class": "w", "name": "md-0"}]},
    });
    topology[if version == "v1beta1" { "class" } else { "classRef" }] =
        if version == "v1beta1" { "a".into() } else { json!({"name": "a"}) };
    let merge = async |object: &Value, patch: Value| {
        drop(api_of(client, object).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap())
    };
    merge(&cluster, json!({"spec": {"topology": topology}})).await;
    cluster["kind"] = "MachineDeployment".into();
    merge(&cluster, json!({"metadata": {"labels": {"topology.cluster.x-k8s.io/deployment-name": "md-0"}}})).await;
    cluster["kind"] = "Cluster".into();

    let handle = discover(client, name).await;
    handle.control_plane().scale(5).await.unwrap();
    handle.control_plane().upgrade("v1.35.0").etcd("3.6.6-0").await.unwrap();
    let held =
        stored(client, &cluster).await["spec"]["topology"]["workers"]["machineDeployments"][0]["metadata"].take();
    assert_eq!(held, json!({"annotations": {"topology.cluster.x-k8s.io/defer-upgrade": ""}}));
    assert!(matches!(handle.workers().upgrade("v1.35.0").machine_template("second").await, Err(Error::Input(_))));
    handle.workers().upgrade("v1.35.0").await.unwrap();
    handle.workers().named("md-0").scale(4).await.unwrap();

    (topology["version"], topology["controlPlane"]) = ("v1.35.0".into(), json!({"replicas": 5}));
    (topology["variables"][0]["value"], topology["workers"]["machineDeployments"][0]["replicas"]) =
        ("3.6.6-0".into(), 4.into());
    assert_eq!(stored(client, &cluster).await["spec"]["topology"], topology);
}

#[tokio::main]
pub async fn our_ready_templates_are_accepted() {
    let server = server_with("cluster-api-v1.10.10", "v1beta2").await;
    for name in ["kubekey", "cluster-api-k3s"] {
        let lab = [
            ("INSTANCES", "[{address: 192.0.2.1}]"),
            ("USER_NAME", "u"),
            ("PASSWORD", "p"),
            ("CONTROL_PLANE_ENDPOINT_IP", "192.0.2.9"),
        ];
        let standard = [("CLUSTER_NAME", name), ("CONTROL_PLANE_MACHINE_COUNT", "1"), ("WORKER_MACHINE_COUNT", "1")];
        let config =
            capi_harness::Config::load(in_project(&format!("e2e/{name}.yaml")), &Variables::default()).unwrap();
        let variables = config.variables("", &lab.into_iter().chain(standard).collect());
        let objects = Template::from_file(in_project(&format!("templates/{name}/cluster-template.yaml")))
            .unwrap()
            .render(&variables)
            .unwrap();
        // The Docker provider's definitions are not among the shared ones.
        for object in objects.iter().filter(|object| !object["kind"].as_str().unwrap().starts_with("Docker")) {
            apply_strictly(server.client(), object).await;
        }
    }
    server.stop().await;
}
