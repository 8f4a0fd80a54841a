//! Kubernetes' workload controllers keep what they have, and still act afterwards.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::manifests::{IDLE, SELECTOR, Stored, object, pod, workload};
use crate::{
    Probe, Toolbox,
    model::{counted, json::has_condition},
};

/// `probe/replica-set`: a ReplicaSet stays the same object, has its pods, and still scales.
pub fn replica_set() -> Box<dyn Probe> {
    Box::new(Controlled { name: "replica-set", kind: "ReplicaSet", stored: Stored::default() })
}

/// `probe/deployment`: a Deployment is not rolled out by the operation, and still rolls out afterwards.
pub fn deployment() -> Box<dyn Probe> {
    Box::new(Controlled { name: "deployment", kind: "Deployment", stored: Stored::default() })
}

/// `probe/daemon-set`: a DaemonSet has a ready pod on every schedulable Node, new ones included.
pub fn daemon_set() -> Box<dyn Probe> {
    Box::new(Controlled { name: "daemon-set", kind: "DaemonSet", stored: Stored::default() })
}

/// `probe/job`: a Job neither fails nor ends during the operation, and completes when it is let.
pub fn job() -> Box<dyn Probe> {
    Box::new(Job(Stored::default()))
}

struct Controlled {
    name: &'static str,
    kind: &'static str,
    stored: Stored,
}

impl Controlled {
    fn manifest(&self, tools: &Toolbox, replicas: usize, script: &str) -> Value {
        workload(self.kind, (self.kind != "DaemonSet").then_some(replicas), pod(tools, script))
    }
}

#[async_trait]
impl Probe for Controlled {
    fn name(&self) -> &str {
        self.name
    }

    async fn set_up(&mut self, tools: &Toolbox) -> Result<()> {
        self.stored = Stored::ready(tools, self.manifest(tools, 1, IDLE)).await?;
        Ok(())
    }

    async fn check(&mut self, tools: &Toolbox) -> Result<()> {
        let revision =
            self.stored.intact(tools).await?["metadata"]["annotations"]["deployment.kubernetes.io/revision"].take();
        ensure!(revision.is_null() || revision == "1", "it has been rolled out, to revision {revision}");
        Ok(())
    }

    async fn finish(&mut self, tools: &Toolbox) -> Result<String> {
        self.check(tools).await?;
        tools.wait_for_workload(&self.stored.0).await?;
        if self.kind != "DaemonSet" {
            Stored::ready(tools, self.manifest(tools, 2, &format!("{IDLE} # anew"))).await?;
            return Ok("it stayed, and took on a new spec".into());
        }
        let pods = tools.list("v1", "Pod", SELECTOR).await?;
        let nodes = tools.cluster().snapshot().nodes.into_values();
        let nodes: Vec<_> = nodes
            .filter(|node| node.is_schedulable() && node.head.label("kubernetes.io/os") == Some("linux"))
            .collect();
        for node in &nodes {
            let is_there = |pod: &Value| pod["spec"]["nodeName"] == node.head.name() && has_condition(pod, "Ready");
            ensure!(pods.iter().any(is_there), "{} has no ready pod of it", node.head.id);
        }
        Ok(format!("it runs on {}", counted(nodes.len(), "Node")))
    }
}

struct Job(Stored);

#[async_trait]
impl Probe for Job {
    fn name(&self) -> &str {
        "job"
    }

    async fn set_up(&mut self, tools: &Toolbox) -> Result<()> {
        let mut pod = pod(tools, "trap 'exit 1' TERM; until [ -e /tmp/done ]; do sleep 1; done");
        pod["spec"]["restartPolicy"] = "Never".into();
        // An eviction is no failure of the Job.
        let policy = json!({"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]});
        self.0 =
            Stored(tools.apply(object("batch/v1", "Job", json!({"template": pod, "podFailurePolicy": policy}))).await?);
        Ok(tools.wait_for_pods(SELECTOR, 1).await.map(drop)?)
    }

    async fn check(&mut self, tools: &Toolbox) -> Result<()> {
        let job = self.0.intact(tools).await?;
        ensure!(!has_condition(&job, "Failed") && !has_condition(&job, "Complete"), "it has ended before it was let");
        Ok(())
    }

    async fn finish(&mut self, tools: &Toolbox) -> Result<String> {
        self.check(tools).await?;
        tools.exec(&tools.wait_for_pods(SELECTOR, 1).await?[0], &["touch", "/tmp/done"]).await?;
        tools.wait_for_workload(&self.0.0).await?;
        Ok("it completed afterwards".into())
    }
}
