//! Writes a trace: a healthy cluster, and then what a test makes happen to it.

use std::collections::BTreeMap;

use capi_harness::{Check, model::Judgement};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::support::{assert_contains, failed_checks, judge, result_of};

pub const OLD: &str = "v1.33.4";
pub const NEW: &str = "v1.34.3";
pub const PLANE: &str = "cp";
pub const WORKERS: &str = "md";

/// Servers are named `s…` and workers `w…`. A Node has its Machine's name.
pub struct Story {
    pub lines: Vec<Value>,
    t: f64,
    plane_kind: &'static str,
    objects: BTreeMap<(String, String), Value>,
    is_sampled: bool,
}

pub fn condition(r#type: &str, status: &str) -> Value {
    json!({"type": r#type, "status": status})
}

impl Story {
    /// A recording of objects alone: three kubeadm servers and two workers.
    pub fn kubeadm() -> Self {
        Self::new("KubeadmControlPlane", false, 3, 2)
    }

    /// A recording of our own, with etcd's members and API samples.
    pub fn sampled(plane_kind: &'static str) -> Self {
        Self::new(plane_kind, true, 3, 2)
    }

    pub fn new(plane_kind: &'static str, is_sampled: bool, servers: usize, workers: usize) -> Self {
        let mut story = Self { lines: Vec::new(), t: 0.0, plane_kind, objects: BTreeMap::new(), is_sampled };
        if is_sampled {
            let limits = capi_harness::model::Limits::default();
            story.note(json!({"header": {"format": 1, "cluster": "n/c", "limits": limits, "waived": [], "logsFollowed": true}}));
        }
        let reference = |kind: &str, name: &str| json!({"apiGroup": "x", "kind": kind, "name": name});
        let spec = json!({"controlPlaneRef": reference(plane_kind, PLANE), "infrastructureRef": reference("TestCluster", "c")});
        story.add("Cluster", "c", json!({"spec": spec, "status": {"infrastructureReady": true}}));
        let database = json!({"serverConfiguration": {"database": {"clusterInit": true}}});
        let template = json!({"infrastructureRef": reference("TestMachineTemplate", "first")});
        story.add(plane_kind, PLANE, json!({"spec": {"replicas": servers, "version": OLD, "machineTemplate": template, "k3sConfigSpec": database}}));
        let template =
            json!({"spec": {"version": OLD, "infrastructureRef": reference("TestMachineTemplate", "first")}});
        story.add("MachineDeployment", WORKERS, json!({"spec": {"replicas": workers, "template": template}}));
        for name in (1..=servers).map(|n| format!("s{n}")).chain((1..=workers).map(|n| format!("w{n}"))) {
            story.create(&name, OLD).join(&name);
        }
        story.add_on("Deployment", "coredns", "coredns:v1.12.0").pod("coredns-a", "s1", "coredns", "coredns:v1.12.0");
        story.settle().wait(60.0);
        story
    }

    pub fn wait(&mut self, seconds: f64) -> &mut Self {
        self.t += seconds;
        // Time passes only with a line.
        self.edit("Cluster", "c", |_| {})
    }

    pub fn note(&mut self, note: Value) -> &mut Self {
        self.lines.push(json!({"t": self.t, "note": note}));
        self
    }

    pub fn add(&mut self, kind: &str, name: &str, mut object: Value) -> &mut Self {
        let group = match kind {
            "Node" | "Pod" => "",
            "Deployment" | "DaemonSet" | "PodDisruptionBudget" => "apps/",
            _ if kind == self.plane_kind => "controlplane.cluster.x-k8s.io/",
            _ => "cluster.x-k8s.io/",
        };
        (object["apiVersion"], object["kind"]) = (format!("{group}v1").into(), kind.into());
        let metadata = &mut object["metadata"];
        (metadata["name"], metadata["uid"], metadata["generation"]) =
            (name.into(), format!("uid-{name}").into(), 1.into());
        metadata["namespace"] = match kind {
            "Node" => "".into(),
            _ if group.contains("cluster") => "n".into(),
            _ => "kube-system".into(),
        };
        self.emit("ADDED", object)
    }

    pub fn edit(&mut self, kind: &str, name: &str, change: impl FnOnce(&mut Value)) -> &mut Self {
        let Some(before) = self.objects.get(&(kind.to_owned(), name.to_owned())) else { return self };
        let mut object = before.clone();
        change(&mut object);
        if object["spec"] != before["spec"] {
            object["metadata"]["generation"] = (before["metadata"]["generation"].as_u64().unwrap() + 1).into();
        }
        self.emit("MODIFIED", object)
    }

    pub fn plane(&mut self, change: impl FnOnce(&mut Value)) -> &mut Self {
        self.edit(self.plane_kind, PLANE, change)
    }

    pub fn workers(&mut self, change: impl FnOnce(&mut Value)) -> &mut Self {
        self.edit("MachineDeployment", WORKERS, change)
    }

    pub fn remove(&mut self, kind: &str, name: &str) -> &mut Self {
        match self.objects.get(&(kind.to_owned(), name.to_owned())) {
            Some(object) => self.emit("DELETED", object.clone()),
            None => self,
        }
    }

    pub fn start_deleting(&mut self, kind: &str, name: &str) -> &mut Self {
        self.edit(kind, name, |object| object["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z".into())
    }

    pub fn create(&mut self, name: &str, version: &str) -> &mut Self {
        let labels = match name.starts_with('s') {
            true => json!({"cluster.x-k8s.io/control-plane": ""}),
            false => json!({"cluster.x-k8s.io/deployment-name": WORKERS}),
        };
        self.add("Machine", name, json!({"metadata": {"labels": labels}, "spec": {"version": version}}))
    }

    pub fn join(&mut self, name: &str) -> &mut Self {
        let version =
            self.objects[&("Machine".to_owned(), name.to_owned())]["spec"]["version"].as_str().unwrap().to_owned();
        self.join_as(name, &format!("{version}{}", if self.is_k3s() { "+k3s1" } else { "" }))
    }

    pub fn join_as(&mut self, name: &str, kubelet: &str) -> &mut Self {
        let labels = json!(name.starts_with('s').then_some(json!({"node-role.kubernetes.io/control-plane": ""})));
        let status = json!({"conditions": [condition("Ready", "True")], "nodeInfo": {"kubeletVersion": kubelet}});
        self.add("Node", name, json!({"metadata": {"labels": labels}, "status": status}));
        self.edit("Machine", name, |machine| machine["status"] = json!({"phase": "Running", "nodeRef": {"name": name}}))
    }

    pub fn cordon(&mut self, name: &str) -> &mut Self {
        self.edit("Node", name, |node| node["spec"]["unschedulable"] = true.into())
    }

    /// An orderly removal. CoreDNS's pod moves to the newest other Node.
    pub fn retire(&mut self, name: &str) -> &mut Self {
        self.start_deleting("Machine", name).cordon(name);
        let home = self.names("Node").into_iter().rfind(|node| node != name);
        self.edit("Pod", "coredns-a", |pod| pod["spec"]["nodeName"] = home.into());
        self.remove("Pod", &format!("etcd-{name}")).remove("Pod", &format!("kube-proxy-{name}"));
        self.remove("Node", name).remove("Machine", name)
    }

    pub fn replace(&mut self, old: &str, new: &str, version: &str) -> &mut Self {
        self.create(new, version).wait(10.0).join(new).settle().retire(old).settle().wait(10.0)
    }

    pub fn upgrade_servers(&mut self) -> &mut Self {
        self.plane(|plane| plane["spec"]["version"] = NEW.into());
        self.replace("s1", "s4", NEW).replace("s2", "s5", NEW).replace("s3", "s6", NEW)
    }

    pub fn add_on(&mut self, kind: &str, name: &str, image: &str) -> &mut Self {
        let template = json!({"spec": {"containers": [{"name": name, "image": image}]}});
        let spec = json!({"selector": {"matchLabels": {"component": name}}, "template": template});
        self.add(kind, name, json!({"spec": spec, "status": {"observedGeneration": 1}}))
    }

    pub fn pod(&mut self, name: &str, node: &str, component: &str, image: &str) -> &mut Self {
        let owner = match component {
            "kube-proxy" => "DaemonSet",
            "etcd" => "Node",
            _ => "ReplicaSet",
        };
        let metadata =
            json!({"labels": {"component": component}, "ownerReferences": [{"kind": owner, "name": component}]});
        let spec = json!({"nodeName": node, "containers": [{"name": component, "image": image}]});
        self.add("Pod", name, json!({"metadata": metadata, "spec": spec, "status": {"phase": "Running", "conditions": [condition("Ready", "True")]}}))
    }

    pub fn crash(&mut self, pod: &str, reason: &str) -> &mut Self {
        let status = json!({"phase": "Running", "containerStatuses": [{"state": {"waiting": {"reason": reason}}}]});
        self.edit("Pod", pod, |pod| pod["status"] = status)
    }

    pub fn members(&mut self, members: &[(&str, &str)]) -> &mut Self {
        let members: Vec<_> = members
            .iter()
            .map(|(name, version)| json!({"id": name, "name": name, "learner": false, "version": version}))
            .collect();
        self.note(json!({"etcd": {"members": members}}))
    }

    /// Brings every status, add-on and sample in line with the Machines and Nodes.
    pub fn settle(&mut self) -> &mut Self {
        for (kind, name, prefix) in [(self.plane_kind, PLANE, 's'), ("MachineDeployment", WORKERS, 'w')] {
            let machines: Vec<_> = self
                .all("Machine")
                .filter(|machine| machine["metadata"]["name"].as_str().unwrap().starts_with(prefix))
                .cloned()
                .collect();
            self.edit(kind, name, |group| {
                let version = group["spec"].get("version").unwrap_or(&group["spec"]["template"]["spec"]["version"]);
                group["status"] = json!({
                    "observedGeneration": group["metadata"]["generation"],
                    "replicas": machines.len(),
                    "readyReplicas": machines.iter().filter(|machine| machine["status"]["nodeRef"].is_object()).count(),
                    "updatedReplicas": machines.iter().filter(|machine| machine["spec"]["version"] == *version).count(),
                    "initialized": true,
                    "ready": true,
                });
            });
        }
        let version = self.objects[&(self.plane_kind.to_owned(), PLANE.to_owned())]["spec"]["version"]
            .as_str()
            .unwrap()
            .to_owned();
        let nodes: Vec<_> = self
            .all("Node")
            .map(|node| {
                (
                    node["metadata"]["name"].as_str().unwrap().to_owned(),
                    node["status"]["nodeInfo"]["kubeletVersion"].clone(),
                )
            })
            .collect();
        for (node, kubelet) in &nodes {
            if !self.is_k3s() {
                self.add_on("DaemonSet", "kube-proxy", &format!("kube-proxy:{version}"));
                self.pod(&format!("kube-proxy-{node}"), node, "kube-proxy", &format!("kube-proxy:{version}"));
                node.starts_with('s').then(|| self.pod(&format!("etcd-{node}"), node, "etcd", "etcd:3.5.21-0"));
            } else if self.is_sampled {
                self.note(json!({"kubeProxy": {"node": node, "reading": {"Ok": kubelet}}}));
            }
        }
        if self.is_sampled {
            let servers: Vec<_> = nodes
                .iter()
                .filter(|(node, _)| node.starts_with('s'))
                .map(|(node, _)| (node.as_str(), "3.5.21"))
                .collect();
            self.members(&servers).note(json!({"api": {"up": {"version": version}}}));
        }
        self
    }

    pub fn judge(&self) -> Judgement {
        judge(&self.lines, &[])
    }

    #[track_caller]
    pub fn assert_passes(&self) {
        let judgement = self.judge();
        assert_eq!(judgement.failures().collect::<Vec<_>>(), Vec::<&capi_harness::model::CheckResult>::new());
    }

    /// It fails by this check, with these words in the finding.
    #[track_caller]
    pub fn assert_fails(&self, check: Check, words: &str) {
        let judgement = self.judge();
        assert!(
            failed_checks(&judgement).contains(&check),
            "{check} did not fail: {:#?}",
            judgement.failures().collect::<Vec<_>>()
        );
        assert_contains(&result_of(&judgement, &check).detail, words);
    }

    /// This invariant holds, whatever becomes of the rest of the story.
    #[track_caller]
    pub fn assert_holds(&self, check: Check) {
        let judgement = self.judge();
        assert!(!failed_checks(&judgement).contains(&check), "{:?}", result_of(&judgement, &check));
    }

    fn is_k3s(&self) -> bool {
        matches!(self.plane_kind, "K3sControlPlane" | "KThreesControlPlane")
    }

    fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.objects.values().filter(move |object| object["kind"] == kind)
    }

    fn names(&self, kind: &str) -> Vec<String> {
        self.all(kind).map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    fn emit(&mut self, change: &str, object: Value) -> &mut Self {
        let key =
            (object["kind"].as_str().unwrap().to_owned(), object["metadata"]["name"].as_str().unwrap().to_owned());
        let side = if object["apiVersion"].as_str().unwrap().contains("cluster") { "management" } else { "workload" };
        self.t += 0.001;
        self.lines.push(json!({"t": self.t, "side": side, "type": change, "object": object}));
        match change {
            "DELETED" => self.objects.remove(&key),
            _ => self.objects.insert(key, object),
        };
        self
    }
}
