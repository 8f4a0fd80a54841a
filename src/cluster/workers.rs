//! Operations on a cluster's MachineDeployments.

use super::{Cluster, Error, Result, Upgrade, patch::Change, upgrade::Subject};
use crate::model::{Group, GroupKey, Snapshot};

/// A cluster's MachineDeployments, or one of them. Get it from [`Cluster::workers`].
#[derive(Clone)]
pub struct Workers {
    cluster: Cluster,
    only: Option<String>,
}

impl Workers {
    pub(super) fn all(cluster: Cluster) -> Self {
        Self { cluster, only: None }
    }

    /// Only the MachineDeployment with this name, or with this name in the Cluster's topology.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { only: Some(name.into()), ..self }
    }

    /// Sets the number of Machines in each, and waits until the cluster has reached its spec.
    pub async fn scale(&self, replicas: usize) -> Result<()> {
        let (cluster, change) = (&self.cluster, Change { replicas: Some(replicas), ..Change::default() });
        let scale = async {
            let snapshot = cluster.observed().await?;
            for group in chosen(cluster, &snapshot, self.only.as_deref())? {
                cluster.patch(&snapshot, group, &change).await?;
            }
            cluster.settle(cluster.harness().deadlines.scale_workers).await
        };
        cluster.step(format!("scale the workers to {replicas}"), scale).await
    }

    /// Forces a rollout, and waits until every Machine has been replaced, once.
pub async fn roll_out(&self) -> Result<()> { self.cluster.roll_out(Subject::Workers(self.only.clone())).await }

/// Describes an upgrade to this Kubernetes version. Await it to run it.
    pub fn upgrade(&self, version: impl Into<String>) -> Upgrade {
        Upgrade::new(self.cluster.clone(), Subject::Workers(self.only.clone()), version.into())
    }
}

/// Never none, since an operation on nothing would pass.
pub fn chosen<'a>(cluster: &Cluster, snapshot: &'a Snapshot, only: Option<&str>) -> Result<Vec<&'a Group>> {
    let topology = snapshot.cluster.as_ref().and_then(|cluster| cluster.topology.as_ref());
    let in_topology = |group: &Group| Some(topology?.entry(group)?.1.name.as_str());
    let groups: Vec<_> = snapshot.workers().filter(|group| only.is_none() || in_topology(group) == only).collect();
    match only {
        _ if !groups.is_empty() => Ok(groups),
        Some(name) => Ok(vec![cluster.group(snapshot, &GroupKey::Workers(name.to_owned()))?]),
        None => Err(Error::Input(format!("Cluster {} has no MachineDeployment", cluster.name()))),
    }
}
