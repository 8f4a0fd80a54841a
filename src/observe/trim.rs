//! Cuts a watched object down to what is worth recording.

use serde_json::{Value, json};

use crate::model::{DrainRule, Side, Source};

/// Names the object's type, which lists leave out, and drops what no check reads and may be large or secret.
pub fn trimmed(mut object: Value, source: &Source, api_version: &str) -> Value {
    (object["apiVersion"], object["kind"]) = (api_version.into(), source.kind.as_str().into());
    let mut remove = |parent: &str, key: &str| object.pointer_mut(parent)?.as_object_mut()?.remove(key);
    match (source.side, source.kind.as_str()) {
        (Side::Workload, "Node") => drop(remove("/status", "images")),
        (Side::Workload, _) => {
            for pod_spec in ["/spec", "/spec/template/spec"] {
                let Some(Value::Object(fields)) = object.pointer_mut(pod_spec) else { continue };
                fields.retain(|key, _| !matches!(&**key, "volumes" | "initContainers" | "ephemeralContainers"));
                for container in fields.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten() {
                    *container = json!({"name": container["name"], "image": container["image"]});
                }
            }
        }
        (Side::Management, "Secret") => drop(remove("/metadata", "annotations")),
        (Side::Management, kind) if !source.essential && kind != DrainRule::KIND => drop(remove("", "spec")),
        (Side::Management, _) => {}
    }
    object
}
