//! Objects as plain JSON. The sandbox shares no view of them with the harness, so it cannot share its mistakes.

use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams},
    core::GroupVersionKind,
};
use serde_json::{Value, json};

use crate::model::json::{handle, text};

pub fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn owner(parent: &Value) -> Value {
    json!({"apiVersion": parent["apiVersion"], "kind": parent["kind"], "name": name(parent), "uid": parent["metadata"]["uid"]})
}

pub fn condition(r#type: &str, is_true: bool) -> Value {
    json!({"type": r#type, "status": if is_true { "True" } else { "False" }})
}

#[derive(Clone)]
pub struct Objects {
    client: Client,
    /// For objects that name none.
    namespace: Option<String>,
}

impl Objects {
    pub fn new(client: Client, namespace: Option<&str>) -> Self {
        Self { client, namespace: namespace.map(str::to_owned) }
    }

    fn api(&self, object: &Value) -> Api<DynamicObject> {
        let api_version = text(object, "/apiVersion");
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text(object, "/kind")));
        match object["metadata"]["namespace"].as_str().or(self.namespace.as_deref()) {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        }
    }

    pub async fn get(&self, api_version: &str, kind: &str, name: &str) -> kube::Result<Option<Value>> {
        Ok(self.api(&handle(api_version, kind, name)).get_opt(name).await?.map(|object| json!(object)))
    }

    /// `version` is for a reference that names only a group.
    pub async fn referenced(&self, reference: &Value, version: &str) -> kube::Result<Option<Value>> {
        let api_version = reference["apiVersion"]
            .as_str()
            .map_or_else(|| format!("{}/{version}", text(reference, "/apiGroup")), str::to_owned);
        match reference["name"].as_str() {
            Some(name) => self.get(&api_version, text(reference, "/kind"), name).await,
            None => Ok(None),
        }
    }

    pub async fn list(&self, api_version: &str, kind: &str, labels: &str) -> kube::Result<Vec<Value>> {
        let list = self.api(&handle(api_version, kind, "")).list(&ListParams::default().labels(labels)).await?;
        let typed = list.into_iter().map(|object| {
            let mut object = json!(object);
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
            object
        });
        Ok(typed.collect())
    }

    pub async fn create(&self, object: &Value) -> kube::Result<()> {
        let dynamic = serde_json::from_value(object.clone()).map_err(kube::Error::SerdeError)?;
        unless(409, self.api(object).create(&PostParams::default(), &dynamic).await)
    }

    pub async fn apply(&self, object: &Value) -> kube::Result<()> {
        self.api(object)
            .patch(name(object), &PatchParams::apply("sandbox").force(), &Patch::Apply(object))
            .await
            .map(drop)
    }

    pub async fn patch(&self, object: &Value, patch: Value) -> kube::Result<()> {
        unless(404, self.api(object).patch(name(object), &PatchParams::default(), &Patch::Merge(patch)).await)
    }

    /// Merges these fields into the status, unless it has them already.
    pub async fn set_status(&self, object: &Value, status: Value) -> kube::Result<()> {
        if status.as_object().into_iter().flatten().all(|(field, value)| object["status"][field] == *value) {
            return Ok(());
        }
        unless(
            404,
            self.api(object)
                .patch_status(name(object), &PatchParams::default(), &Patch::Merge(json!({"status": status})))
                .await,
        )
    }

    pub async fn post_to(&self, object: &Value, subresource: &str, body: Value) -> kube::Result<()> {
        let posted = self
            .api(object)
            .create_subresource::<_, Value>(subresource, name(object), &PostParams::default(), &body)
            .await;
        // A disruption budget refuses an eviction with 429, and the next pass tries again.
        unless(429, unless(404, posted))
    }

    pub async fn delete(&self, object: &Value) -> kube::Result<()> {
        unless(404, self.api(object).delete(name(object), &DeleteParams::background().grace_period(0)).await)
    }

    pub async fn warn(&self, about: &Value, message: &str) {
        let mut event = handle("v1", "Event", &format!("{}.sandbox", name(about)));
        event["involvedObject"] = json!({"kind": about["kind"], "name": name(about), "namespace": self.namespace});
        (event["type"], event["reason"], event["message"]) = ("Warning".into(), "SandboxError".into(), message.into());
        // If the API is down, there is nobody to tell.
        let _ = self.apply(&event).await;
    }
}

fn unless<T>(harmless: u16, result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.code == harmless => Ok(()),
        other => other.map(drop),
    }
}

/// By `matchLabels` alone.
pub fn selects(selector: &Value, object: &Value) -> bool {
    selector["matchLabels"]
        .as_object()
        .is_some_and(|labels| labels.iter().all(|(key, value)| object["metadata"]["labels"][key] == *value))
}
