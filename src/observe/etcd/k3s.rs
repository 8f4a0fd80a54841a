//! etcd on a k3s server, without its CA: version and health from etcd's metrics port, and the members from
//! `/db/info`, where k3s passes on etcd's own list to local callers.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use kube::Client;
use rustls::ClientConfig;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Answer, describe, member, tls,
    tunnel::{self, Stream},
};
use crate::{
    model::{EtcdMember, Version},
    observe::samples::version_label,
};

pub struct Connection {
    metrics: Http,
    supervisor: Http,
    /// A restart, which alone can change it, also ends the connection.
    version: Version,
}

impl Connection {
    pub async fn open(client: &Client, pod: &str, config: &Arc<ClientConfig>) -> Result<Self, String> {
        let mut metrics = Http::over(tunnel::open(client, pod, 2381).await?).await?;
        let version = etcd_version(&metrics.get("/metrics").await?)?;
        let supervisor = Http::over(tls::secure(tunnel::open(client, pod, 6443).await?, config).await?).await?;
        Ok(Self { metrics, supervisor, version })
    }

    pub async fn ask(&mut self) -> Result<Answer, String> {
        let problem = problem(&self.metrics.get("/health").await?);
        let members = members(&self.supervisor.get("/db/info").await?);
        Ok(Answer { version: self.version.clone(), problem, is_leader: false, members })
    }
}

fn etcd_version(metrics: &str) -> Result<Version, String> {
    version_label(metrics, "etcd_server_version", "server_version")
        .ok_or_else(|| "no etcd_server_version on port 2381".into())
}

fn problem(health: &str) -> Option<String> {
    let is_healthy = serde_json::from_str::<Value>(health).is_ok_and(|health| health["health"] == "true");
    (!is_healthy).then(|| format!("/health says {health}"))
}

fn members(info: &str) -> Option<Vec<EtcdMember>> {
    #[derive(Deserialize)]
    struct Info {
        members: Vec<Member>,
    }
    #[derive(Deserialize)]
    struct Member {
        // When etcd does not answer, old releases make up a list of one member without an ID.
        #[serde(rename = "ID")]
        id: u64,
        #[serde(default)]
        name: String,
        #[serde(default, rename = "isLearner")]
        is_learner: bool,
    }
    let info: Info = serde_json::from_str(info).ok()?;
    Some(info.members.into_iter().map(|m| member(m.id, m.name, m.is_learner)).collect())
}

struct Http(SendRequest<Empty<Bytes>>);

impl Http {
    async fn over(stream: impl Stream) -> Result<Self, String> {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(describe)?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    async fn get(&mut self, path: &str) -> Result<String, String> {
        self.0.ready().await.map_err(describe)?;
        let request = Request::get(path).header(header::HOST, "127.0.0.1").body(Empty::new()).map_err(describe)?;
        let body = self.0.send_request(request).await.map_err(describe)?.collect().await.map_err(describe)?;
        Ok(String::from_utf8_lossy(&body.to_bytes()).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;

    /// The replies are those of a real k3s v1.21.3 server, before and after its etcd had a leader.
    #[test]
    fn a_real_servers_replies_are_understood() {
        let urls = r#""peerURLs":["https://192.0.2.1:2380"],"clientURLs":["https://192.0.2.1:2379"]"#;
        assert_eq!(members(&format!(r#"{{"members":[{{"name":"vm-e87062e6",{urls}}}]}}"#)), None);
        assert_eq!(problem(r#"{"health":"false"}"#).as_deref(), Some(r#"/health says {"health":"false"}"#));

        let listed = members(include_str!("../../../tests/fixtures/k3s/db-info.json")).unwrap();
        assert_eq!(
            listed.iter().map(|member| (member.name.starts_with("k3s-checks-"), member.learner)).collect::<Vec<_>>(),
            [(true, false)]
        );
        assert_eq!(problem(include_str!("../../../tests/fixtures/k3s/etcd-health.json")), None);
        assert_eq!(
            etcd_version(include_str!("../../../tests/fixtures/k3s/etcd-metrics.txt")).unwrap().to_string(),
            "3.4.13"
        );
    }
}
