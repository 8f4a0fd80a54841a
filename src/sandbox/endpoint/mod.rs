//! A workload cluster's endpoint. It plays the balancer, answers for the simulated machines, and passes all else
//! to the real API server, which has one fixed version and cannot reach them.

mod etcd;
mod port_forward;

use std::{net::Ipv4Addr, sync::Arc};

use http::{Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, client::Body};
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::hosts::{Host, SharedHosts};
use crate::{
    management::{Authority, Identity, download, kubeconfig},
    observe::crypto,
};

/// Serves until it is dropped.
pub struct Endpoint {
    pub port: u16,
    pub kubeconfig: String,
    pub etcd_authority: Identity,
    _serving: AbortOnDropHandle<()>,
}

struct Shared {
    api: Client,
    hosts: SharedHosts,
    authorization: String,
    tls: TlsAcceptor,
    etcd_tls: TlsAcceptor,
}

impl Endpoint {
    pub async fn start(api: Client, hosts: SharedHosts) -> anyhow::Result<Self> {
        let (authority, etcd_authority) = (Authority::new()?, Authority::new()?);
        let token = download::digest(authority.issue()?.key);
        let (tls, etcd_tls) = (acceptor(&authority, false)?, acceptor(&etcd_authority, true)?);
        let shared = Arc::new(Shared { api, hosts, authorization: format!("Bearer {token}"), tls, etcd_tls });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        let serving = AbortOnDropHandle::new(tokio::spawn(serve(listener, shared)));
        let kubeconfig = kubeconfig(port, &authority.identity().certificate, &token);
        Ok(Self { port, kubeconfig, etcd_authority: etcd_authority.identity(), _serving: serving })
    }
}

fn acceptor(authority: &Authority, is_mutual: bool) -> anyhow::Result<TlsAcceptor> {
    let (own, builder) =
        (authority.issue()?, ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions()?);
    let builder = if is_mutual {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.identity().certificate.as_bytes())?)?;
        builder.with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots.into(), crypto()).build()?)
    } else {
        builder.with_no_client_auth()
    };
    let chain = vec![CertificateDer::from_pem_slice(own.certificate.as_bytes())?];
    Ok(Arc::new(builder.with_single_cert(chain, PrivateKeyDer::from_pem_slice(own.key.as_bytes())?)?).into())
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else { continue };
        while connections.try_join_next().is_some() {}
        // Like a balancer with a dead backend, it accepts and then hangs up.
        let Some(server) = shared.hosts.lock().balance() else { continue };
        let shared = shared.clone();
        connections.spawn(async move {
            socket.set_nodelay(true)?;
            let stream = TokioIo::new(shared.tls.accept(socket).await?);
            let service = service_fn(|request| answer(&shared, &server, request));
            anyhow::Ok(http1::Builder::new().serve_connection(stream, service).with_upgrades().await?)
        });
    }
}

async fn answer(shared: &Arc<Shared>, server: &Host, request: Request<Incoming>) -> anyhow::Result<Response<Body>> {
    if request.headers().get(header::AUTHORIZATION).is_none_or(|given| *given != shared.authorization) {
        return Ok(reply(StatusCode::UNAUTHORIZED, "Unauthorized"));
    }
    let path = request.uri().path().to_owned();
    Ok(match path.trim_matches('/').split('/').collect::<Vec<_>>()[..] {
        ["version"] => reply(StatusCode::OK, version_info(&server.version)),
        ["api", "v1", "nodes", node, "proxy", "metrics"] => match shared.hosts.lock().running.get(node) {
            Some(host) => reply(StatusCode::OK, metrics(host)),
            None => reply(StatusCode::BAD_GATEWAY, "no route to the node"),
        },
        ["api", "v1", "namespaces", namespace, "pods", name, "portforward"] => {
            let spec =
                Api::<Pod>::namespaced(shared.api.clone(), namespace).get_opt(name).await?.and_then(|pod| pod.spec);
            match spec.filter(|spec| spec.host_network == Some(true)).and_then(|spec| spec.node_name) {
                Some(node) => port_forward::accept(request, shared.clone(), node)?,
                None => reply(StatusCode::NOT_FOUND, "no such host-network pod"),
            }
        }
        _ => {
            let (mut head, body) = request.into_parts();
            for name in [header::AUTHORIZATION, header::HOST, header::CONNECTION] {
                head.headers.remove(name);
            }
            shared.api.send(Request::from_parts(head, body.collect().await?.to_bytes().into())).await?
        }
    })
}

fn reply(status: StatusCode, body: impl Into<String>) -> Response<Body> {
    let mut response = Response::new(body.into().into_bytes().into());
    *response.status_mut() = status;
    response
}

fn version_info(version: &str) -> String {
    let minor = version.split('.').nth(1);
    let info = json!({
        "major": "1", "minor": minor, "gitVersion": version, "gitCommit": "", "gitTreeState": "clean",
        "buildDate": "", "goVersion": "", "compiler": "", "platform": "simulated",
    });
    info.to_string()
}

fn metrics(host: &Host) -> String {
    let proxy = if host.runs_kube_proxy { "kubeproxy_sync_proxy_rules_last_timestamp_seconds 1\n" } else { "" };
    format!("{proxy}kubernetes_build_info{{git_version=\"{}\",major=\"1\"}} 1\n", host.version)
}
