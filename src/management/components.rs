//! Turns a provider's components into the objects that clusterctl would create.

use serde_json::{Value, json};

use super::{Result, sources};
use crate::{
    config::{Provider, Template, TemplateError, Variables},
    model::{
        Redactor,
        json::{id_of, items_mut, set_field, text},
    },
};

pub const PROVIDER_LABEL: &str = "cluster.x-k8s.io/provider";
pub const CLUSTERCTL_LABEL: &str = "clusterctl.cluster.x-k8s.io";

/// One provider, ready to install.
#[derive(Clone, Debug)]
pub struct Components {
    /// Such as `infrastructure-docker`.
    pub label: String,
    pub version: String,
    pub namespace: String,
    /// Its inventory entry is among them.
    pub objects: Vec<Value>,
}

impl Components {
    /// The outer error is the environment's, and the inner one the input's.
    pub async fn load(
        provider: &Provider,
        variables: &Variables,
        redactor: &Redactor,
    ) -> Result<Result<Self, TemplateError>> {
        let proxies = variables.get("GOPROXY").unwrap_or_default().split([',', '|']);
        let (version, text) =
            sources::load(&provider.release, proxies.into_iter().find(|proxy| proxy.starts_with("http"))).await?;
        let (provider, variables, redactor) = (provider.clone(), variables.clone(), redactor.clone());
        // Megabytes of YAML, so each provider gets a thread.
        let build = tokio::task::spawn_blocking(move || Self::build(&provider, version, text, &variables, &redactor));
        Ok(build.await.expect("building components does not panic"))
    }

    fn build(
        provider: &Provider,
        version: String,
        text: String,
        variables: &Variables,
        redactor: &Redactor,
    ) -> Result<Self, TemplateError> {
        let template = Template::from_text(format!("the components of {} {version}", provider.label), text);
        let mut objects = template.render(variables)?;
        template.find_credentials(variables, &objects, redactor);
        let namespaces: Vec<_> = objects.iter().filter(|object| object["kind"] == "Namespace").map(id_of).collect();
        let [namespace] = &namespaces[..] else {
            let problem = format!("they must hold one Namespace, and hold {}", namespaces.len());
            return Err(TemplateError::malformed(template.origin(), problem));
        };
        objects.push(json!({
            "apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3",
            "kind": "Provider",
            "metadata": {"name": provider.label, "labels": {"clusterctl.cluster.x-k8s.io/core": "inventory"}},
            "providerName": provider.name,
            "type": provider.r#type.name(),
            "version": version,
        }));
        for object in &mut objects {
            move_to(object, &namespace.name);
            object["metadata"]["labels"][CLUSTERCTL_LABEL] = "".into();
            object["metadata"]["labels"][PROVIDER_LABEL] = provider.label.as_str().into();
        }
        Ok(Self { label: provider.label.clone(), version, namespace: namespace.name.clone(), objects })
    }
}

/// The `clientConfig` of each webhook and conversion in an object.
pub fn webhook_clients(object: &mut Value) -> Vec<&mut Value> {
    match text(object, "/kind") {
        "CustomResourceDefinition" => object.pointer_mut("/spec/conversion/webhook/clientConfig").into_iter().collect(),
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            items_mut(object, "/webhooks").filter_map(|webhook| webhook.get_mut("clientConfig")).collect()
        }
        _ => Vec::new(),
    }
}

/// Installation drops the namespace again from the kinds that have none.
fn move_to(object: &mut Value, namespace: &str) {
    let old = text(object, "/metadata/namespace").to_owned();
    set_field(object, "metadata/namespace", namespace);
    if !object["metadata"]["labels"].is_object() {
        object["metadata"]["labels"] = json!({});
    }
    for service in webhook_clients(object).into_iter().filter_map(|client| client.get_mut("service")) {
        set_field(service, "namespace", namespace);
    }
    if let Some(source) = object.pointer_mut("/metadata/annotations/cert-manager.io~1inject-ca-from")
        && let Some((_, certificate)) = source.as_str().and_then(|source| source.split_once('/'))
    {
        *source = format!("{namespace}/{certificate}").into();
    }
    match text(object, "/kind") {
        "RoleBinding" | "ClusterRoleBinding" => {
            items_mut(object, "/subjects")
                .filter_map(|subject| subject.get_mut("namespace"))
                .for_each(|own| *own = namespace.into());
        }
        "Certificate" if !old.is_empty() => {
            for name in items_mut(object, "/spec/dnsNames") {
                *name = name
                    .as_str()
                    .unwrap_or_default()
                    .replacen(&format!(".{old}."), &format!(".{namespace}."), 1)
                    .into();
            }
        }
        _ => {}
    }
}
