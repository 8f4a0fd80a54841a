//! Creates providers' objects in an order that works, side by side where it can, and overwrites nothing.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use super::{
    Components, Doing, Result, Setup, SetupError,
    certificates::{self, is_cert_managers},
    components::{CLUSTERCTL_LABEL, PROVIDER_LABEL},
    sources,
};
use crate::{
    cluster::{random_suffix, toolbox::rolled_out},
    config::{CertManager, yaml},
    model::{
        json::{id_of, items, text},
        one_line,
    },
    observe::{Kinds, KindsError, await_object, request::retrying},
};

const CERT_MANAGER: &str = "https://github.com/cert-manager/cert-manager/releases/download/v1.21.1/cert-manager.yaml";

const AT_ONCE: usize = 8;

/// What becomes of an object that is there already.
#[derive(Clone, Copy)]
enum IfPresent {
    Leave,
    Replace,
}

pub struct Installer {
    client: Client,
    kinds: Kinds,
    deadline: Duration,
}

impl Installer {
    pub fn new(client: &Client, deadline: Duration) -> Self {
        Self { client: client.clone(), kinds: Kinds::new(client.clone()), deadline }
    }

    /// Installs cert-manager and each provider that the cluster lacks, and waits for their controllers.
    pub async fn providers(&self, setup: &Setup) -> Result<()> {
        let mut objects = vec![inventory_definition()];
        for provider in &setup.providers {
            match self.installed_version(&provider.label).await? {
                Some(version) => {
                    (setup.remark)(format!("{} {version} is installed already, and is left as it is", provider.label))
                }
                None => objects.extend(provider.objects.iter().cloned()),
            }
        }
        if objects.iter().any(is_cert_managers) && !self.serves("cert-manager.io/v1", "Certificate").await? {
            match &setup.cert_manager {
                CertManager::Usual => self.cert_manager(CERT_MANAGER, setup).await?,
                CertManager::From(source) => self.cert_manager(source, setup).await?,
                CertManager::BuiltIn => objects = certificates::issue(objects)?,
            }
        }
        self.create(&objects).await?;
        self.wait_for_deployments(&objects).await
    }

    /// Moves installed providers to these components, and waits until their old pods are gone.
    pub async fn upgrade(&self, providers: &[Components], cert_manager: &CertManager) -> Result<()> {
        let mut objects: Vec<_> = providers.iter().flat_map(|provider| provider.objects.clone()).collect();
        if matches!(cert_manager, CertManager::BuiltIn) {
            objects = certificates::issue(objects)?;
        }
        // As under clusterctl, every controller starts anew, with a new certificate too.
        for deployment in objects.iter_mut().filter(|object| object["kind"] == "Deployment") {
            restarted(deployment);
        }
        self.put(&objects, IfPresent::Replace).await?;
        self.wait_for_deployments(&objects).await
    }

    /// Kills every provider's pods, and waits until new ones are available.
    pub async fn restart_controllers(&self) -> Result<()> {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &ApiResource::erase::<Deployment>(&()));
        let params = ListParams::default().labels(PROVIDER_LABEL);
        let mut deployments = Vec::new();
        for listed in retrying(|| api.list(&params)).await.doing("list the providers' Deployments")? {
            let mut deployment = json!(listed);
            (deployment["apiVersion"], deployment["kind"]) = ("apps/v1".into(), "Deployment".into());
            let pods = Api::<Pod>::namespaced(self.client.clone(), text(&deployment, "/metadata/namespace"));
            let (at_once, own) =
                (DeleteParams::default().grace_period(0), ListParams::default().labels(&selector(&deployment)));
            retrying(|| pods.delete_collection(&at_once, &own))
                .await
                .doing(format_args!("delete the pods of {}", id_of(&deployment)))?;
            deployments.push(deployment);
        }
        if deployments.is_empty() {
            return Err(SetupError(format!("no Deployment has the label {PROVIDER_LABEL}")));
        }
        // For their status to notice.
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.wait_for_deployments(&deployments).await
    }

    async fn cert_manager(&self, source: &str, setup: &Setup) -> Result<()> {
        let objects: Vec<Value> =
            yaml::documents(&sources::read(source).await?).doing(format_args!("read {source}"))?;
        (setup.remark)(format!("installing cert-manager from {source}"));
        self.create(&objects).await?;
        self.wait_for_deployments(&objects).await
    }

    /// Every provider's definitions exist before any controller starts, so they can all start together.
    pub async fn create(&self, objects: &[Value]) -> Result<()> {
        self.put(objects, IfPresent::Leave).await
    }

    async fn put(&self, objects: &[Value], if_present: IfPresent) -> Result<()> {
        let stage = |object: &Value| match text(object, "/kind") {
            "Namespace" | "CustomResourceDefinition" => 0,
            // A webhook that is not serving yet would refuse the objects that it is to guard.
            "Deployment" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => 2,
            _ => 1,
        };
        for current in 0..=2 {
            let creations: Vec<_> = objects
                .iter()
                .filter(|object| stage(object) == current)
                .map(|object| self.put_one(object, if_present))
                .collect();
            stream::iter(creations).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        }
        Ok(())
    }

    async fn put_one(&self, object: &Value, if_present: IfPresent) -> Result<()> {
        let id = id_of(object);
        let (api, namespaced) = self.api(object).await?;
        let mut dynamic: DynamicObject = serde_json::from_value(object.clone()).doing(format_args!("read {id}"))?;
        dynamic.metadata.namespace.take_if(|_| !namespaced);
        let (params, forced, patch) =
            (PostParams::default(), PatchParams::apply("capi-harness").force(), Patch::Apply(&dynamic));
        let stored = match if_present {
            IfPresent::Leave => retrying(|| api.create(&params, &dynamic)).await,
            IfPresent::Replace => retrying(|| api.patch(&id.name, &forced, &patch)).await,
        };
        match stored {
            Err(error) if error.code() != Some(409) => return Err(error).doing(format_args!("create {id}")),
            _ if id.kind == "CustomResourceDefinition" => self.wait_until_served(object).await?,
            _ => {}
        }
        Ok(())
    }

    async fn api(&self, object: &Value) -> Result<(Api<DynamicObject>, bool)> {
        let served = self.kinds.exact(text(object, "/apiVersion"), text(object, "/kind")).await;
        let served = served.doing(format_args!("create {}", id_of(object)))?;
        let namespace = Some(text(object, "/metadata/namespace")).filter(|namespace| !namespace.is_empty());
        Ok((served.api(&self.client, namespace.unwrap_or("default")), served.namespaced))
    }

    async fn serves(&self, api_version: &str, kind: &str) -> Result<bool> {
        match self.kinds.exact(api_version, kind).await {
            Err(KindsError::Unknown { .. }) => Ok(false),
            found => found.map(|_| true).doing(format_args!("look for {kind}")),
        }
    }

    /// Discovery follows a definition's being established, and is what clients go by.
    async fn wait_until_served(&self, definition: &Value) -> Result<()> {
        let versions = items(definition, "/spec/versions").filter(|version| version["served"] == true);
        let (group, kind) = (text(definition, "/spec/group"), text(definition, "/spec/names/kind"));
        let served = async {
            for version in versions {
                while !self.serves(&format!("{group}/{}", text(version, "/name")), kind).await? {
                    tokio::time::sleep(Duration::from_millis(25)).await;
                }
            }
            Ok(())
        };
        tokio::time::timeout(self.deadline, served).await.doing(format_args!("get the API server to serve {kind}"))?
    }

    async fn installed_version(&self, label: &str) -> Result<Option<String>> {
        let served = match self.kinds.exact("clusterctl.cluster.x-k8s.io/v1alpha3", "Provider").await {
            Err(KindsError::Unknown { .. }) => return Ok(None),
            served => served.doing("read the inventory of providers")?,
        };
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &served.resource);
        let params = ListParams::default().labels(&format!("{PROVIDER_LABEL}={label}"));
        let entries = retrying(|| api.list(&params)).await.doing("read the inventory of providers")?;
        Ok(entries.iter().next().map(|entry| text(&entry.data, "/version").to_owned()))
    }

    async fn wait_for_deployments(&self, objects: &[Value]) -> Result<()> {
        let waits = objects
            .iter()
            .filter(|object| object["kind"] == "Deployment")
            .map(|object| self.wait_until_available(object));
        futures::future::try_join_all(waits.collect::<Vec<_>>()).await.map(drop)
    }

    async fn wait_until_available(&self, deployment: &Value) -> Result<()> {
        let (id, namespace) = (id_of(deployment), text(deployment, "/metadata/namespace"));
        let (api, _) = self.api(deployment).await?;
        let is_available = |found: Option<&Value>| rolled_out("Deployment", found.ok_or("no such object")?);
        if await_object(api, &id.name, self.deadline, is_available).await.is_ok() {
            return Ok(());
        }
        let (pods, params) = (
            Api::<Pod>::namespaced(self.client.clone(), namespace),
            ListParams::default().labels(&selector(deployment)),
        );
        let pods = retrying(|| pods.list(&params)).await.doing(format_args!("list the pods of {id}"))?;
        let state = pods.iter().next().map_or("it has no pod".to_owned(), pod_state);
        Err(SetupError(format!(
            "{id} in {namespace} is not available after {}: {state}",
            kube::core::Duration::from(self.deadline)
        )))
    }
}

fn restarted(deployment: &mut Value) {
    deployment["spec"]["template"]["metadata"]["annotations"]["capi-harness/restart"] = random_suffix().into();
}

fn pod_state(pod: &Pod) -> String {
    let status = pod.status.clone().unwrap_or_default();
    let waiting = status.container_statuses.into_iter().flatten().find_map(|container| container.state?.waiting);
    let unmet = status.conditions.into_iter().flatten().rfind(|condition| condition.status == "False");
    let words = waiting
        .map(|waiting| [waiting.reason, waiting.message])
        .or(unmet.map(|condition| [condition.reason, condition.message]));
    one_line(&format!("its pod: {}", words.into_iter().flatten().flatten().collect::<Vec<_>>().join(" ")))
}

/// A Deployment's `matchLabels`, as a label selector.
pub fn selector(deployment: &Value) -> String {
    let labels = deployment["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
    labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect::<Vec<_>>().join(",")
}

/// The kind in which clusterctl records what is installed.
pub fn inventory_definition() -> Value {
    let mut definition = schemaless_definition("clusterctl.cluster.x-k8s.io", "v1alpha3", "Provider");
    definition["metadata"]["labels"] = json!({CLUSTERCTL_LABEL: ""});
    definition
}

/// A namespaced kind that admits any fields.
pub fn schemaless_definition(group: &str, version: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": "Namespaced",
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    })
}
