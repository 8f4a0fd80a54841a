//! The forms of a report, as `replay` writes them.

use base64::{Engine, prelude::BASE64_STANDARD};
use pretty_assertions::assert_eq;
use quick_xml::events::Event;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    command::{Ran, folder_with, harness, ran, report_in},
    replay::text_of,
    support::{assert_contains, files_in},
};

/// A replay under GitHub Actions.
struct Replayed {
    folder: TempDir,
    ran: Ran,
}

impl Replayed {
    fn new(trace: &str, arguments: &[&str]) -> Self {
        let folder = folder_with(&[("trace", trace)]);
        let mut command = harness(folder.path(), &["replay", "trace", "--artifacts", "out"]);
        command.envs([
            ("GITHUB_ACTIONS", "true"),
            ("GITHUB_STEP_SUMMARY", "out/summary.md"),
            ("API_TOKEN", "from-a-variable"),
        ]);
        Self { ran: ran(command.args(arguments)), folder }
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join("out").join(name)).unwrap()
    }

    fn cluster(&self) -> Value {
        report_in(&self.folder.path().join("out"))["scenarios"][0]["clusters"][0].take()
    }

    fn outputs(&self) -> Vec<String> {
        let files = files_in(&self.folder.path().join("out"));
        assert_eq!(files.len(), 4);
        files.iter().map(|path| std::fs::read_to_string(path).unwrap()).chain([self.ran.text.clone()]).collect()
    }

    /// Each element of `junit.xml` as `ELEMENT` or `ELEMENT CLASS/NAME`.
    fn elements(&self) -> Vec<String> {
        let text = self.read("junit.xml");
        let (mut reader, mut elements) = (quick_xml::Reader::from_str(&text), Vec::new());
        loop {
            match reader.read_event().unwrap() {
                Event::Eof => return elements,
                Event::Start(element) | Event::Empty(element) => {
                    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
                    let value = |name| Some(text(&element.try_get_attribute(name).unwrap()?.value));
                    let case = value("classname").zip(value("name")).map(|(class, name)| format!(" {class}/{name}"));
                    elements.push(text(element.name().as_ref()) + &case.unwrap_or_default());
                }
                _ => {}
            }
        }
    }
}

/// The trace, with these lines after its header.
fn with_lines(trace: &str, lines: &[Value]) -> String {
    let (header, rest) = trace.split_once('\n').unwrap();
    format!("{header}\n{}{rest}", lines.iter().map(|line| format!("{line}\n")).collect::<String>())
}

fn texts(lane: &Value) -> Vec<&str> {
    lane["spans"].as_array().unwrap().iter().map(|span| span["text"].as_str().unwrap()).collect()
}

fn lanes<'a>(cluster: &'a Value, role: &str) -> Vec<&'a Value> {
    cluster["timeline"]["lanes"].as_array().unwrap().iter().filter(|lane| lane["role"] == role).collect()
}

#[test]
fn the_timeline_has_each_machine_the_voters_and_the_steps() {
    let cluster = Replayed::new(&text_of("healthy/sandbox-kubeadm"), &[]).cluster();
    let (servers, workers) = (lanes(&cluster, "server"), lanes(&cluster, "worker"));
    assert_eq!((servers.len(), workers.len()), (6, 4));
    assert!(texts(servers[0]).ends_with(&["Running", "Deleting"]), "{}", servers[0]);
    assert_eq!([&servers[0]["spans"][0]["version"], &servers[5]["spans"][0]["version"]], ["v1.33.4", "v1.34.3"]);
    assert!(texts(lanes(&cluster, "etcd")[0]).contains(&"4 voters"));
    assert!(texts(lanes(&cluster, "steps")[0]).contains(&"upgrade the control plane to v1.34.3"));
    assert_eq!(cluster["versions"]["kubelet"], json!(["v1.33.4", "v1.34.3"]));
    assert_eq!(cluster["versions"]["coredns"], json!(["v1.12.0", "v1.12.1"]));
}

#[test]
fn of_200_workers_only_the_failed_one_keeps_a_full_lane() {
    let machine = |number: usize| {
        let metadata = json!({"name": format!("m{number}"), "labels": {"cluster.x-k8s.io/deployment-name": "big"}});
        let status = json!({"phase": if number == 7 { "Failed" } else { "Running" }});
        let object = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "metadata": metadata, "status": status});
        json!({"t": 0, "side": "management", "type": "ADDED", "object": object})
    };
    let trace = with_lines(&text_of("healthy/sandbox-k3s"), &(4..200).map(machine).collect::<Vec<_>>());
    let page = Replayed::new(&trace, &[]).read("report.html");
    assert_contains(&page, "name all 200 workers");
    let is_thin = |name: &str| page.contains(&format!("class=\"lane thin\"><span title=\"{name}\""));
    assert_eq!([is_thin("m7"), is_thin("m199")], [false, true]);
}

#[test]
fn an_outage_is_on_the_timeline() {
    let cluster = Replayed::new(&text_of("faults/balancer-lag"), &[]).cluster();
    let spans = lanes(&cluster, "api")[0]["spans"].as_array().unwrap();
    let outage = spans.iter().find(|span| span["tone"] == "bad").unwrap();
    assert_eq!(outage["start"], cluster["outages"][0]["start"]);
}

#[test]
fn short_gaps_share_a_line_and_the_json_keeps_each() {
    let trace = text_of("healthy/sandbox-k3s");
    let pauses = [0.3, 0.5, 0.3, 4.0].map(|seconds| json!({"t": 0, "note": {"paused": seconds}}));
    let [before, after] = [&trace, &with_lines(&trace, &pauses)].map(|trace| Replayed::new(trace, &[]));
    let gaps = |replayed: &Replayed| replayed.cluster()["gaps"].as_array().unwrap().len();
    assert_eq!((gaps(&after) - gaps(&before), after.ran.text.matches(" in watching").count()), (4, 2));
    after.ran.assert(0, "short gaps in watching, the longest 0.5 s");
}

#[test]
fn a_finding_links_to_its_object_as_it_was_then() {
    let replayed = Replayed::new(&text_of("faults/member-before-drain"), &[]);
    let finding = &replayed.cluster()["findings"][0];
    let machine = &finding["objects"][0];
    // The teardown removes it later in the trace.
    assert_eq!([&machine["gone"], &machine["object"]["status"]["phase"]], [&json!(false), &json!("Deleting")]);
    assert!(machine["at"].as_f64() <= finding["at"].as_f64());
    let page = replayed.read("report.html");
    let link = format!("<a href=\"#s0c0f0o0\">{}</a>", machine["id"].as_str().unwrap());
    assert!(page.find(&link).unwrap() < page.find("class=\"timeline\"").unwrap());
    assert_contains(
        page.split_once("<pre id=\"s0c0f0o0\">").unwrap().1.split_once("</pre>").unwrap().0,
        "phase: Deleting",
    );
}

#[test]
fn every_form_lists_what_was_waived_declared_or_skipped() {
    let notes = [
        json!({"declared": {"check": "drain", "reason": "the host is cut off"}}),
        json!({"probe": {"name": "volume", "state": {"skipped": "no storage class"}}}),
        json!({"probe": {"name": "dns", "state": {"down": "no answer"}}}),
        json!({"probe": {"name": "dns", "state": {"passed": "it resolves"}}}),
    ];
    let trace = with_lines(&text_of("healthy/sandbox-k3s"), &notes.map(|note| json!({"t": 0, "note": note})));
    let replayed = Replayed::new(&trace, &["--skip-check", "surge"]);
    replayed.ran.assert(0, "outage of probe/dns");
    for output in replayed.outputs() {
        ["the host is cut off", "no storage class", "waived"].iter().for_each(|words| assert_contains(&output, words));
    }
    let elements = replayed.elements().join("\n");
    assert_contains(&elements, "testcase replay.probes/probe/dns\ntestcase replay.probes/probe/volume\nskipped");
    assert_contains(&elements, "testcase replay.checks/surge\nskipped");
    assert_eq!(texts(lanes(&replayed.cluster(), "probe")[0]), ["no answer"]);
}

#[test]
fn markup_in_names_and_messages_is_inert() {
    let markup = r#"<script>x</script>\"'><img src=x> ]]> &amp; [a](b) `c` | @d \u001b[2J\u0000\uffff\n::warning::y ##[error]z %0A"#;
    let trace =
        text_of("faults/machine-fails").replace("the host cannot be started", markup).replace("-cp-", "-<img>\\\"-");
    let notes = [
        json!({"step": "<img src=y>"}),
        json!({"probe": {"name": "<img>", "state": {"failed": "\n::warning::<img>"}}}),
    ];
    let replayed = Replayed::new(&with_lines(&trace, &notes.map(|note| json!({"t": 0, "note": note}))), &[]);
    replayed.ran.assert(1, "<script>x</script>");

    let known = ["testsuites", "testsuite", "properties", "property", "testcase", "failure", "skipped"];
    assert_eq!(replayed.elements().iter().find(|element| !known.contains(&element.split(' ').next().unwrap())), None);
    for name in ["junit.xml", "report.html", "summary.md"] {
        let text = replayed.read(name);
        assert!(text.contains("img") && !text.contains("<img") && !text.contains("<script"), "{name}:\n{text}");
    }
    assert!(!["[a]", "`", "@d"].iter().any(|markdown| replayed.read("summary.md").contains(markdown)));
    for output in [replayed.ran.text.clone(), replayed.read("junit.xml"), replayed.read("report.html")] {
        assert!(!output.contains(['\u{1b}', '\0', '\u{ffff}']) && !output.contains("##["), "{output}");
    }
    let commands: Vec<_> = replayed.ran.text.lines().filter(|line| line.trim_start().starts_with("::")).collect();
    let [annotation] = commands[..] else { panic!("{commands:#?}") };
    assert!(annotation.starts_with("::error title=replay failed::") && annotation.contains("%0A"), "{annotation}");
}

#[test]
fn secrets_in_another_tools_recording_reach_no_output() {
    let data = json!({"password": BASE64_STANDARD.encode("from-a-secret")});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "cloud"}, "data": data});
    let encoded = BASE64_STANDARD.encode("user:from-a-secret");
    let trace = text_of("faults/machine-fails").replace(
        "the host cannot be started",
        &format!("Secret cloud has from-a-secret, {encoded} and from-a-variable"),
    );
    let replayed = Replayed::new(
        &with_lines(&trace, &[json!({"t": 0, "side": "management", "type": "ADDED", "object": secret})]),
        &[],
    );
    replayed.ran.assert(1, "Secret cloud has [redacted], [redacted] and [redacted]");
    assert_contains(replayed.read("report.html"), "kind: Secret");
    for output in replayed.outputs() {
        assert!(!output.contains("from-a-") && !output.contains(&encoded) && !output.contains("ZnJvbS1h"), "{output}");
    }
}

#[test]
fn an_unwritable_folder_exits_3_after_the_verdict() {
    let folder = folder_with(&[("trace", &text_of("healthy/sandbox-k3s"))]);
    let result = ran(&mut harness(folder.path(), &["replay", "trace", "--artifacts", "trace/out"]));
    result.assert(3, "cannot write to the artifacts folder trace/out: ");
    assert!(result.stdout.ends_with("passed\n"));
}
