//! Operations on a control plane of any kind.

use super::{Cluster, Error, Result, Upgrade, error::Ending, patch::Change, upgrade::Subject};
use crate::{
    checks::goals::{self, Rigor, Verdict},
    model::{Check, Group, GroupKey, Note, Side, Snapshot},
};

/// A cluster's control plane, of whatever kind. Get it from [`Cluster::control_plane`].
#[derive(Clone)]
pub struct ControlPlane(pub(super) Cluster);

impl ControlPlane {
    /// Waits until one Machine has a NodeRef to an existing Node.
    pub async fn wait_for_first_node_ref(&self) -> Result<()> {
        self.wait("wait for the first NodeRef", goals::first_node_ref).await
    }

    /// Waits until as many Machines as the spec asks for have NodeRefs to distinct, existing Nodes.
    /// Machines that are deleting do not count.
    pub async fn wait_for_node_refs(&self) -> Result<()> {
        self.wait("wait for all NodeRefs", goals::all_node_refs).await
    }

    /// Waits until the Machines, their Nodes and the status all show the present spec.
    pub async fn wait_until_ready(&self) -> Result<()> {
        self.wait("wait for the control plane", |snapshot| goals::control_plane(snapshot, Rigor::WithStatus)).await
    }

    /// Asserts that the Machines are spread evenly over, and only over, the control-plane failure domains.
    ///
    /// # Errors
    /// Also if the Cluster reports no such domain, since nothing would then be proved.
    pub async fn assert_failure_domains(&self) -> Result<()> {
        let (check, snapshot) = (Check::FailureDomains, self.0.observed().await?);
        match goals::failure_domains(&snapshot) {
            Ok(evidence) => self.0.note(Note::Met { check, evidence }),
            Err(_) if self.0.harness().waived.contains(&check) => {}
            Err(unmet) => return Err(self.0.give_up(check.finding(unmet.mismatch().clone()), Ending::AtOnce)),
        }
        Ok(())
    }

    /// Sets the number of Machines, and waits until the cluster has reached its spec.
    pub async fn scale(&self, replicas: usize) -> Result<()> {
        if replicas == 0 {
            return Err(Error::Input("a control plane cannot be scaled to 0 replicas".into()));
        }
        let scale = async {
            let snapshot = self.0.observed().await?;
            let plane = self.0.group(&snapshot, &GroupKey::ControlPlane)?;
            if replicas > 1 {
                require_second_server(plane)?;
            }
            self.0.patch(&snapshot, plane, &Change { replicas: Some(replicas), ..Change::default() }).await?;
            self.0.settle(self.0.harness().deadlines.scale_control_plane).await
        };
        self.0.step(format!("scale the control plane to {replicas}"), scale).await
    }

    /// Describes an upgrade to this Kubernetes version. Await it to run it.
    pub fn upgrade(&self, version: impl Into<String>) -> Upgrade {
        Upgrade::new(self.0.clone(), Subject::ControlPlane, version.into())
    }

    /// Forces a rollout, and waits until every Machine has been replaced, once.
    ///
    /// # Errors
    /// [`Error::Skipped`] if its kind has no field for that.
    pub async fn roll_out(&self) -> Result<()> {
        self.0.roll_out(Subject::ControlPlane).await
    }

    async fn wait(&self, step: &str, goal: fn(&Snapshot) -> Verdict) -> Result<()> {
        let goal = |judge: &crate::checks::Judge| {
            goals::watching(judge.snapshot(), Side::Management).and(goal(judge.snapshot()))
        };
        self.0
            .step(step.to_owned(), self.0.wait_for_goal(Check::ControlPlane, self.0.harness().deadlines.create, goal))
            .await
    }
}

pub fn require_second_server(plane: &Group) -> Result<()> {
    match plane.add_ons.single_server_only {
        true => Err(Error::Input(format!(
            "{} has neither clusterInit nor an external datastore, so no second server can join it, and neither can be added now",
            plane.head.id
        ))),
        false => Ok(()),
    }
}
