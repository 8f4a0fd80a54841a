//! Skips for scenarios and probes that do not apply. Each returns [`Error::Skipped`], so `?` is enough.

use super::{Cluster, Error, Result};
use crate::model::{Version, counted};

impl Cluster {
    /// Skips unless the cluster's infrastructure or control plane is of one of these kinds, such as `AWSCluster`.
    pub fn skip_unless_provider(&self, kinds: &[&str]) -> Result<()> {
        let references = self.snapshot().cluster.into_iter().flat_map(|cluster| [cluster.infrastructure, cluster.control_plane]);
        let own: Vec<_> = references.flatten().map(|reference| reference.kind).collect();
        unless(own.iter().any(|kind| kinds.contains(&kind.as_str())), &kinds.join(" or "), &own.join(" and "))
    }

    /// Skips unless the control plane is at this Kubernetes version or a later one.
    pub fn skip_unless_version(&self, least: &str) -> Result<()> {
        let (least, own) = (least.parse::<Version>()?, self.snapshot().control_plane().and_then(|plane| plane.version.clone()));
        let is_enough = own.as_ref().is_some_and(|own| own.cmp_release(&least).is_ge());
        unless(is_enough, &format!("Kubernetes {least}"), &own.map_or("no version".into(), |own| own.to_string()))
    }

    /// Skips unless this many Nodes are schedulable.
    pub fn skip_unless_nodes(&self, least: usize) -> Result<()> {
        let count = self.snapshot().nodes.values().filter(|node| node.is_schedulable()).count();
        unless(count >= least, &counted(least, "schedulable Node"), &count.to_string())
    }

    /// Skips unless the Machines stand in this many failure domains.
    pub fn skip_unless_zones(&self, least: usize) -> Result<()> {
        let zones: std::collections::BTreeSet<_> = self.snapshot().machines.into_values().filter_map(|machine| machine.failure_domain).collect();
        unless(zones.len() >= least, &counted(least, "zone"), &zones.len().to_string())
    }

    /// Skips on simulated machines, whose pods are ready although nothing runs.
    pub fn skip_unless_containers_run(&self) -> Result<()> {
        unless(self.snapshot().nodes.values().any(|node| node.runs_containers), "running containers", "simulated machines")
    }
}

fn unless(applies: bool, needed: &str, own: &str) -> Result<()> {
    if applies { Ok(()) } else { Err(Error::Skipped(format!("it needs {needed}, and the cluster has {own}"))) }
}
