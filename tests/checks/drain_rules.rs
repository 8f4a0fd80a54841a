//! Which pods `drain` lets stay on a Node that goes.

use capi_harness::Check;
use serde_json::{Value, json};

use crate::{
    story::{Story, WORKERS},
    support::{failed_checks, in_project, judge, read_trace},
};

/// A worker goes, cordoned, with the pod `kube-system/agent` on it.
fn leaving_a_pod(prepare: impl FnOnce(&mut Story) -> &mut Story) -> Story {
    let mut story = Story::kubeadm();
    story.edit("Cluster", "c", |cluster| cluster["metadata"]["labels"] = json!({"stage": "test"}));
    prepare(story.pod("agent", "w1", "agent", "agent:1"));
    story.start_deleting("Machine", "w1").cordon("w1").remove("Node", "w1").remove("Machine", "w1").wait(10.0);
    story
}

fn rule(behaviour: &str, machines: Value, pods: Value) -> Value {
    json!({"spec": {"drain": {"behavior": behaviour}, "machines": machines, "pods": pods}})
}

fn labelled(key: &str, value: &str) -> Value {
    json!({"matchLabels": {key: value}})
}

#[track_caller]
fn assert_not_drained(story: Story) {
    story.assert_fails(Check::Drain, "with Pod kube-system/agent on it");
}

#[test]
fn a_rule_spares_only_the_pods_and_machines_that_it_selects() {
    let skipping = |machines: &Value, pods: &Value| {
        leaving_a_pod(|story| story.add("MachineDrainRule", "a", rule("Skip", machines.clone(), pods.clone())))
    };
    let (agent, other) = (labelled("component", "agent"), labelled("component", "other"));
    let in_system = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["kube-system"]}]});
    let workers = labelled("cluster.x-k8s.io/deployment-name", WORKERS);
    for (machines, pods) in [
        (json!(null), json!(null)),
        (json!(null), json!([{"selector": other}, {"selector": agent, "namespaceSelector": in_system}])),
        (json!([{"selector": workers, "clusterSelector": labelled("stage", "test")}]), json!([{}])),
    ] {
        skipping(&machines, &pods).assert_holds(Check::Drain);
    }
    for (machines, pods) in [
        (json!(null), json!([{"selector": other}])),
        (json!(null), json!([{"selector": agent, "namespaceSelector": labelled("team", "a")}])),
        (json!([{"selector": labelled("cluster.x-k8s.io/control-plane", "")}]), json!(null)),
        (json!([{"selector": workers, "clusterSelector": labelled("stage", "live")}]), json!(null)),
    ] {
        assert_not_drained(skipping(&machines, &pods));
    }
}

#[test]
fn the_first_rule_by_name_decides() {
    let with = |a: &str, b: &str| {
        let everywhere = |behaviour| rule(behaviour, json!(null), json!(null));
        leaving_a_pod(|story| {
            story.add("MachineDrainRule", "b", everywhere(b)).add("MachineDrainRule", "a", everywhere(a))
        })
    };
    with("Skip", "Drain").assert_holds(Check::Drain);
    assert_not_drained(with("Drain", "Skip"));
    assert_not_drained(with("WaitCompleted", "Skip"));
}

#[test]
fn a_removed_rule_spares_nothing() {
    let skip = rule("Skip", json!(null), json!(null));
    assert_not_drained(leaving_a_pod(|story| story.add("MachineDrainRule", "a", skip).remove("MachineDrainRule", "a")));
}

#[test]
fn the_drain_label_is_read_in_any_case() {
    let with = |value: &str| {
        leaving_a_pod(|story| {
            story.edit("Pod", "agent", |pod| pod["metadata"]["labels"]["cluster.x-k8s.io/drain"] = value.into())
        })
    };
    with("skip").assert_holds(Check::Drain);
    with("Skip").assert_holds(Check::Drain);
    assert_not_drained(with("wait-completed"));
}

#[test]
fn upstreams_drain_on_real_nodes_passes_only_with_its_rule_and_namespaces() {
    let recording = read_trace(&in_project("tests/fixtures/healthy/drain-rule.jsonl.gz"));
    let failed_without = |kind: &str| {
        let lines: Vec<_> = recording.iter().filter(|line| line["object"]["kind"] != kind).cloned().collect();
        failed_checks(&judge(&lines, &[]))
    };
    assert_eq!(
        ["Secret", "MachineDrainRule", "Namespace"].map(failed_without),
        [vec![], vec![Check::Drain], vec![Check::Drain]]
    );
}
