//! Keeps one kind watched, through restarts, expiries and fresh reads.
//!
//! kube's watcher does not say when it has resumed, and takes each line for an event, while upstream's
//! in-memory API server spreads one over many.

use std::{collections::HashMap, pin::pin, sync::Arc, time::Duration};

use futures::AsyncBufReadExt;
use kube::{
    Client,
    api::{ApiResource, DynamicObject, ListParams, WatchParams},
    core::{Request, Resource, Status},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Recorder,
    request::{RequestError, within},
    trim::trimmed,
};
use crate::model::{Change, Note, Source};

/// For each page of a list, and for a watch to begin.
const ANSWER: Duration = Duration::from_secs(10);
const PAGE: u32 = 500;

/// The server ends a watch after 290 s, so a longer silence is a dead connection.
const SILENCE: Duration = Duration::from_secs(300);
const LIVELY: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(250);

/// Which objects of a kind.
#[derive(Clone, Default)]
pub struct Selection {
    pub namespace: Option<String>,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub metadata_only: bool,
}

pub struct Watch {
    recorder: Arc<Recorder>,
    client: Client,
    source: Source,
    api_version: String,
    request: Request,
    selection: Selection,
    /// The metadata of each object that the judge holds.
    known: HashMap<Key, Stamp>,
    /// Where to resume, unless a new list is needed.
    position: Option<String>,
    /// Whether nothing has gone wrong since the last list or resumption.
    delivering: bool,
    last_event: Option<Instant>,
}

/// Namespace and name.
type Key = (String, String);

/// UID and resourceVersion.
type Stamp = (String, String);

#[derive(Deserialize)]
struct WatchEvent {
    r#type: String,
    object: Value,
}

impl Watch {
    /// Announces the watch at once, so that no goal is met before its first list.
    pub fn new(
        recorder: &Arc<Recorder>,
        client: &Client,
        source: Source,
        resource: &ApiResource,
        selection: Selection,
    ) -> Self {
        recorder.note(Note::Blind { source: source.clone(), reason: None });
        Self {
            recorder: recorder.clone(),
            client: client.clone(),
            source,
            api_version: resource.api_version.clone(),
            request: Request::new(DynamicObject::url_path(resource, selection.namespace.as_deref())),
            selection,
            known: HashMap::new(),
            position: None,
            delivering: false,
            last_event: None,
        }
    }

    pub async fn run(mut self) {
        let mut epochs = self.recorder.epochs();
        let (mut last_reason, mut last_epoch) = (None, 0);
        loop {
            let epoch = *epochs.borrow_and_update();
            if std::mem::replace(&mut last_epoch, epoch) != epoch {
                self.position = None;
            }
            let ended = tokio::select! {
                _ = epochs.changed() => continue,
                ended = self.follow(epoch) => ended,
            };
            let Err(error) = ended else { continue };
            let (reason, was_delivering) = (Some(error.to_string()), std::mem::take(&mut self.delivering));
            if was_delivering || last_reason != reason {
                self.recorder.note(Note::Blind { source: self.source.clone(), reason: reason.clone() });
            }
            last_reason = reason;
            // After a broken connection, resuming loses no event. After a refusal, such as an expiry, only a list helps.
            self.position.take_if(|_| error.code().is_some());
            // A restarting API server refuses what it will soon allow. A side kind that is refused can wait.
            let can_wait = matches!(error.code(), Some(403 | 404)) && !self.source.essential;
            sleep(if can_wait { RETRY * 20 } else { RETRY }).await;
        }
    }

    /// Lists if it must, and then watches until the server ends the watch.
    async fn follow(&mut self, epoch: u64) -> Result<(), RequestError> {
        if self.position.is_none() {
            let (objects, position) = self.list().await?;
            self.take_list(epoch, objects).await?;
            self.position = Some(position);
        }
        let Selection { labels, fields, metadata_only, .. } = self.selection.clone();
        let params = WatchParams { label_selector: labels, field_selector: fields, ..WatchParams::default() };
        let watch = if metadata_only { Request::watch_metadata } else { Request::watch };
        let request =
            watch(&self.request, &params, self.position.as_deref().unwrap_or_default()).map_err(unreadable)?;
        let mut stream = pin!(within(ANSWER, self.client.request_stream(request)).await?);
        if !self.delivering {
            self.announce(epoch, Vec::new()).await?;
        }
        let (mut buffer, began) = (Vec::new(), Instant::now());
        loop {
            let chunk = timeout(SILENCE, stream.fill_buf())
                .await
                .map_err(|_| RequestError::Unanswered("the watch went silent".into()))?;
            let chunk = chunk.map_err(|_| RequestError::Unanswered("the connection broke".into()))?;
            buffer.extend_from_slice(chunk);
            let length = chunk.len();
            if length == 0 {
                // A server that ends each watch at once must not be asked in a tight loop.
                sleep(RETRY.saturating_sub(began.elapsed())).await;
                return Ok(());
            }
            stream.consume_unpin(length);
            let mut events = serde_json::Deserializer::from_slice(&buffer).into_iter::<WatchEvent>();
            for event in events.by_ref() {
                match event {
                    Err(error) if error.is_eof() => break,
                    event => self.take_event(event).inspect_err(|_| self.position = None)?,
                }
            }
            buffer.drain(..events.byte_offset());
        }
    }

    async fn list(&self) -> Result<(Vec<Value>, String), RequestError> {
        let Selection { labels, fields, metadata_only, .. } = self.selection.clone();
        let mut params =
            ListParams { label_selector: labels, field_selector: fields, ..ListParams::default().limit(PAGE) };
        let mut objects = Vec::new();
        loop {
            let list = if metadata_only { Request::list_metadata } else { Request::list };
            let mut page: Value =
                within(ANSWER, self.client.request(list(&self.request, &params).map_err(unreadable)?)).await?;
            objects.append(page["items"].as_array_mut().unwrap_or(&mut Vec::new()));
            match metadata(&page, "continue") {
                token if token.is_empty() => return Ok((objects, metadata(&page, "resourceVersion"))),
                token => params.continue_token = Some(token),
            }
        }
    }

    fn take_event(&mut self, event: serde_json::Result<WatchEvent>) -> Result<(), RequestError> {
        let WatchEvent { r#type, object } = event.map_err(unreadable)?;
        let (key, stamp) = identify(&object);
        let change = match r#type.as_str() {
            "ERROR" => return Err(RequestError::Refused(Box::new(Status::deserialize(object).map_err(unreadable)?))),
            "DELETED" => Some(Change::Deleted),
            "ADDED" | "MODIFIED" => Some(if self.known.contains_key(&key) { Change::Modified } else { Change::Added }),
            _ => None,
        };
        if let Some(change) = change {
            self.recorder
                .watched(self.source.side, change, trimmed(object, &self.source, &self.api_version))
                .map_err(unreadable)?;
            match change {
                Change::Deleted => self.known.remove(&key),
                Change::Added | Change::Modified => self.known.insert(key, stamp.clone()),
            };
        }
        (self.position, self.last_event) = (Some(stamp.1), Some(Instant::now()));
        Ok(())
    }

    async fn take_list(&mut self, epoch: u64, objects: Vec<Value>) -> Result<(), RequestError> {
        let now: HashMap<_, _> = objects.iter().map(identify).collect();
        let gone = self.known.iter().filter(|(key, _)| !now.contains_key(key)).map(|((namespace, name), (uid, _))| {
            (Change::Deleted, json!({"metadata": {"name": name, "namespace": namespace, "uid": uid}}))
        });
        let changed = objects.into_iter().filter_map(|object| {
            let (key, stamp) = identify(&object);
            match self.known.get(&key) {
                Some(known) => (*known != stamp).then_some((Change::Modified, object)),
                None => Some((Change::Added, object)),
            }
        });
        let differences =
            gone.chain(changed).map(|(change, object)| (change, trimmed(object, &self.source, &self.api_version)));
        self.announce(epoch, differences.collect()).await?;
        self.known = now;
        Ok(())
    }

    /// Says that the watch delivers again. If a fresh read has begun meanwhile, this waits to be restarted by it.
    async fn announce(&mut self, epoch: u64, differences: Vec<(Change, Value)>) -> Result<(), RequestError> {
        // What a list finds ahead of a watch that has just delivered was merely on its way.
        let was_lively = self.last_event.is_some_and(|at| at.elapsed() < LIVELY);
        let missed = self.delivering && !was_lively && !differences.is_empty();
        if !self.recorder.listed(&self.source, epoch, differences, missed).map_err(unreadable)? {
            std::future::pending::<()>().await;
        }
        self.delivering = true;
        Ok(())
    }
}

fn metadata(object: &Value, field: &str) -> String {
    object["metadata"][field].as_str().unwrap_or_default().to_owned()
}

fn identify(object: &Value) -> (Key, Stamp) {
    let [namespace, name, uid, version] =
        ["namespace", "name", "uid", "resourceVersion"].map(|field| metadata(object, field));
    ((namespace, name), (uid, version))
}

fn unreadable(error: impl std::fmt::Display) -> RequestError {
    RequestError::Unanswered(format!("its answer cannot be read: {error}"))
}
