//! What a pod needs of its Node: AppArmor, and an extended resource.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::manifests::{IDLE, NAME, SELECTOR, Stored, container, pod, skip, workload};
use crate::{
    Dependents, Probe, Toolbox,
    model::json::{handle, text},
};

/// `probe/app-armor`: a pod is confined by the runtime's default profile, before and after. It is skipped where the
/// kubelet refuses such a pod.
pub fn app_armor() -> Box<dyn Probe> {
    Box::new(AppArmor(Stored::default()))
}

/// `probe/extended-resource`: a pod holds one unit of a resource such as a GPU, and a new pod gets it afterwards. The
/// resource is the variable `PROBE_EXTENDED_RESOURCE`, or else the first that a Node offers.
pub fn extended_resource() -> Box<dyn Probe> {
    Box::new(Extended { resource: String::new(), stored: Stored::default() })
}

struct AppArmor(Stored);

fn require_confined(label: &str) -> Result<String> {
    ensure!(label.contains("(enforce)"), "its pod runs as {:?}, under no enforced profile", label.trim());
    Ok(label.trim().to_owned())
}

#[async_trait]
impl Probe for AppArmor {
    fn name(&self) -> &str {
        "app-armor"
    }

    async fn set_up(&mut self, tools: &Toolbox) -> Result<()> {
        let mut template = pod(tools, IDLE);
        template["spec"]["securityContext"]["appArmorProfile"] = json!({"type": "RuntimeDefault"});
        // A bare pod first, since a controller would answer each refusal with another pod.
        let mut trial = handle("v1", "Pod", NAME);
        trial["spec"] = template["spec"].clone();
        let admitted =
            |found: Option<&Value>| match found.map(|pod| (text(pod, "/status/phase"), text(pod, "/status/reason"))) {
                Some((_, "AppArmor")) => Ok(false),
                Some(("Running", _)) => Ok(true),
                other => Err(format!("phase {}", other.unwrap_or_default().0)),
            };
        if !tools.wait_for_object(&tools.apply(trial.clone()).await?, "it to run", admitted).await? {
            return skip("the Nodes have no AppArmor");
        }
        tools.delete(&trial, Dependents::Cascade).await?;
        self.0 = Stored::ready(tools, workload("Deployment", Some(1), template)).await?;
        let pods = tools.wait_for_pods(SELECTOR, 1).await?;
        require_confined(&tools.exec(&pods[0], &["cat", "/proc/1/attr/current"]).await?).map(drop)
    }

    async fn check(&mut self, tools: &Toolbox) -> Result<()> {
        self.0.intact(tools).await.map(drop)
    }

    async fn finish(&mut self, tools: &Toolbox) -> Result<String> {
        tools.wait_for_pods(SELECTOR, 1).await?;
        require_confined(&tools.exec(&tools.restart(SELECTOR).await?[0], &["cat", "/proc/1/attr/current"]).await?)
    }
}

struct Extended {
    resource: String,
    stored: Stored,
}

/// Each extended resource that a Node has at least one of. Kubernetes' own have no domain, or its own.
async fn offered(tools: &Toolbox) -> Result<Vec<String>> {
    let nodes = tools.list("v1", "Node", "").await?;
    let all = nodes.iter().filter_map(|node| node["status"]["allocatable"].as_object()).flatten();
    let extended = all.filter(|(name, count)| name.contains('/') && !name.contains("kubernetes.io/") && *count != "0");
    Ok(extended.map(|(name, _)| name.clone()).collect())
}

#[async_trait]
impl Probe for Extended {
    fn name(&self) -> &str {
        "extended-resource"
    }

    async fn set_up(&mut self, tools: &Toolbox) -> Result<()> {
        let named = tools.variable("PROBE_EXTENDED_RESOURCE").map(str::to_owned);
        let Some(resource) = named.or(offered(tools).await?.into_iter().next()) else {
            return skip("no Node offers an extended resource");
        };
        let mut pod = pod(tools, IDLE);
        container(&mut pod)["resources"] = json!({"limits": {&resource: 1}});
        // Such Nodes are usually tainted with the resource's name.
        pod["spec"]["tolerations"] = json!([{"key": resource, "operator": "Exists"}]);
        (self.resource, self.stored) = (resource, Stored::ready(tools, workload("Deployment", Some(1), pod)).await?);
        Ok(())
    }

    async fn check(&mut self, tools: &Toolbox) -> Result<()> {
        self.stored.intact(tools).await.map(drop)
    }

    async fn finish(&mut self, tools: &Toolbox) -> Result<String> {
        tools.wait_for_pods(SELECTOR, 1).await?;
        tools.restart(SELECTOR).await?;
        Ok(format!("a new pod got {}", self.resource))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_enforced_profile_confines() {
        assert!(require_confined("cri-containerd.apparmor.d (enforce)\n").is_ok());
        for label in ["unconfined\n", "cri-containerd.apparmor.d (complain)\n", ""] {
            assert!(require_confined(label).unwrap_err().to_string().contains("no enforced profile"));
        }
    }
}
