//! The typed resources, and the definitions generated from them.

mod support;

use capi_harness::api::{self, k3s::K3sControlPlane, v1beta2};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use pretty_assertions::assert_eq;
use serde_json::json;

#[test]
fn crds_folder_matches_the_types() {
    let read =
        |path| serde_saphyr::from_str::<CustomResourceDefinition>(&std::fs::read_to_string(path).unwrap()).unwrap();
    let on_disk: Vec<_> = support::files_in(&support::in_project("crds")).into_iter().map(read).collect();
    let mut generated = api::crds();
    generated.sort_by_key(|crd| crd.name_any() + ".yaml");
    assert_eq!(json!(on_disk), json!(generated), "run hack/generate-crds.sh");
}

#[test]
fn unmodelled_fields_survive_at_every_depth() {
    let object = json!({
        "apiVersion": "controlplane.cluster.x-k8s.io/v1beta1",
        "kind": "K3sControlPlane",
        "metadata": {"name": "a"},
        "spec": {
            "version": "v1.33.4",
            "rolloutAfter": "2027-01-01T00:00:00Z",
            "machineTemplate": {"infrastructureRef": {"apiVersion": "a/v1", "kind": "T", "name": "t", "namespace": "n"}},
            "k3sConfigSpec": {"files": [{"path": "/a"}], "serverConfiguration": {"database": {"dataStoreCAFile": "/ca"}}},
        },
        "status": {"selector": "a=b", "conditions": [{"type": "Ready", "status": "False", "severity": "Info"}]},
    });
    let typed: K3sControlPlane = serde_json::from_value(object.clone()).unwrap();
    assert_eq!(typed.spec.version, "v1.33.4");
    assert_eq!(json!(typed), object);
}

#[test]
fn unset_fields_are_not_written() {
    let cluster = v1beta2::Cluster::new("a", v1beta2::ClusterSpec::default());
    assert_eq!(json!(cluster.spec), json!({}));
}
