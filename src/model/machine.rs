//! A Machine.

use serde_json::Result;

use super::{Condition, GroupKey, Head, Reference, Version, fields::Fields, group::version_at};

/// A Machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Machine {
    /// Its name, metadata and conditions.
    pub head: Head,
    /// The Kubernetes version that its spec asks for.
    pub version: Option<Version>,
    /// The name in its NodeRef.
    pub node: Option<String>,
    /// Its phase, such as `Running`.
    pub phase: String,
    /// Its failure domain.
    pub failure_domain: Option<String>,
    /// The ID by which its infrastructure provider knows its host.
    pub provider_id: Option<String>,
    pub(crate) group: Option<GroupKey>,
    pub(crate) infrastructure: Option<Reference>,
    pub(crate) bootstrap: Option<Reference>,
    /// Its drain may time out, so pods can remain.
    pub(crate) may_leave_pods: bool,
}

impl Machine {
    pub(super) fn read(mut head: Head, spec: &Fields, status: &Fields) -> Result<Self> {
        // v1beta1 keeps the newer conditions, UpToDate among them, apart.
        let mut newer: Vec<Condition> = status.or_default("v1beta2/conditions")?;
        newer.retain(|condition| head.condition(&condition.r#type).is_none());
        head.conditions.extend(newer);
        // The label's value differs between providers; only its presence is portable.
        let group = match head.label("cluster.x-k8s.io/control-plane") {
            Some(_) => Some(GroupKey::ControlPlane),
            None => head.label("cluster.x-k8s.io/deployment-name").map(|name| GroupKey::Workers(name.to_owned())),
        };
        let drain_times_out = spec.get::<String>("nodeDrainTimeout")?.is_some_and(|timeout| timeout != "0s")
            || spec.or_default::<i64>("deletion/nodeDrainTimeoutSeconds")? > 0;
        Ok(Self {
            head,
            version: version_at(spec, "version")?,
            node: status.get("nodeRef/name")?,
            phase: status.or_default("phase")?,
            failure_domain: spec.get("failureDomain")?.or(status.get("failureDomain")?),
            group,
            provider_id: spec.get("providerID")?,
            infrastructure: spec.get("infrastructureRef")?,
            bootstrap: spec.get("bootstrap/configRef")?,
            may_leave_pods: drain_times_out,
        })
    }

    /// Whether it belongs to the control plane.
    pub fn is_server(&self) -> bool {
        self.group == Some(GroupKey::ControlPlane)
    }

    pub(crate) fn skips_drain(&self) -> bool {
        self.head.annotations.contains_key("machine.cluster.x-k8s.io/exclude-node-draining")
    }

    /// Whether a health check, a failure or a person has marked it for replacement.
    pub(crate) fn is_condemned(&self) -> bool {
        let marks = ["cluster.x-k8s.io/remediate-machine", "cluster.x-k8s.io/delete-machine"];
        self.head.failure.is_some()
            || self.head.is_false("HealthCheckSucceeded")
            || self.head.is_false("OwnerRemediated")
            || marks.iter().any(|mark| self.head.annotations.contains_key(*mark))
    }

    /// Whether its own conditions say that its Node is ready.
    pub(crate) fn reports_ready_node(&self) -> bool {
        self.head.is_true("NodeReady") || self.head.is_true("NodeHealthy")
    }

    pub(crate) fn is_updating_in_place(&self) -> bool {
        self.head.is_true("Updating") || self.phase == "Updating"
    }

    /// The annotations that pause its deletion.
    pub(crate) fn deletion_hooks(&self) -> impl Iterator<Item = &str> {
        self.head.annotations.keys().map(String::as_str).filter(|key| key.contains(".delete.hook.machine."))
    }
}
