//! `replay`, on traces as they are really found.

use std::io::Write;

use pretty_assertions::assert_eq;

use crate::{
    command::{Ran, folder_with, harness, ran},
    support::{assert_contains, in_project, read_trace},
};

pub fn text_of(fixture: &str) -> String {
    read_trace(&in_project(&format!("tests/fixtures/{fixture}.jsonl.gz")))
        .iter()
        .map(|line| format!("{line}\n"))
        .collect()
}

fn replay(trace: impl AsRef<[u8]>, arguments: &[&str]) -> Ran {
    let folder = folder_with(&[]);
    std::fs::write(folder.path().join("trace"), trace).unwrap();
    ran(harness(folder.path(), &["replay", "trace"]).args(arguments))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn plain_gzipped_and_windows_traces_read_alike() {
    let text = text_of("healthy/sandbox-k3s");
    let plain = replay(&text, &[]);
    plain.assert(0, "1.12.0 → 1.12.1");
    assert_eq!(replay(gzip(&text), &[]).text, plain.text);
    assert_eq!(replay(format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")), &[]).text, plain.text);
}

#[test]
fn a_failed_check_exits_1_and_a_waiver_is_listed() {
    let text = text_of("faults/balancer-lag");
    replay(&text, &[]).assert(1, "api-availability failed");
    assert_contains(replay(&text, &["--skip-check", "api-availability"]).text, "waived      api-availability");
    replay(&text, &["--skip-check", "api"]).assert(2, "there is no check \"api\"");
}

#[test]
fn a_torn_last_line_is_tolerated_and_reported() {
    let text = text_of("healthy/sandbox-k3s");
    let torn = format!("the last line, {}, is torn", text.lines().count() + 1);
    replay(format!("{text}{{\"t\": 99, \"side\": \"manag"), &[]).assert(0, &torn);
    replay([text.as_bytes(), b"{\"t\": 99, \"side\": \"\xc3"].concat(), &[]).assert(0, &torn);
    let packed = gzip(&text);
    replay(&packed[..packed.len() / 2], &[]).assert(1, "is torn");
}

#[test]
fn any_other_bad_line_exits_2_with_its_number() {
    let text = text_of("healthy/sandbox-k3s");
    let machine = r#"{"t": 1, "side": "management", "type": "ADDED", "object": {"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Machine", "metadata": {"name": "m"}, "spec": {"version": 1}}}"#;
    for (bad, problem) in [
        ("{\"t\": 1, \"side\": \"manag", "EOF"),
        ("not JSON", "expected"),
        ("{\"t\": 1}", "missing field `object`"),
        (&machine.replace("management", "elsewhere"), "unknown variant `elsewhere`"),
        (machine, "field version"),
    ] {
        let mut lines: Vec<_> = text.lines().collect();
        lines.insert(6, bad);
        let result = replay(lines.join("\n"), &[]);
        result.assert(2, "line 7: ");
        assert_contains(result.text, problem);
    }
    replay(format!("{text}not JSON\n"), &[]).assert(2, "expected");
}

#[test]
fn an_empty_trace_never_passes() {
    let header = text_of("healthy/sandbox-k3s").lines().next().unwrap().to_owned();
    for text in ["", "\n\n", &header, "{\"t\":"] {
        replay(text, &[]).assert(2, "nothing to judge");
    }
}

#[test]
fn what_cannot_be_judged_whole_is_refused() {
    let text = text_of("healthy/sandbox-k3s");
    replay(text.replacen("\"format\":1", "\"format\":99", 1), &[]).assert(2, "the trace has format 99");
    replay(text.clone() + &text_of("healthy/sandbox-kubeadm"), &[]).assert(2, "is a second Cluster");
    replay(gzip(&"x".repeat(17 << 20)), &[]).assert(2, "line 1: it is longer than 16 MiB");
}
