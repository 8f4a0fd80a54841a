//! Does for the providers' webhooks what cert-manager would, so that its images need not be pulled and started.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{Authority, Result, components::webhook_clients};
use crate::model::json::{items, text};

/// Replaces each Certificate with its Secret, drops the Issuers, and puts the CA where cert-manager would inject it.
pub fn issue(objects: Vec<Value>) -> Result<Vec<Value>> {
    let authority = Authority::new()?;
    let ca = authority.identity().certificate;
    let mut issued = Vec::new();
    for mut object in objects {
        if !is_cert_managers(&object) {
            if object.pointer("/metadata/annotations/cert-manager.io~1inject-ca-from").is_some() {
                let bundle = BASE64_STANDARD.encode(&ca);
                webhook_clients(&mut object).into_iter().for_each(|client| client["caBundle"] = bundle.as_str().into());
            }
            issued.push(object);
        } else if object["kind"] == "Certificate" {
            let names = items(&object, "/spec/dnsNames").filter_map(Value::as_str);
            let own = authority.issue_for(names.map(str::to_owned).collect())?;
            let mut metadata = object["metadata"].clone();
            metadata["name"] = object["spec"]["secretName"].clone();
            issued.push(json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": metadata,
                "type": "kubernetes.io/tls",
                "stringData": {"tls.crt": own.certificate, "tls.key": own.key, "ca.crt": ca},
            }));
        }
    }
    Ok(issued)
}

pub fn is_cert_managers(object: &Value) -> bool {
    text(object, "/apiVersion").starts_with("cert-manager.io/")
}
