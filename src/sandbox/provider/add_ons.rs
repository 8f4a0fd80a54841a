//! CoreDNS and kube-proxy, as each distribution installs and upgrades them.

use serde_json::{Value, json};

use super::{
    Simulation, View,
    machines::{is_running, is_server},
};
use crate::model::json::text;

pub struct Bundled {
    pub etcd: &'static str,
    pub coredns: &'static str,
}

pub fn is_k3s(plane: &Value) -> bool {
    plane["kind"] != "KubeadmControlPlane"
}

/// Roughly what each minor release brings. The harness must learn these from the cluster, never from here.
pub fn bundled(version: &str, is_k3s: bool) -> Bundled {
    let (etcd, coredns) = match (version.split('.').nth(1).and_then(|minor| minor.parse().ok()).unwrap_or(0), is_k3s) {
        (..=31, true) => ("3.5.16", "1.12.0"),
        (32, true) => ("3.5.21", "1.12.1"),
        (33, true) => ("3.5.21", "1.12.3"),
        (_, true) => ("3.6.5", "1.13.1"),
        (..=33_u32, false) => ("3.5.21", "v1.12.0"),
        (_, false) => ("3.6.4", "v1.12.1"),
    };
    Bundled { etcd, coredns }
}

impl Simulation {
    pub(super) async fn reconcile_add_ons(&mut self, view: &View) -> kube::Result<()> {
        let servers: Vec<_> =
            view.machines.iter().filter(|machine| is_server(machine) && is_running(machine)).collect();
        let (Some(plane), Some(newest)) = (&view.plane, servers.last()) else { return Ok(()) };
        let (version, first) = (text(newest, "/spec/version"), self.first_version.as_deref().unwrap_or_default());
        let wanted = if is_k3s(plane) {
            // Each server brings its own manifest as it starts.
            vec![workload(
                "Deployment",
                "coredns",
                &format!("rancher/mirrored-coredns-coredns:{}", bundled(version, true).coredns),
            )]
        } else if servers.iter().all(|server| server["spec"]["version"] == plane["spec"]["version"]) {
            // Only once the servers are done, and CoreDNS only if the spec names a tag.
            let tag =
                plane.pointer("/spec/kubeadmConfigSpec/clusterConfiguration/dns/imageTag").and_then(Value::as_str);
            let coredns = format!("registry.k8s.io/coredns/coredns:{}", tag.unwrap_or(bundled(first, false).coredns));
            let kube_proxy = format!("registry.k8s.io/kube-proxy:{}", version.replace('+', "_"));
            vec![workload("Deployment", "coredns", &coredns), workload("DaemonSet", "kube-proxy", &kube_proxy)]
        } else {
            return Ok(());
        };
        for object in wanted {
            let last = self.add_ons.iter().rfind(|last| last["kind"] == object["kind"]);
            if last != Some(&object) {
                self.workload.apply(&object).await?;
                self.add_ons.push(object);
            }
        }
        Ok(())
    }

    /// Whether the add-on has had another image before this one.
    pub(super) fn is_upgraded_image(&self, container: &Value) -> bool {
        let mut applied = self.add_ons.iter().map(|object| &object["spec"]["template"]["spec"]["containers"][0]);
        applied
            .find(|first| first["name"] == container["name"])
            .is_some_and(|first| first["image"] != container["image"])
    }
}

fn workload(kind: &str, name: &str, image: &str) -> Value {
    let labels = json!({"k8s-app": if name == "coredns" { "kube-dns" } else { name }});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": name, "image": image}]}});
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"namespace": "kube-system", "name": name},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    })
}
