//! The simulated kubelets, scheduler and drain. No container ever runs.

use serde_json::{Value, json};

use super::{
    Fault, Simulation, View,
    add_ons::is_k3s,
    machines::{is_running, is_server, provider_id},
    objects::{condition, is_deleting, name, selects},
};
use crate::model::json::{handle, items, text};

const MIRROR: &str = "kubernetes.io/config.mirror";

impl Simulation {
    pub(super) async fn register_node(
        &self,
        plane: &Value,
        machine: &Value,
        version: &str,
        etcd: &str,
    ) -> kube::Result<()> {
        let mut node = handle("v1", "Node", name(machine));
        node["metadata"]["annotations"] = json!({"cluster.x-k8s.io/machine": name(machine)});
        if is_server(machine) {
            node["metadata"]["labels"] =
                json!({"node-role.kubernetes.io/control-plane": if is_k3s(plane) { "true" } else { "" }});
        }
        node["spec"] = json!({"providerID": provider_id(machine)});
        node["status"] = json!({"conditions": [condition("Ready", true)], "nodeInfo": {"kubeletVersion": version}});
        self.workload.create(&node).await?;
        // Something for a drain to evict.
        self.workload.create(&pod("default", "app", name(machine), "app:1.0.0")).await?;
        if is_server(machine) && !is_k3s(plane) {
            for (component, tag) in [("etcd", etcd), ("kube-apiserver", version)] {
                let mut pod = pod(
                    "kube-system",
                    component,
                    name(machine),
                    &format!("registry.k8s.io/{component}:{}", tag.replace('+', "_")),
                );
                (pod["metadata"]["labels"], pod["metadata"]["annotations"]) =
                    (json!({"component": component}), json!({MIRROR: "static"}));
                pod["spec"]["hostNetwork"] = true.into();
                self.workload.create(&pod).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn run_pods(&self, view: &View) -> kube::Result<()> {
        for pod in &view.pods {
            let host = self.hosts.lock().running.get(text(pod, "/spec/nodeName")).cloned();
            match host {
                None if pod["spec"]["nodeName"].is_null() => self.schedule(view, pod).await?,
                // Kubernetes collects a pod only a while after its Node has gone. Here, one with no owner stays.
                None if !is_deleting(pod) && pod["metadata"]["ownerReferences"].is_null() && !is_bound_to_node(pod) => {
                }
                Some(host) if host.is_silent || host.is_cut_off => {}
                Some(_) if !is_deleting(pod) => self.workload.set_status(pod, self.pod_status(pod)).await?,
                _ => self.workload.delete(pod).await?,
            }
        }
        Ok(())
    }

    async fn schedule(&self, view: &View, pod: &Value) -> kube::Result<()> {
        // This is how the DaemonSet controller names a pod's Node.
        let pinned = pod.pointer("/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0");
        let is_open =
            |node: &&str| view.nodes.iter().any(|own| name(own) == *node && own["spec"]["unschedulable"] != true);
        let newest = view.machines.iter().rev().filter(|machine| is_running(machine)).map(name).find(is_open);
        let Some(node) = pinned.and_then(Value::as_str).or(newest) else { return Ok(()) };
        let mut binding = handle("v1", "Binding", name(pod));
        binding["target"] = json!({"kind": "Node", "name": node});
        self.workload.post_to(pod, "binding", binding).await
    }

    fn pod_status(&self, pod: &Value) -> Value {
        let container = &pod["spec"]["containers"][0];
        let is_upgraded = self.is_upgraded_image(container);
        let waiting = match text(container, "/name") {
            "kube-proxy" if is_upgraded && self.has(Fault::KubeProxyStuck) => Some("CrashLoopBackOff"),
            "coredns" if is_upgraded && self.has(Fault::CorednsMasked) => Some("ImagePullBackOff"),
            _ => None,
        };
        let phase = if waiting == Some("ImagePullBackOff") { "Pending" } else { "Running" };
        if pod["status"]["phase"] == phase && pod["status"]["containerStatuses"].is_array() {
            return json!({});
        }
        let state = waiting.map_or(json!({"running": {}}), |reason| json!({"waiting": {"reason": reason}}));
        let status = json!({"name": container["name"], "image": container["image"], "imageID": "", "ready": waiting.is_none(), "restartCount": 0, "state": state});
        json!({"phase": phase, "conditions": [condition("Ready", waiting.is_none())], "containerStatuses": [status]})
    }

    /// Returns whether nothing is left to evict.
    pub(super) async fn drain(&self, view: &View, node: &str) -> kube::Result<bool> {
        // Of a rule, only its pods' own labels count here.
        let rules = self.management.list(self.api_version(), "MachineDrainRule", "").await?;
        let skips = rules.iter().filter(|rule| rule["spec"]["drain"]["behavior"] == "Skip");
        let skipped: Vec<_> = skips.flat_map(|rule| items(rule, "/spec/pods")).collect();
        let stays = |pod: &Value| is_bound_to_node(pod) || skipped.iter().any(|entry| selects(&entry["selector"], pod));
        let pods: Vec<_> = view.pods.iter().filter(|pod| pod["spec"]["nodeName"] == node && !stays(pod)).collect();
        for pod in pods.iter().filter(|pod| !is_deleting(pod)) {
            match self.has(Fault::BudgetIgnored) {
                true => self.workload.delete(pod).await?,
                false => self.workload.post_to(pod, "eviction", handle("policy/v1", "Eviction", name(pod))).await?,
            }
        }
        Ok(pods.is_empty())
    }
}

fn is_bound_to_node(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] == "DaemonSet" || !pod["metadata"]["annotations"][MIRROR].is_null()
}

fn pod(namespace: &str, container: &str, node: &str, image: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": namespace, "name": format!("{container}-{node}")},
        "spec": {"nodeName": node, "containers": [{"name": container, "image": image}]},
    })
}
