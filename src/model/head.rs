//! What every object has: a name, metadata and conditions.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_with::{As, DefaultOnNull};

use super::one_line;

/// Names an object within one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct ObjectId {
    /// Its kind, such as `Machine`.
    pub kind: String,
    /// Its name. Pods and other namespaced objects of the workload cluster are `namespace/name`.
    pub name: String,
}

impl ObjectId {
    /// Names an object.
    pub fn new(kind: impl Into<String>, name: impl Into<String>) -> Self {
        Self { kind: kind.into(), name: name.into() }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&format!("{} {}", self.kind, self.name)))
    }
}

/// One entry of `status.conditions`, in either of Cluster API's styles.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Condition {
    /// What it is about.
    pub r#type: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// The cause, for programs.
    pub reason: String,
    /// The cause, for people.
    pub message: String,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = if self.message.is_empty() { &self.reason } else { &self.message };
        let text = format!("{} is {}", self.r#type, self.status);
        f.write_str(&one_line(&if cause.is_empty() { text } else { format!("{text}: {cause}") }))
    }
}

/// The parts that objects of every kind have.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Head {
    /// Its kind and name.
    pub id: ObjectId,
    /// Its namespace, which is empty for a Node.
    pub namespace: String,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// Its annotations.
    pub annotations: BTreeMap<String, String>,
    /// Whether its deletion has begun.
    pub deleting: bool,
    /// Its conditions.
    pub conditions: Vec<Condition>,

    pub(crate) uid: String,
    pub(crate) resource_version: String,
    pub(crate) generation: i64,
    /// RFC 3339 in UTC, which orders as text.
    pub(crate) created: String,
    pub(crate) finalizers: Vec<String>,
    pub(crate) owners: Vec<ObjectId>,
    /// A failure that the v1beta1 contract calls terminal.
    pub(crate) failure: Option<String>,
}

impl Head {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.id.name
    }

    /// Its condition of this type.
    pub fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == r#type)
    }

    /// Whether it has this condition, and the condition is `True`.
    pub fn is_true(&self, r#type: &str) -> bool {
        self.condition(r#type).is_some_and(|condition| condition.status == "True")
    }

    /// Whether it has this condition, and the condition is `False`.
    pub fn is_false(&self, r#type: &str) -> bool {
        self.condition(r#type).is_some_and(|condition| condition.status == "False")
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub(crate) fn is_owned_by(&self, kind: &str) -> bool {
        self.owners.iter().any(|owner| owner.kind == kind)
    }
}

/// A reference in either API version's form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_version: Option<String>,
    pub api_group: Option<String>,
    pub kind: String,
    pub name: String,
}

impl Reference {
    pub fn id(&self) -> ObjectId {
        ObjectId::new(&self.kind, &self.name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<IgnoredAny>,
    #[serde(with = "As::<DefaultOnNull>")]
    pub labels: BTreeMap<String, String>,
    #[serde(with = "As::<DefaultOnNull>")]
    pub annotations: BTreeMap<String, String>,
    #[serde(with = "As::<DefaultOnNull>")]
    pub finalizers: Vec<String>,
    #[serde(with = "As::<DefaultOnNull>")]
    pub owner_references: Vec<ObjectId>,
}
