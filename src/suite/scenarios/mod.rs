//! The standard scenarios. Each takes its versions from the Go framework's variables; `docs/scenarios.md` lists them.

mod disruption;
mod drain;
mod fleet;
mod inputs;
mod lifecycle;
mod manners;
mod provider_upgrade;
mod remediation;
mod rollout;
mod upgrades;

use std::time::Duration;

pub use disruption::disruption;
pub use drain::node_drain;
pub use fleet::fleet;
use inputs::{chosen, fixed, upgradable};
pub use lifecycle::{lifecycle, quick_start, scale};
pub use manners::provider_manners;
pub use provider_upgrade::provider_upgrade;
pub use remediation::remediation;
pub use rollout::{rolling_replace, rollout};
pub use upgrades::{downgrade, upgrade_cluster, upgrade_control_plane, upgrade_coredns, upgrade_etcd, upgrade_workers};

use super::{Context, Preflight, Suite};
use crate::{
    Cluster, ClusterBuilder, Error,
    model::{Group, Machine, Mismatch, Snapshot},
};

impl Suite {
    /// A suite with the standard [`scenarios`](self).
    pub fn standard() -> Self {
        Self::new()
            .with_preflight("quick-start", quick_start, Some(chosen))
            .with_preflight("lifecycle", lifecycle, Some(upgradable))
            .with_preflight("scale", scale, Some(fixed::<1, 1>))
            .with_preflight("upgrade-control-plane", upgrade_control_plane, Some(upgradable))
            .with_preflight("upgrade-workers", upgrade_workers, Some(upgradable))
            .with_preflight("upgrade-cluster", upgrade_cluster, Some(upgradable))
            .with_preflight("downgrade", downgrade, Some(upgrades::downgradable))
            .with_preflight("upgrade-etcd", upgrade_etcd, Some(upgrades::with_new_etcd))
            .with_preflight("upgrade-coredns", upgrade_coredns, Some(upgrades::with_new_coredns))
            .with_preflight("rollout", rollout, Some(chosen))
            .with_preflight("remediation", remediation, Some(fixed::<3, 2>))
            .with_preflight("node-drain", node_drain, Some(fixed::<1, 1>))
            .with_preflight("disruption", disruption, Some(disruption::three_servers))
            .with_preflight("rolling-replace", rolling_replace, Some(fixed::<3, 2>))
            .with_preflight("fleet", fleet, Some(fixed::<1, 0>))
            .with_preflight("provider-manners", provider_manners, Some(fixed::<1, 1>))
            // Last, since it changes the providers for whatever follows.
            .with_preflight("provider-upgrade", provider_upgrade, Some(chosen))
    }
}

impl Context {
    fn sized(&self, size: Preflight) -> crate::Result<ClusterBuilder> {
        let mut builder = self.cluster();
        builder.blueprint.size = size(&self.settings, &self.variables)?;
        Ok(builder)
    }

    /// How long to watch for what must not happen. A controller that is going to act has done so by then.
    fn patience(&self) -> Duration {
        self.limits.grace * 3
    }
}

/// The first MachineDeployment.
fn worker_group(snapshot: &Snapshot) -> crate::Result<&Group> {
    snapshot.workers().next().ok_or_else(|| Error::Skipped("it needs a MachineDeployment, and the flavor has none".into()))
}

fn has_topology(cluster: &Cluster) -> bool {
    cluster.snapshot().cluster.is_some_and(|cluster| cluster.topology.is_some())
}

fn stays(snapshot: &Snapshot, machine: &Machine) -> Result<(), Mismatch> {
    match snapshot.machines.get(machine.head.name()).filter(|now| now.head.uid == machine.head.uid) {
        Some(now) if !now.head.deleting => Ok(()),
        Some(_) => Err(Mismatch::new(&machine.head.id, "it to stay", "it deleting")),
        None => Err(Mismatch::new(&machine.head.id, "it to stay", "it gone")),
    }
}

/// The Machines are those of `before`, and no others.
fn same_machines(before: &Snapshot, now: &Snapshot) -> Result<(), Mismatch> {
    before.machines.values().try_for_each(|machine| stays(now, machine))?;
    let new = now.machines.values().find(|machine| !before.machines.contains_key(machine.head.name()));
    new.map_or(Ok(()), |new| Err(Mismatch::new(&new.head.id, "no new Machine", "this one")))
}
