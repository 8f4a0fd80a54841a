//! The control plane's and the MachineDeployments' controllers: one Machine at a time, surging by one.

use serde_json::{Value, json};

use super::{
    CLUSTER_LABEL, DOMAINS, FINALIZER, Fault, SERVER_LABEL, Simulation, View,
    machines::{HOOK, is_running, is_server},
    objects::{condition, is_deleting, name, text},
};
use crate::{cluster::random_suffix, management::download::digest};

const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";
const TEMPLATE_LABEL: &str = "machine-template-hash";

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
    fn new(object: &'a Value, machines: impl Iterator<Item = &'a Value>) -> Self {
        let spec = &object["spec"];
        let templates = [
            "/machineTemplate/spec/infrastructureRef",
            "/machineTemplate/infrastructureRef",
            "/template/spec/infrastructureRef",
            "/infrastructureTemplate",
        ];
        let template = templates.iter().find_map(|path| spec.pointer(path)).unwrap_or(&Value::Null);
        let version = spec["version"].as_str().unwrap_or(text(spec, "/template/spec/version"));
        let hash = digest(json!([version, template["name"], spec["kubeadmConfigSpec"]]).to_string())[..8].to_owned();
        Self {
            object,
            machines: machines.collect(),
            desired: spec["replicas"].as_u64().unwrap_or(1) as usize,
            version,
            template,
            hash,
        }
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

impl Simulation {
    pub(super) async fn reconcile_groups(&mut self, view: &View) -> kube::Result<()> {
        for object in view.plane.iter().chain(&view.deployments) {
            if object["metadata"]["ownerReferences"].is_null() {
                self.management.patch(object, json!({"metadata": self.belonging(&view.cluster)})).await?;
            }
        }
        if let Some(plane) = &view.plane {
            self.reconcile_control_plane(&Group::new(plane, view.machines.iter().filter(|machine| is_server(machine))))
                .await?;
        }
        for deployment in &view.deployments {
            let own = view
                .machines
                .iter()
                .filter(|machine| machine["metadata"]["labels"][DEPLOYMENT_LABEL] == name(deployment));
            self.reconcile_workers(view, &Group::new(deployment, own)).await?;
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
        if group.count(is_running) < count {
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
        let set_name = format!("{}-{}", name(group.object), &group.hash[..5]);
        let Some(set) = view.sets.iter().find(|set| name(set) == set_name) else {
            let mut metadata = self.belonging(group.object);
            metadata["name"] = set_name.into();
            let spec = json!({"clusterName": self.name, "template": group.object["spec"]["template"]});
            return self.management.create(&json!({"apiVersion": self.api_version(), "kind": "MachineSet", "metadata": metadata, "spec": spec})).await;
        };
        let (count, current) = (group.machines.len(), group.count(|machine| group.is_current(machine)));
        let has_server = view.machines.iter().any(|machine| is_server(machine) && is_running(machine));
        if group.count(is_deleting) > 0 || !has_server {
            Ok(())
        } else if current < group.desired && count <= group.desired {
            self.create_machine(group, set, (DEPLOYMENT_LABEL, name(group.object)), None).await
        } else if count > group.desired && group.count(is_running) == count {
            self.management
                .delete(group.machines.iter().find(|machine| !group.is_current(machine)).unwrap_or(&group.machines[0]))
                .await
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
