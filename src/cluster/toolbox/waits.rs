//! Waits for workloads. Each runs on a watch, and fails with what it last saw.

use kube::runtime::watcher;
use serde_json::Value;

use super::Toolbox;
use crate::{
    cluster::{Error, Result},
    model::{
        Mismatch, ObjectId, Snapshot, counted,
        json::{handle, has_condition, id_of, items, text},
    },
    observe::{await_object, await_objects},
};

impl Toolbox {
    /// Waits until `found` accepts the object of this kind and name, or its absence. `found`'s error says what it saw.
    pub async fn wait_for_object<T>(
        &self,
        object: &Value,
        expected: &str,
        found: impl Fn(Option<&Value>) -> Result<T, String>,
    ) -> Result<T> {
        let id = id_of(object);
        let waited = await_object(self.api_of(object).await?, &id.name, self.deadline, found).await;
        waited.map_err(|seen| self.unmet((&id, expected), &seen))
    }

    /// Waits until exactly `count` pods match a label selector and all are ready, and returns their names.
    pub async fn wait_for_pods(&self, selector: &str, count: usize) -> Result<Vec<String>> {
        let (id, expected) = (ObjectId::new("Pods", selector), counted(count, "ready pod"));
        let ready = |snapshot: &Snapshot, pods: &[Value]| {
            let staying: Vec<_> = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).collect();
            let name = |pod: &&Value| text(pod, "/metadata/name").to_owned();
            match staying.iter().find(|pod| !has_condition(pod, "Ready")).map(name) {
                Some(pod) => Err(format!(
                    "{pod}: {}",
                    snapshot
                        .pods
                        .get(&format!("{}/{pod}", self.namespace))
                        .map_or("not ready".into(), |pod| pod.state())
                )),
                None if staying.len() == count => Ok(staying.iter().map(name).collect::<Vec<_>>()),
                None => Err(staying.len().to_string()),
            }
        };
        let (api, config) = (self.api("v1", "Pod").await?, watcher::Config::default().labels(selector));
        let are_ready = |pods: &[Value]| self.cluster.recorder().read(|judge| ready(judge.snapshot(), pods));
        let waited = await_objects(api, config, self.deadline, are_ready).await;
        let mut names = waited.map_err(|seen| self.unmet((&id, &expected), &seen))?;
        names.sort();
        Ok(names)
    }

    /// Waits until a Deployment, ReplicaSet, StatefulSet or DaemonSet has rolled out and is ready, or a Job has succeeded.
    pub async fn wait_for_workload(&self, workload: &Value) -> Result<()> {
        let waited = self.wait_for_object(workload, "it to be complete", |found| {
            rolled_out(text(workload, "/kind"), found.ok_or("no such object")?)
        });
        waited.await.map_err(|error| self.with_stuck_pod(error))
    }

    /// Waits until a Service has at least `count` ready endpoints.
    pub async fn wait_for_endpoints(&self, service: &str, count: usize) -> Result<()> {
        let api = self.api("discovery.k8s.io/v1", "EndpointSlice").await?;
        let config = watcher::Config::default().labels(&format!("kubernetes.io/service-name={service}"));
        let enough = |slices: &[Value]| {
            let endpoints = slices.iter().flat_map(|slice| items(slice, "/endpoints"));
            // A pod of a dual-stack Service stands in two slices.
            let ready: std::collections::BTreeSet<_> = endpoints
                .filter(|endpoint| endpoint["conditions"]["ready"] != false)
                .map(|endpoint| endpoint["targetRef"]["name"].as_str().unwrap_or(text(endpoint, "/addresses/0")))
                .collect();
            if ready.len() >= count { Ok(()) } else { Err(ready.len().to_string()) }
        };
        let (id, expected) = (ObjectId::new("Service", service), counted(count, "ready endpoint"));
        await_objects(api, config, self.deadline, enough).await.map_err(|seen| self.unmet((&id, &expected), &seen))
    }

    /// Waits until a PersistentVolumeClaim is bound, and returns the name of its volume.
    pub async fn wait_for_volume(&self, claim: &str) -> Result<String> {
        let bound = |found: Option<&Value>| match found.ok_or("no such object")? {
            claim if claim["status"]["phase"] == "Bound" => Ok(text(claim, "/spec/volumeName").to_owned()),
            claim => Err(format!("phase {}", text(claim, "/status/phase"))),
        };
        self.wait_for_object(&handle("v1", "PersistentVolumeClaim", claim), "it to be bound", bound).await
    }

    /// Waits until at least `count` Nodes are ready, uncordoned and without a taint that repels pods, and returns their names.
    pub async fn wait_for_schedulable_nodes(&self, count: usize) -> Result<Vec<String>> {
        self.until((&self.cluster.id(), &counted(count, "schedulable Node")), |snapshot| {
            let names: Vec<_> = snapshot
                .nodes
                .values()
                .filter(|node| node.is_schedulable())
                .map(|node| node.head.name().to_owned())
                .collect();
            if names.len() >= count { Ok(names) } else { Err(names.len().to_string()) }
        })
        .await
    }

    /// Waits on the cluster's own watches.
    pub(super) async fn until<T>(
        &self,
        subject: (&ObjectId, &str),
        found: impl Fn(&Snapshot) -> Result<T, String>,
    ) -> Result<T> {
        let mut last = "no answer from the API".to_owned();
        let waited = self.cluster.recorder().until(|judge| match judge.is_blind() {
            true => None,
            false => found(judge.snapshot()).map_err(|seen| last = seen).ok(),
        });
        let waited = tokio::time::timeout(self.deadline, waited).await;
        waited.map_err(|_| self.unmet(subject, &last))
    }

    pub(super) fn unmet(&self, (id, expected): (&ObjectId, &str), seen: &str) -> Error {
        Error::Unmet { mismatch: Mismatch::new(id, expected, seen), after: self.deadline }
    }

    /// Counters do not say why a pod is missing.
    fn with_stuck_pod(&self, error: Error) -> Error {
        let snapshot = self.cluster.snapshot();
        let stuck =
            snapshot.pods.values().find(|pod| pod.head.namespace == self.namespace && pod.is_live() && !pod.is_ready());
        match (error, stuck) {
            (Error::Unmet { mismatch, after }, Some(pod)) => {
                Error::Unmet { mismatch: mismatch.because(format!("{}: {}", pod.head.id, pod.state())), after }
            }
            (error, _) => error,
        }
    }
}

pub fn rolled_out(kind: &str, workload: &Value) -> Result<(), String> {
    let count = |pointer: &str| workload.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
    let (wanted, counters): (_, &[&str]) = match kind {
        "Job" if has_condition(workload, "Complete") => return Ok(()),
        "Job" => {
            return Err(format!("{} succeeded and {} failed", count("/status/succeeded"), count("/status/failed")));
        }
        // One that selects no Node proves nothing.
        "DaemonSet" => (
            count("/status/desiredNumberScheduled").max(1),
            &["currentNumberScheduled", "updatedNumberScheduled", "numberReady"],
        ),
        "ReplicaSet" => (count("/spec/replicas"), &["replicas", "readyReplicas"]),
        _ => (count("/spec/replicas"), &["replicas", "updatedReplicas", "readyReplicas"]),
    };
    if count("/status/observedGeneration") < count("/metadata/generation").max(1) {
        return Err("no status for its present spec".to_owned());
    }
    match counters.iter().map(|name| (name, count(&format!("/status/{name}")))).find(|(_, own)| *own != wanted) {
        Some((name, own)) => Err(format!("{name} {own} of {wanted}")),
        None => Ok(()),
    }
}
