//! Reaches a server's loopback ports through a host-network pod on it.

use k8s_openapi::api::{apps::v1::DaemonSet, core::v1::Pod};
use kube::{
    Api, Client,
    api::{DeleteParams, PostParams},
};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{
    model::{ObjectId, Snapshot},
    observe::request::{RequestError, retrying},
};

const NAME: &str = "capi-harness-tunnel";
const NAMESPACE: &str = "kube-system";

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for T {}

/// `namespace/name` of etcd's own pod on this Node, or else of any that shares the host's network.
pub fn pod_on(snapshot: &Snapshot, node: &str) -> Option<String> {
    let usable = snapshot.pods_on(node).filter(|pod| pod.host_network && pod.is_live() && pod.phase == "Running");
    let best =
        usable.min_by_key(|pod| (pod.head.label("component") != Some("etcd"), pod.head.label("app") != Some(NAME)));
    best.map(|pod| pod.head.name().to_owned())
}

pub async fn open(client: &Client, pod: &str, port: u16) -> Result<impl Stream + use<>, String> {
    let (namespace, name) = pod.split_once('/').unwrap_or_default();
    let forward = Api::<Pod>::namespaced(client.clone(), namespace).portforward(name, &[port]).await;
    let mut forward = forward.map_err(|error| format!("cannot forward port {port}: {}", RequestError::from(error)))?;
    // Its task ends when the stream is dropped.
    forward.take_stream(port).ok_or_else(|| format!("port {port} was not forwarded"))
}

/// A DaemonSet, since it follows the servers by itself and holds up no drain.
pub async fn create_tunnels(client: &Client, image: &str) -> Result<(), String> {
    let is_server = json!({"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"});
    let set: DaemonSet = serde_json::from_value(json!({
        "metadata": {"name": NAME},
        "spec": {
            "selector": {"matchLabels": {"app": NAME}},
            "template": {
                "metadata": {"labels": {"app": NAME}},
                "spec": {
                    "hostNetwork": true,
                    "automountServiceAccountToken": false,
                    "terminationGracePeriodSeconds": 0,
                    "tolerations": [{"operator": "Exists"}],
                    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
                        "nodeSelectorTerms": [{"matchExpressions": [is_server]}],
                    }}},
                    "containers": [{"name": "pause", "image": image, "imagePullPolicy": "IfNotPresent"}],
                },
            },
        },
    }))
    .expect("this is a DaemonSet");
    let (sets, params) = (Api::namespaced(client.clone(), NAMESPACE), PostParams::default());
    match retrying(|| sets.create(&params, &set)).await {
        Err(error) if error.code() != Some(409) => Err(format!("cannot create DaemonSet {NAMESPACE}/{NAME}: {error}")),
        _ => Ok(()),
    }
}

pub fn has_tunnels(snapshot: &Snapshot) -> bool {
    snapshot.rollouts.contains_key(&ObjectId::new("DaemonSet", format!("{NAMESPACE}/{NAME}")))
}

pub async fn remove_tunnels(client: &Client) -> Result<(), String> {
    let (sets, params) = (Api::<DaemonSet>::namespaced(client.clone(), NAMESPACE), DeleteParams::background());
    let deleted = retrying(|| sets.delete_opt(NAME, &params)).await;
    deleted.map(drop).map_err(|error| format!("cannot delete DaemonSet {NAMESPACE}/{NAME}: {error}"))
}
