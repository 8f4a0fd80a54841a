//! Judges a cluster that something else drives, and writes nothing to it.

use std::time::Duration;

use super::{Cluster, Error, Harness, Result, handle::Access, manifest, wait::unsettled};
use crate::{
    checks::{
        Judge,
        goals::{self, Rigor},
    },
    model::{Check, Event, Side, Version},
    observe::request::retrying,
};

impl Harness {
    /// Starts judging a cluster, which need not exist yet.
    pub(crate) async fn watch(&self, name: &str, until: Option<Version>) -> Result<Cluster> {
        manifest::require_cluster_name(name)?;
        let served = self.cluster_kind().await?;
        // A watch without the right to list would wait for ever.
        let (api, params) = (served.api(&self.client, &self.namespace), kube::api::ListParams::default().limit(1));
        retrying(|| api.list_metadata(&params))
            .await
            .map_err(Error::request(format!("list Clusters in {}", self.namespace)))?;
        Cluster::attach(self.clone(), name, &served.resource.api_version, Access::ReadOnly(until))
    }
}

impl Cluster {
    /// Follows the cluster until it has been deleted, or until the upgrade that it waits for has finished.
    pub(crate) async fn follow(&self, until: Option<&Version>) -> Result<()> {
        let is_listed = |judge: &Judge| goals::watching(judge.snapshot(), Side::Management).is_ok();
        let existed = self.recorder().until(|judge| is_listed(judge).then(|| judge.snapshot().cluster.is_some())).await;
        let awaited = if existed { "" } else { ", which does not exist yet" };
        self.emit(Event::Remark(format!("watching Cluster {}/{}{awaited}", self.namespace(), self.name())));
        self.wait_unless_deleted(|judge| {
            goals::control_plane_exists(judge.snapshot())
                .err()
                .map(|unmet| Check::ControlPlane.finding(unmet.mismatch().clone()))
        })
        .await?;
        let is_upgraded = |judge: &Judge| matches!(judge.upgrade_seen(judge.snapshot()), Some(Ok(_)));
        if let Some(version) = until.filter(|_| existed && self.recorder().read(Judge::has_only_awaited_version)) {
            return Err(Error::Input(format!(
                "Cluster {} is at {version} already, so there is no upgrade to see",
                self.name()
            )));
        }
        loop {
            self.wait_unless_deleted(|judge| unsettled(judge, Rigor::FactsOnly)).await?;
            if !self.recorder().read(Judge::is_deleting) {
                self.emit(Event::Remark("the cluster has reached its spec".into()));
            }
            // A cluster at rest awaits nothing, so its silence needs no diagnosis.
            let is_over = self.recorder().until(|judge| match unsettled(judge, Rigor::FactsOnly) {
                _ if judge.is_deleting() => Some(true),
                None if is_upgraded(judge) && !judge.has_failed() => Some(true),
                None if !judge.has_failed() => None,
                _ => Some(false),
            });
            if is_over.await {
                break;
            }
        }
        if until.is_none() {
            self.wait_for_goal(Check::Deletion, Duration::MAX, |judge| goals::deletion(judge.snapshot())).await?;
        }
        Ok(())
    }

    async fn wait_unless_deleted(&self, unmet: impl Fn(&Judge) -> Option<crate::model::Finding>) -> Result<()> {
        self.wait(Duration::MAX, |judge| unmet(judge).filter(|_| !judge.is_deleting())).await
    }
}
