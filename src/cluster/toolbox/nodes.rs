//! Taints, drains, and what can be done to a Node's host.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::{EvictParams, Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Toolbox;
use crate::{
    cluster::{Error, Infrastructure, Result, patch::despite_conflicts},
    model::{Machine, ObjectId, Snapshot, json::items},
    observe::request::{retrying, within},
};

/// A Node that is cut off from the network until this is dropped.
#[must_use = "the Node is connected again when this is dropped"]
pub struct CutOff(Option<Host>);

struct Host {
    infrastructure: Arc<dyn Infrastructure>,
    cluster: String,
    machine: Machine,
}

impl Host {
    async fn set_connected(&self, connected: bool) -> Result<()> {
        self.infrastructure.set_connected(&self.cluster, &self.machine, connected).await.map_err(host_error)
    }
}

fn host_error(error: anyhow::Error) -> Error {
    error.downcast().unwrap_or_else(|error| Error::Host(format!("{error:#}")))
}

impl CutOff {
    /// Connects the Node again. Unlike a drop, this waits for it and tells whether it worked.
    pub async fn reconnect(mut self) -> Result<()> {
        self.0.take().expect("only this and the drop take it").set_connected(true).await
    }
}

impl Drop for CutOff {
    fn drop(&mut self) {
        if let (Some(host), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { host.set_connected(true).await });
        }
    }
}

impl Toolbox {
    /// Gives a Node a taint, and keeps its others.
    pub async fn taint(&self, node: &str, key: &str, effect: &str) -> Result<()> {
        self.replace_entry(node, ("spec", "taints"), ("key", key), Some(json!({"key": key, "effect": effect}))).await
    }

    /// Removes a Node's taints with this key.
    pub async fn untaint(&self, node: &str, key: &str) -> Result<()> {
        self.replace_entry(node, ("spec", "taints"), ("key", key), None).await
    }

    /// Sets one of a Node's conditions, as of long ago.
    pub(crate) async fn set_condition(&self, node: &str, r#type: &str, is_true: bool) -> Result<()> {
        let condition = json!({"type": r#type, "status": if is_true { "True" } else { "False" }, "lastTransitionTime": "2020-01-01T00:00:00Z"});
        self.replace_entry(node, ("status", "conditions"), ("type", r#type), Some(condition)).await
    }

    /// A patch replaces a whole list, so it must be made on the version that the list was read from.
    async fn replace_entry(
        &self,
        node: &str,
        (part, list): (&str, &str),
        (field, name): (&str, &str),
        entry: Option<Value>,
    ) -> Result<()> {
        despite_conflicts(|| async {
            let stored = self.get("v1", "Node", node).await?;
            let entries: Vec<_> =
                items(&stored, &format!("/{part}/{list}")).filter(|other| other[field] != name).chain(&entry).collect();
            let patch =
                json!({"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}, part: {list: entries}});
            self.patch_node(node, patch).await
        })
        .await
    }

    async fn patch_node(&self, node: &str, patch: Value) -> Result<()> {
        let (api, params, is_status) =
            (Api::<Node>::all(self.client.clone()), PatchParams::default(), patch.get("status").is_some());
        let patch = Patch::Merge(patch);
        let of_status = if is_status { Some(retrying(|| api.patch_status(node, &params, &patch)).await) } else { None };
        // The API server of Cluster API's in-memory provider has no subresources.
        let patched =
            match of_status.filter(|patched| patched.as_ref().err().and_then(|error| error.code()) != Some(404)) {
                Some(patched) => patched,
                None => retrying(|| api.patch(node, &params, &patch)).await,
            };
        patched.map(drop).map_err(Error::request(format!("patch Node {node}")))
    }

    /// Cordons a Node, evicts its pods as MachineDrainRules and disruption budgets allow, and waits until they are gone.
    ///
    /// # Errors
    /// At the deadline, with the pod that stays and the reason.
    pub async fn drain(&self, node: &str) -> Result<()> {
        self.patch_node(node, json!({"spec": {"unschedulable": true}})).await?;
        // The pods that were bound just before the cordon must be seen.
        self.cluster.recorder().fresh_read();
        let refusal = Mutex::new(None);
        let evict = async {
            loop {
                let names = |snapshot: &Snapshot| -> Vec<String> {
                    snapshot.to_evict(node, snapshot.machine_of(node)).map(|pod| pod.head.name().to_owned()).collect()
                };
                for pod in self.cluster.recorder().read(|judge| names(judge.snapshot())) {
                    let (namespace, name) = pod.split_once('/').unwrap_or_default();
                    let (api, params) = (self.in_namespace(namespace).pods(), EvictParams::default());
                    if let Err(error) = within(Duration::from_secs(10), api.evict(name, &params)).await {
                        *refusal.lock() = Some(error.to_string());
                    }
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };

        let id = ObjectId::new("Node", node);
        let empty = self.until((&id, "it to be drained"), |snapshot| {
            snapshot
                .drain_awaits(node, snapshot.machine_of(node))
                .next()
                .map_or(Ok(()), |pod| Err(format!("{} on it", pod.head.id)))
        });
        let drained = tokio::select! { drained = empty => drained, never = evict => never };
        match (drained, refusal.into_inner()) {
            (Err(Error::Unmet { mismatch, after }), Some(refusal)) => {
                Err(Error::Unmet { mismatch: mismatch.because(refusal), after })
            }
            (drained, _) => drained,
        }
    }

    /// Restarts a Node's host, through the harness's [`Infrastructure`]. Without one that can, this is [`Error::Skipped`].
    pub async fn restart_node(&self, node: &str) -> Result<()> {
        let host = self.host(node)?;
        host.infrastructure.restart(&host.cluster, &host.machine).await.map_err(host_error)
    }

    /// Cuts a Node off from the network, through the harness's [`Infrastructure`]. Without one that can, this is
    /// [`Error::Skipped`].
    pub async fn cut_off(&self, node: &str) -> Result<CutOff> {
        self.host(node)?.set_connected(false).await?;
        Ok(CutOff(Some(self.host(node)?)))
    }

    fn host(&self, node: &str) -> Result<Host> {
        let machine = self.cluster.snapshot().machine_of(node).cloned();
        let machine = machine.ok_or_else(|| Error::Input(format!("no Machine has the Node {node:?}")))?;
        let infrastructure = self.cluster.harness().infrastructure.clone();
        let infrastructure = infrastructure
            .ok_or_else(|| Error::Skipped("the harness has no Infrastructure to reach hosts through".into()))?;
        Ok(Host { infrastructure, cluster: self.cluster.name().to_owned(), machine })
    }
}
