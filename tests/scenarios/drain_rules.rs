//! MachineDrainRules, from their watch to the verdict.

use anyhow::Result;
use capi_harness::{Check, sandbox::Sandbox};
use serde_json::json;

use crate::support::assert_contains;

/// The sandbox ignores a rule's `namespaceSelector`, so it leaves a pod that it should have evicted too.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_pod_may_stay_on_a_leaving_node_only_where_a_rule_selects_its_namespace() -> Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let pods =
        json!([{"selector": {"matchLabels": {"app": "agent"}}, "namespaceSelector": {"matchLabels": {"team": "a"}}}]);
    let rule = json!({
        "apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachineDrainRule", "metadata": {"name": "agents"},
        "spec": {"drain": {"behavior": "Skip"}, "pods": pods},
    });
    sandbox.harness().create(&rule).await?;
    let cluster = crate::cluster(&sandbox, 1, 2).await?;
    let tools = cluster.toolbox().await?;
    let put_on_workers = async |team: &str| {
        tools
            .apply(
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team, "labels": {"team": team}}}),
            )
            .await?;
        let workers: Vec<_> =
            cluster.snapshot().machines.into_values().filter(|machine| !machine.is_server()).collect();
        for worker in &workers {
            let metadata = json!({"namespace": team, "name": worker.node, "labels": {"app": "agent"}});
            let spec = json!({"nodeName": worker.node, "containers": [{"name": "a", "image": "a"}]});
            tools.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await?;
        }
        tools.in_namespace(team).wait_for_pods("app=agent", workers.len()).await
    };

    put_on_workers("a").await?;
    cluster.workers().scale(1).await?;

    put_on_workers("b").await?;
    let error = cluster.workers().scale(0).await.unwrap_err();
    assert_eq!(error.finding().unwrap().check, Check::Drain);
    assert_contains(error.to_string(), "with Pod b/");
    Ok(cluster.delete().await?)
}
