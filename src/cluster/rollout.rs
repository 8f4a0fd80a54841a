//! Rollouts that change no version.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Cluster, Error, Result, control_plane::require_second_server, upgrade::Subject};
use crate::{
    checks::Judge,
    model::{Group, GroupKey, Mismatch, counted},
    observe::request::retrying,
};

impl Cluster {
    pub(super) async fn roll_out(&self, subject: Subject) -> Result<()> {
        let (name, deadline) = subject.terms(self.harness().deadlines);
        let no_field = |group: &Group| Error::Skipped(format!("{} has no field that forces a rollout", group.head.id));
        let snapshot = self.observed().await?;
        for group in subject.groups(self, &snapshot)? {
            group.rollout_after_path().ok_or_else(|| no_field(group))?;
            require_second_server(group)?;
        }
        let roll = async {
            self.settle(self.harness().deadlines.create).await?;
            let snapshot = self.snapshot();
            let groups = subject.groups(self, &snapshot)?;
            // By the API server's clock, not ours: just after the newest Machine, and past by the time of the patch.
            let newest =
                snapshot.machines.values().filter_map(|machine| machine.head.created.parse::<Timestamp>().ok()).max();
            let after = newest.unwrap_or_else(Timestamp::now) + SignedDuration::from_secs(1);
            tokio::time::sleep(Duration::from_secs(1)).await;
            let force = async {
                for group in &groups {
                    self.expect_gone(&group.key, snapshot.machines_of(&group.key));
                    self.set_fields(group, group.rollout_after_path().map(|path| (path, format!("{after:.0}").into())))
                        .await?;
                }
                self.settle(deadline).await
            };
            self.replacing(groups.iter().map(|group| snapshot.machines_of(&group.key).count()).sum(), force).await
        };
        self.step(format!("roll out the {name}"), roll).await
    }

    /// Requires that exactly `count` Machines are created during the operation.
    pub(crate) async fn replacing<T>(&self, count: usize, operation: impl Future<Output = Result<T>>) -> Result<T> {
        let before = self.recorder().read(Judge::machines_seen);
        let value = operation.await?;
        let created = self.recorder().read(Judge::machines_seen) - before;
        let id = self.id();
        let as_many = |_: &_| {
            if created == count { Ok(()) } else { Err(Mismatch::new(&id, counted(count, "new Machine"), created)) }
        };
        self.hold("machines-replaced", Duration::ZERO, as_many).await.map(|()| value)
    }

    /// Copies a group's machine template under a new name, which it returns.
    pub(crate) async fn copy_machine_template(&self, key: &GroupKey) -> Result<String> {
        let (snapshot, harness) = (self.observed().await?, self.harness());
        let group = self.group(&snapshot, key)?;
        let own = group.template.as_ref().filter(|_| snapshot.wanted(group).owner.id == group.head.id);
        let (_, reference) =
            own.ok_or_else(|| Error::Skipped(format!("the machine template of {} is not ours to set", group.head.id)))?;
        let served = harness.kinds.referenced(reference).await?;
        let api = served.api(&harness.client, self.namespace());
        let original =
            retrying(|| api.get(&reference.name)).await.map_err(Error::request(format!("read {}", reference.id())))?;
        let name = format!("{}-copy", group.head.name());
        let mut copy =
            json!({"apiVersion": served.resource.api_version, "kind": reference.kind, "metadata": {"name": name}});
        copy["spec"] = original.data.get("spec").cloned().unwrap_or(Value::Null);
        harness.post(copy, &served, Some(self.name())).await?;
        Ok(name)
    }
}
