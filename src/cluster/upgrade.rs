//! Upgrades the control plane or the workers, and proves what ran before and after.

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};

use super::{Cluster, Error, Result, control_plane::require_second_server, patch::Change, workers};
use crate::{
    checks::goals::Rigor, config::Deadlines,
    model::{Check, Group, GroupKey, Snapshot, Version},
    observe::request::retrying,
};

/// An upgrade that runs when it is awaited.
///
/// It first waits until every check is met at the old version. It is refused if it would change nothing.
///
/// ```no_run
/// # async fn test(cluster: capi_harness::Cluster) -> capi_harness::Result<()> {
/// let upgraded = cluster.control_plane().upgrade("v1.34.2+k3s1").coredns("1.13.1").etcd("3.6.5").await?;
/// println!("etcd went from {:?} to {:?}", upgraded.before.etcd, upgraded.after.etcd);
/// # Ok(()) }
/// ```
#[must_use = "nothing is upgraded until this is awaited"]
pub struct Upgrade {
    cluster: Cluster,
    subject: Subject,
    version: String,
    template: Option<String>,
    coredns: Option<String>,
    etcd: Option<String>,
}

pub(super) enum Subject {
    ControlPlane,
    Workers(Option<String>),
}

impl Subject {
pub fn groups<'a>(&self, cluster: &Cluster, snapshot: &'a Snapshot) -> Result<Vec<&'a Group>> {
match self { Self::ControlPlane => Ok(vec![cluster.group(snapshot, &GroupKey::ControlPlane)?]), Self::Workers(only) => workers::chosen(cluster, snapshot, only.as_deref()), } }

/// What messages call it, and how long its rollout may take.
pub fn terms(&self, deadlines: Deadlines) -> (&'static str, Duration) {
match self { Self::ControlPlane => ("control plane", deadlines.upgrade_control_plane), Self::Workers(_) => ("workers", deadlines.upgrade_workers), } }
}

/// What was running, as the four upgrade checks found it. A waived check gives `None`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Running {
    /// The versions of the kubelets and the API server.
    pub kubernetes: Option<String>,
    /// kube-proxy's version.
    pub kube_proxy: Option<String>,
    /// CoreDNS's version.
    pub coredns: Option<String>,
    /// etcd's version.
    pub etcd: Option<String>,
}

/// What ran on either side of an upgrade.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Upgraded {
    /// Before the patch.
    pub before: Running,
    /// At the end.
    pub after: Running,
}

impl Upgrade {
    pub(super) fn new(cluster: Cluster, subject: Subject, version: String) -> Self {
        Self { cluster, subject, version, template: None, coredns: None, etcd: None }
    }

    /// Also moves to this existing machine template, of the same kind. Every Machine must then be replaced.
    pub fn machine_template(self, name: impl Into<String>) -> Self {
        Self { template: Some(name.into()), ..self }
    }

    /// Requires this CoreDNS version afterwards, and sets it where the control plane has a field for it.
    pub fn coredns(self, version: impl Into<String>) -> Self {
        Self { coredns: Some(version.into()), ..self }
    }

    /// Requires this etcd version afterwards, and sets it where the control plane has a field for it.
    pub fn etcd(self, version: impl Into<String>) -> Self {
        Self { etcd: Some(version.into()), ..self }
    }

    async fn run(self) -> Result<Upgraded> {
        let parse = |text: &Option<String>| text.as_deref().map(str::parse::<Version>).transpose();
        let version: Version = self.version.parse()?;
        let (coredns, etcd) = (parse(&self.coredns)?, parse(&self.etcd)?);
        let change =
            Change { replicas: None, version: Some(version.clone()), template: self.template.clone(), coredns, etcd };
        let (cluster, deadlines) = (&self.cluster, self.cluster.harness().deadlines);
        let (name, deadline) = self.subject.terms(deadlines);
        let upgrade = async {
            self.require_sense(&cluster.observed().await?, &change, &version).await?;
            cluster.settle(deadlines.create).await?;
            let (before, snapshot) = (cluster.running(), cluster.snapshot());
            for group in self.subject.groups(cluster, &snapshot)? {
                cluster.patch(&snapshot, group, &change).await?;
            }
            cluster.settle(deadline).await?;
if matches!(self.subject, Subject::ControlPlane) { cluster.judge_probe_pods(&snapshot); }
            Ok(Upgraded { before, after: cluster.running() })
        };
        let asked = [("CoreDNS", &self.coredns), ("etcd", &self.etcd), ("the template", &self.template)];
let is_same = cluster.recorder().read(|judge| {
 let groups = self.subject.groups(cluster, judge.snapshot()).unwrap_or_default();
 groups.iter().all(|group| group.version.as_ref().is_some_and(|own| own.matches(&version)))
});
let step = match asked.into_iter().find_map(|(part, value)| Some((part, value.as_ref()?))).filter(|_| is_same) {
 Some((part, value)) => format!("move {part} of the {name} to {value}"),
 None => format!("upgrade the {name} to {version}"),
};
cluster.step(step, upgrade).await
    }

    /// Refuses what could only stall, or pass without upgrading.
    async fn require_sense(&self, snapshot: &Snapshot, change: &Change, version: &Version) -> Result<()> {
        let refuse = |reason: String| Err(Error::Input(reason));
        let (groups, plane) = (self.subject.groups(&self.cluster, snapshot)?, self.cluster.group(snapshot, &GroupKey::ControlPlane)?);
        if !groups.iter().any(|group| change.is_rollout(snapshot, group)) {
            return refuse(format!(
                "{} is already at {version}, so this upgrade would prove nothing",
                groups[0].head.id
            ));
        }
        let has_topology = snapshot.wanted(plane).owner.id != plane.head.id;
        match (&self.subject, snapshot.wanted(plane).version) {
            (Subject::ControlPlane, _) => require_second_server(plane)?,
            _ if change.coredns.is_some() || change.etcd.is_some() => {
                return refuse("CoreDNS and etcd are upgraded with the control plane, not with the workers".into());
            }
            (_, Some(ahead)) if version.cmp_release(ahead).is_gt() || (has_topology && !version.matches(ahead)) => {
                return refuse(format!("the workers cannot go to {version} while the control plane is at {ahead}"));
            }
            _ => {}
        }
        let Some(name) = &change.template else { return Ok(()) };
        for group in groups {
            let Some((_, reference)) = group.template.as_ref().filter(|_| !has_topology) else {
                return refuse(format!(
                    "the machine template of {} is not ours to set; a ClusterClass sets its own",
                    group.head.id
                ));
            };
            let harness = self.cluster.harness();
            let api = harness.kinds.referenced(reference).await?.api(&harness.client, self.cluster.namespace());
            let found = retrying(|| api.get_metadata_opt(name))
                .await
                .map_err(Error::request(format!("read {} {name}", reference.kind)))?;
            if found.is_none() {
                return refuse(format!(
                    "there is no {} {name:?} in the namespace {}",
                    reference.kind,
                    self.cluster.namespace()
                ));
            }
        }
        Ok(())
    }
}

impl IntoFuture for Upgrade {
    type Output = Result<Upgraded>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

impl Cluster {
    fn running(&self) -> Running {
        let goals = self.recorder().read(|judge| judge.goals(Rigor::WithStatus));
        let found =
            |check: Check| goals.iter().find(|(goal, _)| *goal == check).and_then(|(_, verdict)| verdict.clone().ok());
        let (kubernetes, kube_proxy) = (found(Check::NodeVersion), found(Check::KubeProxy));
        Running { kubernetes, kube_proxy, coredns: found(Check::CoreDns), etcd: found(Check::Etcd) }
    }
}
