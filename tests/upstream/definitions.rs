//! Our types, against upstream's definitions.

use serde_json::{Value, json};

use crate::{shared, support::files_in};

pub fn upstream_definitions(folder: &str) -> Vec<Value> {
    let read = |path| serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    files_in(&shared("upstream/crds").join(folder)).into_iter().map(read).collect()
}

pub fn each_modelled_field_exists_with_its_type() {
    let theirs = upstream_definitions("");
    let mut problems = Vec::new();
    for ours in capi_harness::api::crds().iter().map(|definition| json!(definition)) {
        for version in ours["spec"]["versions"].as_array().unwrap() {
            let name = format!("{} {}", ours["spec"]["names"]["kind"], version["name"]);
            let same_kind = theirs.iter().filter(|theirs| theirs["metadata"]["name"] == ours["metadata"]["name"]);
            let same: Vec<_> = same_kind
                .flat_map(|theirs| theirs["spec"]["versions"].as_array().unwrap())
                .filter(|theirs| theirs["name"] == version["name"])
                .collect();
            assert!(!same.is_empty(), "upstream has no {name}");
            same.iter().for_each(|theirs| {
                compare(
                    &name,
                    &version["schema"]["openAPIV3Schema"],
                    &theirs["schema"]["openAPIV3Schema"],
                    &mut problems,
                )
            });
        }
    }
    assert!(problems.is_empty(), "{problems:#?}");
}

fn compare(path: &str, ours: &Value, theirs: &Value, problems: &mut Vec<String>) {
    let r#type = |schema: &Value| match schema["type"].as_str() {
        _ if schema["x-kubernetes-int-or-string"] == true => "int-or-string".to_owned(),
        Some("integer") => schema["format"].to_string(),
        other => other.unwrap_or("absent").to_owned(),
    };
    if r#type(ours) != r#type(theirs) {
        return problems.push(format!("{path} is {} here and {} upstream", r#type(ours), r#type(theirs)));
    }
    for (field, schema) in ours["properties"].as_object().into_iter().flatten() {
        compare(&format!("{path}.{field}"), schema, &theirs["properties"][field], problems);
    }
    for part in ["items", "additionalProperties"].into_iter().filter(|part| ours[*part].is_object()) {
        compare(&format!("{path}[]"), &ours[part], &theirs[part], problems);
    }
}
