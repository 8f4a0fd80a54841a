//! Docker's command line, and the hosts of Cluster API's Docker provider.

use async_trait::async_trait;
use futures::future::try_join_all;
use tokio::process::Command;

use super::{Result, Setup, SetupError, tool};
use crate::{
    Error, Infrastructure,
    config::{Config, Image},
    model::Machine,
};

const GET_DOCKER: &str = "install it, or choose another management cluster";
/// Where the Docker provider's pod looks for it.
pub const SOCKET: &str = "/var/run/docker.sock";
/// The Docker provider puts its machines on this network, whatever made the management cluster.
#[cfg(feature = "container")]
pub const NETWORK: &str = "kind";
const CLUSTER_LABEL: &str = "io.x-k8s.kind.cluster";

pub async fn docker(arguments: &[&str]) -> Result<String> {
    tool::run(Command::new("docker").args(arguments), GET_DOCKER).await
}

pub async fn require_engine() -> Result<()> {
    let advice = "start it and check that this user may reach it, or choose another management cluster";
    docker(&["version"]).await.map(drop).map_err(|error| SetupError(format!("Docker is not usable; {advice}. {error}")))
}

/// Adds the cure to the one failure that no image can avoid.
pub fn explain(SetupError(error): SetupError) -> SetupError {
    match error.contains("unable to apply caps") {
        true => {
            SetupError(format!("{error}\nthis Docker cannot start a privileged container here; use Docker 26 or newer"))
        }
        false => SetupError(error),
    }
}

pub fn is_provider_in(config: &Config) -> bool {
    config.providers.iter().any(|provider| provider.label == "infrastructure-docker")
}

/// The engine's socket, as the engine itself sees it. On macOS it runs in a virtual machine, at the usual path.
pub fn host_socket() -> String {
    let chosen = std::env::var("DOCKER_HOST").ok().filter(|_| cfg!(target_os = "linux"));
    chosen.as_deref().and_then(|host| host.strip_prefix("unix://")).unwrap_or(SOCKET).to_owned()
}

/// The engine's host, if it is another machine.
pub fn remote_host() -> Option<String> {
    let uri: http::Uri = std::env::var("DOCKER_HOST").ok()?.parse().ok()?;
    uri.host().filter(|_| uri.scheme_str() != Some("unix")).map(str::to_owned)
}

/// The `host:port` at which a container's API server is published.
pub async fn published_api(container: &str) -> Result<String> {
    let bindings = docker(&["port", container, "6443/tcp"]).await?;
    let port = bindings.lines().next().and_then(|binding| binding.rsplit(':').next()).unwrap_or_default();
    Ok(format!("{}:{port}", remote_host().as_deref().unwrap_or("127.0.0.1")))
}

/// The images that Docker has or can pull.
pub async fn available_images(images: &[Image], setup: &Setup) -> Result<Vec<String>> {
    let fetch = async |image: &Image| {
        let found = match docker(&["image", "inspect", "--", &image.name]).await {
            Err(_) => docker(&["pull", "--", &image.name]).await,
            found => found,
        };
        match found {
            Ok(_) => Ok(Some(image.name.clone())),
            Err(error) if image.required => {
                Err(SetupError(format!("the image {} must be loaded, but {error}", image.name)))
            }
            Err(_) => {
                (setup.remark)(format!("the image {} is not available, and is not loaded", image.name));
                Ok(None)
            }
        }
    };
    Ok(try_join_all(images.iter().map(fetch).collect::<Vec<_>>()).await?.into_iter().flatten().collect())
}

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
