//! What only an infrastructure provider can do with a Machine's host.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::join_all;

use super::{Cluster, Error, Harness};
use crate::{
    model::{Event, Machine, file_name},
    observe::OtherEndpoint,
};

/// For all of one Machine's logs.
const COLLECTION: Duration = Duration::from_secs(30);

/// Reaches the hosts behind Machines. The runner has one for the Docker provider; give it yours with
/// [`Suite::infrastructure`](crate::suite::Suite::infrastructure).
///
/// ```
/// use capi_harness::{Infrastructure, async_trait, model::Machine};
///
/// struct OverSsh;
///
/// #[async_trait]
/// impl Infrastructure for OverSsh {
///     async fn logs(&self, _cluster: &str, machine: &Machine) -> anyhow::Result<Vec<(String, String)>> {
///         let mut ssh = tokio::process::Command::new("ssh");
///         let output = ssh.args([machine.head.name(), "journalctl", "--unit=k3s"]).output().await?;
///         Ok(vec![("k3s.log".into(), String::from_utf8_lossy(&output.stdout).into())])
///     }
/// }
/// ```
#[async_trait]
pub trait Infrastructure: Send + Sync + 'static {
    /// The host's logs, each with a file name. They are collected after a failure, and secrets are removed from them.
    async fn logs(&self, cluster: &str, machine: &Machine) -> anyhow::Result<Vec<(String, String)>>;

    /// Restarts the host. A scenario that needs this is skipped without it.
    async fn restart(&self, _cluster: &str, machine: &Machine) -> anyhow::Result<()> {
        Err(Error::Skipped(format!("nothing here can restart the host of {}", machine.head.id)).into())
    }

    /// Cuts the host off from the network, or connects it again. A scenario that needs this is skipped without it.
    async fn set_connected(&self, _cluster: &str, machine: &Machine, _connected: bool) -> anyhow::Result<()> {
        Err(Error::Skipped(format!("nothing here can cut off the host of {}", machine.head.id)).into())
    }

    /// Another `host:port` that leads to the cluster's API. It is asked for only if `endpoint`, the host in the
    /// cluster's kubeconfig, cannot be reached.
    async fn other_endpoint(&self, _cluster: &str, _endpoint: &str) -> Option<String> {
        None
    }
}

impl Harness {
    pub(super) fn other_endpoint(&self, cluster: &str) -> Option<OtherEndpoint> {
        let (infrastructure, cluster) = (self.infrastructure.clone()?, cluster.to_owned());
        Some(Arc::new(move |endpoint| {
            let (infrastructure, cluster) = (infrastructure.clone(), cluster.clone());
            Box::pin(async move { infrastructure.other_endpoint(&cluster, &endpoint).await })
        }))
    }
}

impl Cluster {
    /// Writes each Machine's logs to `clusters/NAME/machines/MACHINE/` among the artifacts.
    pub(crate) async fn save_machine_logs(&self) {
        let harness = self.harness();
        let (Some(infrastructure), Some(artifacts)) = (&harness.infrastructure, &harness.artifacts) else { return };
        let save = async |machine: &Machine| {
            let folder = artifacts.join("clusters").join(self.name()).join("machines");
            let folder = folder.join(file_name(machine.head.name()));
            for (name, text) in tokio::time::timeout(COLLECTION, infrastructure.logs(self.name(), machine)).await?? {
                std::fs::create_dir_all(&folder)?;
                std::fs::write(folder.join(file_name(&name)), harness.redactor.text(&text).as_bytes())?;
            }
            anyhow::Ok(())
        };
        let machines: Vec<_> = self.snapshot().machines.into_values().collect();
        for (machine, saved) in machines.iter().zip(join_all(machines.iter().map(save)).await) {
            if let Err(error) = saved {
                self.emit(Event::Remark(format!("the logs of {} were not collected: {error:#}", machine.head.id)));
            }
        }
    }
}
