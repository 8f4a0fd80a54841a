//! ClusterResourceSets with the strategy `Reconcile`, of ConfigMaps that hold JSON.

use serde_json::Value;

use super::{Fault, Simulation, View, objects::selects};
use crate::model::json::{items, text};

impl Simulation {
    pub(super) async fn apply_resource_sets(&mut self, view: &View) -> kube::Result<()> {
        let sets = self.management.list("addons.cluster.x-k8s.io/v1beta2", "ClusterResourceSet", "").await?;
        if sets.is_empty() && self.has(Fault::SetCascades) {
            for object in std::mem::take(&mut self.applied) {
                self.workload.delete(&object).await?;
            }
        }
        let reaches =
            |set: &&Value| selects(&set["spec"]["clusterSelector"], &view.cluster) || self.has(Fault::SetSpills);
        let resources: Vec<_> = sets.iter().filter(reaches).flat_map(|set| items(set, "/spec/resources")).collect();
        for resource in resources {
            let source = self.management.get("v1", "ConfigMap", text(resource, "/name")).await?.unwrap_or_default();
            for manifest in source["data"].as_object().into_iter().flat_map(|data| data.values()) {
                let object =
                    serde_json::from_str(manifest.as_str().unwrap_or_default()).map_err(kube::Error::SerdeError)?;
                if self.applied.is_empty() || !(self.applied.contains(&object) || self.has(Fault::SetStale)) {
                    self.workload.apply(&object).await?;
                    self.applied.push(object);
                }
            }
        }
        Ok(())
    }
}
