//! A management cluster made with kind.

use async_trait::async_trait;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use super::{Management, Result, Setup, Started, connect, docker, private_folder, tool, write};
use crate::config::{Config, Image, Variables};

const GET_KIND: &str = "install it from https://kind.sigs.k8s.io, or choose another management cluster";
pub struct Kind {
    name: String,
    node_image: Option<String>,
    images: Vec<Image>,
    ip_family: String,
    needs_docker_socket: bool,
    /// There from the moment that a cluster may exist.
    work: Option<TempDir>,
}

impl Kind {
    pub fn new(config: &Config, variables: &Variables, run: &str) -> Self {
        let by_version =
            variables.non_empty("KUBERNETES_VERSION_MANAGEMENT").map(|version| format!("kindest/node:{version}"));
        Self {
            name: Self::name(config, run),
            node_image: config.settings.management_image.clone().or(by_version),
            images: config.images.clone(),
            ip_family: variables.non_empty("IP_FAMILY").unwrap_or("IPv4").to_lowercase(),
            needs_docker_socket: docker::is_provider_in(config),
            work: None,
        }
    }

    /// With the run's id, two runs on one machine do not collide.
    pub fn name(config: &Config, run: &str) -> String {
        format!("{}-{run}", config.management_cluster_name.as_deref().unwrap_or("capi-harness"))
    }

    /// kind never sees the user's own kubeconfig.
    async fn kind(&self, arguments: &[&str]) -> Result<String> {
        let kubeconfig = self.work.as_ref().map(|work| work.path().join("kubeconfig")).unwrap_or_default();
        tool::run(
            Command::new("kind").args(arguments).args(["--name", &self.name]).env("KUBECONFIG", kubeconfig),
            GET_KIND,
        )
        .await
    }

    async fn create(&mut self) -> Result<std::path::PathBuf> {
        let socket = json!({"hostPath": docker::host_socket(), "containerPath": docker::SOCKET});
        let mounts: Vec<_> = self.needs_docker_socket.then_some(socket).into_iter().collect();
        let cluster = json!({
            "apiVersion": "kind.x-k8s.io/v1alpha4",
            "kind": "Cluster",
            "networking": {"ipFamily": self.ip_family},
            "nodes": [{"role": "control-plane", "image": self.node_image, "extraMounts": mounts}],
        });
        let folder = self.work.insert(private_folder()?).path().to_owned();
        let config = write(folder.join("kind.json"), &cluster.to_string())?;
        self.kind(&["create", "cluster", "--config", &config.to_string_lossy()]).await?;
        Ok(folder.join("kubeconfig"))
    }
}

#[async_trait]
impl Management for Kind {
    async fn start(&mut self, setup: &Setup) -> Result<Started> {
        tool::run(Command::new("kind").arg("version"), GET_KIND).await?;

        let images = docker::available_images(&self.images, setup).await?;
        (setup.remark)(format!("creating the kind cluster {}", self.name));
        let kubeconfig = self.create().await.map_err(docker::explain)?;
        if !images.is_empty() {
            let names = images.iter().map(String::as_str);
            self.kind(&["load", "docker-image"].into_iter().chain(names).collect::<Vec<_>>()).await?;
        }
        let client = connect(&kubeconfig, None).await?;
        Started::with_providers(client, kubeconfig, setup).await
    }

    async fn stop(&mut self) -> Result<()> {
        if self.work.is_some() {
            self.kind(&["delete", "cluster"]).await?;
        }
        self.work = None;
        Ok(())
    }

    async fn keep(&mut self) -> Option<String> {
        let name = self.work.as_ref().and(Some(&self.name))?;
        Some(format!(
            "reach it with `kind get kubeconfig --name {name}`, and remove it with `kind delete cluster --name {name}`"
        ))
    }
}
