//! Keeps one kind watched, through restarts, expiries and fresh reads.

use std::{collections::HashMap, fmt::Debug, pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    api::ApiResource,
    runtime::watcher::{self, Event, watcher},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{Recorder, request::RequestError};
use crate::model::{Change, Note, Side, Source};

/// For each page of a list.
const LIST_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Watch<K> {
    recorder: Arc<Recorder>,
    source: Source,
    api: Api<K>,
    api_version: String,
    config: watcher::Config,
    /// The UID and resourceVersion of each object that the judge holds, by namespace and name.
    known: HashMap<(Option<String>, String), (Option<String>, Option<String>)>,
    /// Whether the last list was followed by a watch that reported no error.
    delivering: bool,
}

impl<K> Watch<K>
where
    K: Resource + Clone + Debug + DeserializeOwned + Serialize + Send + Sync + 'static,
{
    /// Announces the watch at once, so that no goal is met before its first list.
    pub fn new(
        recorder: &Arc<Recorder>,
        side: Side,
        essential: bool,
        resource: &ApiResource,
        api: Api<K>,
        config: watcher::Config,
    ) -> Self {
        let source = Source { side, kind: resource.kind.clone(), essential };
        recorder.note(Note::Blind { source: source.clone(), reason: None });
        let api_version = resource.api_version.clone();
        Self { recorder: recorder.clone(), source, api, api_version, config, known: HashMap::new(), delivering: false }
    }

    pub async fn run(mut self) {
        let mut epochs = self.recorder.epochs();
        let mut last_reason = None;
        loop {
            let epoch = *epochs.borrow_and_update();
            let error = tokio::select! {
                _ = epochs.changed() => continue,
                error = self.follow(epoch) => error,
            };
            let reason = error.to_string();
            if std::mem::take(&mut self.delivering) || last_reason.as_ref() != Some(&reason) {
                self.recorder.note(Note::Blind { source: self.source.clone(), reason: Some(reason.clone()) });
            }
            last_reason = Some(reason);
            // A restarting API server refuses what it will soon allow. A side kind that is refused can wait.
            let is_refused = matches!(error.code(), Some(403 | 404)) && !self.source.essential;
            sleep(Duration::from_millis(if is_refused { 5000 } else { 250 })).await;
        }
    }

    /// Lists, then watches until something fails. kube's watcher would resume by itself, but not say when.
    async fn follow(&mut self, epoch: u64) -> RequestError {
        let mut events = pin!(watcher(self.api.clone(), self.config.clone()));
        let mut list = Some(Vec::new());
        loop {
            let next = match list {
                Some(_) => timeout(LIST_TIMEOUT, events.next()).await.ok().flatten(),
                None => events.next().await,
            };
            let taken = match next {
                None => return RequestError::Unanswered(format!("no list in {} s", LIST_TIMEOUT.as_secs())),
                Some(Err(error)) => return cause(error),
                Some(Ok(Event::Init)) => Ok(list = Some(Vec::new())),
                Some(Ok(Event::InitApply(object))) => Ok(list.get_or_insert_default().push(object)),
                Some(Ok(Event::InitDone)) => match self.take_list(epoch, list.take().unwrap_or_default()) {
                    Ok(false) => std::future::pending().await,
                    taken => taken.map(drop),
                },
                Some(Ok(Event::Apply(object))) => self.take_change(&object, false),
                Some(Ok(Event::Delete(object))) => self.take_change(&object, true),
            };
            if let Err(error) = taken {
                return RequestError::Unanswered(format!("an object cannot be read: {error}"));
            }
        }
    }

    fn take_change(&mut self, object: &K, is_deleted: bool) -> serde_json::Result<()> {
        let (key, stamp) = identify(object);
        let change = match self.known.contains_key(&key) {
            _ if is_deleted => Change::Deleted,
            true => Change::Modified,
            false => Change::Added,
        };
        self.recorder.watched(self.source.side, change, self.trimmed(serde_json::to_value(object)?))?;
        if is_deleted {
            self.known.remove(&key)
        } else {
            self.known.insert(key, stamp)
        };
        Ok(())
    }

    fn take_list(&mut self, epoch: u64, list: Vec<K>) -> serde_json::Result<bool> {
        let now: HashMap<_, _> = list.iter().map(identify).collect();
        let mut differences = Vec::new();
        for ((namespace, name), (uid, _)) in self.known.iter().filter(|(key, _)| !now.contains_key(key)) {
            let metadata = json!({"name": name, "namespace": namespace.as_deref().unwrap_or(""), "uid": uid.as_deref().unwrap_or("")});
            differences.push((Change::Deleted, self.trimmed(json!({"metadata": metadata}))));
        }
        for object in &list {
            let (key, stamp) = identify(object);
            let change = match self.known.get(&key) {
                Some(known) if *known == stamp => continue,
                Some(_) => Change::Modified,
                None => Change::Added,
            };
            differences.push((change, self.trimmed(serde_json::to_value(object)?)));
        }
        let missed = self.delivering && !differences.is_empty();
        let taken = self.recorder.listed(&self.source, epoch, differences, missed)?;
        if taken {
            (self.known, self.delivering) = (now, true);
        }
        Ok(taken)
    }

    /// Names the object's type, which lists leave out, and drops what no check reads and may be large or secret.
    fn trimmed(&self, mut object: Value) -> Value {
        object["apiVersion"] = self.api_version.as_str().into();
        object["kind"] = self.source.kind.as_str().into();
        let mut remove = |parent: &str, key: &str| object.pointer_mut(parent)?.as_object_mut()?.remove(key);
        match (self.source.side, self.source.kind.as_str()) {
            (Side::Workload, "Node") => drop(remove("/status", "images")),
            (Side::Workload, _) => {
                for pod_spec in ["/spec", "/spec/template/spec"] {
                    let Some(Value::Object(fields)) = object.pointer_mut(pod_spec) else { continue };
                    fields.retain(|key, _| !matches!(&**key, "volumes" | "initContainers" | "ephemeralContainers"));
                    for container in fields.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten() {
                        *container = json!({"name": container["name"], "image": container["image"]});
                    }
                }
            }
            (Side::Management, "Secret") => drop(remove("/metadata", "annotations")),
            (Side::Management, _) if !self.source.essential => drop(remove("", "spec")),
            (Side::Management, _) => {}
        }
        object
    }
}

type Identity = ((Option<String>, String), (Option<String>, Option<String>));

fn identify(object: &impl Resource) -> Identity {
    ((object.namespace(), object.name_any()), (object.uid(), object.resource_version()))
}

fn cause(error: watcher::Error) -> RequestError {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => error.into(),
        watcher::Error::WatchError(status) => RequestError::Refused(status),
        other => RequestError::Unanswered(other.to_string()),
    }
}
