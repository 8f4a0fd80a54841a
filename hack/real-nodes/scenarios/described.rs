//! Describes a one-node cluster to the management cluster as a provider would, and judges one check at a time.

use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use capi_harness::{
    Check, Cluster, Deadlines, Harness,
    suite::{Context, Result},
};
use kube::{
    Api, Resource,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    core::GroupVersionKind,
};
use serde_json::{Value, json};

/// A container that is removed when this is dropped.
pub struct Node(pub String);

impl Drop for Node {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["rm", "--force", "--volumes", &self.0]).output();
    }
}

impl Node {
    pub async fn sh(&self, script: &str) -> Result<String> {
        run(&["docker", "exec", &self.0, "bash", "-ec", script]).await
    }
}

pub async fn run(command: &[&str]) -> Result<String> {
    let output = tokio::process::Command::new(command[0]).args(&command[1..]).output().await?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

pub fn variable<'a>(t: &'a Context, name: &str) -> Result<&'a str> {
    t.variable(name).with_context(|| format!("{name} is not set; run hack/real-nodes.sh"))
}

/// A cluster that bears its Node's name.
pub struct Described<'a> {
    pub t: &'a Context,
    pub name: &'a str,
}

impl Described<'_> {
    /// Its status always says that all is done, so only what really runs can fail a check.
    pub async fn claim(&self, api_version: &str, kind: &str, spec: Value) -> Result<()> {
        let (name, core) = (self.name, "cluster.x-k8s.io/v1beta2");
        let plane = json!({"apiGroup": "controlplane.cluster.x-k8s.io", "kind": kind, "name": name});
        let status = json!({"initialization": {"infrastructureProvisioned": true}});
        self.apply(core, "Cluster", name, json!({"spec": {"controlPlaneRef": plane}, "status": status})).await?;
        let host = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "Host", "name": name});
        let machine =
            json!({"clusterName": name, "version": spec["version"], "bootstrap": {}, "infrastructureRef": host});
        let status = json!({"phase": "Running", "nodeRef": {"name": name}});
        self.apply(core, "Machine", name, json!({"spec": machine, "status": status})).await?;
        let status = json!({"replicas": 1, "readyReplicas": 1});
        self.apply(api_version, kind, name, json!({"spec": spec, "status": status})).await
    }

    pub async fn secret(&self, purpose: &str, data: Value) -> Result<()> {
        self.apply("v1", "Secret", &format!("{}-{purpose}", self.name), json!({"stringData": data})).await
    }

    async fn apply(&self, api_version: &str, kind: &str, name: &str, mut object: Value) -> Result<()> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api = Api::<DynamicObject>::namespaced_with(self.t.client().clone(), self.t.namespace_name(), &resource);
        let labels = json!({"cluster.x-k8s.io/cluster-name": self.name, "cluster.x-k8s.io/control-plane": ""});
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        object["metadata"] = json!({"name": name, "labels": labels});
        if kind != "Cluster" {
            // So that it goes with the Cluster, although no controller runs.
            let clusters = Api::<capi_harness::api::v1beta2::Cluster>::namespaced(
                self.t.client().clone(),
                self.t.namespace_name(),
            );
            object["metadata"]["ownerReferences"] = json!([clusters.get(self.name).await?.owner_ref(&())]);
        }
        let (params, patch) = (PatchParams::apply("real-nodes").force(), Patch::Apply(&object));
        api.patch(name, &params, &patch).await?;
        if object.get("status").is_some() {
            api.patch_status(name, &params, &patch).await?;
        }
        Ok(())
    }

    /// Starts judging with every other check waived.
    pub async fn judge(&self, check: Check, seconds: u64) -> Result<Judged> {
        let harness = Harness::new(self.t.client().clone()).namespace(self.t.namespace_name());
        let others = Check::ALL.iter().filter(|other| **other != check).cloned();
        let harness = others.fold(harness, Harness::skip_check).deadlines(Deadlines::all(Duration::from_secs(seconds)));
        let cluster = harness.discover(self.name).await?;
        Ok(Judged { cluster, check })
    }

    pub async fn met(&self, check: Check, evidence: &str) -> Result<()> {
        let Judged { cluster, check } = self.judge(check, 240).await?;
        cluster.wait_until_ready().await?;
        let judgement = cluster.finish().await?;
        let result = judgement.checks.iter().find(|result| result.check == check).context("it was not judged")?;
        ensure!(result.detail.starts_with(evidence), "{check} was met on {:?}, not {evidence:?}", result.detail);
        eprintln!("met      {check}: {}", result.detail);
        Ok(())
    }
}

pub struct Judged {
    pub cluster: Cluster,
    check: Check,
}

impl Judged {
    /// The check must stay unmet, and come to name one of these causes.
    pub async fn not_met(self, causes: &[&str]) -> Result<()> {
        for _ in 0..20 {
            let Err(error) = self.cluster.wait_until_ready().await else { bail!("{} passed wrongly", self.check) };
            let finding =
                error.finding().filter(|finding| finding.check == self.check).with_context(|| error.to_string())?;
            if causes.iter().any(|cause| finding.seen.contains(cause)) {
                eprintln!("not met  {finding}");
                return Ok(self.cluster.finish().await.map(drop)?);
            }
        }
        bail!("{} never named any of {causes:?}: {:?}", self.check, self.cluster.wait_until_ready().await)
    }
}
