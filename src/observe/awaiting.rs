//! Waits for objects that no cluster's own watches cover.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    runtime::{reflector, watcher},
};
use serde_json::{Value, json};

use crate::model::with_causes;

const RETRY: Duration = Duration::from_millis(250);

/// Watches the chosen objects until `found` accepts them, through an API server that goes away too.
///
/// `found`'s error says what it saw. The last of those is the error at the deadline.
pub async fn await_objects<T>(
    api: Api<DynamicObject>,
    chosen: watcher::Config,
    deadline: Duration,
    found: impl Fn(&[Value]) -> Result<T, String>,
) -> Result<T, String> {
    // The store holds one kind, so any type serves as its key.
    let writer = reflector::store::Writer::new(ApiResource::erase::<Pod>(&()));
    let (store, mut last) = (writer.as_reader(), "no answer from the API".to_owned());
    let waited = async {
        let mut events = pin!(reflector(writer, watcher(api, chosen)));
        loop {
            match events.next().await.expect("a watcher does not end") {
                Ok(watcher::Event::Init | watcher::Event::InitApply(_)) => {}
                Ok(_) => match found(&store.state().iter().map(|object| json!(**object)).collect::<Vec<_>>()) {
                    Ok(value) => return value,
                    Err(seen) => last = seen,
                },
                Err(error) => {
                    last = with_causes(&error);
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    };
    let waited = tokio::time::timeout(deadline, waited).await;
    waited.map_err(|_| last)
}

/// The same for the object of this name, or its absence.
pub async fn await_object<T>(
    api: Api<DynamicObject>,
    name: &str,
    deadline: Duration,
    found: impl Fn(Option<&Value>) -> Result<T, String>,
) -> Result<T, String> {
    let chosen = watcher::Config::default().fields(&format!("metadata.name={name}"));
    await_objects(api, chosen, deadline, |all| found(all.first())).await
}
