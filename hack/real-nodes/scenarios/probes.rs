//! Each probe on a kind cluster: once left alone, and once with its promise broken. And the toolbox's way into pods.

use std::time::Duration;

use anyhow::{Context as _, ensure};
use capi_harness::{
    Check, Cluster, Deadlines, Harness, Toolbox,
    model::{Limits, Status},
    probes,
    suite::{Context, Result},
};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    described::{Node, variable},
    kubeadm::{KUBECTL, start},
};

/// Each probe, what breaks its promise, and words of its failure. `k` is kubectl in the probe's namespace.
const BREAKS: [(&str, &str, &str); 15] = [
    ("service", r#"k patch service probe -p '{"spec": {"selector": {"app": "none"}}}'"#, "no reply from"),
    ("dns", "k delete service probe", "no reply from http://probe/"),
    ("secret", r#"k patch secret probe -p '{"stringData": {"value": "other"}}'"#, "data has changed"),
    ("config-map", r#"k patch configmap probe -p '{"data": {"value": "other"}}'"#, "data has changed"),
    ("replica-set", "k get replicaset probe -o json | k replace --force -f -", "created anew"),
    ("deployment", "k rollout restart deployment probe", "rolled out"),
    (
        "daemon-set",
        r#"k patch daemonset probe -p '{"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}'"#,
        "0 of 1",
    ),
    ("job", "k exec job/probe -- touch /tmp/done", "ended before"),
    ("stateful-set", "k exec probe-1 -- sh -c 'echo 12345678 >/data/marker'", "reads \"12345678\""),
    ("persistent-volume", "k exec deployment/probe -- rm /data/marker", "failed in Pod"),
    (
        "volume-mode",
        "k exec deployment/probe -- sh -c 'echo 12345678 | dd of=/dev/probe conv=fsync'",
        "reads \"12345678\"",
    ),
    ("autoscaler", "k delete hpa probe", "not found"),
    (
        "extended-resource",
        r#"k patch node $HOSTNAME --subresource status -p '{"status": {"capacity": {"example.test/card": 0}}}'"#,
        "Insufficient",
    ),
    ("api-writes", "k delete configmap 1", "1 of"),
    (
        "etcd-writes",
        r#"echo '{"key": "MQ=="}' | k create --raw /api/v1/namespaces/$n/services/client:2379/proxy/v3/kv/deleterange -f -"#,
        "1 of",
    ),
];

/// Volumes, two block devices and an extended resource.
const EQUIP: &str = r#"
sh -c "$VOLUMES" - /volumes own | $K apply -f -
$K patch node $HOSTNAME --subresource status -p '{"status": {"capacity": {"example.test/card": 2}}}'
for n in 1 2; do
  truncate -s 1M /var/block$n
  echo "{apiVersion: v1, kind: PersistentVolume, metadata: {name: block$n}, spec: {storageClassName: block, volumeMode: Block,
    capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: $(losetup --find --show /var/block$n)},
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}]}}}}" |
    sed '1i---' | $K apply -f -
  # A loop device belongs to the host. While this process holds it, detaching only marks it to go with the container.
  device=$(losetup --noheadings --output NAME --associated /var/block$n)
  exec 9<$device; setsid sleep infinity >/dev/null 2>&1 </dev/null & losetup --detach $device
done
until $K get node -o jsonpath={..allocatable} | grep -q card; do sleep 1; done
"#;

pub async fn both_ways(t: Context) -> Result<()> {
    let node = start(&t, variable(&t, "KUBERNETES_VERSION")?).await?;
    let volumes = include_str!("../volumes.sh");
    node.sh(&format!("K='{KUBECTL}'; VOLUMES=$(cat <<'ALL'\n{volumes}ALL\n){EQUIP}")).await?;

    let cluster = discover(&t, &node, 120).await?;
    cluster.wait_until_ready().await?;
    cluster.while_running(probes::standard(), pause(3)).await?;
    inside_pods(&cluster.toolbox().await?.temporary_namespace("toolbox").await?, variable(&t, "PROBE_IMAGE")?).await?;
    expect(&cluster, Status::Passed).await?;

    let cluster = discover(&t, &node, 60).await?;
    let sabotage = async {
        for (name, script, _) in BREAKS {
            let namespace = format!("n=$({KUBECTL} get namespaces -o name | grep -o 'capi-probe-{name}-.*')");
            let broken = node.sh(&format!("{namespace}; k() {{ {KUBECTL} --namespace $n \"$@\"; }}; {script}")).await;
            broken.map_err(|error| capi_harness::Error::Input(format!("{error:#}")))?;
        }
        pause(12).await
    };
    let error =
        cluster.while_running(probes::standard(), sabotage).await.err().context("every probe passed wrongly")?;
    ensure!(error.finding().is_some(), error);
    expect(&cluster, Status::Unmet).await
}

async fn pause(seconds: u64) -> capi_harness::Result<()> {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    Ok(())
}

async fn discover(t: &Context, node: &Node, seconds: u64) -> Result<Cluster> {
    let (mut deadlines, mut limits) = (Deadlines::default(), Limits::default());
    (deadlines.workloads, limits.api_outage) = (Duration::from_secs(seconds), Duration::from_secs(8));
    let harness = Harness::new(t.client().clone()).namespace(t.namespace_name()).deadlines(deadlines).limits(limits);
    // No controller stands behind the description.
    Ok(harness.skip_check(Check::ControlPlane).discover(&node.0).await?)
}

async fn expect(cluster: &Cluster, status: Status) -> Result<()> {
    let (judgement, mut wrong) = (cluster.finish().await?, Vec::new());
    for (name, _, words) in BREAKS {
        let check = Check::Probe(name.to_owned());
        let result = judgement.checks.iter().find(|result| result.check == check).context("it was not judged")?;
        eprintln!("{:<8} {check}: {}", result.status, result.detail);
        if result.status != status || (status.is_failure() && !result.detail.contains(words)) {
            wrong.push(name);
        }
    }
    ensure!(wrong.is_empty(), "these are not {status} as they should be: {wrong:?}");
    Ok(())
}

async fn inside_pods(tools: &Toolbox, image: &str) -> Result<()> {
    let command = ["sh", "-c", "echo started; echo page >/tmp/index.html; httpd -f -p 8080 -h /tmp"];
    let (labels, container) = (json!({"app": "web"}), json!({"name": "web", "image": image, "command": command}));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 0}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    tools
        .apply(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}))
        .await?;
    let first = tools.wait_for_pods("app=web", 1).await?;
    let pod = tools.restart("app=web").await?.remove(0);
    ensure!(pod != first[0], "{pod} was not restarted");

    ensure!(tools.exec(&pod, &["echo", "$(a) b"]).await? == "$(a) b\n", "an argument did not stay text");
    let error =
        tools.exec(&pod, &["sh", "-c", "echo why >&2; exit 3"]).await.err().context("exit 3 passed")?.to_string();
    ensure!(error.contains("why") && error.contains("code 3"), error);
    ensure!(tools.logs("app=web").await?[&format!("{pod}/web")] == "started\n", "the log differs");

    let forward = tools.port_forward(&pod, 8080).await?;
    for _ in 0..2 {
        let (mut socket, mut reply) = (tokio::net::TcpStream::connect(forward.address()).await?, String::new());
        socket.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
        socket.read_to_string(&mut reply).await?;
        ensure!(reply.ends_with("page\n"), "the forwarded port replied {reply:?}");
    }
    Ok(tools.delete_namespace().await?)
}
