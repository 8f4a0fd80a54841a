//! A Machine's life, one stage in each pass: boot, join and promote; cordon, drain, leave etcd and go.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{
    Fault, SERVER_LABEL, Simulation, View,
    add_ons::{bundled, is_k3s},
    objects::{condition, is_deleting, name},
};
use crate::{
    model::json::{handle, text},
    sandbox::{
        hosts::{Host, Member},
        switches::CUT_OFF,
    },
};

/// Holds a deleting server until its etcd member has been removed.
pub const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/etcd-cleanup";

pub fn is_server(machine: &Value) -> bool {
    !machine["metadata"]["labels"][SERVER_LABEL].is_null()
}

pub fn is_running(machine: &Value) -> bool {
    machine["status"]["phase"] == "Running" && !is_deleting(machine)
}

impl Simulation {
    pub(super) async fn advance(&mut self, view: &View, machine: &Value) -> kube::Result<()> {
        if is_deleting(machine) {
            return self.retire(view, machine).await;
        }
        let Some(plane) = &view.plane else { return Ok(()) };
        let is_upgraded = self.first_version.as_deref() != Some(text(machine, "/spec/version"));
        let status = match text(machine, "/status/phase") {
            "" => json!({"phase": "Provisioning", "conditions": [condition("Ready", false)]}),
            "Provisioning" if is_upgraded && self.has(Fault::MachineFails) => {
                json!({"phase": "Failed", "failureReason": "CreateError", "failureMessage": "the host cannot be started"})
            }
            "Provisioning" => {
                self.management.patch(machine, json!({"spec": {"providerID": provider_id(machine)}})).await?;
                json!({"phase": "Provisioned"})
            }
            "Provisioned" if self.has(Fault::ReadyEarly) || (is_upgraded && self.has(Fault::NeverJoins)) => {
                return Ok(());
            }
            "Provisioned" if !self.hosts.lock().running.contains_key(name(machine)) => {
                return self.boot(plane, machine, is_upgraded).await;
            }
            "Provisioned" => {
                let mut hosts = self.hosts.lock();
                if let Some(member) = hosts.members.get_mut(name(machine)) {
                    member.is_learner &= is_upgraded && self.has(Fault::QuorumLoss);
                }
                json!({"phase": "Running", "nodeRef": {"name": name(machine)}, "conditions": [condition("Ready", true), condition("NodeHealthy", true)]})
            }
            _ => return Ok(()),
        };
        self.management.set_status(machine, status).await
    }

    async fn boot(&self, plane: &Value, machine: &Value, is_upgraded: bool) -> kube::Result<()> {
        let (node, first) = (name(machine), self.first_version.as_deref().unwrap_or_default());
        let server_settings = &plane["spec"]["k3sConfigSpec"]["serverConfiguration"];
        let database = &server_settings["database"];
        let has_etcd = plane["kind"] != "K3sControlPlane" || database["clusterInit"] == true;
        if is_server(machine)
            && !has_etcd
            && database["dataStoreEndPoint"].is_null()
            && !self.hosts.lock().backends.is_empty()
        {
            // SQLite admits no second server.
            return Ok(());
        }
        let is_stale = self.has(Fault::StaleKubelet) || (self.has(Fault::StaleWorkers) && !is_server(machine));
        let asked = if is_upgraded && is_stale { first } else { text(machine, "/spec/version") };
        let version = if is_k3s(plane) && !asked.contains('+') { format!("{asked}+k3s1") } else { asked.to_owned() };
        let etcd = match plane
            .pointer("/spec/kubeadmConfigSpec/clusterConfiguration/etcd/local/imageTag")
            .and_then(Value::as_str)
        {
            _ if self.has(Fault::EtcdStale) => bundled(first, is_k3s(plane)).etcd,
            Some(tag) => tag.split('-').next().unwrap_or(tag),
            None => bundled(asked, is_k3s(plane)).etcd,
        };
        self.register_node(plane, machine, &version, etcd).await?;
        let mut hosts = self.hosts.lock();
        let runs_kube_proxy = is_k3s(plane) && server_settings["kubernetesComponents"]["disableKubeProxy"] != true;
        hosts.running.insert(node.to_owned(), Host { version, is_silent: false, is_cut_off: false, runs_kube_proxy });
        if is_server(machine) {
            hosts.backends.push(node.to_owned());
        }
        if is_server(machine) && has_etcd {
            let name = if is_k3s(plane) { format!("{node}-{:08x}", fastrand::u32(..)) } else { node.to_owned() };
            let member = Member {
                id: fastrand::u64(1..),
                name,
                version: etcd.to_owned(),
                is_learner: !hosts.members.is_empty(),
            };
            hosts.members.insert(node.to_owned(), member);
        }
        Ok(())
    }

    async fn retire(&mut self, view: &View, machine: &Value) -> kube::Result<()> {
        let (name, is_teardown) = (name(machine), is_deleting(&view.cluster));
        let (node, drains) = (handle("v1", "Node", name), !is_teardown && !self.has(Fault::SkipDrain));
        if machine["status"]["phase"] != "Deleting" {
            if !self.has(Fault::BalancerLag) {
                self.hosts.lock().backends.retain(|backend| backend != name);
            }
            if drains && is_server(machine) && self.has(Fault::MemberBeforeDrain) {
                self.remove_member(name);
                self.hosts.lock().running.entry(name.to_owned()).and_modify(|host| host.is_silent = true);
                let silent =
                    json!({"type": "Ready", "status": "Unknown", "message": "the kubelet stopped posting its status"});
                self.workload.set_status(&node, json!({"conditions": [silent]})).await?;
            }
            if drains {
                self.workload.patch(&node, json!({"spec": {"unschedulable": true}})).await?;
            }
            return self
                .management
                .set_status(machine, json!({"phase": "Deleting", "conditions": [condition("Ready", false)]}))
                .await;
        }
        let draining = self.drains.entry(name.to_owned()).or_insert_with(Instant::now).elapsed();
        let is_over =
            drain_timeout(machine).is_some_and(|timeout| draining > timeout) && !self.has(Fault::TimeoutIgnored);
        if drains && !is_over && !self.drain(view, name).await? {
            return Ok(());
        }
        if !machine["metadata"]["annotations"][HOOK].is_null() {
            if is_teardown && self.has(Fault::DeleteHangs) {
                return Ok(());
            }
            self.remove_member(name);
            return self.management.patch(machine, json!({"metadata": {"annotations": {HOOK: null}}})).await;
        }
        if self.hosts.lock().running.contains_key(name) {
            if !self.has(Fault::LeftoverNode) {
                self.workload.delete(&node).await?;
            }
            self.hosts.lock().running.remove(name);
            return Ok(());
        }
        self.management.patch(machine, json!({"metadata": {"finalizers": null}})).await
    }

    /// Cuts off the hosts that [`Switches`](crate::sandbox::Switches) has marked.
    pub(super) fn follow_switches(&mut self, view: &View) {
        let is_cut_off = |machine: &Value| !machine["metadata"]["annotations"][CUT_OFF].is_null();
        for machine in &view.machines {
            self.hosts
                .lock()
                .running
                .entry(name(machine).to_owned())
                .and_modify(|host| host.is_cut_off = is_cut_off(machine));
        }
        self.is_disrupted =
            view.machines.iter().any(is_cut_off) || (self.is_disrupted && self.has(Fault::FragileRollout));
    }

    fn remove_member(&mut self, node: &str) {
        // Leaving every member behind would soon cost the quorum too, which is another fault.
        if self.fault.take_if(|fault| *fault == Fault::LeftoverMember).is_none() {
            self.hosts.lock().members.remove(node);
        }
    }
}

pub fn provider_id(machine: &Value) -> String {
    format!("sandbox://{}", name(machine))
}

fn drain_timeout(machine: &Value) -> Option<Duration> {
    let seconds = machine["spec"]["deletion"]["nodeDrainTimeoutSeconds"].as_u64().map(Duration::from_secs);
    seconds
        .or_else(|| Some(text(machine, "/spec/nodeDrainTimeout").parse::<kube::core::Duration>().ok()?.into()))
        .filter(|timeout| !timeout.is_zero())
}
