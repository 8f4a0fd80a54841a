//! A HorizontalPodAutoscaler.

use anyhow::Result;
use async_trait::async_trait;
use serde_json::{Value, json};

use super::manifests::{IDLE, NAME, SELECTOR, Stored, container, object, pod, workload};
use crate::{Probe, Toolbox, model::json::has_condition};

/// Twenty times a pod's request, and too little to disturb anything else.
const BUSY: &str = "(while :; do :; done) >/dev/null 2>&1 &";

/// `probe/autoscaler`: a HorizontalPodAutoscaler stays, and scales its Deployment afterwards. Where the cluster has
/// pod metrics, load makes it scale. Elsewhere a higher minimum does.
pub fn autoscaler() -> Box<dyn Probe> {
    Box::new(Autoscaler { stored: Stored::default(), has_metrics: false })
}

struct Autoscaler {
    stored: Stored,
    has_metrics: bool,
}

fn manifest(least: usize, most: usize) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME});
    let metric = json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 500}}});
    object(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        json!({"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most, "metrics": [metric]}),
    )
}

#[async_trait]
impl Probe for Autoscaler {
    fn name(&self) -> &str {
        "autoscaler"
    }

    async fn set_up(&mut self, tools: &Toolbox) -> Result<()> {
        self.has_metrics = tools.skip_unless_resource("metrics.k8s.io/v1beta1", "PodMetrics").await.is_ok();
        let mut pod = pod(tools, IDLE);
        container(&mut pod)["resources"] = json!({"requests": {"cpu": "5m"}, "limits": {"cpu": "100m"}});
        Stored::ready(tools, workload("Deployment", None, pod)).await?;
        self.stored = Stored(tools.apply(manifest(1, 1)).await?);
        let condition = if self.has_metrics { "ScalingActive" } else { "AbleToScale" };
        let is_active = |found: Option<&Value>| {
            found.filter(|found| has_condition(found, condition)).map(drop).ok_or_else(|| "that it is not".to_owned())
        };
        Ok(tools.wait_for_object(&self.stored.0, &format!("{condition} to be true"), is_active).await?)
    }

    async fn check(&mut self, tools: &Toolbox) -> Result<()> {
        self.stored.intact(tools).await.map(drop)
    }

    async fn finish(&mut self, tools: &Toolbox) -> Result<String> {
        self.check(tools).await?;
        let pods = tools.wait_for_pods(SELECTOR, 1).await?;
        if self.has_metrics {
            tools.exec(&pods[0], &["sh", "-c", BUSY]).await?;
        }
        tools.apply(manifest(if self.has_metrics { 1 } else { 2 }, 2)).await?;
        tools.wait_for_pods(SELECTOR, 2).await?;
        Ok(if self.has_metrics {
            "it scaled up under load"
        } else {
            "it scaled up to a new minimum; the cluster has no pod metrics"
        }
        .into())
    }
}
