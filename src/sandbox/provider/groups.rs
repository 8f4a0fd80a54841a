//! The control plane's and the MachineDeployments' controllers: one Machine at a time, surging by one.

use serde_json::{Value, json};

use super::{
    CLUSTER_LABEL, DOMAINS, FINALIZER, Fault, SERVER_LABEL, Simulation, View, health,
    machines::{HOOK, is_running, is_server},
    objects::{condition, is_deleting, name},
};
use crate::{cluster::random_suffix, management::download::digest, model::json::text};

pub const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";
pub const TEMPLATE_LABEL: &str = "machine-template-hash";

/// A control plane or a MachineDeployment.
struct Group<'a> {
    object: &'a Value,
    machines: Vec<&'a Value>,
    desired: usize,
    version: &'a str,
    template: &'a Value,
    /// Changes with everything that calls for new Machines.
    hash: String,
}

impl<'a> Group<'a> {
    fn new(object: &'a Value, machines: impl Iterator<Item = &'a Value>, fault: Option<Fault>) -> Self {
        let spec = &object["spec"];
        let templates = [
            "/machineTemplate/spec/infrastructureRef",
            "/machineTemplate/infrastructureRef",
            "/template/spec/infrastructureRef",
            "/infrastructureTemplate",
        ];
        let template = templates.iter().find_map(|path| spec.pointer(path)).unwrap_or(&Value::Null);
        let version = spec["version"].as_str().unwrap_or(text(spec, "/template/spec/version"));
        let forced = (fault != Some(Fault::RolloutIgnored)).then(|| [&spec["rolloutAfter"], &spec["rollout"]["after"]]);
        let labels = (fault == Some(Fault::RollsOnLabels)).then(|| &machine_template(object)["metadata"]);
        // A new CoreDNS needs no new server.
        let etcd = &spec["kubeadmConfigSpec"]["clusterConfiguration"]["etcd"];
        let hash = digest(json!([version, template["name"], etcd, forced, labels]).to_string())[..8].to_owned();
        Self {
            object,
            machines: machines.collect(),
            desired: spec["replicas"].as_u64().unwrap_or(1) as usize,
            version,
            template,
            hash,
        }
    }

    fn is_on_delete(&self) -> bool {
        let spec = &self.object["spec"];
        spec["strategy"]["type"] == "OnDelete" || spec["rollout"]["strategy"]["type"] == "OnDelete"
    }

    fn is_current(&self, machine: &Value) -> bool {
        machine["metadata"]["labels"][TEMPLATE_LABEL] == self.hash
    }

    fn count(&self, is_counted: impl Fn(&Value) -> bool) -> usize {
        self.machines.iter().filter(|machine| is_counted(machine)).count()
    }

    fn in_domain(&self, domain: &str) -> usize {
        self.count(|machine| machine["spec"]["failureDomain"] == domain)
    }
}

pub fn machine_template(group: &Value) -> &Value {
    &group["spec"][if group["kind"] == "MachineDeployment" { "template" } else { "machineTemplate" }]
}

pub fn set_name(deployment: &str, hash: &str) -> String {
    format!("{deployment}-{hash:.5}")
}

impl Simulation {
    pub(super) async fn reconcile_groups(&mut self, view: &View) -> kube::Result<()> {
        if let Some(plane) = &view.plane {
            let group = Group::new(plane, view.machines.iter().filter(|machine| is_server(machine)), self.fault);
            self.update_in_place(view, &group).await?;
            self.reconcile_control_plane(&group).await?;
        }
        for deployment in &view.deployments {
            let own = view
                .machines
                .iter()
                .filter(|machine| machine["metadata"]["labels"][DEPLOYMENT_LABEL] == name(deployment));
            let group = Group::new(deployment, own, self.fault);
            self.update_in_place(view, &group).await?;
            self.reconcile_workers(view, &group).await?;
        }
        Ok(())
    }

    /// Labels, drain timeouts and conditions reach the Machines that there are.
    async fn update_in_place(&self, view: &View, group: &Group<'_>) -> kube::Result<()> {
        let template = machine_template(group.object);
        let spec = if template["spec"].is_object() { &template["spec"] } else { template };
        for machine in group.machines.iter().filter(|machine| !is_deleting(machine)) {
            let labels = template["metadata"]["labels"].as_object().cloned().unwrap_or_default();
            let lacks_label = labels.iter().any(|(key, value)| machine["metadata"]["labels"][key] != *value);
            if lacks_label || ["nodeDrainTimeout", "deletion"].iter().any(|field| machine["spec"][field] != spec[field])
            {
                let spec = json!({"nodeDrainTimeout": spec["nodeDrainTimeout"], "deletion": spec["deletion"]});
                self.management.patch(machine, json!({"metadata": {"labels": labels}, "spec": spec})).await?;
            }
            let up_to_date = group.is_on_delete().then(|| condition("UpToDate", group.is_current(machine)));
            let conditions: Vec<_> = up_to_date.into_iter().chain(health::condition_of(view, machine)).collect();
            if !conditions.is_empty() {
                self.management.set_status(machine, json!({"v1beta2": {"conditions": conditions}})).await?;
            }
        }
        Ok(())
    }

    async fn reconcile_control_plane(&mut self, group: &Group<'_>) -> kube::Result<()> {
        let first_version = self.first_version.get_or_insert_with(|| group.version.to_owned()).clone();
        let is_upgrading = group.version != first_version;
        if is_upgrading && self.has(Fault::VersionReverted) {
            return self.management.patch(group.object, json!({"spec": {"version": first_version}})).await;
        }
        self.has_been_ready |= group.count(is_running) > 0 || self.has(Fault::ReadyEarly);
        self.management.set_status(group.object, self.control_plane_status(group)).await?;

        let count = group.machines.len();
        let rolls_for_ever = is_upgrading && self.has(Fault::EndlessRollout);
        let outdated = group.machines.iter().find(|machine| !group.is_current(machine) || rolls_for_ever);
        let surge = if self.has(Fault::OverSurge) { 2 } else { 1 };
        if group.count(is_running) < count || self.is_disrupted {
            Ok(())
        } else if count < group.desired + if outdated.is_some() { surge } else { 0 } {
            let domains = DOMAINS.iter().filter(|(_, admits)| *admits).map(|(domain, _)| *domain);
            let current_in = |domain: &str| {
                group.count(|machine| group.is_current(machine) && machine["spec"]["failureDomain"] == domain)
            };
            let domain = domains.min_by_key(|domain| (current_in(domain), group.in_domain(domain)));
            self.create_machine(group, group.object, (SERVER_LABEL, ""), domain).await
        } else if count > group.desired && !(is_upgrading && self.has(Fault::StalledRollout)) {
            let crowded = group
                .machines
                .iter()
                .min_by_key(|machine| std::cmp::Reverse(group.in_domain(text(machine, "/spec/failureDomain"))));
            self.management.delete(outdated.or(crowded).expect("there are more Machines than none")).await
        } else {
            Ok(())
        }
    }

    fn control_plane_status(&self, group: &Group) -> Value {
        let (mut status, ready) = (self.counters(group), self.has_been_ready);
        status["conditions"] = json!([condition("Available", ready)]);
        if self.has(Fault::ReadyEarly) {
            status["readyReplicas"] = group.desired.into();
        }
        if self.is_old_contract {
            // As in KubeKey, these never turn back, and `version` is never filled.
            (status["ready"], status["initialized"]) = (ready.into(), ready.into());
        } else {
            let versions = group
                .machines
                .iter()
                .filter_map(|machine| text(machine, "/spec/version")[1..].parse::<semver::Version>().ok());
            status["version"] = versions.min().map(|lowest| format!("v{lowest}")).into();
            status["initialization"] = json!({"controlPlaneInitialized": ready});
        }
        status
    }

    fn counters(&self, group: &Group) -> Value {
        let updated = if self.is_old_contract { "updatedReplicas" } else { "upToDateReplicas" };
        json!({
            "observedGeneration": group.object["metadata"]["generation"],
            "replicas": group.machines.len(),
            "readyReplicas": group.count(is_running),
            updated: group.count(|machine| group.is_current(machine)),
        })
    }

    async fn reconcile_workers(&mut self, view: &View, group: &Group<'_>) -> kube::Result<()> {
        self.management.set_status(group.object, self.counters(group)).await?;
        let set_name = set_name(name(group.object), &group.hash);
        let Some(set) = view.sets.iter().find(|set| name(set) == set_name) else {
            let mut metadata = self.belonging(group.object);
            metadata["name"] = set_name.into();
            metadata["labels"][DEPLOYMENT_LABEL] = name(group.object).into();
            let spec = json!({"clusterName": self.name, "template": group.object["spec"]["template"]});
            return self.management.create(&json!({"apiVersion": self.api_version(), "kind": "MachineSet", "metadata": metadata, "spec": spec})).await;
        };
        let (count, current) = (group.machines.len(), group.count(|machine| group.is_current(machine)));
        let missing = if group.is_on_delete() {
            count < group.desired
        } else {
            current < group.desired && count <= group.desired
        };
        let has_server = view.machines.iter().any(|machine| is_server(machine) && is_running(machine));
        if group.count(is_deleting) > 0 || !has_server {
            Ok(())
        } else if missing {
            self.create_machine(group, set, (DEPLOYMENT_LABEL, name(group.object)), None).await
        } else if count > group.desired && group.count(is_running) == count {
            let is_spared =
                |machine: &Value| machine["metadata"]["annotations"]["cluster.x-k8s.io/delete-machine"].is_null();
            let first = group.machines.iter().min_by_key(|machine| (group.is_current(machine), is_spared(machine)));
            self.management.delete(first.expect("there are more Machines than none")).await
        } else {
            Ok(())
        }
    }

    async fn create_machine(
        &mut self,
        group: &Group<'_>,
        parent: &Value,
        role: (&str, &str),
        domain: Option<&str>,
    ) -> kube::Result<()> {
        self.machines_made += 1;
        let mut metadata = self.belonging(parent);
        metadata["name"] = format!("{}-{}", name(parent), &random_suffix()[..5]).into();
        metadata["finalizers"] = json!([FINALIZER]);
        metadata["labels"] = json!({CLUSTER_LABEL: self.name, TEMPLATE_LABEL: group.hash, role.0: role.1});
        metadata["annotations"] = json!({"sandbox/order": self.machines_made.to_string()});
        if role.0 == SERVER_LABEL {
            metadata["annotations"][HOOK] = "".into();
        }
        let spec = json!({"clusterName": self.name, "version": group.version, "failureDomain": domain, "bootstrap": {}, "infrastructureRef": group.template});
        self.management
            .create(&json!({"apiVersion": self.api_version(), "kind": "Machine", "metadata": metadata, "spec": spec}))
            .await
    }
}
