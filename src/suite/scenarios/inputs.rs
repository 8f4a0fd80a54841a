//! What the standard scenarios read from the config: versions, machine images and counts.

use crate::{Error, Upgrade, Variables, cluster::Size, config::ScenarioSettings, model::Version};

const TO: &str = "KUBERNETES_VERSION_UPGRADE_TO";
const PATH: &str = "KUBERNETES_VERSION_UPGRADE_PATH";
pub const COREDNS: &str = "COREDNS_VERSION_UPGRADE_TO";
pub const ETCD: &str = "ETCD_VERSION_UPGRADE_TO";

/// The scenario's own counts beat the variables, which beat its defaults.
pub fn size(settings: &ScenarioSettings, variables: &Variables, version: Version, workers: usize) -> crate::Result<Size> {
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
pub fn version(variables: &Variables, names: &[&str]) -> crate::Result<Version> {
    let found = names.iter().find_map(|name| Some((name, variables.non_empty(name)?)));
    let (name, text) = found.ok_or_else(|| Error::Input(format!("the variable {} is not set", names.join(" or "))))?;
    text.parse().map_err(|error| Error::Input(format!("{name}: {error}")))
}


/// A cluster at `KUBERNETES_VERSION`, whose size is the scenario's own affair.
pub fn fixed<const SERVERS: usize, const WORKERS: usize>(_: &ScenarioSettings, variables: &Variables) -> crate::Result<Size> {
    let version = Some(version(variables, &["KUBERNETES_VERSION"])?.with_v());
    Ok(Size { version, control_plane: Some(SERVERS), workers: Some(WORKERS) })
}

/// A cluster at `KUBERNETES_VERSION`, of the size that the config asks for.
pub fn chosen(settings: &ScenarioSettings, variables: &Variables) -> crate::Result<Size> {
    size(settings, variables, version(variables, &["KUBERNETES_VERSION"])?, 1)
}

/// A cluster at the version that upgrades start from.
pub fn upgradable(settings: &ScenarioSettings, variables: &Variables) -> crate::Result<Size> {
    size(settings, variables, chain(variables)?.0, 2)
}

/// One upgrade of a chain.
pub struct Link {
    pub version: Version,
    server_template: Option<String>,
    worker_template: Option<String>,
    coredns: Option<Version>,
    etcd: Option<Version>,
}

impl Link {
    pub fn of_control_plane(&self, cluster: &crate::Cluster) -> Upgrade {
        let upgrade = cluster.control_plane().upgrade(self.version.with_v());
        let upgrade = self.server_template.iter().fold(upgrade, Upgrade::machine_template);
        let upgrade = self.coredns.iter().map(Version::to_string).fold(upgrade, Upgrade::coredns);
        self.etcd.iter().map(Version::to_string).fold(upgrade, Upgrade::etcd)
    }

    pub fn of_workers(&self, cluster: &crate::Cluster) -> Upgrade {
        self.worker_template.iter().fold(cluster.workers().upgrade(self.version.with_v()), Upgrade::machine_template)
    }
}

/// The version to start from, and the upgrades: through `KUBERNETES_VERSION_UPGRADE_PATH`, and then to the target.
pub fn chain(variables: &Variables) -> crate::Result<(Version, Vec<Link>)> {
    let from = version(variables, &["KUBERNETES_VERSION_UPGRADE_FROM", "KUBERNETES_VERSION"])?;
    let list = |name: &str| -> Vec<_> { variables.non_empty(name).into_iter().flat_map(|list| list.split(',')).map(str::trim).collect() };
    let parse = |name: &str, text: &str| text.parse::<Version>().map_err(|error| Error::Input(format!("{name}: {error}")));
    let mut versions = list(PATH).into_iter().map(|text| Ok((PATH, parse(PATH, text)?))).collect::<crate::Result<Vec<_>>>()?;
    versions.push((TO, version(variables, &[TO])?));

    // One value goes with the last upgrade, and a list has one for each.
    let entry = |name: &str, at: usize| match &list(name)[..] {
        [] => Ok(None),
        [only] => Ok((at + 1 == versions.len()).then_some(*only)),
        each if each.len() == versions.len() => Ok(Some(each[at]).filter(|text| !text.is_empty())),
        each => Err(Error::Input(format!("{name} lists {} values for {} upgrades", each.len(), versions.len()))),
    };
    let mut links: Vec<Link> = Vec::new();
    for (at, (name, to)) in versions.iter().enumerate() {
        let before = links.last().map_or(&from, |link| &link.version);
        if before.matches(to) {
            return Err(Error::Input(format!("{name} is {to}, and the cluster starts at {before}: there is nothing to upgrade")));
        }
        if to.cmp_release(before).is_lt() {
            return Err(Error::Input(format!("{name} is {to}, which is older than the {before} that the cluster starts at")));
        }
        links.push(Link {
            version: to.clone(),
            server_template: entry("CONTROL_PLANE_MACHINE_TEMPLATE_UPGRADE_TO", at)?.map(str::to_owned),
            worker_template: entry("WORKERS_MACHINE_TEMPLATE_UPGRADE_TO", at)?.map(str::to_owned),
            coredns: entry(COREDNS, at)?.map(|text| parse(COREDNS, text)).transpose()?,
            etcd: entry(ETCD, at)?.map(|text| parse(ETCD, text)).transpose()?,
        });
    }
    Ok((from, links))
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;

    fn links(more: &[(&str, &str)]) -> Result<Vec<String>, String> {
        let usual = [("KUBERNETES_VERSION", "v1.31.4"), (PATH, "v1.32.4, v1.33.4"), (TO, "v1.34.3")];
        let (_, links) = chain(&usual.iter().chain(more).copied().collect()).map_err(|error| error.to_string())?;
        Ok(links.iter().map(|link| format!("{} {}", link.version, link.worker_template.as_deref().unwrap_or("-"))).collect())
    }

    #[test]
    fn each_upgrade_of_a_chain_gets_its_own_machine_template() {
        let name = "WORKERS_MACHINE_TEMPLATE_UPGRADE_TO";
        assert_eq!(links(&[(name, "a,,c")]).unwrap(), ["v1.32.4 a", "v1.33.4 -", "v1.34.3 c"]);
        assert_eq!(links(&[(name, "c")]).unwrap(), ["v1.32.4 -", "v1.33.4 -", "v1.34.3 c"]);
        assert_eq!(links(&[(name, "a,c")]).unwrap_err(), format!("{name} lists 2 values for 3 upgrades"));
    }

    #[test]
    fn a_chain_that_steps_back_is_refused() {
        assert!(links(&[(PATH, "v1.33.4,v1.32.4")]).unwrap_err().contains("v1.32.4, which is older than the v1.33.4"));
    }
}
