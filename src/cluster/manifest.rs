//! Checks and completes objects before any is created.

use serde_json::Value;

use super::{Error, Result};
use crate::model::{
    Version,
    json::{id_of, set_field, text},
    kinds,
};

/// Whether the text can name a cluster or a namespace. It then also suits a path and a selector.
pub fn is_dns_label(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    (1..=63).contains(&name.len())
        && !name.starts_with('-')
        && !name.ends_with('-')
        && name.bytes().all(|b| is_plain(b) || b == b'-')
}

/// Cluster names may also hold dots.
pub fn require_cluster_name(name: &str) -> Result<()> {
    match name.len() <= 63 && name.split('.').all(is_dns_label) {
        true => Ok(()),
        false => Err(Error::Input(format!(
            "{name:?} cannot name a cluster: use at most 63 lower-case letters, digits and dashes"
        ))),
    }
}

pub fn is_core(object: &Value, kind: &str) -> bool {
    object["kind"] == kind && text(object, "/apiVersion").starts_with("cluster.x-k8s.io/")
}

pub fn is_control_plane(object: &Value) -> bool {
    kinds::is_control_plane(text(object, "/apiVersion"), text(object, "/kind"))
}

/// Refuses what no provider could make work, and turns on what cannot be turned on later.
pub fn prepare(object: &mut Value) -> Result<()> {
    let id = id_of(object);
    if id.name.is_empty() {
        return Err(Error::Input(format!("a {} has no metadata.name", id.kind)));
    }
    let (replicas, version) = match () {
        () if is_control_plane(object) => (Some("/spec/replicas"), "/spec/version"),
        () if is_core(object, "Cluster") => (Some("/spec/topology/controlPlane/replicas"), "/spec/topology/version"),
        () if is_core(object, "MachineDeployment") => (None, "/spec/template/spec/version"),
        () => (None, "/none"),
    };
    if is_core(object, "Cluster") {
        require_cluster_name(&id.name)?;
    }
    if let Some(replicas) = replicas.and_then(|path| object.pointer(path)).filter(|count| !count.is_null())
        && replicas.as_u64().is_none_or(|count| count == 0)
    {
        return Err(Error::Input(format!("{id} has {replicas} control-plane replicas; it needs at least 1")));
    }
    if let Some(version) = object.pointer(version).filter(|version| !version.is_null()) {
        let text = version.as_str().map_or_else(|| version.to_string(), str::to_owned);
        text.parse::<Version>().map_err(|error| Error::Input(format!("{id}: {error}")))?;
    }
    turn_on_cluster_init(object, &id.kind);
    Ok(())
}

/// Without it no second server can join, and KubeKey's webhook refuses to add it later.
fn turn_on_cluster_init(object: &mut Value, kind: &str) {
    let (kind, spec) = kind.strip_suffix("Template").map_or((kind, "spec"), |kind| (kind, "spec/template/spec"));
    let kind = kinds::by_name(kind);
    let is_given =
        |path: &&str| object.pointer(&format!("/{spec}/{path}")).is_some_and(|value| !value.is_null() && value != "");
    if let Some(path) =
        kind.cluster_init.filter(|path| !is_given(path) && !kind.external_datastore.as_ref().is_some_and(is_given))
    {
        set_field(object, &format!("{spec}/{path}"), true);
    }
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;
    use serde_json::json;

    use super::*;

    fn database_after_preparing(database: Value) -> Value {
        let mut plane = json!({
            "apiVersion": "controlplane.cluster.x-k8s.io/v1beta1", "kind": "K3sControlPlane", "metadata": {"name": "a"},
            "spec": {"version": "v1.33.4", "k3sConfigSpec": {"serverConfiguration": {"database": database}}},
        });
        prepare(&mut plane).unwrap();
        plane["spec"]["k3sConfigSpec"]["serverConfiguration"]["database"].take()
    }

    #[test]
    fn cluster_init_is_turned_on_only_where_no_datastore_is_chosen() {
        assert_eq!(database_after_preparing(Value::Null), json!({"clusterInit": true}));
        for chosen in [json!({"clusterInit": false}), json!({"dataStoreEndPoint": "postgres://db"})] {
            assert_eq!(database_after_preparing(chosen.clone()), chosen);
        }
    }
}
