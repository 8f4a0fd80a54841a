//! Management clusters (existing, kind, container and local) behind one interface, and the installation of providers.

mod certificates;
mod components;
#[cfg(feature = "container")]
mod container;
mod docker;
mod docker_hosts;
pub(crate) mod download;
mod existing;
pub(crate) mod install;
mod kind;
#[cfg(feature = "local")]
mod local;
mod logs;
mod pki;
mod pod_logs;
mod sources;
pub(crate) mod tool;

use std::{
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use async_trait::async_trait;
pub(crate) use components::Components;
#[cfg(feature = "container")]
pub(crate) use container::{Container, container_kubeconfig, remove_container};
pub(crate) use docker_hosts::DockerHosts;
pub(crate) use existing::Existing;
pub(crate) use kind::Kind;
use kube::{
    Client,
    config::{KubeConfigOptions, Kubeconfig},
};
#[cfg(feature = "local")]
pub use local::ApiServer;
#[cfg(feature = "local")]
pub(crate) use local::{Binaries, Local, kubeconfig};
pub(crate) use logs::Logs;
pub(crate) use pki::Authority;
#[cfg(feature = "sandbox")]
pub(crate) use pki::Identity;
pub(crate) use sources::{RELEASE_CHANNELS, kubernetes_release};
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;

use crate::{config::CertManager, model::with_causes, observe::client_for};

/// A management cluster or a provider could not be set up.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(crate) String);

pub(crate) type Result<T, E = SetupError> = std::result::Result<T, E>;

/// Says what was being done when an error happened.
pub(crate) trait Doing<T> {
    fn doing(self, action: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error> Doing<T> for Result<T, E> {
    fn doing(self, action: impl std::fmt::Display) -> Result<T> {
        self.map_err(|error| SetupError(format!("cannot {action}: {}", with_causes(&error))))
    }
}

/// A management cluster with its providers. It is made inert, so that `stop` can follow any part of `start`.
#[async_trait]
pub(crate) trait Management: Send {
    async fn start(&mut self, setup: &Setup) -> Result<Started>;

    /// Removes what `start` made.
    async fn stop(&mut self) -> Result<()>;

    /// Leaves the cluster running, and says how to reach it. `None` if it was never made, or cannot outlive this process.
    async fn keep(&mut self) -> Option<String>;
}

/// What every management cluster is given.
pub(crate) struct Setup {
    pub providers: Vec<Components>,
    pub cert_manager: CertManager,
    pub deadline: Duration,
    pub logs: Logs,
    pub run: String,
    pub remark: Box<dyn Fn(String) + Send + Sync>,
}

pub(crate) struct Started {
    pub client: Client,
    pub kubeconfig: PathBuf,
    pub logs: Followed,
}

/// Where the providers' logs are followed, so that a controller's crash is noticed.
pub(crate) enum Followed {
    Not,
    InProcesses,
    InPods { _following: AbortOnDropHandle<()> },
}

impl Started {
    /// Installs the providers into a cluster that was made for this run.
    async fn with_providers(client: Client, kubeconfig: PathBuf, setup: &Setup) -> Result<Self> {
        let logs = Followed::InPods { _following: pod_logs::follow(client.clone(), setup.logs.clone(), false) };
        install::Installer::new(&client, setup.deadline).providers(setup).await?;
        Ok(Self { client, kubeconfig, logs })
    }
}

/// Asks an API server whether it is ready.
async fn readyz(client: &Client) -> kube::Result<String> {
    client.request_text(http::Request::get("/readyz").body(Vec::new()).expect("this is a request")).await
}

/// A folder for keys and kubeconfigs, which only its owner can read.
pub(crate) fn private_folder() -> Result<TempDir> {
    let owner_only = std::fs::Permissions::from_mode(0o700);
    tempfile::Builder::new().prefix("capi-harness-").permissions(owner_only).tempdir().doing("make a working folder")
}

pub(crate) fn write(path: PathBuf, text: &str) -> Result<PathBuf> {
    std::fs::write(&path, text).doing(format_args!("write {}", path.display()))?;
    Ok(path)
}

/// A client for exactly this file and context, whatever the environment says.
pub(crate) async fn connect(kubeconfig: &Path, context: Option<&str>) -> Result<Client> {
    let action = format!("use the kubeconfig {}", kubeconfig.display());
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..KubeConfigOptions::default() };
    let config = kube::Config::from_custom_kubeconfig(read_kubeconfig(kubeconfig)?, &options).await;
    client_for(config.doing(&action)?).doing(&action)
}

fn read_kubeconfig(path: &Path) -> Result<Kubeconfig> {
    Kubeconfig::read_from(path).map_err(|error| match error {
        // The parser's own message would quote the credentials.
        kube::config::KubeconfigError::Parse(_) => SetupError(format!("{} is not a kubeconfig", path.display())),
        other => SetupError(with_causes(&other)),
    })
}
