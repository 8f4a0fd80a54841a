//! `render`, and how files are read.

use pretty_assertions::assert_eq;
use serde_json::{Value, json};

use crate::command::{Ran, folder_with, harness, ran};

const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\n";

fn render(template: &str, variables: &[(&str, &str)]) -> Ran {
    let folder = folder_with(&[("t.yaml", template), ("cni.yaml", "kind: A\n---\nkind: B\nnet: ${POD_CIDR}\n")]);
    ran(harness(folder.path(), &["render", "t.yaml"]).envs(variables.iter().copied()))
}

fn objects(rendered: Ran) -> Vec<Value> {
    rendered.assert(0, "");
    serde_saphyr::from_multiple(&rendered.stdout).unwrap()
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean = format!("{HEAD}data:\n  a: ${{A}}\n  b: ${{A}}\n  script: |\n    one\n    two\n");
    let messy = format!(
        "\u{feff}# note\n---\n\n---\n{HEAD}data:\n  a: &x ${{A}} # note\n  b: *x\n  script: |\n    one\n    two\n---\n# nothing\n"
    );
    assert_eq!(objects(render(&messy.replace('\n', "\r\n"), &[("A", "x")])), objects(render(&clean, &[("A", "x")])));
}

#[test]
fn scalars_mean_what_they_mean_to_kubernetes_and_print_back_so() {
    let rendered = objects(render(
        &format!("{HEAD}data: {{mode: 0644, enabled: yes, text: '0644', word: 'no', version: '1.30'}}"),
        &[],
    ));
    assert_eq!(
        rendered[0]["data"],
        json!({"mode": 420, "enabled": true, "text": "0644", "word": "no", "version": "1.30"})
    );
}

#[test]
fn every_missing_variable_is_named_at_once() {
    render(&format!("{HEAD}data: {{a: '${{B}}', b: '${{A}}', c: '${{C:=x}}', d: '${{D}}'}}"), &[("D", "")])
        .assert(2, "these variables are not set: A, B\n");
}

#[test]
fn mistakes_are_named_with_their_place() {
    render(&format!("{HEAD}data:\n  a: ${{A-b}}\n"), &[]).assert(2, "t.yaml: line 4: bad substitution \"${A-b}\"");
    render(&format!("{HEAD}data: [\n"), &[]).assert(2, "line ");
    render("kind: ConfigMap\n", &[]).assert(2, "object 1 has no apiVersion");
}

#[test]
fn an_error_does_not_quote_a_variables_value() {
    let result = render(&format!("{HEAD}data: {{a: ${{PASSWORD}}}}\n"), &[("PASSWORD", "hunter2: [")]);
    assert!(result.code == 2 && !result.text.contains("hunter2"), "{}", result.text);
}

#[test]
fn the_cni_file_becomes_a_config_maps_data() {
    let rendered = objects(render(
        &format!("{HEAD}data: ${{CNI_RESOURCES}}\n"),
        &[("CNI", "cni.yaml"), ("POD_CIDR", "10.0.0.0/8")],
    ));
    assert_eq!(rendered[0]["data"], json!({"resources": "kind: A\n---\nkind: B\nnet: 10.0.0.0/8\n"}));
}

#[test]
fn any_placeholder_can_stand_for_a_file_below_a_base_folder() {
    let folder = folder_with(&[
        ("config.yaml", "capiHarness: {baseDir: data, placeholders: {SCRIPT: boot.sh}}"),
        ("data/boot.sh", "one\ntwo\n"),
        ("t.yaml", &format!("{HEAD}data:\n  script: |\n    ${{SCRIPT}}\n")),
    ]);
    let rendered = objects(ran(&mut harness(folder.path(), &["render", "t.yaml", "--config", "config.yaml"])));
    assert_eq!(rendered[0]["data"]["script"], "one\ntwo\n");
}

#[test]
fn input_past_a_limit_is_refused() {
    let levels = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(",")));
    render(&format!("{HEAD}a0: &a0 x\n{}", levels.collect::<String>()), &[]).assert(2, "alias");
    render(&format!("{HEAD}a: {}{}", "[".repeat(200), "]".repeat(200)), &[]).assert(2, "epth");
    render(&format!("{HEAD}a: {}{}", "${A:=".repeat(100), "}".repeat(100)), &[]).assert(2, "nested more than 32 deep");
    let folder = folder_with(&[]);
    std::fs::File::create(folder.path().join("t.yaml")).unwrap().set_len(65 << 20).unwrap();
    ran(&mut harness(folder.path(), &["render", "t.yaml"])).assert(2, "larger than 64 MiB");
}
