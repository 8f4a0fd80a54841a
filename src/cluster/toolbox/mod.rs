//! Helpers for the workload cluster. What kube does in one line, such as a label or a cordon, is left to it.

mod namespace;
mod nodes;
mod pods;
mod volumes;
mod waits;

use std::{sync::Arc, time::Duration};

use kube::{
    Api, Client,
    api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams},
};
pub use nodes::CutOff;
pub use pods::Forward;
use serde_json::{Value, json};
pub use volumes::local_hosts;
pub use waits::rolled_out;

use super::{Cluster, Error, Result};
use crate::{
    model::json::{id_of, text},
    observe::{Kinds, KindsError, request::retrying},
};

/// Helpers for one namespace of a workload cluster. Get it from [`Cluster::toolbox`].
///
/// Objects are plain JSON, so they suit every k8s-openapi version. Requests are retried, and waits survive an API
/// server that goes away.
///
/// ```no_run
/// # async fn test(cluster: capi_harness::Cluster, deployment: serde_json::Value) -> capi_harness::Result<()> {
/// let tools = cluster.toolbox().await?.temporary_namespace("shop").await?;
/// tools.wait_for_workload(&tools.apply(deployment).await?).await?;
/// let pods = tools.wait_for_pods("app=shop", 2).await?;
/// println!("{}", tools.exec(&pods[0], &["cat", "/etc/hostname"]).await?);
/// tools.delete_namespace().await
/// # }
/// ```
#[derive(Clone)]
pub struct Toolbox {
    cluster: Cluster,
    client: Client,
    kinds: Arc<Kinds>,
    namespace: String,
    is_temporary: bool,
    deadline: Duration,
}

/// What becomes of the objects that a deleted one owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependents {
    /// They are deleted too.
    Cascade,
    /// They stay.
    Orphan,
}

impl Cluster {
    /// Waits until the workload API answers, and returns helpers for its namespace `default`.
    pub async fn toolbox(&self) -> Result<Toolbox> {
        Ok(self.toolbox_on(self.workload_client().await?))
    }

    fn toolbox_on(&self, client: Client) -> Toolbox {
        Toolbox {
            cluster: self.clone(),
            kinds: Arc::new(Kinds::new(client.clone())),
            client,
            namespace: "default".to_owned(),
            is_temporary: false,
            deadline: self.harness().deadlines.workloads,
        }
    }
}

impl Toolbox {
    /// The same helpers for another namespace.
    #[must_use]
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), is_temporary: false, ..self.clone() }
    }

    /// The same helpers with another deadline for each wait.
    #[must_use]
    pub fn within(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    /// The cluster.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The workload cluster's client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The value of one of the run's variables, unless it is empty.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.cluster.harness().variables.non_empty(name)
    }

    /// Returns [`Error::Skipped`] unless the workload cluster serves this kind.
    pub async fn skip_unless_resource(&self, api_version: &str, kind: &str) -> Result<()> {
        match self.kinds.exact(api_version, kind).await {
            Err(KindsError::Unknown { .. }) => {
                Err(Error::Skipped(format!("the cluster does not serve {kind} in {api_version}")))
            }
            served => Ok(served.map(drop)?),
        }
    }

    /// Creates or updates an object, in this namespace unless it names another, and returns it as stored.
    pub async fn apply(&self, object: Value) -> Result<Value> {
        let (id, api) = (id_of(&object), self.api_of(&object).await?);
        let (params, patch) = (PatchParams::apply("capi-harness").force().validation_strict(), Patch::Apply(&object));
        let stored = retrying(|| api.patch(&id.name, &params, &patch)).await;
        Ok(json!(stored.map_err(Error::request(format!("apply {id}")))?))
    }

    /// Reads an object.
    pub async fn get(&self, api_version: &str, kind: &str, name: &str) -> Result<Value> {
        let api = self.api(api_version, kind).await?;
        Ok(json!(retrying(|| api.get(name)).await.map_err(Error::request(format!("read {kind} {name}")))?))
    }

    /// Reads the objects of a kind that a label selector chooses.
    pub async fn list(&self, api_version: &str, kind: &str, selector: &str) -> Result<Vec<Value>> {
        let (api, params) = (self.api(api_version, kind).await?, ListParams::default().labels(selector));
        let list = retrying(|| api.list(&params)).await.map_err(Error::request(format!("list {kind}")))?;
        Ok(list.into_iter().map(|object| json!(object)).collect())
    }

    /// Deletes an object if it exists, and waits until it is gone and the garbage collector has dealt with its dependents.
    pub async fn delete(&self, object: &Value, dependents: Dependents) -> Result<()> {
        let (id, api) = (id_of(object), self.api_of(object).await?);
        // Under either policy, a finalizer holds the object until the collector is done.
        let params = match dependents {
            Dependents::Cascade => DeleteParams::foreground(),
            Dependents::Orphan => DeleteParams::orphan(),
        };
        let deleted =
            retrying(|| api.delete_opt(&id.name, &params)).await.map_err(Error::request(format!("delete {id}")))?;
        let Some(uid) = deleted.and_then(|either| either.left()).and_then(|held| held.metadata.uid) else {
            return Ok(());
        };
        self.wait_for_object(object, "it to be gone", |found| {
            match found.filter(|found| found["metadata"]["uid"] == uid) {
                Some(found) => Err(namespace::what_holds(found)),
                None => Ok(()),
            }
        })
        .await
    }

    async fn api(&self, api_version: &str, kind: &str) -> Result<Api<DynamicObject>> {
        Ok(self.kinds.exact(api_version, kind).await?.api(&self.client, &self.namespace))
    }

    async fn api_of(&self, object: &Value) -> Result<Api<DynamicObject>> {
        let own = self.in_namespace(object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace));
        own.api(text(object, "/apiVersion"), text(object, "/kind")).await
    }
}
