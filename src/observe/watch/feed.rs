//! One watch of a namespace that serves many clusters, each of which would otherwise hold ten connections.
//!
//! A feed keeps no objects. Each subscriber lists its own, and leaves out the events that its list already shows.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Notify, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::wire::{Collection, Events, Part, metadata};
use crate::{
    model::{CLUSTER_NAME_LABEL, Change},
    observe::request::RequestError,
};

/// So many clusters keep watches of their own, which ask the server for nothing about any other.
const FEW: usize = 8;

type Delivery = Result<(Change, Value), String>;

/// The feeds of one management cluster, by their path.
#[derive(Default)]
pub struct Feeds {
    open: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Weak<Feed>>>>>,
    /// Each observed cluster holds a clone.
    census: Arc<()>,
}

struct Feed {
    subscribers: Subscribers,
    is_suspected: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

/// `None` once the feed has ended.
type Subscribers = Arc<Mutex<Option<Audience>>>;

struct Audience {
    senders: HashMap<Part, Vec<mpsc::UnboundedSender<Delivery>>>,
    /// That of the last event.
    position: String,
}

pub struct Subscription {
    /// It gets every event after this position.
    pub start: String,
    feed: Arc<Feed>,
    deliveries: mpsc::UnboundedReceiver<Delivery>,
}

impl Feeds {
    /// Counts a cluster for as long as the value lives.
    pub fn enroll(&self) -> Arc<()> {
        self.census.clone()
    }

    /// How many clusters are observed.
    pub fn crowd(&self) -> usize {
        Arc::strong_count(&self.census) - 1
    }

    pub fn is_crowded(&self) -> bool {
        self.crowd() > FEW
    }

    /// Returns once the feed is delivering.
    pub async fn subscribe(&self, wanted: &Collection) -> Result<Subscription, RequestError> {
        let path = wanted.request.url_path.clone();
        let slot = self.open.lock().entry(path).or_default().clone();
        let mut slot = slot.lock().await;
        let (sender, deliveries) = mpsc::unbounded_channel();
        let join = |feed: Arc<Feed>| {
            let mut subscribers = feed.subscribers.lock();
            let audience = subscribers.as_mut()?;
            let own = audience.senders.entry(wanted.selection.part.clone()).or_default();
            own.retain(|other| !other.is_closed());
            own.push(sender.clone());
            Some((feed.clone(), audience.position.clone()))
        };
        let (feed, start) = match slot.upgrade().and_then(join) {
            Some(joined) => joined,
            None => join(Feed::start(wanted).await?).ok_or(RequestError::Unanswered("the connection broke".into()))?,
        };
        *slot = Arc::downgrade(&feed);
        Ok(Subscription { start, feed, deliveries })
    }
}

impl Feed {
    async fn start(wanted: &Collection) -> Result<Arc<Self>, RequestError> {
        let mut whole = wanted.clone();
        if whole.selection.part != Part::Warnings {
            whole.selection.part = Part::All;
        }
        let position = whole.present().await?;
        let events = whole.watch(&position).await?;
        let audience = Audience { senders: HashMap::new(), position: position.clone() };
        let (subscribers, is_suspected) = (Arc::new(Mutex::new(Some(audience))), Arc::new(Notify::new()));
        let (own, suspected): (Subscribers, _) = (subscribers.clone(), is_suspected.clone());
        let task = tokio::spawn(async move {
            let reason = distribute(&whole, (events, position), &own, &suspected).await.to_string();
            let ended = own.lock().take();
            ended
                .into_iter()
                .flat_map(|audience| audience.senders.into_values())
                .flatten()
                .for_each(|sender| _ = sender.send(Err(reason.clone())));
        });
        Ok(Arc::new(Self { subscribers, is_suspected, _task: AbortOnDropHandle::new(task) }))
    }
}

/// Goes on until the watch breaks.
async fn distribute(
    whole: &Collection,
    (mut events, mut position): (Events, String),
    subscribers: &Subscribers,
    is_suspected: &Notify,
) -> RequestError {
    loop {
        let next = tokio::select! {
            next = events.next() => next,
            // A new connection from the same position loses nothing, if the old one was well after all.
            () = is_suspected.notified() => Ok(None),
        };
        match next {
            Ok(Some((change, object))) => {
                position = metadata(&object, "resourceVersion");
                let cluster = object["metadata"]["labels"][CLUSTER_NAME_LABEL].as_str().unwrap_or_default().to_owned();
                let parts =
                    [Part::Named(metadata(&object, "name")), Part::OfCluster(cluster), whole.selection.part.clone()];
                let mut subscribers = subscribers.lock();
                let Some((audience, change)) = subscribers.as_mut().zip(change) else { continue };
                audience.position.clone_from(&position);
                for sender in parts.iter().filter_map(|part| audience.senders.get(part)).flatten() {
                    let _ = sender.send(Ok((change, object.clone())));
                }
            }
            Ok(None) => match whole.watch(&position).await {
                Ok(resumed) => events = resumed,
                Err(error) => return error,
            },
            Err(error) => return error,
        }
    }
}

impl Subscription {
    pub async fn next(&mut self) -> Result<(Change, Value), RequestError> {
        self.deliveries
            .recv()
            .await
            .unwrap_or_else(|| Err("the connection broke".into()))
            .map_err(RequestError::Unanswered)
    }

    /// Makes the feed connect anew.
    pub fn suspect_silence(&self) {
        self.feed.is_suspected.notify_one();
    }
}
