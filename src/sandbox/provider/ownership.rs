//! Sets owner references and finalizers, and puts them back when they are removed.

use serde_json::{Value, json};

use super::{
    FINALIZER, Fault, Simulation, View,
    groups::{DEPLOYMENT_LABEL, TEMPLATE_LABEL, set_name},
    machines::is_server,
    objects::{is_deleting, name},
};

impl Simulation {
    pub(super) async fn claim_all(&mut self, view: &View) -> kube::Result<()> {
        if self.has(Fault::Churn) {
            let annotations = json!({"sandbox/seen": fastrand::u32(..).to_string()});
            self.management.patch(&view.cluster, json!({"metadata": {"annotations": annotations}})).await?;
        }
        if self.has(Fault::NeverRepairs) && self.has_been_paused {
            return Ok(());
        }
        self.claim(&view.cluster, None, true).await?;
        for object in view.infrastructure.iter().chain(&view.plane) {
            self.claim(object, Some(&view.cluster), true).await?;
        }
        for deployment in &view.deployments {
            self.claim(deployment, Some(&view.cluster), false).await?;
        }
        let label =
            |object: &Value, key: &str| object["metadata"]["labels"][key].as_str().unwrap_or_default().to_owned();
        for set in &view.sets {
            self.claim(set, view.deployments.iter().find(|owner| name(owner) == label(set, DEPLOYMENT_LABEL)), false)
                .await?;
        }
        for machine in &view.machines {
            let set = set_name(&label(machine, DEPLOYMENT_LABEL), &label(machine, TEMPLATE_LABEL));
            let owner = if is_server(machine) {
                view.plane.as_ref()
            } else {
                view.sets.iter().find(|owner| name(owner) == set)
            };
            self.claim(machine, owner, true).await?;
        }
        Ok(())
    }

    async fn claim(&self, object: &Value, owner: Option<&Value>, finalizes: bool) -> kube::Result<()> {
        let owner = owner.filter(|_| object["metadata"]["ownerReferences"].is_null());
        let mut metadata = owner.map_or(Value::Null, |owner| self.belonging(owner));
        if finalizes && object["metadata"]["finalizers"].is_null() {
            metadata["finalizers"] = json!([FINALIZER]);
        }
        if metadata.is_null() || is_deleting(object) {
            Ok(())
        } else {
            self.management.patch(object, json!({"metadata": metadata})).await
        }
    }
}
