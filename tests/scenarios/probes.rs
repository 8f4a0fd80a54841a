//! How probes are run. `hack/real-nodes.sh` tests those that need containers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::{Result, ensure};
use capi_harness::{Check, Dependents, Error, Probe, Toolbox, async_trait, model::Status, probes, sandbox::Sandbox};
use pretty_assertions::assert_eq;
use serde_json::json;

use crate::{
    cluster,
    support::{assert_contains, result_of},
};

/// Behaves as its name says.
struct Scripted(&'static str, Arc<AtomicBool>);

#[async_trait]
impl Probe for Scripted {
    fn name(&self) -> &str {
        self.0
    }

    fn needs_containers(&self) -> bool {
        false
    }

    fn outage_budget(&self) -> Option<Duration> {
        (self.0 == "blinks").then_some(Duration::from_secs(60))
    }

    async fn set_up(&mut self, tools: &Toolbox) -> Result<()> {
        match self.0 {
            "skips" => tools.cluster().skip_unless_nodes(9)?,
            "has-a-pod" => {
                let worker =
                    tools.cluster().snapshot().machines.into_values().find(|machine| !machine.is_server()).unwrap();
                let spec = json!({"nodeName": worker.node, "containers": [{"name": "a", "image": "a"}]});
                tools.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "labels": {"app": "a"}}, "spec": spec})).await?;
                tools.wait_for_pods("app=a", 1).await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn check(&mut self, _: &Toolbox) -> Result<()> {
        assert!(self.0 != "panics");
        ensure!(self.0 != "stays-down" && !(self.0 == "blinks" && self.1.load(Ordering::Relaxed)), "no reply");
        Ok(())
    }

    async fn finish(&mut self, _: &Toolbox) -> Result<String> {
        Ok("fine".into())
    }
}

async fn namespace_of(tools: &Toolbox, probe: &str) -> Option<Toolbox> {
    let all = tools.list("v1", "Namespace", "capi-harness/run").await.unwrap();
    let own =
        all.iter().filter_map(|namespace| namespace["metadata"]["name"].as_str()).find(|name| name.contains(probe));
    own.map(|name| tools.in_namespace(name))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_probe_that_fails_panics_or_skips_stops_no_other() -> Result<()> {
    let sandbox = Sandbox::start(None).await?;
    let (cluster, is_down) = (cluster(&sandbox, 1, 1).await?, Arc::new(AtomicBool::new(false)));
    let tools = cluster.toolbox().await?;
    let scripted = ["panics", "skips", "stays-down", "blinks", "has-a-pod"]
        .map(|name| Box::new(Scripted(name, is_down.clone())) as Box<dyn Probe>);
    let operation = async {
        let (writes, pods) =
            (namespace_of(&tools, "api-writes").await.unwrap(), namespace_of(&tools, "has-a-pod").await.unwrap());
        writes
            .delete(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "1"}}), Dependents::Cascade)
            .await?;
        for down in [true, false] {
            is_down.store(down, Ordering::Relaxed);
            tokio::time::sleep(Duration::from_millis(2500)).await;
        }
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}});
        let disturb = async {
            let has_surged = |now: &capi_harness::model::Snapshot| match now.servers().count() {
                1 => Err(capi_harness::model::Mismatch::new(&Default::default(), "a second server", "one")),
                _ => Ok(()),
            };
            cluster.wait_for("surged", Duration::from_secs(60), has_surged).await?;
            pods.delete(&pod, Dependents::Cascade).await
        };
        tokio::try_join!(cluster.control_plane().upgrade("v1.32.4").into_future(), disturb)
    };
    let error = cluster
        .while_running(scripted.into_iter().chain([probes::api_writes(), probes::job()]), operation)
        .await
        .unwrap_err();
    assert!(matches!(error.finding().unwrap().check, Check::Probe(_)), "{error}");
    assert!(namespace_of(&tools, "").await.is_none());

    let judgement = cluster.finish().await?;
    for (name, status, words) in [
        ("panics", Status::Unmet, "it panicked"),
        ("skips", Status::Skipped, "9 schedulable Nodes"),
        ("stays-down", Status::Unmet, "more than 2s: no reply"),
        ("blinks", Status::Passed, "fine"),
        ("api-writes", Status::Unmet, "lost, the first of them number 1"),
        ("job", Status::Skipped, "simulated machines"),
        ("pods-undisturbed", Status::Unmet, "saw it gone"),
    ] {
        let result = result_of(&judgement, &Check::Probe(name.into()));
        assert_eq!(result.status, status, "{result:?}");
        assert_contains(&result.detail, words);
    }
    assert_eq!(
        judgement.probe_outages["blinks"].iter().map(|outage| &*outage.reason).collect::<Vec<_>>(),
        ["no reply"]
    );
    assert_eq!(result_of(&judgement, &Check::NodeVersion).status, Status::Passed);

    let twins = cluster.while_running([probes::dns(), probes::dns()], async { Ok(()) }).await;
    assert!(matches!(twins, Err(Error::Input(_))));
    Ok(())
}
