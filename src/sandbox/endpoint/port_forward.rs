//! The server's side of Kubernetes' port-forward over a WebSocket, for one port.

use std::sync::Arc;

use anyhow::Context;
use futures::{SinkExt, StreamExt};
use http::{Request, Response, StatusCode, header};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{Message, handshake::derive_accept_key, protocol::Role},
};

use super::{Shared, etcd};

const DATA_CHANNEL: u8 = 0;
const ERROR_CHANNEL: u8 = 1;

pub fn accept(request: Request<Incoming>, shared: Arc<Shared>, node: String) -> anyhow::Result<Response<Body>> {
    let port = request
        .uri()
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'))
        .find_map(|pair| pair.strip_prefix("ports="));
    let port: u16 = port.context("no port")?.parse()?;
    let key =
        derive_accept_key(request.headers().get(header::SEC_WEBSOCKET_KEY).context("not a WebSocket")?.as_bytes());
    tokio::spawn(async move {
        let (near, far) = tokio::io::duplex(1 << 16);
        tokio::try_join!(relay(request, port, near), etcd::serve(&shared, &node, port, far))
    });
    let response = Response::builder()
        .status(StatusCode::SWITCHING_PROTOCOLS)
        .header(header::CONNECTION, "Upgrade")
        .header(header::UPGRADE, "websocket")
        .header(header::SEC_WEBSOCKET_PROTOCOL, "v4.channel.k8s.io")
        .header(header::SEC_WEBSOCKET_ACCEPT, key);
    Ok(response.body(Body::empty())?)
}

/// Each message begins with its channel, and each channel with its port.
async fn relay(request: Request<Incoming>, port: u16, mut stream: DuplexStream) -> anyhow::Result<()> {
    let mut socket =
        WebSocketStream::from_raw_socket(TokioIo::new(hyper::upgrade::on(request).await?), Role::Server, None).await;
    let message = |channel, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    for channel in [DATA_CHANNEL, ERROR_CHANNEL] {
        socket.send(message(channel, &port.to_le_bytes())).await?;
    }
    let mut buffer = vec![0; 1 << 14];
    loop {
        tokio::select! {
            received = socket.next() => match received.transpose()? {
                Some(Message::Binary(bytes)) => stream.write_all(bytes.get(1..).unwrap_or_default()).await?,
                Some(Message::Close(_)) | None => return Ok(()),
                Some(_) => {}
            },
            read = stream.read(&mut buffer) => match read? {
                0 => return Ok(socket.close(None).await?),
                length => socket.send(message(DATA_CHANNEL, &buffer[..length])).await?,
            },
        }
    }
}
