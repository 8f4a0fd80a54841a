//! One object across several workload clusters.

use futures::future::try_join_all;
use serde_json::Value;

use super::{Cluster, Dependents, Result, Toolbox};

/// Applies and deletes an object in several workload clusters, side by side.
///
/// An object goes to the namespace that it names, or else to `default`.
pub struct Fleet(Vec<Toolbox>);

impl Fleet {
    /// Waits until each cluster's API answers.
    pub async fn of(clusters: &[&Cluster]) -> Result<Self> {
        try_join_all(clusters.iter().map(|cluster| cluster.toolbox())).await.map(Self)
    }

    /// Creates the object in each cluster, or updates it where it exists.
    pub async fn apply(&self, object: &Value) -> Result<()> {
        try_join_all(self.0.iter().map(|tools| tools.apply(object.clone()))).await.map(drop)
    }

    /// Deletes the object from each cluster that has it, and waits as [`Toolbox::delete`] does.
    pub async fn delete(&self, object: &Value, dependents: Dependents) -> Result<()> {
        try_join_all(self.0.iter().map(|tools| tools.delete(object, dependents))).await.map(drop)
    }
}
