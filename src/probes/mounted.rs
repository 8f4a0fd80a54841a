//! A Secret or a ConfigMap, as a file and as an environment variable.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::manifests::{IDLE, NAME, SELECTOR, Stored, container, pod, workload};
use crate::{Probe, Toolbox, cluster::random_suffix, model::json::handle};

/// `probe/secret`: a Secret keeps its data, and a new pod reads it from a file and from its environment.
pub fn secret() -> Box<dyn Probe> {
    Box::new(Mounted { is_secret: true, value: random_suffix(), source: Stored::default() })
}

/// `probe/config-map`: the same for a ConfigMap.
pub fn config_map() -> Box<dyn Probe> {
    Box::new(Mounted { is_secret: false, value: random_suffix(), source: Stored::default() })
}

struct Mounted {
    is_secret: bool,
    value: String,
    source: Stored,
}

impl Mounted {
    async fn read_in(&self, tools: &Toolbox, pod: &str) -> Result<()> {
        let read = tools.exec(pod, &["sh", "-c", "cat /mounted/value; echo \" $VALUE\""]).await?;
        ensure!(read.trim() == format!("{0} {0}", self.value), "Pod {pod} reads {read:?}, not {:?} twice", self.value);
        Ok(())
    }
}

#[async_trait]
impl Probe for Mounted {
    fn name(&self) -> &str {
        if self.is_secret { "secret" } else { "config-map" }
    }

    async fn set_up(&mut self, tools: &Toolbox) -> Result<()> {
        let (kind, value, volume, reference) = match self.is_secret {
            true => (
                "Secret",
                BASE64_STANDARD.encode(&self.value),
                json!({"name": NAME, "secret": {"secretName": NAME}}),
                "secretKeyRef",
            ),
            false => {
                ("ConfigMap", self.value.clone(), json!({"name": NAME, "configMap": {"name": NAME}}), "configMapKeyRef")
            }
        };
        let (mut source, mut pod) = (handle("v1", kind, NAME), pod(tools, IDLE));
        source["data"] = json!({"value": value});
        self.source = Stored(tools.apply(source).await?);
        pod["spec"]["volumes"] = json!([volume]);
        container(&mut pod)["volumeMounts"] = json!([{"name": NAME, "mountPath": "/mounted"}]);
        container(&mut pod)["env"] =
            json!([{"name": "VALUE", "valueFrom": {reference: {"name": NAME, "key": "value"}}}]);
        Stored::ready(tools, workload("Deployment", Some(1), pod)).await?;
        self.read_in(tools, &tools.wait_for_pods(SELECTOR, 1).await?[0]).await
    }

    async fn check(&mut self, tools: &Toolbox) -> Result<()> {
        ensure!(self.source.intact(tools).await?["data"] == self.source.0["data"], "its data has changed");
        Ok(())
    }

    async fn finish(&mut self, tools: &Toolbox) -> Result<String> {
        self.check(tools).await?;
        tools.wait_for_pods(SELECTOR, 1).await?;
        self.read_in(tools, &tools.restart(SELECTOR).await?[0]).await?;
        Ok("a new pod reads it".into())
    }
}
