//! Removes secrets from objects and text before they are stored, judged or shown.

mod known;
mod shapes;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, fmt, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use known::Known;
use parking_lot::RwLock;
use serde_json::{Map, Value};

use super::{Note, text::inert};

const REDACTED: &str = "[redacted]";

/// The fields that checks join on.
const NAMES: [&str; 8] = ["name", "namespace", "kind", "apiVersion", "apiGroup", "nodeName", "uid", "failureDomain"];

/// Under a key such as `region` or `user`, a Secret may hold a common word that checks must still see elsewhere.
const SHORTEST_UNDER_PLAIN_KEY: usize = 12;

/// Knows a run's secret values. Clones share what they learn.
#[derive(Clone, Default)]
pub struct Redactor(Arc<RwLock<Known>>);

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Redactor")
    }
}

impl Redactor {
    /// Whether a variable or field of this name holds a credential, rather than pointing to one.
    pub fn names_credential(name: &str) -> bool {
        shapes::names_credential(name)
    }

    /// Learns a secret: as it is, quoted, in base64 and, if it is itself base64, decoded.
    pub fn learn(&self, secret: &str) {
        let mut known = self.0.write();
        known.learn(secret);
        decoded(secret).inspect(|text| known.learn(text));
    }

    /// Learns the data of an object, if it is a Secret.
    pub fn learn_object(&self, object: &Value) {
        if object["kind"] != "Secret" {
            return;
        }
        let texts = |field: &str| {
            let fields = object[field].as_object().into_iter().flatten();
            fields.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
        };
        let encoded = texts("data").map(|(key, text)| (key, decoded(text).unwrap_or_else(|| text.to_owned())));
        let metadata = &object["metadata"];
        let public = [&metadata["name"], &metadata["namespace"], &metadata["labels"]].map(Value::to_string).concat();
        for (key, text) in encoded.chain(texts("stringData").map(|(key, text)| (key, text.to_owned()))) {
            // The bootstrap contract's `format` says `cloud-config`.
            let is_long = text.len() >= SHORTEST_UNDER_PLAIN_KEY && key != "format" && !public.contains(text.trim());
            if is_long || key == "key" || Self::names_credential(key) {
                self.learn(&text);
            }
        }
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut found = self.0.read().find(text);
        found.extend(shapes::find(text).filter(|range| &text[range.clone()] != REDACTED));
        if found.is_empty() {
            return text.into();
        }
        // Secrets that overlap go as one, or a remainder would stay.
        found.sort_by_key(|range| range.start);
        let (mut clean, mut done) = (String::new(), 0);
        for range in found {
            if range.start >= done {
                clean.extend([&text[done..range.start], REDACTED]);
            }
            done = done.max(range.end);
        }
        (clean + &text[done..]).into()
    }

    /// Text for a terminal or a report: without secrets, and without what either would obey.
    pub fn shown(&self, text: &str) -> String {
        inert(&self.text(text))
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

    /// Redacts the free text of a trace's note.
    pub fn note(&self, mut note: Note) -> Note {
        use super::{ApiSample, EtcdReading, ProbeState};
        let texts: Vec<&mut String> = match &mut note {
            Note::Step(text)
            | Note::StepEnded { name: text, .. }
            | Note::Declared { reason: text, .. }
            | Note::Met { evidence: text, .. }
            | Note::Blind { reason: Some(text), .. }
            | Note::Api(ApiSample::Down { error: text, .. })
            | Note::Etcd(EtcdReading::Unreachable(text))
            | Note::KubeProxy { reading: Err(text), .. }
            | Note::Probe {
                state:
                    ProbeState::Down(text) | ProbeState::Passed(text) | ProbeState::Failed(text) | ProbeState::Skipped(text),
                ..
            } => vec![text],
            Note::Failed(finding) => vec![&mut finding.expected, &mut finding.seen],
            Note::Etcd(EtcdReading::Members(members)) => members.iter_mut().flat_map(|one| &mut one.problem).collect(),
            Note::ControllerCrash { log, .. } => log.iter_mut().collect(),
            _ => Vec::new(),
        };
        texts.into_iter().for_each(|text| self.in_place(text));
        note
    }

    fn in_place(&self, text: &mut String) {
        if let Cow::Owned(clean) = self.text(text) {
            *text = clean;
        }
    }

    fn value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.in_place(text),
            // A variable of digits becomes a number in YAML. No count or generation that checks read is this large.
            Value::Number(number) if number.as_u64() >= Some(100_000) => {
                if let Cow::Owned(clean) = self.text(&number.to_string()) {
                    *value = clean.into();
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
                key if NAMES.contains(&key) && value.is_string() => {}
                _ if value.is_string() && key.ends_with("cluster.x-k8s.io/deployment-name") => {}
                "value" if named_credential => blank(value),
                "content" | "dataStoreEndPoint" | "additionalUserData" | "userData" | "users" => blank(value),
                // Annotations that copy whole specs, and bootstrap scripts.
                _ if key.ends_with("-configuration") || key.ends_with("/conversion-data") => blank(value),
                _ if key.ends_with("Commands") || key.ends_with("/node-args") || key.ends_with("/node-env") => {
                    blank(value)
                }
                _ if value.is_string() && Self::names_credential(key) => blank(value),
                "annotations" => {
                    let all = value.as_object_mut().into_iter().flat_map(Map::values_mut);
                    all.filter(|text| text.as_str().is_some_and(copies_a_spec)).for_each(blank);
                    self.value(value);
                }
                _ => self.value(value),
            }
        }
    }
}

/// Each tool has its own name for such an annotation, and they all hold JSON.
fn copies_a_spec(annotation: &str) -> bool {
    annotation.trim_start().starts_with("{\"")
}

/// The text that this is the base64 of.
fn decoded(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()?).ok()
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
