//! What listens on a simulated server's loopback: etcd's gRPC and metrics ports, and k3s's `/db/info`.

use anyhow::Context;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::encoding::{bool, bytes as nested, string, uint64};
use serde_json::json;
use tokio::io::DuplexStream;

use super::{Shared, reply};
use crate::sandbox::hosts::{Member, SharedHosts};

pub async fn serve(shared: &Shared, node: &str, port: u16, stream: DuplexStream) -> anyhow::Result<()> {
    let (hosts, node) = (shared.hosts.clone(), node.to_owned());
    if port == 2379 {
        let service = service_fn(move |request| std::future::ready(grpc(&hosts, &node, &request)));
        let stream = TokioIo::new(shared.etcd_tls.accept(stream).await?);
        return Ok(http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await?);
    }
    let service = service_fn(|request: Request<Incoming>| {
        std::future::ready(page(&hosts, &node, port, request.uri().path()).map(|page| reply(StatusCode::OK, page)))
    });
    match port {
        6443 => http1::Builder::new().serve_connection(TokioIo::new(shared.tls.accept(stream).await?), service).await?,
        _ => http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?,
    }
    Ok(())
}

/// This server's own member, and all of them. A removed member has stopped.
fn members(hosts: &SharedHosts, node: &str) -> anyhow::Result<(Member, Vec<Member>)> {
    let hosts = hosts.lock();
    let own = hosts
        .members
        .get(node)
        .filter(|_| hosts.running.get(node).is_some_and(|host| !host.is_cut_off))
        .context("etcd does not run there")?;
    Ok((own.clone(), hosts.members.values().cloned().collect()))
}

fn page(hosts: &SharedHosts, node: &str, port: u16, path: &str) -> anyhow::Result<String> {
    let (own, all) = members(hosts, node)?;
    Ok(match (port, path) {
        (2381, "/metrics") => format!("etcd_server_version{{server_version=\"{}\"}} 1\n", own.version),
        (2381, "/health") => json!({"health": "true"}).to_string(),
        (6443, "/db/info") => {
            let all: Vec<_> =
                all.iter().map(|m| json!({"ID": m.id, "name": m.name, "isLearner": m.is_learner})).collect();
            json!({"members": all}).to_string()
        }
        _ => anyhow::bail!("nothing serves that"),
    })
}

/// The numbers are those of the fields in etcd's `rpc.proto`.
fn grpc(
    hosts: &SharedHosts,
    node: &str,
    request: &Request<Incoming>,
) -> anyhow::Result<Response<impl hyper::body::Body<Data = Bytes, Error = std::convert::Infallible> + use<>>> {
    let (own, all) = members(hosts, node)?;
    let (mut header, mut message) = (Vec::new(), Vec::new());
    uint64::encode(2, &own.id, &mut header);
    nested::encode(1, &header, &mut message);
    match request.uri().path() {
        "/etcdserverpb.Maintenance/Status" => {
            string::encode(2, &own.version, &mut message);
            let voters = all.iter().filter(|member| !member.is_learner);
            uint64::encode(4, &voters.map(|member| member.id).max().unwrap_or(0), &mut message);
            bool::encode(10, &own.is_learner, &mut message);
        }
        "/etcdserverpb.Cluster/MemberList" => {
            for member in all {
                let mut entry = Vec::new();
                uint64::encode(1, &member.id, &mut entry);
                string::encode(2, &member.name, &mut entry);
                bool::encode(5, &member.is_learner, &mut entry);
                nested::encode(2, &entry, &mut message);
            }
        }
        _ => anyhow::bail!("no such method"),
    }
    let frame = [&[0][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat();
    let trailers = HeaderMap::from_iter([("grpc-status".parse()?, HeaderValue::from_static("0"))]);
    Ok(Response::new(Full::from(frame).with_trailers(std::future::ready(Some(Ok(trailers))))))
}
