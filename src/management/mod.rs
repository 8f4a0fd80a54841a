//! Management clusters (existing, kind, container and local) behind one interface, and the installation of providers.

mod certificates;
mod components;
#[cfg(feature = "container")]
mod container;
mod docker;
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

pub(crate) use components::Components;
#[cfg(feature = "container")]
pub(crate) use container::{Container, container_kubeconfig, remove_container};
pub(crate) use docker::DockerHosts;
pub(crate) use existing::Existing;
use futures::future::BoxFuture;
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
use tempfile::TempDir;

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
pub(crate) trait Management: Send {
    fn start<'a>(&'a mut self, setup: &'a Setup) -> BoxFuture<'a, Result<Started>>;

    /// Removes what `start` made.
    fn stop(&mut self) -> BoxFuture<'_, Result<()>>;

    /// Leaves the cluster running, and says how to reach it. `None` if it cannot outlive this process.
    fn keep(&mut self) -> Option<String>;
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

#[derive(Clone)]
pub(crate) struct Started {
    pub client: Client,
    pub kubeconfig: PathBuf,
    /// Whether a crash of a provider's controller would be noticed.
    pub follows_logs: bool,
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
