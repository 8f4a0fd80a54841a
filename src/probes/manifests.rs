//! The objects that probes share, and the record of one that must stay.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use crate::{
    Error, Toolbox,
    model::json::{handle, id_of, text},
};

const IMAGE: &str = "busybox:1.37.0";
/// Names each probe's one workload, and whatever goes with it.
pub const NAME: &str = "probe";
pub const SELECTOR: &str = "app=probe";
/// As process 1, a shell ignores SIGTERM unless it traps it.
pub const IDLE: &str = "trap exit TERM; sleep 2147483647 & wait";

/// A pod that runs this script, and passes the `restricted` Pod Security Standard.
pub fn pod(tools: &Toolbox, script: &str) -> Value {
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": NAME}}});
    let on_worker =
        json!({"matchExpressions": [{"key": "node-role.kubernetes.io/control-plane", "operator": "DoesNotExist"}]});
    json!({
        "metadata": {"labels": {"app": NAME}},
        "spec": {
            "automountServiceAccountToken": false,
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "affinity": {
                "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": apart}]},
                "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": on_worker}]},
            },
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "fsGroup": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": NAME,
                "image": tools.variable("PROBE_IMAGE").unwrap_or(IMAGE),
                "imagePullPolicy": "IfNotPresent",
                "command": ["sh", "-c", script],
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}

pub fn container(pod: &mut Value) -> &mut Value {
    &mut pod["spec"]["containers"][0]
}

/// `replicas` is `None` for a DaemonSet, and where an autoscaler sets it.
pub fn workload(kind: &str, replicas: Option<usize>, pod: Value) -> Value {
    let mut workload = handle("apps/v1", kind, NAME);
    workload["spec"] = json!({"selector": {"matchLabels": {"app": NAME}}, "template": pod});
    if let Some(replicas) = replicas {
        workload["spec"]["replicas"] = replicas.into();
    }
    workload
}

pub fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    let mut object = handle(api_version, kind, NAME);
    object["spec"] = spec;
    object
}

/// Lets drains take one pod at a time. With a single Node, that could hold up a drain for ever.
pub async fn protect(tools: &Toolbox) -> Result<()> {
    if tools.cluster().skip_unless_nodes(2).is_ok() {
        let budget = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": NAME}}, "unhealthyPodEvictionPolicy": "AlwaysAllow"});
        tools.apply(object("policy/v1", "PodDisruptionBudget", budget)).await?;
    }
    Ok(())
}

pub fn skip<T>(reason: impl Into<String>) -> Result<T> {
    bail!(Error::Skipped(reason.into()))
}

/// An object as it was stored at set-up.
#[derive(Default)]
pub struct Stored(pub Value);

impl Stored {
    /// Creates a workload, and waits until it is ready.
    pub async fn ready(tools: &Toolbox, workload: Value) -> Result<Self> {
        let stored = tools.apply(workload).await?;
        tools.wait_for_workload(&stored).await?;
        Ok(Self(stored))
    }

    /// The object now, if it is still the same one.
    pub async fn intact(&self, tools: &Toolbox) -> Result<Value> {
        let id = id_of(&self.0);
        let now = tools.get(text(&self.0, "/apiVersion"), &id.kind, &id.name).await?;
        ensure!(now["metadata"]["uid"] == self.0["metadata"]["uid"], "{id} has been created anew");
        ensure!(now["metadata"]["deletionTimestamp"].is_null(), "{id} is being deleted");
        Ok(now)
    }
}
