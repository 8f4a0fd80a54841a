//! The hosts of Cluster API's Docker provider, which are containers.

use async_trait::async_trait;

use super::{
    Result,
    docker::{docker, published_api},
};
use crate::{Error, Infrastructure, model::Machine};

const CLUSTER_LABEL: &str = "io.x-k8s.kind.cluster";

pub struct DockerHosts;

impl DockerHosts {
    /// `None` for another provider's Machine, and for one that has no container yet.
    async fn container(cluster: &str, machine: &Machine) -> Result<Option<String>> {
        let kind = machine.infrastructure.as_ref().map(|reference| reference.kind.as_str());
        let is_in_memory = machine.provider_id.as_ref().is_some_and(|id| !id.starts_with("docker:"));
        if !matches!(kind, Some("DockerMachine" | "DevMachine")) || is_in_memory {
            return Ok(None);
        }
        let filter = format!("label={CLUSTER_LABEL}={cluster}");
        let names = docker(&["ps", "--all", "--filter", &filter, "--format", "{{.Names}}"]).await?;
        let own = [machine.head.name().to_owned(), format!("{cluster}-{}", machine.head.name())];
        Ok(own.into_iter().find(|own| names.lines().any(|name| name == own)))
    }

    async fn run(cluster: &str, machine: &Machine, script: &str) -> anyhow::Result<()> {
        let skipped = || Error::Skipped(format!("nothing here can reach the host of {}", machine.head.id));
        docker(&["exec", &Self::container(cluster, machine).await?.ok_or_else(skipped)?, "sh", "-ec", script]).await?;
        Ok(())
    }
}

#[async_trait]
impl Infrastructure for DockerHosts {
    async fn logs(&self, cluster: &str, machine: &Machine) -> anyhow::Result<Vec<(String, String)>> {
        let Some(container) = Self::container(cluster, machine).await? else { return Ok(Vec::new()) };
        // Only this one can be had from a container that has stopped.
        let mut logs = vec![("console.log".to_owned(), docker(&["logs", &container]).await?)];
        for (name, units) in [("kubelet", "kubelet"), ("containerd", "containerd"), ("k3s", "k3s*"), ("rke2", "rke2-*")]
        {
            let journal = docker(&["exec", &container, "journalctl", "--quiet", "--no-pager", "--unit", units]).await;
            logs.extend(journal.ok().filter(|text| !text.is_empty()).map(|text| (format!("{name}.log"), text)));
        }
        Ok(logs)
    }

    /// A restarted container may get another address, which no node survives. So every process in it is killed, and
    /// systemd starts them again.
    async fn restart(&self, cluster: &str, machine: &Machine) -> anyhow::Result<()> {
        Self::run(cluster, machine, "kill -s KILL -- -1").await
    }

    async fn set_connected(&self, cluster: &str, machine: &Machine, connected: bool) -> anyhow::Result<()> {
        let verb = if connected { "--delete" } else { "--insert" };
        let drop = |rule| format!("iptables --wait --table mangle {verb} {rule} eth0 --jump DROP");
        Self::run(cluster, machine, &["PREROUTING -i", "POSTROUTING -o"].map(drop).join("; ")).await
    }

    /// On macOS and WSL, containers' addresses are not routable, and only the balancer's published port is.
    async fn other_endpoint(&self, cluster: &str, endpoint: &str) -> Option<String> {
        let (balancer, addresses) =
            (format!("{cluster}-lb"), "{{range .NetworkSettings.Networks}}{{.IPAddress}} {{end}}");
        let addresses = docker(&["container", "inspect", "--format", addresses, &balancer]).await.ok()?;
        addresses.split_whitespace().find(|address| *address == endpoint)?;
        published_api(&balancer).await.ok()
    }
}
