//! MachineHealthChecks.

use serde_json::{Value, json};

use super::{inputs::fixed, stays, worker_group};
use crate::{
    Cluster, Error,
    model::{CLUSTER_NAME_LABEL, GroupKey, Machine, Mismatch, Snapshot},
    suite::{Context, Result},
};

/// A Node condition that no kubelet sets, so the Node itself stays well.
const CONDITION: &str = "HarnessHealthy";

/// Two unhealthy workers are over a health check's limit of one, and stay. Once one has recovered, the other is
/// replaced. Then an unhealthy server is replaced.
pub async fn remediation(t: Context) -> Result<()> {
    let cluster = t.sized(fixed::<3, 2>)?.create().await?;
    let before = cluster.snapshot();
    let group = worker_group(&before)?;
    let (workers, server) = (before.machines_of(&group.key).collect::<Vec<_>>(), before.servers().next());
    let (&[sick, recovering], Some(server)) = (&workers[..], server.filter(|server| server.node.is_some())) else {
        return Err(Error::Skipped("it needs two workers, and servers that are Nodes".into()).into());
    };

    let over_the_limit = async {
        // Before there is a health check, which would otherwise act on the first alone.
        set_health(&cluster, sick, false).await?;
        set_health(&cluster, recovering, false).await?;
        t.create(&health_check(&cluster, "workers", ("cluster.x-k8s.io/deployment-name", group.head.name()))).await?;
        let is_noticed = |now: &Snapshot, machine: &Machine| match now.machines.get(machine.head.name()) {
            Some(now) if !now.is_condemned() => {
                Err(Mismatch::new(&now.head.id, "the health check to find it unhealthy", "no such condition"))
            }
            _ => Ok(()),
        };
        cluster
            .wait_for("unhealthy-noticed", t.deadlines.workloads, |now| {
                is_noticed(now, sick).and(is_noticed(now, recovering))
            })
            .await?;
        cluster.hold("remediation-limit", t.patience(), |now| stays(now, sick).and(stays(now, recovering))).await
    };
    cluster.step("exceed the health check's limit", over_the_limit).await?;

    let worker = async {
        cluster.expect_gone(&group.key, [sick]);
        set_health(&cluster, recovering, true).await?;
        cluster.settle(t.deadlines.upgrade_workers).await
    };
    cluster.step("remediate a worker", cluster.replacing(1, worker)).await?;

    let servers = async {
        cluster.expect_gone(&GroupKey::ControlPlane, [server]);
        let role = "cluster.x-k8s.io/control-plane";
        t.create(&health_check(&cluster, "servers", (role, server.head.label(role).unwrap_or_default()))).await?;
        set_health(&cluster, server, false).await?;
        cluster.settle(t.deadlines.upgrade_control_plane).await
    };
    cluster.step("remediate a server", cluster.replacing(1, servers)).await?;
    Ok(cluster.delete().await?)
}

fn health_check(cluster: &Cluster, suffix: &str, (label, value): (&str, &str)) -> Value {
    let api_version = &cluster.observer().target.api_version;
    // A slow machine must not be taken for a sick one, so the wait for a Node is switched off.
    let mut spec = if api_version.ends_with("/v1beta1") {
        let conditions = json!([{"type": CONDITION, "status": "False", "timeout": "1s"}]);
        json!({"unhealthyConditions": conditions, "nodeStartupTimeout": "0s", "maxUnhealthy": 1})
    } else {
        let conditions = json!([{"type": CONDITION, "status": "False", "timeoutSeconds": 1}]);
        json!({
            "checks": {"unhealthyNodeConditions": conditions, "nodeStartupTimeoutSeconds": 0},
            "remediation": {"triggerIf": {"unhealthyLessThanOrEqualTo": 1}},
        })
    };
    spec["clusterName"] = cluster.name().into();
    spec["selector"] = json!({"matchLabels": {CLUSTER_NAME_LABEL: cluster.name(), label: value}});
    let metadata = json!({"name": format!("{}-{suffix}", cluster.name())});
    json!({"apiVersion": api_version, "kind": "MachineHealthCheck", "metadata": metadata, "spec": spec})
}

async fn set_health(cluster: &Cluster, machine: &Machine, is_healthy: bool) -> crate::Result<()> {
    cluster.toolbox().await?.set_condition(machine.node.as_deref().unwrap_or_default(), CONDITION, is_healthy).await
}
