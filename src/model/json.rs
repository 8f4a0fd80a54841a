//! Reads and writes the parts of a Kubernetes object that is plain JSON.

use serde_json::{Value, json};

use super::ObjectId;

/// The text at a JSON pointer, which is empty if there is none.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The entries of a list, which may be absent.
pub fn items<'a>(object: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    object.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

pub fn items_mut<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

pub fn id_of(object: &Value) -> ObjectId {
    ObjectId::new(text(object, "/kind"), text(object, "/metadata/name"))
}

pub fn finalizers(object: &Value) -> Vec<&str> {
    items(object, "/metadata/finalizers").filter_map(Value::as_str).collect()
}

/// Whether it has this condition, and the condition is `True`.
pub fn has_condition(object: &Value, r#type: &str) -> bool {
    items(object, "/status/conditions").any(|condition| condition["type"] == r#type && condition["status"] == "True")
}

/// Enough of an object to address it.
pub fn handle(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

/// Sets the value at a path such as `a/b/c`, making the objects on the way.
pub fn set_field(object: &mut Value, path: &str, value: impl Into<Value>) {
    *path.split('/').fold(object, |parent, key| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[key]
    }) = value.into();
}
