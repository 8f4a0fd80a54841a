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
    let object = json!({"metadata": {"name": "test-a", "labels": labels}, "image": "coredns:1.12.1", "status": "True"});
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

#[test]
fn assignments_in_logs_lose_their_values_and_prose_does_not() {
    let redactor = Redactor::default();
    for (line, clean) in [
        ("--db-password=swordfish --v=2", "--db-password=[redacted] --v=2"),
        (r#"body="{\"apiKey\":\"two words\"}""#, r#"body="{\"apiKey\":\"[redacted]\"}""#),
        ("  token: s3cr3t", "  token: [redacted]"),
        ("Authorization: Bearer 0123456789abcdef", "Authorization: [redacted]"),
        ("cannot create the token: connection refused", "cannot create the token: connection refused"),
    ] {
        assert_eq!(redactor.text(line), clean);
        assert_eq!(redactor.text(clean), clean);
    }
}

#[test]
fn a_secret_file_is_known_by_its_lines_its_passwords_and_its_base64() {
    let file =
        format!("#cloud-config\nruncmd:\n  - enrol --as \"node one\"\npassword: tulip\n{}", "# more\n".repeat(200));
    let (redactor, encoded) = (Redactor::default(), BASE64_STANDARD.encode(&file));
    redactor.learn_object(&json!({"kind": "Secret", "data": {"value": encoded}, "stringData": {"zone": "Running"}}));
    assert_eq!(redactor.text(r#"ran "- enrol --as \"node one\"" as tulip"#), r#"ran "[redacted]" as [redacted]"#);
    assert_eq!(redactor.text(&format!("data={encoded} is Running")), "data=[redacted] is Running");
}

#[test]
fn overlapping_secrets_leave_no_remainder() {
    let redactor = Redactor::default();
    ["alpha-beta", "beta-gamma", "beta"].into_iter().for_each(|secret| redactor.learn(secret));
    assert_eq!(redactor.text("é alpha-beta-gamma é"), "é [redacted] é");
}

#[test]
fn a_secret_goes_from_numbers_notes_and_any_annotation_that_copies_a_spec() {
    let redactor = Redactor::default();
    redactor.learn("84736251");
    let mut object = json!({"metadata": {"annotations": {"a.test/copy": "{\"files\":1}", "b": "c"}}, "pin": 84736251});
    redactor.object(&mut object);
    assert_eq!(object, json!({"metadata": {"annotations": {"a.test/copy": REDACTED, "b": "c"}}, "pin": REDACTED}));
    assert_eq!(redactor.note(Note::Step("use 84736251".into())), Note::Step("use [redacted]".into()));
}
