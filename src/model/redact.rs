//! Removes secrets from objects and text before they are stored, judged or shown.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    sync::{Arc, LazyLock, RwLock},
};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use regex::Regex;
use serde_json::{Map, Value};

const REDACTED: &str = "[redacted]";

/// Replacing shorter values would garble names and versions, and protect little.
const SHORTEST_SECRET: usize = 4;

static CREDENTIAL_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)passw|passphrase|secret|token|credential|private.?key|access.?key|api.?key|_key$|kubeconfig")
        .expect("the pattern is valid")
});

/// Private keys, JWTs, k3s tokens, kubeadm tokens, and passwords in URLs.
static CREDENTIAL_SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
        r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
        r"K10[0-9a-f]{64}::\S+",
        r"(?-u:\b)[a-z0-9]{6}\.[a-z0-9]{16}(?:$|[\s\x22'])",
        r"//[^\s/:@]+:[^\s/@]+@",
    ];
    Regex::new(&shapes.join("|")).expect("the pattern is valid")
});

/// Knows a run's secret values. Clones share what they learn.
#[derive(Clone, Debug, Default)]
pub struct Redactor(Arc<RwLock<BTreeSet<String>>>);

impl Redactor {
    /// Whether a variable or field of this name holds a credential, rather than pointing to one.
    pub fn names_credential(name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        CREDENTIAL_NAME.is_match(&name)
            && !["name", "namespace", "ref", "file", "path"].iter().any(|end| name.ends_with(end))
    }

    /// Learns a secret, and how it looks inside base64 at each of the three alignments.
    pub fn learn(&self, secret: &str) {
        let secret = secret.trim();
        let is_switch = ["true", "false"].iter().any(|word| secret.eq_ignore_ascii_case(word));
        // EXTERNAL_SECRETS_VERSION is named like a credential, and the checks must still see its value elsewhere.
        if secret.len() < SHORTEST_SECRET || is_switch || secret.parse::<super::Version>().is_ok() {
            return;
        }
        let mut known = self.0.write().expect("nothing panics under this lock");
        known.insert(secret.to_owned());
        known.insert(BASE64_STANDARD_NO_PAD.encode(secret));
        for shift in 0..3 {
            // Only whole groups of three bytes encode alike in every context.
            let rest = &secret.as_bytes()[shift..];
            let whole = &rest[..rest.len() - rest.len() % 3];
            if whole.len() >= 6 {
                known.insert(BASE64_STANDARD_NO_PAD.encode(whole));
            }
        }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.0.read().expect("nothing panics under this lock");
        let mut present: Vec<_> = known.iter().filter(|secret| text.contains(*secret)).collect();
        // A secret that contains another must go first, or its remainder would stay.
        present.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let mut text = Cow::Borrowed(text);
        for secret in present {
            text = text.replace(secret, REDACTED).into();
        }
        if CREDENTIAL_SHAPE.is_match(&text) {
            CREDENTIAL_SHAPE.replace_all(&text, REDACTED).into_owned().into()
        } else {
            text
        }
    }

    /// Redacts a Kubernetes object in place. Its own and its references' names stay, since checks join on them.
    pub fn object(&self, object: &mut Value) {
        if object["kind"] == "Secret" {
            for key in ["data", "stringData"] {
                object.get_mut(key).into_iter().for_each(blank);
            }
        }
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        self.value(object);
    }

    /// Redacts the text below these keys, wherever they are, and leaves the rest alone.
    pub fn strings(&self, value: &mut Value, keys: &[&str]) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.strings(item, keys)),
            Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| match keys.contains(&key.as_str()) {
                true => self.value(value),
                false => self.strings(value, keys),
            }),
            _ => {}
        }
    }

    fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                if let Cow::Owned(clean) = self.text(text) {
                    *text = clean;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.value(item)),
            Value::Object(fields) => self.fields(fields),
            _ => {}
        }
    }

    fn fields(&self, fields: &mut Map<String, Value>) {
        // An environment variable, a flag or a ClusterClass variable.
        let named_credential = fields.get("name").and_then(Value::as_str).is_some_and(Self::names_credential);
        for (key, value) in fields {
            match key.as_str() {
                "name" | "namespace" | "kind" | "apiVersion" | "apiGroup" | "nodeName" | "uid" if value.is_string() => {
                }
                _ if value.is_string() && key.ends_with("cluster.x-k8s.io/deployment-name") => {}
                "value" if named_credential => blank(value),
                "content" | "dataStoreEndPoint" | "additionalUserData" | "users" => blank(value),
                // Annotations that copy whole specs, and bootstrap scripts.
                _ if key.ends_with("-configuration") || key.ends_with("/conversion-data") => blank(value),
                _ if key.ends_with("Commands") || key.ends_with("/node-args") || key.ends_with("/node-env") => {
                    blank(value)
                }
                _ if value.is_string() && Self::names_credential(key) => blank(value),
                _ => self.value(value),
            }
        }
    }
}

/// Replaces every non-empty string, and keeps the shape.
fn blank(value: &mut Value) {
    match value {
        Value::String(text) if !text.is_empty() => REDACTED.clone_into(text),
        Value::Array(items) => items.iter_mut().for_each(blank),
        Value::Object(fields) => fields.values_mut().for_each(blank),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::BASE64_STANDARD;
    use pretty_assertions::assert_eq;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_learned_secret_goes_in_plain_text_and_at_every_base64_alignment() {
        let redactor = Redactor::default();
        redactor.learn("correct-horse-battery");
        assert_eq!(redactor.text("login correct-horse-battery failed"), "login [redacted] failed");
        for prefix in ["", "a", "ab"] {
            let encoded = BASE64_STANDARD.encode(format!("{prefix}correct-horse-battery!"));
            assert!(redactor.text(&encoded).contains(REDACTED), "{encoded}");
        }
    }

    #[test]
    fn a_weak_secret_does_not_garble_what_checks_compare() {
        let redactor = Redactor::default();
        ["test", "1.12.1", "True"].into_iter().for_each(|secret| redactor.learn(secret));
        let labels = json!({"cluster.x-k8s.io/deployment-name": "test-md-0"});
        let object =
            json!({"metadata": {"name": "test-a", "labels": labels}, "image": "coredns:1.12.1", "status": "True"});
        let mut redacted = object.clone();
        redactor.object(&mut redacted);
        assert_eq!(redacted, object);
    }

    #[test]
    fn credentials_are_known_by_their_shape() {
        let redactor = Redactor::default();
        assert_eq!(redactor.text("join --token abcdef.0123456789abcdef"), "join --token [redacted]");
        assert_eq!(redactor.text("postgres://k3s:hunter2@db/k3s"), "postgres:[redacted]db/k3s");
        assert_eq!(redactor.text("https://mirror.test:5000/etcd@sha256:0a"), "https://mirror.test:5000/etcd@sha256:0a");
    }

    #[test]
    fn bootstrap_data_goes_and_what_checks_read_stays() {
        let mut object = json!({
            "kind": "K3sControlPlane",
            "metadata": {"name": "a", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}},
            "spec": {"version": "v1.33.4", "k3sConfigSpec": {
                "cluster": {"token": "t0ps3cret"},
                "files": [{"path": "/etc/cloud.conf", "content": "key=1"}],
                "preK3sCommands": ["login -p x"],
                "dataSecretName": "a-bootstrap",
            }},
        });
        Redactor::default().object(&mut object);
        let expected = json!({
            "kind": "K3sControlPlane",
            "metadata": {"name": "a", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": REDACTED}},
            "spec": {"version": "v1.33.4", "k3sConfigSpec": {
                "cluster": {"token": REDACTED},
                "files": [{"path": "/etc/cloud.conf", "content": REDACTED}],
                "preK3sCommands": [REDACTED],
                "dataSecretName": "a-bootstrap",
            }},
        });
        assert_eq!(object, expected);
    }
}
