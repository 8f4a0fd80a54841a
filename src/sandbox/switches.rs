//! Disrupts simulated hosts, by an annotation on their Machines that the provider follows.

use std::time::Duration;

use async_trait::async_trait;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use serde_json::json;

use crate::{Infrastructure, api::v1beta2, model::Machine};

pub const CUT_OFF: &str = "sandbox/cut-off";

pub struct Switches(pub Client);

#[async_trait]
impl Infrastructure for Switches {
    /// Nothing runs there that could write one.
    async fn logs(&self, _: &str, _: &Machine) -> anyhow::Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// To the others, a restart is a short absence.
    async fn restart(&self, cluster: &str, machine: &Machine) -> anyhow::Result<()> {
        self.set_connected(cluster, machine, false).await?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.set_connected(cluster, machine, true).await
    }

    async fn set_connected(&self, _: &str, machine: &Machine, connected: bool) -> anyhow::Result<()> {
        let api = Api::<DynamicObject>::namespaced_with(
            self.0.clone(),
            &machine.head.namespace,
            &ApiResource::erase::<v1beta2::Machine>(&()),
        );
        let patch = json!({"metadata": {"annotations": {CUT_OFF: (!connected).then_some("")}}});
        api.patch(machine.head.name(), &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }
}
