//! Watches of different kinds are not ordered against each other, and lists repeat. Neither may change a verdict.

use capi_harness::Check;
use proptest::{prelude::*, sample::select};
use serde_json::Value;

use crate::{
    story::{NEW, OLD, Story},
    support::{delayed, failed_checks, in_project, judge, read_trace, relisted, seeded},
};

const KINDS: [&str; 7] = ["Cluster", "KubeadmControlPlane", "MachineDeployment", "Machine", "Node", "Pod", "DaemonSet"];

/// Each story, and the checks that it fails.
fn stories() -> Vec<(Vec<Value>, Vec<Check>)> {
    let story = |fault: fn(&mut Story) -> &mut Story| {
        let mut story = Story::new("KubeadmControlPlane", false, 1, 2);
        story
            .plane(|plane| plane["spec"]["replicas"] = 3.into())
            .create("s2", OLD)
            .join("s2")
            .create("s3", OLD)
            .join("s3")
            .settle()
            .wait(20.0);
        fault(story.upgrade_servers()).wait(20.0);
        story
            .workers(|workers| workers["spec"]["template"]["spec"]["version"] = NEW.into())
            .replace("w1", "w3", NEW)
            .replace("w2", "w4", NEW);
        story.plane(|plane| plane["spec"]["replicas"] = 1.into()).retire("s5").settle().retire("s6").settle();
        story.start_deleting("Cluster", "c").start_deleting("MachineDeployment", "md");
        for machine in ["w3", "w4", "s4", "s7"] {
            story.start_deleting("Machine", machine).remove("Node", machine).remove("Machine", machine);
        }
        story.remove("MachineDeployment", "md").remove("KubeadmControlPlane", "cp").remove("Cluster", "c");
        story.lines
    };
    vec![
        (story(|story| story), vec![]),
        (
            story(|story| story.create("wa", OLD).create("wb", OLD).remove("Machine", "wa").remove("Machine", "wb")),
            vec![Check::Surge],
        ),
        (story(|story| story.replace("s4", "s7", NEW)), vec![Check::ReplacementKept]),
        (story(|story| story.create("wa", NEW).join_as("wa", OLD).wait(20.0).retire("wa")), vec![Check::NodeVersion]),
    ]
}

#[test]
fn delaying_one_kind_within_the_grace_period_changes_no_verdict() {
    let stories = stories();
    let cases = (0..stories.len(), select(&KINDS[..]), 0.0..4.9);
    let property = |(index, kind, seconds): (usize, &str, f64)| {
        let (lines, expected) = &stories[index];
        prop_assert_eq!(&failed_checks(&judge(&delayed(lines, kind, seconds), &[])), expected);
        Ok(())
    };
    seeded(120).run(&cases, property).unwrap();
}

#[test]
fn repeating_a_list_changes_no_verdict() {
    let mut stories = stories();
    let recorded = |path: &str| read_trace(&in_project(&format!("tests/fixtures/{path}.jsonl.gz")));
    stories
        .extend([(recorded("healthy/sandbox-kubeadm"), vec![]), (recorded("faults/over-surge"), vec![Check::Surge])]);
    let cases = (0..stories.len(), select(&KINDS[..]), any::<prop::sample::Index>());
    let property = |(index, kind, at): (usize, &str, prop::sample::Index)| {
        let (lines, expected) = &stories[index];
        prop_assert_eq!(&failed_checks(&judge(&relisted(lines, kind, at.index(lines.len())), &[])), expected);
        Ok(())
    };
    seeded(60).run(&cases, property).unwrap();
}
