//! After a failure: resources, events and logs, in the Go framework's folders.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use anyhow::Context as _;
use futures::{StreamExt, future::join_all};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    core::v1::{Event, Node, Pod, Secret, Service},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, ListParams, LogParams},
    runtime::{WatchStreamExt, watcher},
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::signals::Signals;
use crate::{
    Cluster, Harness,
    config::yaml,
    model::{
        CLUSTER_NAME_LABEL, RUN_LABEL, file_name,
        json::{has_condition, items, text},
    },
    observe::request::within,
};

/// The cluster may be the thing that is broken, so nothing is retried.
const REQUEST: Duration = Duration::from_secs(10);

/// For all of it. Machines cost money while teardown waits.
const COLLECTION: Duration = Duration::from_secs(120);

const LOG_LINES: i64 = 2000;
const LOGS_AT_ONCE: usize = 16;

pub struct Evidence {
    harness: Harness,
    /// `clusters/` among the artifacts.
    folder: PathBuf,
    /// Others' objects are then left out.
    shares_namespace: bool,
    signals: Signals,
    /// The clusters whose evidence has been taken, at their first failure.
    taken: Mutex<BTreeSet<String>>,
    _learning: AbortOnDropHandle<()>,
}

impl Evidence {
    /// From now on, the redactor learns each Secret of the namespace: kubeconfigs, tokens and bootstrap data.
    pub fn new(harness: &Harness, artifacts: &Path, shares_namespace: bool, signals: Signals) -> Self {
        // The list of clusters holds their hooks, one of which holds this.
        let mut harness = harness.clone();
        harness.clusters = None;
        let (secrets, redactor) = (secrets(&harness), harness.redactor.clone());
        let learning = tokio::spawn(async move {
            let mut seen = pin!(watcher(secrets, watcher::Config::default()).default_backoff().applied_objects());
            while let Some(next) = seen.next().await {
                next.iter().for_each(|secret| redactor.learn_object(&serde_json::json!(secret)));
            }
        });
        let (folder, taken) = (artifacts.join("clusters"), Mutex::default());
        Self { harness, folder, shares_namespace, signals, taken, _learning: AbortOnDropHandle::new(learning) }
    }

    /// Saves both sides of these clusters, unless an earlier failure has.
    pub async fn collect(&self, clusters: &[Cluster]) {
        let is_new = |cluster: &&Cluster| self.taken.lock().insert(cluster.name().to_owned());
        let new: Vec<_> = clusters.iter().filter(is_new).collect();
        if new.is_empty() && !clusters.is_empty() {
            return;
        }
        let workloads = join_all(new.iter().map(|cluster| self.workload(cluster)));
        let machines = join_all(new.iter().map(|cluster| cluster.save_machine_logs()));
        self.in_time(async { tokio::join!(self.management(clusters, "resources"), workloads, machines) }).await;
    }

    /// Saves what a teardown could not delete.
    pub async fn collect_undeleted(&self, clusters: &[Cluster]) {
        self.in_time(self.management(clusters, "undeleted")).await;
    }

    async fn in_time(&self, collection: impl Future) {
        let learn_and_collect = async {
            // The watch may be behind.
            let all = within(REQUEST, secrets(&self.harness).list(&ListParams::default())).await;
            all.into_iter().flatten().for_each(|secret| self.harness.redactor.learn_object(&serde_json::json!(secret)));
            collection.await;
        };
        let bounded = tokio::time::timeout(COLLECTION, learn_and_collect);
        if !matches!(self.signals.evidence_over.run_until_cancelled(bounded).await, Some(Ok(()))) {
            self.harness.remark("the evidence is incomplete, since its time was up".into());
        }
    }

    async fn management(&self, clusters: &[Cluster], subfolder: &str) {
        let mut kinds = vec![erase::<Secret>(), erase::<Pod>(), erase::<Event>()];
        match self.harness.kinds_in(|group| group.ends_with("cluster.x-k8s.io")).await {
            Ok(found) => kinds.extend(found.into_iter().filter(|one| one.namespaced).map(|one| one.resource)),
            Err(error) => self.harness.remark(format!("the evidence lacks Cluster API's objects: {error:?}")),
        }
        let (client, folder) = (self.harness.client(), self.folder.join("bootstrap"));
        let (mut objects, unread) = list(client, Some(&self.harness.namespace), &kinds).await;
        if self.shares_namespace {
            objects = self.only_ours(objects, clusters);
        }
        self.save(client, &folder, subfolder, objects, unread).await;
    }

    fn only_ours(&self, objects: Vec<Value>, clusters: &[Cluster]) -> Vec<Value> {
        let is_cluster = |name: &Value| clusters.iter().any(|cluster| name == cluster.name());
        let (ours, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| {
            let (metadata, run) = (&object["metadata"], self.harness.run.as_str());
            let is_named = object["kind"] == "Cluster" && is_cluster(&metadata["name"]);
            is_named || metadata["labels"][RUN_LABEL] == run || is_cluster(&metadata["labels"][CLUSTER_NAME_LABEL])
        });
        let uids: BTreeSet<_> = ours.iter().map(|object| text(object, "/metadata/uid").to_owned()).collect();
        ours.into_iter()
            .chain(others.into_iter().filter(|event| uids.contains(text(event, "/involvedObject/uid"))))
            .collect()
    }

    async fn workload(&self, cluster: &Cluster) {
        let is_deleting = cluster.recorder().read(|judge| judge.is_deleting());
        let Some((client, _)) = cluster.observer().workload().filter(|_| !is_deleting) else { return };
        let controllers = [erase::<Deployment>(), erase::<DaemonSet>(), erase::<StatefulSet>()];
        let others =
            [erase::<Node>(), erase::<Pod>(), erase::<Event>(), erase::<Service>(), erase::<PodDisruptionBudget>()];
        let (objects, unread) = list(&client, None, &[&others[..], &controllers].concat()).await;
        self.save(&client, &self.folder.join(cluster.name()), "resources", objects, unread).await;
    }

    async fn save(&self, client: &Client, folder: &Path, subfolder: &str, objects: Vec<Value>, unread: Option<String>) {
        let resources = folder.join(subfolder);
        let written = objects.iter().try_for_each(|object| {
            let mut object = object.clone();
            self.harness.redactor.object(&mut object);
            let place = ["/metadata/namespace", "/kind"].map(|field| file_name(text(&object, field)));
            let folder = resources.join(place.iter().collect::<PathBuf>());
            write(&folder, text(&object, "/metadata/name"), "yaml", &yaml::print(std::slice::from_ref(&object)))
        });
        let pods = objects.iter().filter(|object| object["kind"] == "Pod" && is_failing(object));
        let logs: Vec<_> = pods.map(|pod| self.pod_logs(client, folder, pod)).collect();
        let logs: Vec<_> = futures::stream::iter(logs).buffer_unordered(LOGS_AT_ONCE).collect().await;
        let failure = [written].into_iter().chain(logs).find_map(Result::err).map(|error| format!("{error:#}"));
        for problem in unread.into_iter().chain(failure) {
            self.harness.remark(format!("the evidence in {} is incomplete: {problem}", folder.display()));
        }
    }

    async fn pod_logs(&self, client: &Client, folder: &Path, pod: &Value) -> anyhow::Result<()> {
        let (namespace, name) = (text(pod, "/metadata/namespace"), text(pod, "/metadata/name"));
        let api = Api::<Pod>::namespaced(client.clone(), namespace);
        let folder = folder.join("logs").join(file_name(namespace)).join(file_name(name));
        for status in items(pod, "/status/initContainerStatuses").chain(items(pod, "/status/containerStatuses")) {
            let (container, has_restarted) = (text(status, "/name"), status["restartCount"].as_u64() > Some(0));
            // One that waits has no log of its own yet.
            let runs = [(status["state"]["waiting"].is_null(), false, "log"), (has_restarted, true, "previous.log")];
            for (_, previous, extension) in runs.into_iter().filter(|(exists, ..)| *exists) {
                let (container_name, tail_lines) = (Some(container.to_owned()), Some(LOG_LINES));
                let params = LogParams { container: container_name, previous, tail_lines, ..LogParams::default() };
                let log = within(REQUEST, api.logs(name, &params)).await;
                let log = log.with_context(|| format!("cannot read the log of Pod {namespace}/{name}"))?;
                write(&folder, container, extension, &self.harness.redactor.text(&log))?;
            }
        }
        Ok(())
    }
}

fn secrets(harness: &Harness) -> Api<Secret> {
    Api::namespaced(harness.client().clone(), &harness.namespace)
}

fn erase<K: kube::Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

/// The objects of these kinds, and why the first kind that is missing is.
async fn list(client: &Client, namespace: Option<&str>, kinds: &[ApiResource]) -> (Vec<Value>, Option<String>) {
    let lists = join_all(kinds.iter().map(|kind| async move {
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, kind),
            None => Api::all_with(client.clone(), kind),
        };
        within(REQUEST, api.list(&ListParams::default())).await
    }));
    let (mut objects, mut unread) = (Vec::new(), None);
    for (kind, list) in kinds.iter().zip(lists.await) {
        match list {
            Ok(list) => objects.extend(list.into_iter().map(|object| {
                let mut object = serde_json::json!(object);
                (object["apiVersion"], object["kind"]) = (kind.api_version.as_str().into(), kind.kind.as_str().into());
                object
            })),
            Err(error) => unread = unread.or(Some(format!("cannot list {}: {error}", kind.plural))),
        }
    }
    (objects, unread)
}

fn is_failing(pod: &Value) -> bool {
    let has_restarted = items(pod, "/status/containerStatuses").any(|status| status["restartCount"].as_u64() > Some(0));
    pod["status"]["phase"] != "Succeeded" && (!has_condition(pod, "Ready") || has_restarted)
}

fn write(folder: &Path, name: &str, extension: &str, text: &str) -> anyhow::Result<()> {
    let path = folder.join(format!("{}.{extension}", file_name(name)));
    let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}
