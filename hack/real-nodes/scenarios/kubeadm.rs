//! The four upgrade checks on a kind cluster, which is upgraded by hand: first to images that cannot be pulled, and
//! then to the real ones.

use capi_harness::{
    Check,
    suite::{Context, Result},
};
use serde_json::{Value, json};

use crate::described::{Described, Node, run, variable};

pub const KUBECTL: &str = "kubectl --kubeconfig /etc/kubernetes/admin.conf --namespace kube-system";
/// A name that cannot be resolved, put before the real one.
const NOWHERE: &str = "absent.invalid/";
const NO_IMAGE: &[&str] = &["ErrImagePull", "ImagePullBackOff"];
const NO_ANSWER: &[&str] = &["connection", "Connect", "no answer", "timed out", "went silent", "cannot forward"];

/// A kind cluster of one Node, described to the management cluster.
pub async fn start(t: &Context, version: &str) -> Result<Node> {
    let (name, work) = (t.namespace_name(), tempfile::tempdir()?);
    let (node, kubeconfig) = (Node(format!("{name}-control-plane")), work.path().join("kubeconfig"));
    let image = format!("capi-harness/node:{version}");
    run(&[
        "kind",
        "create",
        "cluster",
        "--name",
        name,
        "--image",
        &image,
        "--kubeconfig",
        &kubeconfig.to_string_lossy(),
    ])
    .await?;

    let cluster = Described { t, name: &node.0 };
    claim(&cluster, version, json!({})).await?;
    let (certificate, key) =
        (node.sh("cat /etc/kubernetes/pki/etcd/ca.crt").await?, node.sh("cat /etc/kubernetes/pki/etcd/ca.key").await?);
    cluster.secret("kubeconfig", json!({"value": std::fs::read_to_string(kubeconfig)?})).await?;
    cluster.secret("etcd", json!({"tls.crt": certificate, "tls.key": key})).await?;

    Ok(node)
}

async fn claim(cluster: &Described<'_>, version: &str, configuration: Value) -> Result<()> {
    let host = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "HostTemplate", "name": "hosts"});
    let spec = json!({
        "version": version,
        "replicas": 1,
        "machineTemplate": {"spec": {"infrastructureRef": host}},
        "kubeadmConfigSpec": {"clusterConfiguration": configuration},
    });
    cluster.claim("controlplane.cluster.x-k8s.io/v1beta2", "KubeadmControlPlane", spec).await
}

pub async fn checks(t: Context) -> Result<()> {
    let (old, new) = (variable(&t, "KUBERNETES_VERSION")?, variable(&t, "KUBERNETES_VERSION_UPGRADE_TO")?);
    let (old_etcd, etcd) = (variable(&t, "ETCD_VERSION")?, variable(&t, "ETCD_VERSION_UPGRADE_TO")?);
    let coredns = variable(&t, "COREDNS_VERSION_UPGRADE_TO")?;
    let node = start(&t, old).await?;
    let cluster = Described { t: &t, name: &node.0 };

    cluster.met(Check::NodeVersion, old).await?;
    cluster.met(Check::KubeProxy, old).await?;
    cluster.met(Check::CoreDns, "v1.12.0").await?;
    // The pod's tag says another version, and etcd itself is believed.
    cluster.met(Check::Etcd, old_etcd.trim_end_matches("-0")).await?;

    claim(&cluster, new, json!({"dns": {"imageTag": coredns}, "etcd": {"local": {"imageTag": etcd}}})).await?;
    // Each of these has seen the old, healthy state, which must not stand in for the new one.
    let judged = cluster.judge(Check::NodeVersion, 4).await?;
    judged.cluster.workload_client().await?;
    node.sh(&format!("use-kubernetes {new}; systemctl restart kubelet")).await?;
    retag_static(&node, "kube-apiserver", NOWHERE, new).await?;
    judged.not_met(NO_ANSWER).await?;
    retag_static(&node, "kube-*", "", new).await?;
    cluster.met(Check::NodeVersion, new).await?;

    for (check, object, tag) in
        [(Check::KubeProxy, "daemonset/kube-proxy", new), (Check::CoreDns, "deployment/coredns", coredns)]
    {
        let image = node.sh(&format!("{KUBECTL} get {object} -o jsonpath={{..image}}")).await?;
        let repository = image.rsplit_once(':').unwrap_or_default().0;
        let judged = cluster.judge(check.clone(), 4).await?;
        node.sh(&format!("{KUBECTL} set image {object} '*={NOWHERE}{repository}:{tag}'")).await?;
        judged.not_met(NO_IMAGE).await?;
        node.sh(&format!("{KUBECTL} set image {object} '*={repository}:{tag}'")).await?;
        cluster.met(check, tag).await?;
    }

    let judged = cluster.judge(Check::Etcd, 4).await?;
    judged.cluster.workload_client().await?;
    retag_static(&node, "etcd", NOWHERE, etcd).await?;
    judged.not_met(NO_ANSWER).await?;
    retag_static(&node, "etcd", "", etcd).await?;
    cluster.met(Check::Etcd, etcd.trim_end_matches("-0")).await
}

async fn retag_static(node: &Node, manifests: &str, prefix: &str, tag: &str) -> Result<()> {
    let edit = format!("s,image: ({NOWHERE})?(.*):.*,image: {prefix}\\2:{tag},");
    node.sh(&format!("sed -Ei '{edit}' /etc/kubernetes/manifests/{manifests}.yaml")).await.map(drop)
}
