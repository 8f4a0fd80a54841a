//! Disruption budgets and drain timeouts.

use std::time::Duration;

use serde_json::{Value, json};

use super::{inputs::fixed, worker_group};
use crate::{
    Cluster, Dependents, Error, Toolbox,
    model::{Check, GroupKey, Machine, Mismatch, ObjectId, Snapshot, json::handle},
    probes::manifests::{IDLE, NAME, SELECTOR, object, pod},
    suite::{Context, Result},
};

/// A disruption budget holds a deleted worker until it is lifted. With a drain timeout, it holds one for that long
/// and no longer.
pub async fn node_drain(t: Context) -> Result<()> {
    let cluster = t.sized(fixed::<1, 1>)?.create().await?;
    let key = worker_group(&cluster.snapshot())?.key.clone();
    let tools = cluster.toolbox().await?;

    let by_budget = async {
        let (own, budget) = hold_worker(&cluster, &tools, &key, "budget-honoured", t.patience()).await?;
        own.delete(&budget, Dependents::Cascade).await?;
        cluster.settle(t.deadlines.upgrade_workers).await
    };
    cluster.step("drain against a disruption budget", by_budget).await?;

    let by_timeout = async {
        let (snapshot, timeout) = (cluster.snapshot(), t.patience() * 2);
        let group = cluster.group(&snapshot, &key)?;
        cluster.set_fields(group, group.drain_timeout(timeout.as_secs())).await?;
        let has_timeout = |now: &Snapshot| match now.machines_of(&key).find(|machine| !machine.may_leave_pods) {
            Some(machine) => Err(Mismatch::new(&machine.head.id, "a drain timeout", "none")),
            None => Ok(()),
        };
        cluster.wait_for("timeout-passed-on", t.deadlines.workloads, has_timeout).await?;
        cluster.settle(t.deadlines.upgrade_workers).await?;
        cluster.declare_violation(Check::Drain, "a drain timeout takes a worker away with a protected pod on it");
        hold_worker(&cluster, &tools, &key, "timeout-awaited", timeout / 2).await?;
        cluster.settle(t.deadlines.upgrade_workers).await
    };
    cluster.step("drain until a timeout", by_timeout).await?;
    Ok(cluster.delete().await?)
}

/// Deletes a worker that runs a protected pod, and requires both to stay for `period`. Returns the budget.
async fn hold_worker(
    cluster: &Cluster,
    tools: &Toolbox,
    key: &GroupKey,
    check: &str,
    period: Duration,
) -> crate::Result<(Toolbox, Value)> {
    let snapshot = cluster.snapshot();
    let joined = snapshot.machines_of(key).find_map(|machine| Some((machine, machine.node.as_deref()?)));
    let (machine, node) = joined.ok_or_else(|| Error::Skipped("it needs a worker".into()))?;

    let (tools, mut held) = (tools.temporary_namespace("node-drain").await?, pod(tools, IDLE));
    (held["apiVersion"], held["kind"]) = ("v1".into(), "Pod".into());
    (held["metadata"]["name"], held["spec"]["nodeName"]) = (NAME.into(), node.into());
    tools.apply(held).await?;
    tools.wait_for_pods(SELECTOR, 1).await?;
    tools
        .apply(object(
            "policy/v1",
            "PodDisruptionBudget",
            json!({"minAvailable": 1, "selector": {"matchLabels": {"app": NAME}}}),
        ))
        .await?;
    let budget = handle("policy/v1", "PodDisruptionBudget", NAME);
    let counts_it = |found: Option<&Value>| {
        found.filter(|budget| budget["status"]["currentHealthy"] == 1).map(drop).ok_or_else(|| "none".to_owned())
    };
    tools.wait_for_object(&budget, "a healthy pod", counts_it).await?;

    cluster.declare_violation(Check::Unavailability, "the only worker is deleted, to start a drain");
    cluster.expect_gone(key, [machine]);
    cluster.delete_machine(machine).await?;
    let is_cordoned = |now: &Snapshot| match now.nodes.get(node).filter(|node| !node.cordoned) {
        Some(node) => Err(Mismatch::new(&node.head.id, "its drain to begin", "it uncordoned")),
        None => Ok(()),
    };
    cluster.wait_for("drain-begins", cluster.harness().deadlines.workloads, is_cordoned).await?;
    let pod = ObjectId::new("Pod", format!("{}/{NAME}", tools.namespace()));
    cluster.hold(check, period, |now| both_stay(now, machine, &pod)).await?;
    Ok((tools, budget))
}

fn both_stay(now: &Snapshot, machine: &Machine, pod: &ObjectId) -> Result<(), Mismatch> {
    if !now.pods.get(&pod.name).is_some_and(|pod| pod.is_live()) {
        return Err(Mismatch::new(pod, "its disruption budget to keep it", "it removed"));
    }
    match now.machines.get(machine.head.name()).and_then(|machine| now.node_of(machine)) {
        Some(_) => Ok(()),
        None => Err(Mismatch::new(&machine.head.id, format!("it to wait for {pod}"), "it or its Node gone")),
    }
}
