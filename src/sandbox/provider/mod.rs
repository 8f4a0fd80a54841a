//! Plays Cluster API and its providers. Each pass reads the objects afresh and moves everything one stage on,
//! in the order in which upstream's controllers do.

mod add_ons;
mod groups;
mod health;
mod kubelet;
mod machines;
mod objects;
mod ownership;
mod resource_sets;

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use kube::Client;
use objects::{Objects, is_deleting, name, owner};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{Fault, endpoint::Endpoint, hosts::SharedHosts};
use crate::{
    management::{ApiServer, Binaries},
    model::json::text,
};

const PASS: Duration = Duration::from_millis(60);
const FINALIZER: &str = "cluster.x-k8s.io/sandbox";
const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
const SERVER_LABEL: &str = "cluster.x-k8s.io/control-plane";

/// The last one admits no servers.
const DOMAINS: [(&str, bool); 4] = [("zone-a", true), ("zone-b", true), ("zone-c", true), ("edge", false)];

/// Simulates every Cluster until `stopping`.
pub async fn run(client: Client, binaries: Binaries, fault: Option<Fault>, stopping: CancellationToken) {
    let (everywhere, mut known, mut simulations) = (Objects::new(client.clone(), None), HashSet::new(), JoinSet::new());
    while stopping.run_until_cancelled(sleep(PASS)).await.is_some() {
        let listed = stopping.run_until_cancelled(everywhere.list("cluster.x-k8s.io/v1beta2", "Cluster", "")).await;
        for cluster in listed.and_then(Result::ok).into_iter().flatten() {
            if known.insert(text(&cluster, "/metadata/uid").to_owned()) {
                simulations.spawn(simulate(client.clone(), binaries.clone(), fault, cluster, stopping.clone()));
            }
        }
    }
    simulations.join_all().await;
}

/// One cluster's provider.
struct Simulation {
    management: Objects,
    workload: Objects,
    endpoint: Endpoint,
    hosts: SharedHosts,
    name: String,
    /// Whether it speaks v1beta1, and not v1beta2.
    is_old_contract: bool,
    fault: Option<Fault>,
    /// The control plane's version when it was first seen. Most faults wait for it to change.
    first_version: Option<String>,
    /// Orders Machines that were made within one second.
    machines_made: usize,
    has_been_ready: bool,
    /// Each version of each add-on that has been put into the workload cluster.
    add_ons: Vec<Value>,
    /// What ClusterResourceSets have put there.
    applied: Vec<Value>,
    /// When each Machine's drain began.
    drains: HashMap<String, Instant>,
    /// Whether a server is cut off, which holds up the control plane's rollout.
    is_disrupted: bool,
    has_been_paused: bool,
}

/// The objects of one pass.
struct View {
    cluster: Value,
    infrastructure: Option<Value>,
    plane: Option<Value>,
    health_checks: Vec<Value>,
    nodes: Vec<Value>,
    deployments: Vec<Value>,
    sets: Vec<Value>,
    /// Oldest first.
    machines: Vec<Value>,
    pods: Vec<Value>,
}

async fn simulate(
    client: Client,
    binaries: Binaries,
    fault: Option<Fault>,
    cluster: Value,
    stopping: CancellationToken,
) {
    let management = Objects::new(client, Some(text(&cluster, "/metadata/namespace")));
    let mut server = None;
    let simulation = async {
        // Only a Cluster with a finalizer waits for its teardown.
        management.patch(&cluster, json!({"metadata": {"finalizers": [FINALIZER]}})).await?;
        let server = server.insert(ApiServer::start_with(&binaries).await?);
        server.start_controllers(&["deployment", "replicaset", "daemonset", "disruption"]).await?;
        let hosts = SharedHosts::default();
        let mut simulation = Simulation {
            management: management.clone(),
            workload: Objects::new(server.client().clone(), None),
            endpoint: Endpoint::start(server.client().clone(), hosts.clone()).await?,
            hosts,
            name: name(&cluster).to_owned(),
            is_old_contract: !text(&cluster, "/spec/controlPlaneRef/apiVersion").is_empty(),
            fault,
            first_version: None,
            machines_made: 0,
            has_been_ready: false,
            add_ons: Vec::new(),
            applied: Vec::new(),
            drains: HashMap::new(),
            is_disrupted: false,
            has_been_paused: false,
        };
        let mut last_error = None;
        loop {
            let error = match simulation.pass(text(&cluster, "/metadata/uid")).await {
                Ok(false) => return anyhow::Ok(()),
                passed => passed.err().map(|error| error.to_string()),
            };
            // A conflict or a restart passes by itself. What lasts belongs in the diagnosis.
            if let Some(error) = error.as_ref().filter(|_| error == last_error) {
                management.warn(&cluster, error).await;
            }
            last_error = error;
            sleep(PASS).await;
        }
    };
    if let Some(Err(error)) = stopping.run_until_cancelled(simulation).await {
        // A diagnosis cuts a long warning short, and a program's log has its cause last.
        let text = format!("{error:#}");
        let mut lines = text.lines();
        management.warn(&cluster, &[lines.next(), lines.next_back()].map(Option::unwrap_or_default).concat()).await;
    }
    if let Some(server) = server {
        server.stop().await;
    }
}

impl Simulation {
    fn has(&self, fault: Fault) -> bool {
        self.fault == Some(fault)
    }

    fn api_version(&self) -> &'static str {
        if self.is_old_contract { "cluster.x-k8s.io/v1beta1" } else { "cluster.x-k8s.io/v1beta2" }
    }

    /// Returns whether the Cluster still exists.
    async fn pass(&mut self, uid: &str) -> kube::Result<bool> {
        let cluster = self.management.get(self.api_version(), "Cluster", &self.name).await?;
        let Some(cluster) = cluster.filter(|cluster| text(cluster, "/metadata/uid") == uid) else { return Ok(false) };
        if cluster["spec"]["paused"] == true && !self.has(Fault::PauseIgnored) {
            self.has_been_paused = true;
            return Ok(true);
        }
        let view = self.view(cluster).await?;
        self.follow_switches(&view);
        for machine in &view.machines {
            self.advance(&view, machine).await?;
        }
        if is_deleting(&view.cluster) {
            self.tear_down(&view).await?;
        } else if self.provision(&view).await? {
            self.claim_all(&view).await?;
            self.reconcile_groups(&view).await?;
            self.remediate(&view).await?;
            self.apply_resource_sets(&view).await?;
            self.reconcile_add_ons(&view).await?;
            self.run_pods(&view).await?;
        }
        Ok(true)
    }

    async fn view(&self, cluster: Value) -> kube::Result<View> {
        let (api, version, labelled) = (&self.management, self.api_version(), format!("{CLUSTER_LABEL}={}", self.name));
        let (infrastructure, health_checks, nodes, plane, mut deployments, sets, mut machines, pods) = tokio::try_join!(
            api.referenced(&cluster["spec"]["infrastructureRef"], "v1beta1"),
            api.list(version, "MachineHealthCheck", ""),
            self.workload.list("v1", "Node", ""),
            api.referenced(&cluster["spec"]["controlPlaneRef"], "v1beta2"),
            api.list(version, "MachineDeployment", ""),
            api.list(version, "MachineSet", &labelled),
            api.list(version, "Machine", &labelled),
            self.workload.list("v1", "Pod", ""),
        )?;
        deployments.retain(|deployment| deployment["spec"]["clusterName"] == self.name);
        machines.sort_by_key(|machine| text(machine, "/metadata/annotations/sandbox~1order").parse::<usize>().ok());
        Ok(View { cluster, infrastructure, health_checks, nodes, plane, deployments, sets, machines, pods })
    }

    /// Returns whether the infrastructure is there.
    async fn provision(&self, view: &View) -> kube::Result<bool> {
        if view.cluster["status"]["phase"] == "Provisioned" {
            return Ok(true);
        }
        let Some(infrastructure) = &view.infrastructure else {
            return Ok(false);
        };
        self.management
            .patch(infrastructure, json!({"metadata": self.belonging(&view.cluster), "status": {"ready": true}}))
            .await?;
        let etcd = &self.endpoint.etcd_authority;
        let mut secrets = vec![("kubeconfig", json!({"value": self.endpoint.kubeconfig}))];
        // KubeKey leaves etcd's CA to k3s.
        if view.cluster["spec"]["controlPlaneRef"]["kind"] != "K3sControlPlane" {
            secrets.push(("etcd", json!({"tls.crt": etcd.certificate, "tls.key": etcd.key})));
        }
        for (purpose, data) in secrets {
            let mut metadata = self.belonging(&view.cluster);
            metadata["name"] = format!("{}-{purpose}", self.name).into();
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "cluster.x-k8s.io/secret", "stringData": data});
            self.management.create(&secret).await?;
        }
        let address = json!({"host": "127.0.0.1", "port": self.endpoint.port});
        self.management.patch(&view.cluster, json!({"spec": {"controlPlaneEndpoint": address}})).await?;
        let status = if self.is_old_contract {
            let domains: Value =
                DOMAINS.iter().map(|(name, admits)| (*name, json!({"controlPlane": admits}))).collect();
            json!({"phase": "Provisioned", "infrastructureReady": true, "failureDomains": domains})
        } else {
            let domains: Value =
                DOMAINS.iter().map(|(name, admits)| json!({"name": name, "controlPlane": admits})).collect();
            json!({"phase": "Provisioned", "initialization": {"infrastructureProvisioned": true}, "failureDomains": domains})
        };
        self.management.set_status(&view.cluster, status).await?;
        Ok(false)
    }

    /// The metadata of what belongs to `parent`.
    fn belonging(&self, parent: &Value) -> Value {
        json!({"labels": {CLUSTER_LABEL: self.name}, "ownerReferences": [owner(parent)]})
    }

    /// A Machine keeps its finalizer until it has retired.
    async fn remove(&self, object: &Value) -> kube::Result<()> {
        if object["kind"] != "Machine" && !object["metadata"]["finalizers"].is_null() {
            self.management.patch(object, json!({"metadata": {"finalizers": null}})).await?;
        }
        self.management.delete(object).await
    }

    /// Workers, then the control plane, then the infrastructure and the Secrets, then the Cluster.
    async fn tear_down(&self, view: &View) -> kube::Result<()> {
        let (servers, workers): (Vec<_>, Vec<_>) =
            view.machines.iter().partition(|machine| machines::is_server(machine));
        let stages =
            [workers, view.sets.iter().chain(&view.deployments).collect(), servers, view.plane.iter().collect()];
        if let Some(stage) = stages.iter().find(|stage| !stage.is_empty()) {
            for object in stage.iter().filter(|object| !is_deleting(object) || object["kind"] != "Machine") {
                self.remove(object).await?;
            }
            return Ok(());
        }
        let mut rest = self.management.list("v1", "Secret", &format!("{CLUSTER_LABEL}={}", self.name)).await?;
        rest.retain(|secret| secret["metadata"]["ownerReferences"].is_array());
        for object in rest.iter().chain(&view.infrastructure) {
            self.remove(object).await?;
        }
        self.management.patch(&view.cluster, json!({"metadata": {"finalizers": null}})).await
    }
}
