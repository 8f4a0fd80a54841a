//! The toolbox, as far as it needs no container.

use std::time::Duration;

use anyhow::Result;
use capi_harness::{
    Dependents, Error, Fleet,
    model::{EtcdReading, Mismatch, ObjectId, Snapshot},
    sandbox::Sandbox,
};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::{cluster, support::assert_contains};

const SOON: Duration = Duration::from_secs(3);

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec})
}

fn web(kind: &str, image: &str) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{"name": "web", "image": image}]}});
    object("apps/v1", kind, json!({"selector": {"matchLabels": {"app": "web"}}, "template": template}))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn waits_drains_and_deletions_say_what_blocks_them() -> Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let cluster = cluster(&sandbox, 1, 1).await?;
    let tools = cluster.toolbox().await?.temporary_namespace("shop").await?;
    let hasty = tools.within(SOON);
    let failure = |error: Error| error.to_string();

    tools.wait_for_workload(&tools.apply(web("Deployment", "a")).await?).await?;
    assert_contains(
        failure(hasty.wait_for_pods("app=web", 2).await.unwrap_err()),
        "expected 2 ready pods, saw 1, after 3s",
    );
    assert_contains(
        failure(hasty.wait_for_endpoints("web", 1).await.unwrap_err()),
        "Service web: expected 1 ready endpoint, saw 0",
    );
    assert_contains(
        failure(hasty.wait_for_volume("web").await.unwrap_err()),
        "expected it to be bound, saw no such object",
    );
    let first = tools.wait_for_pods("app=web", 1).await?;
    let pod = tools.restart("app=web").await?.remove(0);
    assert_ne!(pod, first[0]);
    assert_contains(failure(tools.restart("app=none").await.unwrap_err()), "must choose pods");

    let node = tools.get("v1", "Pod", &pod).await?["spec"]["nodeName"].as_str().unwrap().to_owned();
    tools.taint(&node, "a", "NoSchedule").await?;
    tools.taint(&node, "b", "PreferNoSchedule").await?;
    assert_contains(failure(hasty.wait_for_schedulable_nodes(3).await.unwrap_err()), "saw 1");
    tools.untaint(&node, "a").await?;
    assert_eq!(
        tools.get("v1", "Node", &node).await?["spec"]["taints"],
        json!([{"key": "b", "effect": "PreferNoSchedule"}])
    );
    assert_eq!(tools.wait_for_schedulable_nodes(2).await?.len(), 2);

    let budget = object(
        "policy/v1",
        "PodDisruptionBudget",
        json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}),
    );
    tools.apply(budget.clone()).await?;
    let refused = failure(hasty.drain(&node).await.unwrap_err());
    assert!(refused.contains(&pod) && refused.contains("disruption budget"), "{refused}");
    tools.delete(&budget, Dependents::Cascade).await?;
    tools.drain(&node).await?;
    assert_ne!(tools.wait_for_pods("app=web", 1).await?[0], pod);

    tools.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "held", "finalizers": ["shop.test/hold"]}})).await?;
    let held = failure(tools.within(Duration::from_secs(15)).delete_namespace().await.unwrap_err());
    assert!(held.contains("configmaps") && held.contains("shop.test/hold"), "{held}");
    assert_contains(
        failure(tools.in_namespace("default").delete_namespace().await.unwrap_err()),
        "not a temporary one",
    );

    let met = [
        cluster.skip_unless_provider(&["SandboxCluster"]),
        cluster.skip_unless_version("v1.31.4"),
        cluster.skip_unless_zones(1),
    ];
    met.into_iter().chain([tools.skip_unless_resource("apps/v1", "Deployment").await]).collect::<Result<(), _>>()?;
    let unmet = [
        cluster.skip_unless_provider(&["AWSCluster"]),
        cluster.skip_unless_version("v1.32.0"),
        cluster.skip_unless_zones(2),
    ];
    assert!(
        unmet
            .into_iter()
            .chain([tools.skip_unless_resource("shop.test/v1", "Cart").await])
            .all(|skip| matches!(skip, Err(Error::Skipped(_))))
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_fleet_applies_updates_and_deletes_and_a_cut_ends_on_drop() -> Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let (first, second) = tokio::try_join!(cluster(&sandbox, 3, 0), cluster(&sandbox, 1, 0))?;
    let (fleet, all) = (Fleet::of(&[&first, &second]).await?, [first.toolbox().await?, second.toolbox().await?]);
    for (image, dependents, left) in [("a", Dependents::Cascade, 0), ("b", Dependents::Orphan, 1)] {
        fleet.apply(&web("Deployment", "old")).await?;
        fleet.apply(&web("Deployment", image)).await?;
        for tools in &all {
            tools.wait_for_workload(&web("Deployment", image)).await?;
            let pod = tools.get("v1", "Pod", &tools.wait_for_pods("app=web", 1).await?[0]).await?;
            assert_eq!(pod["spec"]["containers"][0]["image"], image);
        }
        fleet.delete(&web("Deployment", image), dependents).await?;
        for tools in &all {
            assert_eq!(
                (tools.list("apps/v1", "Deployment", "").await?.len(), tools.list("v1", "Pod", "app=web").await?.len()),
                (0, left)
            );
        }
    }

    let silent = |wanted: usize| {
        move |now: &Snapshot| match &now.etcd {
            Some(EtcdReading::Members(members))
                if members.iter().filter(|member| member.problem.is_some()).count() == wanted =>
            {
                Ok(())
            }
            other => Err(Mismatch::new(&ObjectId::new("etcd", "members"), wanted, format!("{other:?}"))),
        }
    };
    let cut_off = all[0].cut_off(&first.snapshot().nodes.into_keys().next().unwrap()).await?;
    first.wait_for("cut", Duration::from_secs(20), silent(1)).await?;
    drop(cut_off);
    Ok(first.wait_for("whole", Duration::from_secs(20), silent(0)).await?)
}
