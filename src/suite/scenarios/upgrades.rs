//! Upgrades with probes, downgrades, and upgrades of one add-on.

use std::time::Duration;

use super::{
    has_topology,
    inputs::{COREDNS, ETCD, chain, size, upgradable, version},
    worker_group,
};
use crate::{
    Error, Running, Upgrade, Variables,
    cluster::{Size, manifest},
    config::ScenarioSettings,
    model::{
        GroupKey, Mismatch, Version,
        json::text,
        kinds::{self, Kind},
    },
    probes,
    suite::{Context, Preflight, Result},
};

/// Upgrades the control plane under the standard probes, and leaves the workers where they are.
pub async fn upgrade_control_plane(t: Context) -> Result<()> {
    let (cluster, (_, links)) = (t.sized(upgradable)?.create().await?, chain(&t.variables)?);
    let upgrades = async {
        for link in &links {
            link.of_control_plane(&cluster).await?;
        }
        Ok(())
    };
    cluster.while_running(probes::standard(), upgrades).await?;
    Ok(cluster.delete().await?)
}

/// Upgrades the workers under the standard probes. The control plane goes ahead of them without any.
pub async fn upgrade_workers(t: Context) -> Result<()> {
    let cluster = t.sized(upgradable)?.create().await?;
    worker_group(&cluster.snapshot())?;
    for link in chain(&t.variables)?.1 {
        link.of_control_plane(&cluster).await?;
        cluster.while_running(probes::standard(), link.of_workers(&cluster)).await?;
    }
    Ok(cluster.delete().await?)
}

/// Upgrades the control plane and then the workers, version by version, under one set of the standard probes.
pub async fn upgrade_cluster(t: Context) -> Result<()> {
    let (cluster, (_, links)) = (t.sized(upgradable)?.create().await?, chain(&t.variables)?);
    let upgrades = async {
        for link in &links {
            link.of_control_plane(&cluster).await?;
            if cluster.snapshot().workers().next().is_some() {
                link.of_workers(&cluster).await?;
            }
        }
        Ok(())
    };
    cluster.while_running(probes::standard(), upgrades).await?;
    Ok(cluster.delete().await?)
}

/// Downgrades the workers and then the control plane, from `KUBERNETES_VERSION` to `KUBERNETES_VERSION_DOWNGRADE_TO`.
///
/// Without that variable it undoes the config's upgrade, provided that this stays within one minor version.
pub async fn downgrade(t: Context) -> Result<()> {
    let (cluster, to) = (t.sized(downgradable)?.create().await?, downgrade_pair(&t.variables)?.1.with_v());
    if has_topology(&cluster) {
        return Err(Error::Skipped("the version of a ClusterClass topology cannot go down".into()).into());
    }
    let template = |name| t.variables.non_empty(name).into_iter();
    if cluster.snapshot().workers().next().is_some() {
        template("WORKERS_MACHINE_TEMPLATE_DOWNGRADE_TO")
            .fold(cluster.workers().upgrade(&to), Upgrade::machine_template)
            .await?;
    }
    let upgrade = cluster.control_plane().upgrade(&to);
    template("CONTROL_PLANE_MACHINE_TEMPLATE_DOWNGRADE_TO").fold(upgrade, Upgrade::machine_template).await?;
    Ok(cluster.delete().await?)
}

pub(super) fn downgradable(settings: &ScenarioSettings, variables: &Variables) -> crate::Result<Size> {
    size(settings, variables, downgrade_pair(variables)?.0, 1)
}

fn downgrade_pair(variables: &Variables) -> crate::Result<(Version, Version)> {
    const TO: &str = "KUBERNETES_VERSION_DOWNGRADE_TO";
    if variables.non_empty(TO).is_some() {
        let (from, to) = (version(variables, &["KUBERNETES_VERSION"])?, version(variables, &[TO])?);
        return match to.cmp_release(&from).is_lt() {
            true => Ok((from, to)),
            false => Err(Error::Input(format!(
                "{TO} is {to}, which is not older than the {from} that the cluster starts at"
            ))),
        };
    }
    let upgrade = chain(variables).ok().and_then(|(old, mut links)| Some((links.pop()?.version, old)));
    let reason =
        format!("the config has no two versions within one minor, and etcd may not go back further; {TO} names one");
    upgrade.filter(|(new, old)| new.minor() == old.minor()).ok_or(Error::Skipped(reason))
}

struct AddOn {
    name: &'static str,
    variable: &'static str,
    size: Preflight,
    field: fn(&Kind) -> Option<&'static str>,
    set: fn(Upgrade, String) -> Upgrade,
    running: fn(&mut Running) -> &mut Option<String>,
}

/// Moves etcd alone to `ETCD_VERSION_UPGRADE_TO`.
pub async fn upgrade_etcd(t: Context) -> Result<()> {
    let add_on = AddOn {
        name: "etcd",
        variable: ETCD,
        size: with_new_etcd,
        field: |kind| kind.etcd_tag,
        set: Upgrade::etcd,
        running: |running| &mut running.etcd,
    };
    upgrade_alone(t, add_on).await
}

/// Moves CoreDNS alone to `COREDNS_VERSION_UPGRADE_TO`.
pub async fn upgrade_coredns(t: Context) -> Result<()> {
    let add_on = AddOn {
        name: "CoreDNS",
        variable: COREDNS,
        size: with_new_coredns,
        field: |kind| kind.coredns_tag,
        set: Upgrade::coredns,
        running: |running| &mut running.coredns,
    };
    upgrade_alone(t, add_on).await
}

pub(super) fn with_new_etcd(settings: &ScenarioSettings, variables: &Variables) -> crate::Result<Size> {
    with_new(ETCD, settings, variables)
}

pub(super) fn with_new_coredns(settings: &ScenarioSettings, variables: &Variables) -> crate::Result<Size> {
    with_new(COREDNS, settings, variables)
}

fn with_new(variable: &str, settings: &ScenarioSettings, variables: &Variables) -> crate::Result<Size> {
    variables.non_empty(variable).ok_or_else(|| Error::Skipped(format!("{variable} is not set")))?;
    version(variables, &[variable])?;
    size(settings, variables, version(variables, &["KUBERNETES_VERSION_UPGRADE_FROM", "KUBERNETES_VERSION"])?, 1)
}

async fn upgrade_alone(t: Context, add_on: AddOn) -> Result<()> {
    let require_field = |kind: &str| {
        (add_on.field)(kinds::by_name(kind))
            .ok_or_else(|| Error::Skipped(format!("{kind} has no field for {}'s version", add_on.name)))
    };
    let mut builder = t.sized(add_on.size)?;
    // Before any machine is paid for, unless a ClusterClass chooses the kind.
    for plane in builder.blueprint.render()?.objects.iter().filter(|object| manifest::is_control_plane(object)) {
        require_field(text(plane, "/kind"))?;
    }
    let version = builder.blueprint.size.version.clone().unwrap_or_default();
    let cluster = builder.create().await?;
    require_field(&cluster.group(&cluster.snapshot(), &GroupKey::ControlPlane)?.head.id.kind)?;

    let tag = t.variable(add_on.variable).unwrap_or_default().to_owned();
    let mut upgraded = (add_on.set)(cluster.control_plane().upgrade(version), tag.clone()).await?;
    let (before, after) = ((add_on.running)(&mut upgraded.before).take(), (add_on.running)(&mut upgraded.after).take());
    if before.is_some() && before == after {
        return Err(
            Error::Input(format!("{} is {tag}, which ran already, so nothing was proved", add_on.variable)).into()
        );
    }
    let alone = |_: &_| match upgraded.before == upgraded.after {
        true => Ok(()),
        false => {
            Err(Mismatch::new(&cluster.id(), format!("{:?} to stay", upgraded.before), format!("{:?}", upgraded.after)))
        }
    };
    cluster.hold("nothing-else-changes", Duration::ZERO, alone).await?;
    Ok(cluster.delete().await?)
}
