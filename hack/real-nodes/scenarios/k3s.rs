//! The four upgrade checks on a real k3s server, which runs in the node image and on its containerd.

use capi_harness::{
    Check,
    suite::{Context, Result},
};
use serde_json::json;

use crate::described::{Described, Node, run, variable};

const FLAGS: &str = "--cluster-init --disable=traefik,servicelb,metrics-server,local-storage --disable-network-policy \
    --flannel-backend=none --cluster-cidr=10.244.0.0/16 --container-runtime-endpoint=/run/containerd/containerd.sock \
    --kubelet-arg=cgroup-driver=systemd --kubelet-arg=cgroup-root=/kubelet --resolv-conf=/kind/resolv.conf \
    --kube-proxy-arg=conntrack-max-per-core=0";

pub async fn checks(t: Context) -> Result<()> {
    let (node, binary) = (Node(t.namespace_name().to_owned()), format!("{}:/k3s:ro", variable(&t, "K3S")?));
    let image = format!("capi-harness/node:{}", variable(&t, "KUBERNETES_VERSION")?);
    let flags = ["--privileged", "--cgroupns=private", "--tmpfs=/run", "--volume=/var", "--volume", &binary];
    run(&[&["docker", "run", "--detach", "--name", &node.0, "--hostname", &node.0], &flags[..], &[&image]].concat())
        .await?;
    node.sh("until ctr version; do sleep 0.2; done; ln -s /k3s /usr/local/bin/k3s-server").await?;
    let start = async |more: &str| {
        let unit = "systemctl stop k3s || true; systemd-run --collect --unit k3s --property KillMode=process";
        node.sh(&format!("{unit} k3s-server server {FLAGS} {more}")).await
    };
    start("").await?;

    // The node's CoreDNS stands in under the name that this k3s asks for.
    let asked = "grep -ho 'rancher/.*coredns:[0-9.]*' /var/lib/rancher/k3s/server/manifests/coredns.yaml";
    let coredns = node.sh(&format!("timeout 120 sh -c \"until {asked}; do sleep 0.5; done\"")).await?;
    let (ctr, coredns) = ("ctr --namespace k8s.io images", coredns.trim());
    node.sh(&format!("{ctr} tag $({ctr} list --quiet | grep -m1 coredns:) docker.io/{coredns}")).await?;

    let read = "timeout 120 sh -c 'until [ -s /etc/rancher/k3s/k3s.yaml ]; do sleep 0.5; done'; \
        sed \"s/127.0.0.1/$(hostname -i)/\" /etc/rancher/k3s/k3s.yaml";
    let cluster = Described { t: &t, name: &node.0 };

    let printed = node.sh("k3s-server --version").await?;
    let version = printed.split_whitespace().find(|word| word.contains("+k3s")).unwrap_or(&printed);
    let host =
        json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "HostTemplate", "name": "hosts"});
    let spec = json!({
        "version": version,
        "replicas": 1,
        "machineTemplate": {"infrastructureRef": host},
        "k3sConfigSpec": {"serverConfiguration": {"database": {"clusterInit": true}}},
    });
    cluster.claim("controlplane.cluster.x-k8s.io/v1beta1", "K3sControlPlane", spec).await?;
    cluster.secret("kubeconfig", json!({"value": node.sh(read).await?})).await?;

    cluster.met(Check::NodeVersion, version).await?;
    cluster.met(Check::KubeProxy, version).await?;
    cluster.met(Check::CoreDns, coredns.rsplit(':').next().unwrap_or_default()).await?;
    // Without etcd's CA, as under KubeKey, and then with it, as under cluster-api-k3s.
    cluster.met(Check::Etcd, "3.").await?;
    let ca = async |file: &str| node.sh(&format!("cat /var/lib/rancher/k3s/server/tls/etcd/server-ca.{file}")).await;
    cluster.secret("etcd", json!({"tls.crt": ca("crt").await?, "tls.key": ca("key").await?})).await?;
    cluster.met(Check::Etcd, "3.").await?;

    save_replies(&t, &node, "node-metrics").await?;

    // The spec does not tell, so only the server's own metrics can.
    start("--disable-kube-proxy").await?;
    cluster.judge(Check::KubeProxy, 4).await?.not_met(&["no kubeproxy_ series"]).await?;
    save_replies(&t, &node, "node-metrics-without-kube-proxy").await
}

/// Writes the fixtures of `tests/fixtures/k3s` to the folder that `K3S_REPLIES` names, if it names one.
async fn save_replies(t: &Context, node: &Node, metrics: &str) -> Result<()> {
    let Some(folder) = t.variable("K3S_REPLIES") else { return Ok(()) };
    let (api, etcd) =
        ("kubectl --kubeconfig /etc/rancher/k3s/k3s.yaml get --raw", "busybox wget -qO- http://127.0.0.1:2381");
    // One sample of each series is enough.
    let trim = "grep -v '^#' | awk -F '[{ ]' '!seen[$1]++'";
    for (file, command) in [
        (format!("{metrics}.txt"), format!("{api} /api/v1/nodes/$HOSTNAME/proxy/metrics | {trim}")),
        ("etcd-metrics.txt".into(), format!("{etcd}/metrics | {trim}")),
        ("etcd-health.json".into(), format!("{etcd}/health")),
        ("db-info.json".into(), format!("{api} /db/info")),
    ] {
        std::fs::write(std::path::Path::new(folder).join(file), node.sh(&command).await?)?;
    }
    Ok(())
}
