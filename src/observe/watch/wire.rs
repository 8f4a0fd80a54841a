//! Lists and watches as requests and replies.
//!
//! kube's watcher does not say when it has resumed, and takes each line for an event, while upstream's
//! in-memory API server spreads one over many.

use std::{pin::Pin, time::Duration};

use futures::{AsyncBufRead, AsyncBufReadExt};
use kube::{
    Client,
    api::{ApiResource, DynamicObject, ListParams, VersionMatch, WatchParams},
    core::{Request, Resource, Status},
};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    model::{CLUSTER_NAME_LABEL, Change},
    observe::request::{RequestError, within},
};

/// For each page of a list, and for a watch to begin.
const ANSWER: Duration = Duration::from_secs(10);
const PAGE: u32 = 500;
/// The server ends a watch after 290 s, so a longer silence is a dead connection.
const SILENCE: Duration = Duration::from_secs(300);

/// Which objects of a kind.
#[derive(Clone, Default)]
pub struct Selection {
    pub namespace: Option<String>,
    pub part: Part,
    pub metadata_only: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub enum Part {
    #[default]
    All,
    Named(String),
    OfCluster(String),
    Warnings,
}

/// Some objects of one kind, on one API server.
#[derive(Clone)]
pub struct Collection {
    client: Client,
    pub request: Request,
    pub selection: Selection,
}

impl Collection {
    pub fn new(client: &Client, resource: &ApiResource, selection: Selection) -> Self {
        let request = Request::new(DynamicObject::url_path(resource, selection.namespace.as_deref()));
        Self { client: client.clone(), request, selection }
    }

    /// The label selector and the field selector.
    fn selectors(&self) -> (Option<String>, Option<String>) {
        match &self.selection.part {
            Part::All => (None, None),
            Part::Named(name) => (None, Some(format!("metadata.name={name}"))),
            Part::OfCluster(name) => (Some(format!("{CLUSTER_NAME_LABEL}={name}")), None),
            Part::Warnings => (None, Some("type=Warning".into())),
        }
    }

    /// Every object, and the position from which to watch them.
    ///
    /// With `since`, the server may answer from its cache. Otherwise it may read a whole namespace from etcd to find
    /// one cluster's objects.
    pub async fn list(&self, since: Option<&str>) -> Result<(Vec<Value>, String), RequestError> {
        let (mut objects, mut token) = (Vec::new(), None);
        loop {
            let mut page = self.page(since, token).await?;
            objects.append(page["items"].as_array_mut().unwrap_or(&mut Vec::new()));
            match metadata(&page, "continue") {
                next if next.is_empty() => return Ok((objects, metadata(&page, "resourceVersion"))),
                next => token = Some(next),
            }
        }
    }

    /// The position from which to watch what happens from now on.
    pub async fn present(&self) -> Result<String, RequestError> {
        let mut nothing = self.clone();
        nothing.selection.part = Part::Named("-".into());
        Ok(nothing.list(Some("0")).await?.1)
    }

    async fn page(&self, since: Option<&str>, continue_token: Option<String>) -> Result<Value, RequestError> {
        let (label_selector, field_selector) = self.selectors();
        let params = ListParams { label_selector, field_selector, continue_token, ..ListParams::default() };
        let params = match since {
            Some(position) => params.at(position).matching(VersionMatch::NotOlderThan),
            None => params.limit(PAGE),
        };
        let list = if self.selection.metadata_only { Request::list_metadata } else { Request::list };
        // Boxed, as each of thousands of watches would otherwise keep room for a request.
        Box::pin(within(ANSWER, self.client.request(list(&self.request, &params).map_err(unreadable)?))).await
    }

    pub async fn watch(&self, position: &str) -> Result<Events, RequestError> {
        let (label_selector, field_selector) = self.selectors();
        let params = WatchParams { label_selector, field_selector, ..WatchParams::default() };
        let watch = if self.selection.metadata_only { Request::watch_metadata } else { Request::watch };
        let request = watch(&self.request, &params, position).map_err(unreadable)?;
        let stream = Box::pin(Box::pin(within(ANSWER, self.client.request_stream(request))).await?);
        Ok(Events { stream, buffer: Vec::new(), began: Instant::now() })
    }
}

pub struct Events {
    stream: Pin<Box<dyn AsyncBufRead + Send>>,
    buffer: Vec<u8>,
    began: Instant,
}

#[derive(Deserialize)]
struct WatchEvent {
    r#type: String,
    object: Value,
}

impl Events {
    /// A bookmark has no change. `None` means that the server has ended the watch, as it does every few minutes.
    pub async fn next(&mut self) -> Result<Option<(Option<Change>, Value)>, RequestError> {
        loop {
            let mut events = serde_json::Deserializer::from_slice(&self.buffer).into_iter::<WatchEvent>();
            match events.next() {
                Some(Ok(WatchEvent { r#type, object })) => {
                    // A new buffer, since thousands of idle watches would each keep their largest.
                    self.buffer = self.buffer[events.byte_offset()..].trim_ascii_start().to_vec();
                    let change = match r#type.as_str() {
                        "ERROR" => {
                            return Err(RequestError::Refused(Box::new(
                                Status::deserialize(object).map_err(unreadable)?,
                            )));
                        }
                        "DELETED" => Some(Change::Deleted),
                        "ADDED" | "MODIFIED" => Some(Change::Modified),
                        _ => None,
                    };
                    return Ok(Some((change, object)));
                }
                // As a refusal, since resuming would meet the same event again.
                Some(Err(error)) if !error.is_eof() => {
                    return Err(RequestError::Refused(Box::new(Status::failure(&unreadable(error).to_string(), ""))));
                }
                _ => {}
            }
            let broke = |reason: &str| RequestError::Unanswered(reason.to_owned());
            let chunk = timeout(SILENCE, self.stream.fill_buf()).await.map_err(|_| broke("the watch went silent"))?;
            let chunk = chunk.map_err(|_| broke("the connection broke"))?;
            self.buffer.extend_from_slice(chunk);
            let length = chunk.len();
            if length == 0 {
                // A server that ends each watch at once must not be asked in a tight loop.
                sleep(super::RETRY.saturating_sub(self.began.elapsed())).await;
                return Ok(None);
            }
            self.stream.consume_unpin(length);
        }
    }
}

pub fn metadata(object: &Value, field: &str) -> String {
    object["metadata"][field].as_str().unwrap_or_default().to_owned()
}

pub fn unreadable(error: impl std::fmt::Display) -> RequestError {
    RequestError::Unanswered(format!("its answer cannot be read: {error}"))
}
