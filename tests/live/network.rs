//! A client whose way to a real API server can be made to fail.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering},
};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use kube::{Client, client::Body};
use serde_json::json;
use tokio::sync::watch;
use tower::BoxError;

#[derive(Default)]
pub struct Network {
    /// While true, no watch delivers anything, and none can begin.
    pub watches_black_holed: watch::Sender<bool>,
    /// Each change ends the open watches with "410 Gone".
    pub expiries: watch::Sender<()>,
    /// While positive, every other write is carried out and its reply is lost.
    pub replies_to_lose: AtomicUsize,
    /// Writes to a path that holds this text are refused as a webhook would.
    pub refused: Mutex<Option<&'static str>>,
    pub log: Mutex<Vec<(Method, String)>>,
}

type Reply = Response<UnsyncBoxBody<Bytes, BoxError>>;

impl Network {
    pub fn to(server: &Client) -> (Arc<Self>, Client) {
        let (network, server) = (Arc::<Self>::default(), server.clone());
        let own = network.clone();
        (network, Client::new(tower::service_fn(move |request| own.clone().send(server.clone(), request)), "default"))
    }

    /// How many requests of this method went to a path that holds this text.
    pub fn count(&self, method: &Method, text: &str) -> usize {
        self.log.lock().unwrap().iter().filter(|(own, uri)| own == method && uri.contains(text)).count()
    }

    async fn send(self: Arc<Self>, server: Client, request: Request<Body>) -> Result<Reply, BoxError> {
        let (is_write, uri) = (request.method() != Method::GET, request.uri().to_string());
        self.log.lock().unwrap().push((request.method().clone(), uri.clone()));
        if is_write && self.refused.lock().unwrap().is_some_and(|text| uri.contains(text)) {
            let status = json!({"kind": "Status", "status": "Failure", "code": 500, "message": "admission webhook \"test\" denied the request: not today"});
            return Ok(Response::builder()
                .status(500)
                .body(Full::from(status.to_string()).map_err(BoxError::from).boxed_unsync())?);
        }
        if !uri.contains("watch=true") {
            let response = server.send(request).await?;
            let count_down = |left: usize| left.checked_sub(1);
            return match is_write
                .then(|| self.replies_to_lose.fetch_update(Ordering::SeqCst, Ordering::SeqCst, count_down))
            {
                Some(Ok(left)) if left % 2 == 0 => Err("connection reset".into()),
                _ => Ok(response.map(|body| body.map_err(BoxError::from).boxed_unsync())),
            };
        }
        let (mut expiries, hole) = (self.expiries.subscribe(), self.watches_black_holed.subscribe());
        hole.clone().wait_for(|is_holed| !is_holed).await?;
        let (head, body) = server.send(request).await?.into_parts();
        let gone = json!({"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "code": 410, "message": "too old resource version"}});
        let chunks = body.into_data_stream().take_until(async move { expiries.changed().await });
        let frames = chunks.chain(stream::iter([Ok(Bytes::from(gone.to_string()))])).then(move |chunk| {
            let mut hole = hole.clone();
            async move {
                hole.wait_for(|is_holed| !is_holed).await?;
                Ok(Frame::data(chunk?))
            }
        });
        Ok(Response::from_parts(head, StreamBody::new(frames).boxed_unsync()))
    }
}
