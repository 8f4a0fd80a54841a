//! Deletes clusters, and then what was created for them.

use kube::ResourceExt;
use tokio::time::timeout;

use super::{
    Cluster, Error, Harness, Result,
    created::{Created, delete_exactly},
    handle::Access,
    wait::unsettled,
};
use crate::{
    checks::goals::{self, Rigor},
    model::{Check, Hook, Note},
    observe::request::retrying,
};

impl Cluster {
    /// Deletes the cluster, and waits until nothing of it is left: its Machines, its infrastructure and
    /// bootstrap objects, its Secrets, and whatever else came from its template.
    ///
    /// In a suite that runs with `--keep` or `SKIP_RESOURCE_CLEANUP`, it deletes nothing.
    ///
    /// # Errors
    /// Also if an invariant was violated since the last operation. The cluster is deleted all the same.
    pub async fn delete(&self) -> Result<()> {
        let recorder = self.recorder();
        // The ending is judged on this moment, so a sample that fails just now gets the usual grace.
        let is_judgeable = |judge: &crate::checks::Judge| {
            judge.has_failed() || judge.is_deleting() || unsettled(judge, Rigor::WithStatus).is_none()
        };
        let _ = timeout(self.harness().limits.grace, recorder.until(|judge| is_judgeable(judge).then_some(()))).await;
        let unreported = self.unreported_violation();
        let deleted = if self.harness().keeps { Ok(()) } else { self.delete_now().await };
        deleted.and(unreported.map_or(Ok(()), Err))
    }

    async fn delete_now(&self) -> Result<()> {
        let delete = async {
            // Whatever a hook does, the cluster must not leak.
            let hooked = if self.recorder().read(|judge| judge.is_deleting()) {
                Ok(())
            } else {
                self.run_hook(Hook::BeforeDelete).await
            };
            self.release_volumes().await;
            self.note(Note::Deleting);
            let uid = self.uid_to_delete().await?;
            let gone = || {
                self.wait_for_goal(Check::Deletion, self.harness().deadlines.delete, |judge| {
                    goals::deletion(judge.snapshot())
                })
            };
            if let Some(uid) = &uid {
                let deleted = delete_exactly(&self.cluster_api(), self.name(), uid).await;
                deleted.map_err(Error::request(format!("delete Cluster {}", self.name())))?;
                gone().await?;
            }
            self.harness().created().retain(|created| !(created.is_cluster() && self.owns(created)));
            // Only now, since the infrastructure needed the credentials among these.
            self.harness().delete_created(|created| self.owns(created)).await?;
            if uid.is_some() {
                gone().await?;
            }
            hooked.and(self.run_hook(Hook::AfterDelete).await)
        };
        self.step(format!("delete {}", self.name()), delete).await
    }

    fn owns(&self, created: &Created) -> bool {
        let cluster = if created.is_cluster() { Some(&created.id.name) } else { created.cluster.as_ref() };
        created.namespace == self.namespace() && cluster.is_some_and(|name| name == self.name())
    }

    /// A cluster that we set out to create is deleted only if we did, and not a namesake that was there first.
    async fn uid_to_delete(&self) -> Result<Option<String>> {
        let created =
            self.harness().created().iter().find(|created| created.is_cluster() && self.owns(created)).cloned();
        let uid = match created {
            Some(created) => created.own_uid().await?,
            None if self.is_owner() => None,
            None => {
                let api = self.cluster_api();
                let found = retrying(|| api.get_metadata_opt(self.name())).await;
                found
                    .map_err(Error::request(format!("read Cluster {}", self.name())))?
                    .and_then(|cluster| cluster.uid())
            }
        };
        // Its absence from a watch that has never shown it would prove nothing.
        if uid.is_some() && self.recorder().read(|judge| judge.snapshot().cluster.is_none()) {
            self.recorder().fresh_read();
        }
        Ok(uid)
    }
}

impl Harness {
    /// Deletes all that this harness and its clones created: the clusters first, and then the other objects.
    ///
    /// # Errors
    /// If a cluster cannot be deleted. The other objects then stay, since they may hold its credentials.
    pub async fn teardown(&self) -> Result<()> {
        let created: Vec<_> = self.created().iter().filter(|created| created.is_cluster()).cloned().collect();
        let deletions = created.iter().map(|created| async {
            let known = self.handle_of(created);
            // Without a list of handles, a new one watches the deletion, and must not overwrite the trace.
            let harness =
                Self { namespace: created.namespace.clone(), artifacts: None, clusters: None, ..self.clone() };
            let attach = || Cluster::attach(harness, &created.id.name, &created.api_version, Access::Owner);
            let cluster = known.map_or_else(attach, Ok)?;
            // Its deletion has had its whole deadline, and has been reported.
            if cluster.recorder().read(|judge| judge.has_failure(&Check::Deletion)) {
                return Ok(());
            }
            cluster.delete_now().await
        });
        let failure = futures::future::join_all(deletions).await.into_iter().find_map(Result::err);
        if !self.has_clusters() {
            self.delete_created(|_| true).await?;
        }
        failure.map_or(Ok(()), Err)
    }

    /// Begins the deletion of every cluster that it created, with no hook and no wait. A teardown reports what fails.
    pub(crate) async fn send_deletes(&self) {
        let created: Vec<_> = self.created().iter().filter(|created| created.is_cluster()).cloned().collect();
        created.iter().filter_map(|created| self.handle_of(created)).for_each(|cluster| cluster.note(Note::Deleting));
        futures::future::join_all(created.iter().map(Created::send_delete)).await;
    }

    fn handle_of(&self, created: &Created) -> Option<Cluster> {
        let list = self.clusters.as_ref()?.lock();
        list.iter().rfind(|cluster| cluster.is_owner() && cluster.owns(created)).cloned()
    }

    /// Whether a cluster that it created may still exist.
    pub(crate) fn has_clusters(&self) -> bool {
        self.created().iter().any(Created::is_cluster)
    }
}
