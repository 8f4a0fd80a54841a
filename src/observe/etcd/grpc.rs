//! etcd's two read-only gRPC calls. The fields carry their numbers from etcd's `rpc.proto`.

use bytes::Bytes;
use http::{HeaderMap, Request, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;

use super::{Answer, describe, member, tunnel::Stream};

/// One flag and four bytes of length precede each message.
const FRAME_HEADER: usize = 5;

#[derive(Message)]
struct Status {
    #[prost(message, optional, tag = "1")]
    header: Option<Header>,
    #[prost(string, tag = "2")]
    version: String,
    #[prost(uint64, tag = "4")]
    leader: u64,
    #[prost(string, repeated, tag = "8")]
    errors: Vec<String>,
    #[prost(bool, tag = "10")]
    is_learner: bool,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = "2")]
    member_id: u64,
}

#[derive(Message)]
struct MemberList {
    #[prost(message, repeated, tag = "2")]
    members: Vec<Member>,
}

#[derive(Message)]
struct Member {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(bool, tag = "5")]
    is_learner: bool,
}

pub struct Connection(SendRequest<Full<Bytes>>);

impl Connection {
    pub async fn over(stream: impl Stream) -> Result<Self, String> {
        let (sender, connection) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await.map_err(describe)?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    pub async fn ask(&mut self) -> Result<Answer, String> {
        let status: Status = self.call("Maintenance/Status").await?;
        let list = match status.is_learner {
            true => None,
            false => Some(self.call::<MemberList>("Cluster/MemberList").await?),
        };
        Ok(Answer {
            version: status.version.parse().map_err(describe)?,
            problem: status.errors.into_iter().next().or((status.leader == 0).then(|| "it has no leader".into())),
            is_leader: status.header.is_some_and(|header| header.member_id == status.leader),
            members: list.map(|list| list.members.into_iter().map(|m| member(m.id, m.name, m.is_learner)).collect()),
        })
    }

    /// Both requests are empty messages.
    async fn call<T: Message + Default>(&mut self, method: &str) -> Result<T, String> {
        let request = Request::post(format!("https://127.0.0.1:2379/etcdserverpb.{method}"))
            .header(header::CONTENT_TYPE, "application/grpc")
            .header(header::TE, "trailers")
            .body(Full::new(Bytes::from_static(&[0; FRAME_HEADER])));
        let (head, body) = self.0.send_request(request.map_err(describe)?).await.map_err(describe)?.into_parts();
        let body = body.collect().await.map_err(describe)?;
        // A call that fails at once has its status among the headers.
        let outcome: &HeaderMap = body.trailers().unwrap_or(&head.headers);
        if outcome.get("grpc-status").is_none_or(|status| status != "0") {
            let message = outcome.get("grpc-message").and_then(|message| message.to_str().ok());
            return Err(format!("{method} failed: {}", message.unwrap_or(head.status.as_str())));
        }
        T::decode(body.to_bytes().get(FRAME_HEADER..).unwrap_or_default()).map_err(describe)
    }
}
