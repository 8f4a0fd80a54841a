//! A three-member etcd inside the workload cluster, reached through the API server's Service proxy.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    Database,
    manifests::{NAME, SELECTOR, Stored, container, object, pod, protect},
    storage::{Volumes, claim, storage_class, with_own_volumes},
    writes_to,
};
use crate::{
    Error, Probe, Toolbox,
    model::json::{items, text},
    observe::request::within,
};

/// kubeadm's own, which its Nodes may have already.
const IMAGE: &str = "registry.k8s.io/etcd:3.5.21-0";
const MEMBERS: usize = 3;

/// `probe/etcd-writes`: no write that a replicated database in the cluster acknowledged is lost.
pub fn etcd_writes() -> Box<dyn Probe> {
    writes_to(Etcd(Volumes::default()))
}

struct Etcd(Volumes);

impl Etcd {
    /// By etcd's JSON gateway.
    async fn call(&self, tools: &Toolbox, method: &str, body: Value) -> Result<Value> {
        let path = format!("/api/v1/namespaces/{}/services/client:2379/proxy/v3/kv/{method}", tools.namespace());
        let request = http::Request::post(path).body(body.to_string().into_bytes())?;
        match within(Duration::from_secs(5), tools.client().request(request)).await {
            Ok(reply) => Ok(reply),
            // The proxy's error does not tell whose fault it is. If the API answers, it is the database's.
            Err(error) => {
                let asked = within(Duration::from_secs(5), tools.client().list_core_api_versions()).await;
                asked.map_err(Error::request("reach the API"))?;
                Err(anyhow!("{method} failed: {error}"))
            }
        }
    }

    /// A pod is ready a moment before the Service leads to it.
    async fn call_patiently(&self, tools: &Toolbox, method: &str, body: Value) -> Result<Value> {
        (|| self.call(tools, method, body.clone())).retry(ConstantBuilder::new().with_max_times(15)).await
    }
}

fn every_key() -> Value {
    let zero = BASE64_STANDARD.encode([0]);
    json!({"key": zero, "range_end": zero, "keys_only": true})
}

#[async_trait]
impl Database for Etcd {
    fn name(&self) -> &str {
        "etcd-writes"
    }

    async fn deploy(&mut self, tools: &Toolbox) -> Result<()> {
        let class = storage_class(tools).await?;
        let peers: Vec<_> = (0..MEMBERS).map(|n| format!("{NAME}-{n}=http://{NAME}-{n}.{NAME}:2380")).collect();
        let flags = format!(
            "etcd --name=$(POD) --data-dir=/data/etcd --log-level=warn --initial-cluster={} \
             --listen-peer-urls=http://0.0.0.0:2380 --initial-advertise-peer-urls=http://$(POD).{NAME}:2380 \
             --listen-client-urls=http://0.0.0.0:2379 --advertise-client-urls=http://$(POD).{NAME}:2379",
            peers.join(",")
        );
        let mut pod = pod(tools, "");
        // A Service's variables would be read as flags.
        pod["spec"]["enableServiceLinks"] = false.into();
        let container = container(&mut pod);
        container["image"] = tools.variable("PROBE_ETCD_IMAGE").unwrap_or(IMAGE).into();
        container["command"] = flags.split_whitespace().collect();
        container["env"] = json!([{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
        container["volumeMounts"] = json!([{"name": NAME, "mountPath": "/data"}]);
        container["readinessProbe"] =
            json!({"httpGet": {"path": "/health", "port": 2379}, "periodSeconds": 2, "timeoutSeconds": 2});

        let peers = json!({"clusterIP": "None", "publishNotReadyAddresses": true, "selector": {"app": NAME}});
        tools.apply(object("v1", "Service", peers)).await?;
        let mut client = object("v1", "Service", json!({"selector": {"app": NAME}, "ports": [{"port": 2379}]}));
        client["metadata"]["name"] = "client".into();
        tools.apply(client).await?;
        Stored::ready(tools, with_own_volumes(MEMBERS, pod, claim(&class, "Filesystem"))).await?;
        self.0 = Volumes::bound(tools).await?;
        // A member that cannot follow its volume would hold up every later drain.
        if self.0.hosts.is_empty() {
            protect(tools).await?;
        }
        self.call_patiently(tools, "range", every_key()).await.map(drop)
    }

    async fn write(&mut self, tools: &Toolbox, entry: u64) -> Result<()> {
        self.0.check(tools).await?;
        self.call(tools, "put", json!({"key": BASE64_STANDARD.encode(entry.to_string())})).await.map(drop)
    }

    async fn read_all(&mut self, tools: &Toolbox) -> Result<BTreeSet<u64>> {
        self.0.check(tools).await?;
        tools.wait_for_pods(SELECTOR, MEMBERS).await?;
        let reply = self.call_patiently(tools, "range", every_key()).await?;
        let number =
            |pair: &Value| String::from_utf8(BASE64_STANDARD.decode(text(pair, "/key")).ok()?).ok()?.parse().ok();
        Ok(items(&reply, "/kvs").filter_map(number).collect())
    }
}
