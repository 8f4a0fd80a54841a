//! Rendering, against what clusterctl itself printed.

use capi_harness::{Template, Variables};
use pretty_assertions::assert_eq;
use serde_json::Value;

use crate::{
    command::{harness, ran},
    shared,
    support::assert_contains,
};

fn read(name: &str) -> Value {
    serde_json::from_str(&std::fs::read_to_string(shared(name)).unwrap()).unwrap()
}

fn pairs(variables: &Value) -> impl Iterator<Item = (&str, &str)> {
    variables.as_object().unwrap().iter().map(|(name, value)| (name.as_str(), value.as_str().unwrap()))
}

pub fn each_substitution_agrees() {
    let file = read("clusterctl/substitution.json");
    let (variables, cases) = (pairs(&file["variables"]).collect::<Variables>(), file["cases"].as_array().unwrap());
    assert!(cases.len() > 40);
    for case in cases {
        let text = format!("apiVersion: v1\nkind: A\ntext: |-\n  <{}>", case["text"].as_str().unwrap());
        let rendered = Template::from_text("case", text).render(&variables);
        match case["error"].as_str() {
            None => {
                assert_eq!(rendered.unwrap()[0]["text"], format!("<{}>", case["result"].as_str().unwrap()), "{case}")
            }
            Some("syntax") => assert_contains(rendered.unwrap_err().to_string(), "bad substitution"),
            Some(_) => assert_contains(rendered.unwrap_err().to_string(), "not set: UNSET"),
        }
    }
}

pub fn each_template_renders_to_the_same_objects() {
    let file = read("clusterctl/rendered.json");
    assert!(file.as_object().unwrap().len() > 20);
    for (template, expected) in file.as_object().unwrap() {
        let rendered = ran(harness(&shared("upstream"), &["render", template]).envs(pairs(&expected["variables"])));
        rendered.assert(0, "");
        assert_eq!(
            Value::from(serde_saphyr::from_multiple::<Value>(&rendered.stdout).unwrap()),
            expected["objects"],
            "{template}"
        );
    }
}
