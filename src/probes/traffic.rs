//! Requests from pod to pod, by a Service's address and by its name.

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use serde_json::json;

use super::manifests::{NAME, SELECTOR, Stored, container, object, pod, protect, workload};
use crate::{Error, Probe, Toolbox, model::json::text, observe::request::RequestError};

const REPLY: &str = "still-serving";
/// It goes on serving for a moment after SIGTERM, until kube-proxy has taken it out.
const SERVE: &str =
    "mkdir /tmp/www; echo $0 >/tmp/www/index.html; trap 'sleep 5; exit' TERM; httpd -f -p 8080 -h /tmp/www & wait";
/// The command itself succeeds either way, so that a client pod which is killed is not taken for an outage.
const FETCH: &str = r#"timeout 3 wget -q -O - "$0" 2>&1 || echo "no reply from $0""#;

/// `probe/service`: a Service answers at its cluster IP, asked from a pod. Its outages are recorded.
pub fn service() -> Box<dyn Probe> {
    Box::new(Traffic { by_name: false, url: String::new(), turn: 0 })
}

/// `probe/dns`: a Service answers by its name, asked from a pod. Its outages are recorded.
pub fn dns() -> Box<dyn Probe> {
    Box::new(Traffic { by_name: true, url: String::new(), turn: 0 })
}

struct Traffic {
    by_name: bool,
    url: String,
    /// The pods take turns as the client.
    turn: usize,
}

impl Traffic {
    async fn fetch(&self, tools: &Toolbox, client: &str) -> Result<()> {
        let reply = match tools.exec(client, &["sh", "-c", FETCH, &self.url]).await {
            Err(Error::Command { reason, .. }) => {
                bail!(Error::request(format!("ask from Pod {client}"))(RequestError::Unanswered(reason)))
            }
            reply => reply?,
        };
        ensure!(reply.trim() == REPLY, "from Pod {client}: {reply}");
        Ok(())
    }
}

#[async_trait]
impl Probe for Traffic {
    fn name(&self) -> &str {
        if self.by_name { "dns" } else { "service" }
    }

    async fn set_up(&mut self, tools: &Toolbox) -> Result<()> {
        let mut pod = pod(tools, SERVE);
        container(&mut pod)["command"] = json!(["sh", "-c", SERVE, REPLY]);
        container(&mut pod)["readinessProbe"] = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 2});
        let spec = json!({"selector": {"app": NAME}, "ports": [{"port": 80, "targetPort": 8080}]});
        let service = tools.apply(object("v1", "Service", spec)).await?;
        self.url = match text(&service, "/spec/clusterIP") {
            _ if self.by_name => format!("http://{NAME}/"),
            address if address.contains(':') => format!("http://[{address}]/"),
            address => format!("http://{address}/"),
        };
        protect(tools).await?;
        Stored::ready(tools, workload("Deployment", Some(2), pod)).await?;
        self.finish(tools).await.map(drop)
    }

    async fn check(&mut self, tools: &Toolbox) -> Result<()> {
        let clients: Vec<_> = tools.cluster().recorder().read(|judge| {
            let own = judge.snapshot().pods.values().filter(|pod| pod.head.namespace == tools.namespace());
            own.filter(|pod| pod.is_live() && pod.is_ready())
                .filter_map(|pod| Some(pod.head.name().split_once('/')?.1.to_owned()))
                .collect()
        });
        self.turn += 1;
        let client = clients.get(self.turn % clients.len().max(1)).context("none of its pods is ready")?;
        self.fetch(tools, client).await
    }

    /// kube-proxy and CoreDNS trail the endpoints by a moment, so each pod has a few attempts.
    async fn finish(&mut self, tools: &Toolbox) -> Result<String> {
        tools.wait_for_endpoints(NAME, 2).await?;
        for client in tools.wait_for_pods(SELECTOR, 2).await? {
            let pauses = backon::ConstantBuilder::new().with_max_times(9);
            backon::Retryable::retry(|| self.fetch(tools, &client), pauses).await?;
        }
        Ok(format!("{} answers each pod", self.url))
    }
}
