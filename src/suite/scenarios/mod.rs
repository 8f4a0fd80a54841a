//! The standard scenarios. Each takes its versions from the Go framework's variables.

use super::{Context, Result, Suite};
use crate::{Cluster, Error, Upgrade, Variables, cluster::Size, config::ScenarioSettings, model::Version};

impl Suite {
    /// A suite with the standard [`scenarios`](self).
    pub fn standard() -> Self {
        let suite = Self::new().with_preflight("quick-start", quick_start, Some(quick_start_size));
        suite.with_preflight("lifecycle", lifecycle, Some(lifecycle_size))
    }
}

/// Creates a cluster at `KUBERNETES_VERSION`, waits until every check is met, and deletes it.
pub async fn quick_start(t: Context) -> Result<()> {
    let cluster = create(&t, quick_start_size(&t.settings, &t.variables)?).await?;
    Ok(cluster.delete().await?)
}

/// Creates one server and two workers, scales to three servers, upgrades the control plane and then the
/// workers, scales back, and deletes the cluster.
///
/// It goes from `KUBERNETES_VERSION_UPGRADE_FROM`, or else `KUBERNETES_VERSION`, to
/// `KUBERNETES_VERSION_UPGRADE_TO`, and refuses to start if they are equal.
pub async fn lifecycle(t: Context) -> Result<()> {
    let size = lifecycle_size(&t.settings, &t.variables)?;
    let (servers, to) =
        (size.control_plane.unwrap_or(1), version(&t.variables, &["KUBERNETES_VERSION_UPGRADE_TO"])?.with_v());
    let option =
        |upgrade: Upgrade, variable: &str, set: fn(Upgrade, String) -> Upgrade| match t.variables.non_empty(variable) {
            Some(value) => set(upgrade, value.to_owned()),
            None => upgrade,
        };

    let cluster = create(&t, size).await?;
    let plane = cluster.control_plane();
    plane.scale(t.settings.scale_to.unwrap_or(3)).await?;
    assert_spread(&cluster).await?;

    let upgrade = option(plane.upgrade(&to), "CONTROL_PLANE_MACHINE_TEMPLATE_UPGRADE_TO", Upgrade::machine_template);
    let upgrade = option(upgrade, "COREDNS_VERSION_UPGRADE_TO", Upgrade::coredns);
    option(upgrade, "ETCD_VERSION_UPGRADE_TO", Upgrade::etcd).await?;
    assert_spread(&cluster).await?;
    if cluster.snapshot().workers().next().is_some() {
        option(cluster.workers().upgrade(&to), "WORKERS_MACHINE_TEMPLATE_UPGRADE_TO", Upgrade::machine_template)
            .await?;
    }

    plane.scale(servers).await?;
    Ok(cluster.delete().await?)
}

pub(super) fn quick_start_size(settings: &ScenarioSettings, variables: &Variables) -> crate::Result<Size> {
    size(settings, variables, version(variables, &["KUBERNETES_VERSION"])?, 1)
}

pub(super) fn lifecycle_size(settings: &ScenarioSettings, variables: &Variables) -> crate::Result<Size> {
    let from = version(variables, &["KUBERNETES_VERSION_UPGRADE_FROM", "KUBERNETES_VERSION"])?;
    let to = version(variables, &["KUBERNETES_VERSION_UPGRADE_TO"])?;
    if from.matches(&to) {
        return Err(Error::Input(format!(
            "KUBERNETES_VERSION_UPGRADE_TO is {to}, and the cluster starts at {from}: there is nothing to upgrade"
        )));
    }
    if to.cmp_release(&from).is_lt() {
        return Err(Error::Input(format!(
            "KUBERNETES_VERSION_UPGRADE_TO is {to}, which is older than the {from} that the cluster starts at"
        )));
    }
    for name in ["COREDNS_VERSION_UPGRADE_TO", "ETCD_VERSION_UPGRADE_TO"]
        .into_iter()
        .filter(|name| variables.non_empty(name).is_some())
    {
        version(variables, &[name])?;
    }
    size(settings, variables, from, 2)
}

/// The scenario's own counts beat the variables, which beat its defaults.
fn size(settings: &ScenarioSettings, variables: &Variables, version: Version, workers: usize) -> crate::Result<Size> {
    let count = |own: Option<usize>, name: &str, least: usize| match (own, variables.non_empty(name)) {
        (None, Some(text)) => match text.parse() {
            Ok(count) if count >= least => Ok(Some(count)),
            _ => Err(Error::Input(format!("{name} is {text:?}; the number of replicas must be at least {least}"))),
        },
        (own, _) => Ok(own),
    };
    Ok(Size {
        version: Some(version.with_v()),
        control_plane: count(settings.control_plane_machines, "CONTROL_PLANE_MACHINE_COUNT", 1)?.or(Some(1)),
        workers: count(settings.worker_machines, "WORKER_MACHINE_COUNT", 0)?.or(Some(workers)),
    })
}

/// The first of these variables that is set.
fn version(variables: &Variables, names: &[&str]) -> crate::Result<Version> {
    let found = names.iter().find_map(|name| Some((name, variables.non_empty(name)?)));
    let (name, text) = found.ok_or_else(|| Error::Input(format!("the variable {} is not set", names.join(" or "))))?;
    text.parse().map_err(|error| Error::Input(format!("{name}: {error}")))
}

async fn create(t: &Context, size: Size) -> crate::Result<Cluster> {
    let mut builder = t.cluster();
    builder.blueprint.size = size;
    builder.create().await
}

async fn assert_spread(cluster: &Cluster) -> crate::Result<()> {
    match cluster.snapshot().cluster.is_some_and(|cluster| !cluster.control_plane_domains.is_empty()) {
        true => cluster.control_plane().assert_failure_domains().await,
        false => Ok(()),
    }
}
