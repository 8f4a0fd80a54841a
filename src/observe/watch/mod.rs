//! Keeps one kind watched, through restarts, expiries and fresh reads.

mod feed;
mod wire;

use std::{collections::HashMap, sync::Arc, time::Duration};

pub use feed::Feeds;
use kube::{Client, api::ApiResource};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use wire::{Collection, metadata, unreadable};
pub use wire::{Part, Selection};

use super::{Recorder, request::RequestError, trim::trimmed};
use crate::model::{Change, Note, Source};

const LIVELY: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(250);

pub struct Watch {
    recorder: Arc<Recorder>,
    source: Source,
    api_version: String,
    collection: Collection,
    /// Where the events come from, if not from a connection of its own.
    feeds: Option<Arc<Feeds>>,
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
            source,
            api_version: resource.api_version.clone(),
            collection: Collection::new(client, resource, selection),
            feeds: None,
            known: HashMap::new(),
            position: None,
            delivering: false,
            last_event: None,
        }
    }

    pub fn fed_by(self, feeds: Option<Arc<Feeds>>) -> Self {
        Self { feeds, ..self }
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
        if let Some(feeds) = self.feeds.clone() {
            return self.follow_feed(&feeds, epoch).await;
        }
        if self.position.is_none() {
            self.list(epoch, None).await?;
        }
        let mut events = self.collection.watch(self.position.as_deref().unwrap_or_default()).await?;
        if !self.delivering {
            self.announce(epoch, Vec::new()).await?;
        }
        while let Some((change, object)) = events.next().await? {
            self.take_event(change, object).inspect_err(|_| self.position = None)?;
        }
        Ok(())
    }

    /// The subscription comes first, so no event falls between it and the list.
    async fn follow_feed(&mut self, feeds: &Feeds, epoch: u64) -> Result<(), RequestError> {
        let mut subscription = Box::pin(feeds.subscribe(&self.collection)).await?;
        // Only a fresh read must be the very latest.
        let since = (epoch == 0).then(|| subscription.start.clone());
        if self.list(epoch, since.as_deref()).await? {
            subscription.suspect_silence();
        }
        let number = |version: &str| version.parse::<u64>().ok();
        let listed = self.position.as_deref().and_then(number);
        loop {
            let (change, object) = subscription.next().await?;
            if number(&metadata(&object, "resourceVersion")).is_none_or(|own| Some(own) > listed) {
                self.take_event(Some(change), object)?;
            }
        }
    }

    /// Returns whether the list found what the watch had missed.
    async fn list(&mut self, epoch: u64, since: Option<&str>) -> Result<bool, RequestError> {
        let (objects, position) = self.collection.list(since).await?;
        let missed = self.take_list(epoch, objects).await?;
        self.position = Some(position);
        Ok(missed)
    }

    fn take_event(&mut self, change: Option<Change>, object: Value) -> Result<(), RequestError> {
        let (key, stamp) = identify(&object);
        if let Some(change) = change {
            let change = match change {
                Change::Deleted => change,
                _ if self.known.contains_key(&key) => Change::Modified,
                _ => Change::Added,
            };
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

    async fn take_list(&mut self, epoch: u64, objects: Vec<Value>) -> Result<bool, RequestError> {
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
        let missed = self.announce(epoch, differences.collect()).await?;
        self.known = now;
        Ok(missed)
    }

    /// Says that the watch delivers again. If a fresh read has begun meanwhile, this waits to be restarted by it.
    async fn announce(&mut self, epoch: u64, differences: Vec<(Change, Value)>) -> Result<bool, RequestError> {
        // What a list finds ahead of a watch that has just delivered was merely on its way.
        let was_lively = self.last_event.is_some_and(|at| at.elapsed() < LIVELY);
        let missed = self.delivering && !was_lively && !differences.is_empty();
        if !self.recorder.listed(&self.source, epoch, differences, missed).map_err(unreadable)? {
            std::future::pending::<()>().await;
        }
        self.delivering = true;
        Ok(missed)
    }
}

fn identify(object: &Value) -> (Key, Stamp) {
    let [namespace, name, uid, version] =
        ["namespace", "name", "uid", "resourceVersion"].map(|field| metadata(object, field));
    ((namespace, name), (uid, version))
}
