//! Temporary namespaces.

use serde_json::Value;

use super::{Dependents, Toolbox};
use crate::{
    cluster::{Error, Result, manifest::is_dns_label, random_suffix},
    model::{
        RUN_LABEL,
        json::{finalizers, handle, items, text},
    },
};

impl Toolbox {
    /// Creates a namespace whose name begins with `prefix`, and returns the helpers for it.
    pub async fn temporary_namespace(&self, prefix: &str) -> Result<Self> {
        let name = format!("{prefix}-{}", random_suffix());
        if !is_dns_label(&name) {
            return Err(Error::Input(format!(
                "{prefix:?} cannot begin a namespace's name: use at most 56 lower-case letters, digits and dashes"
            )));
        }
        let mut namespace = handle("v1", "Namespace", &name);
        namespace["metadata"]["labels"][RUN_LABEL] = self.cluster.harness().run.as_str().into();
        self.apply(namespace).await?;
        let own = Self { is_temporary: true, ..self.in_namespace(&name) };
        // No pod is admitted before this exists. Where no container runs, nothing may create it.
        if self.cluster.skip_unless_containers_run().is_ok() {
            let exists = |found: Option<&Value>| found.map(drop).ok_or_else(|| "none".to_owned());
            own.wait_for_object(&handle("v1", "ServiceAccount", "default"), "it to exist", exists).await?;
        }
        Ok(own)
    }

    /// Deletes a temporary namespace, and waits until it is gone, with the volumes that were provisioned for it.
    ///
    /// # Errors
    /// At the deadline, with the objects and finalizers that hold it. Any other namespace is refused.
    pub async fn delete_namespace(&self) -> Result<()> {
        if !self.is_temporary {
            return Err(Error::Input(format!("the namespace {} is not a temporary one", self.namespace)));
        }
        self.delete(&handle("v1", "Namespace", &self.namespace), Dependents::Cascade).await?;
        self.wait_for_volumes_to_go().await
    }
}

/// A namespace's conditions name what is left in it. Any other object is held by its own finalizers.
pub fn what_holds(object: &Value) -> String {
    let is_cause =
        |condition: &&Value| condition["status"] == "True" && text(condition, "/type").starts_with("Namespace");
    let causes: Vec<_> =
        items(object, "/status/conditions").filter(is_cause).map(|cause| text(cause, "/message")).collect();
    let finalizers = finalizers(object);
    match () {
        () if !causes.is_empty() => causes.join("; "),
        () if !finalizers.is_empty() => format!("it held by the finalizer {}", finalizers.join(", ")),
        () => "it still there".to_owned(),
    }
}
