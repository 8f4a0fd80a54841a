//! From an object's JSON to its view in the model.

use std::borrow::Cow;

use serde::{Deserialize, de::Error as _};
use serde_json::Result;

use super::{
    Cluster, DisruptionBudget, DrainRule, Group, Head, Machine, Node, ObjectId, Pod, Rollout, Side, fields::Fields,
    head::Metadata, kinds, one_line,
};

/// An object as it arrives, with `spec` and `status` still text.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wire<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    kind: String,
    metadata: Metadata,
    #[serde(borrow)]
    spec: Option<Fields<'a>>,
    #[serde(borrow)]
    status: Option<Fields<'a>>,
    // The rest belongs to Events.
    involved_object: Option<ObjectId>,
    r#type: Option<String>,
    reason: Option<String>,
    message: Option<String>,
}

/// A warning Event.
#[derive(Clone, Debug)]
pub struct Warning {
    pub head: Head,
    pub about: ObjectId,
    pub text: String,
}

#[derive(Clone, Debug)]
pub enum Object {
    Cluster(Cluster),
    Group(Box<Group>),
    Machine(Machine),
    DrainRule(DrainRule),
    /// Anything else on the management side: MachineSets, Secrets, infrastructure and bootstrap objects.
    Dependent(Head),
    Warning(Warning),
    Namespace(Head),
    Node(Node),
    Pod(Pod),
    Rollout(Rollout),
    DisruptionBudget(DisruptionBudget),
    /// A kind that no check reads.
    Unread(Head),
}

impl Object {
    pub fn read(side: Side, wire: Wire) -> Result<Self> {
        let Wire { api_version, kind, metadata, spec, status, involved_object, r#type, reason, message } = wire;
        let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let head = read_head(side, kind, metadata, &status)?;
        let is_core = api_version.starts_with("cluster.x-k8s.io/");
        Ok(match (side, head.id.kind.as_str()) {
            (Side::Management, "Cluster") if is_core => Self::Cluster(Cluster::read(head, &spec, &status)?),
            (Side::Management, "Machine") if is_core => Self::Machine(Machine::read(head, &spec, &status)?),
            (Side::Management, "MachineDeployment") if is_core => {
                Self::Group(Group::read_workers(head, &api_version, &spec, &status)?.into())
            }
            (Side::Management, DrainRule::KIND) if is_core => Self::DrainRule(DrainRule::read(head, &spec)?),
            (Side::Management, kind) if kinds::is_control_plane(&api_version, kind) => {
                Self::Group(Group::read_control_plane(head, &api_version, &spec, &status)?.into())
            }
            (Side::Management, "Event") => match involved_object {
                Some(about) if r#type.as_deref() == Some("Warning") => {
                    let text = format!("{}: {}", reason.unwrap_or_default(), message.unwrap_or_default());
                    Self::Warning(Warning { head, about, text: one_line(&text) })
                }
                _ => Self::Unread(head),
            },
            (Side::Management, _) => Self::Dependent(head),
            (Side::Workload, "Namespace") => Self::Namespace(head),
            (Side::Workload, "Node") => Self::Node(Node::read(head, &spec, &status)?),
            (Side::Workload, "Pod") => Self::Pod(Pod::read(head, &spec, &status)?),
            (Side::Workload, "Deployment" | "DaemonSet") => Self::Rollout(Rollout::read(head, &spec, &status)?),
            (Side::Workload, "PodDisruptionBudget") => {
                Self::DisruptionBudget(DisruptionBudget::read(head, &spec, &status)?)
            }
            (Side::Workload, _) => Self::Unread(head),
        })
    }

    pub fn head(&self) -> &Head {
        match self {
            Self::Cluster(Cluster { head, .. })
            | Self::Machine(Machine { head, .. })
            | Self::Warning(Warning { head, .. })
            | Self::Node(Node { head, .. })
            | Self::Pod(Pod { head, .. })
            | Self::Rollout(Rollout { head, .. })
            | Self::DisruptionBudget(DisruptionBudget { head, .. })
            | Self::DrainRule(DrainRule { head, .. })
            | Self::Namespace(head)
            | Self::Dependent(head)
            | Self::Unread(head) => head,
            Self::Group(group) => &group.head,
        }
    }
}

fn read_head(side: Side, kind: String, metadata: Metadata, status: &Fields) -> Result<Head> {
    if metadata.name.is_empty() {
        return Err(serde_json::Error::missing_field("metadata.name"));
    }
    let name = match side {
        Side::Workload if !metadata.namespace.is_empty() => format!("{}/{}", metadata.namespace, metadata.name),
        _ => metadata.name,
    };
    let mut conditions: Vec<_> = status.or_default("conditions")?;
    conditions.shrink_to_fit();
    let failure: Vec<String> =
        [status.get("failureReason")?, status.get("failureMessage")?].into_iter().flatten().collect();
    Ok(Head {
        id: ObjectId { kind, name },
        labels: metadata.labels,
        annotations: metadata.annotations,
        deleting: metadata.deletion_timestamp.is_some(),
        conditions,
        namespace: metadata.namespace,
        uid: metadata.uid,
        resource_version: metadata.resource_version,
        generation: metadata.generation,
        created: metadata.creation_timestamp.unwrap_or_default(),
        finalizers: metadata.finalizers,
        owners: metadata.owner_references,
        failure: failure.iter().any(|text| !text.is_empty()).then(|| one_line(&failure.join(": "))),
    })
}
