//! Each invariant fires on its fault, and not on the healthy behaviour that looks like it.

use capi_harness::Check;
use serde_json::{Value, json};

use crate::{
    story::{NEW, OLD, Story, condition},
    support::result_of,
};

fn upgrading() -> Story {
    let mut story = Story::kubeadm();
    story.plane(|plane| plane["spec"]["version"] = NEW.into());
    story
}

/// Ten workers whose rollout to the servers' new version has just been asked for.
fn rolling_workers(surge: Value, unavailable: Value) -> Story {
    let mut story = Story::new("KubeadmControlPlane", false, 3, 10);
    story.upgrade_servers().workers(|workers| {
        workers["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
        workers["spec"]["template"]["spec"]["version"] = NEW.into();
    });
    story.wait(10.0);
    story
}

fn condemn(story: &mut Story, machine: &str) {
    story.edit("Machine", machine, |machine| {
        machine["status"]["conditions"] = json!([condition("HealthCheckSucceeded", "False")])
    });
}

#[test]
fn a_second_surging_server_is_a_violation_however_briefly_it_lives() {
    let mut story = upgrading();
    story.wait(10.0).create("s4", NEW).create("s5", NEW).remove("Machine", "s5");
    story.assert_fails(
        Check::Surge,
        "expected at most 4 Machines (3 and a surge of 1), saw 5 once Machine s5 was created",
    );
}

#[test]
fn a_machine_first_seen_with_its_node_counts_as_surge_unless_the_recording_has_just_begun() {
    let server = |story: &mut Story, name: &str| {
        let metadata = json!({"labels": {"cluster.x-k8s.io/control-plane": ""}});
        story.add("Machine", name, json!({"metadata": metadata, "status": {"nodeRef": {"name": name}}}));
    };
    let mut story = Story::kubeadm();
    ["s4", "s5"].into_iter().for_each(|name| server(&mut story, name));
    story.assert_fails(Check::Surge, "saw 5 once Machine s5");
    story.lines.iter_mut().for_each(|line| line["t"] = 0.into());
    story.assert_holds(Check::Surge);
}

#[test]
fn scaling_up_is_no_surge_even_if_the_spec_is_seen_late() {
    let mut story = Story::kubeadm();
    story
        .create("w3", OLD)
        .create("w4", OLD)
        .create("w5", OLD)
        .wait(2.0)
        .workers(|workers| workers["spec"]["replicas"] = 5.into());
    story.join("w3").join("w4").join("w5").settle().wait(10.0).assert_passes();
}

#[test]
fn a_surge_percentage_rounds_up() {
    let mut story = rolling_workers("25%".into(), 0.into());
    story.create("wa", NEW).create("wb", NEW).create("wc", NEW).assert_holds(Check::Surge);
    story.create("wd", NEW).assert_fails(Check::Surge, "at most 13 Machines");
}

#[test]
fn an_unavailability_percentage_rounds_down() {
    let mut story = rolling_workers(0.into(), "25%".into());
    story.start_deleting("Machine", "w1").start_deleting("Machine", "w2").assert_holds(Check::Unavailability);
    story
        .start_deleting("Machine", "w3")
        .assert_fails(Check::Unavailability, "at least 8 Machines available, saw 7 once Machine w3");
}

#[test]
fn a_server_that_leaves_before_its_replacement_has_joined_breaks_the_budget() {
    upgrading()
        .create("s4", NEW)
        .start_deleting("Machine", "s1")
        .wait(1.0)
        .join("s4")
        .assert_fails(Check::Unavailability, "saw 2 once Machine s1");
}

#[test]
fn with_no_surge_a_server_may_leave_first() {
    let mut story = Story::kubeadm();
    story.plane(|plane| {
        (plane["spec"]["version"], plane["spec"]["rolloutStrategy"]) =
            (NEW.into(), json!({"rollingUpdate": {"maxSurge": 0}}));
    });
    for (old, new) in [("s1", "s4"), ("s2", "s5"), ("s3", "s6")] {
        story.wait(10.0).retire(old).create(new, NEW).join(new).settle();
    }
    story.assert_passes();
}

#[test]
fn remediation_and_deletion_by_hand_count_against_no_budget() {
    let mut story = Story::kubeadm();
    condemn(&mut story, "s2");
    story.retire("s2").create("s4", OLD).join("s4").settle().wait(10.0);
    story.retire("w1").create("w3", OLD).join("w3").settle().wait(10.0);
    story.retire("w3").create("w4", OLD).join("w4").settle().wait(10.0).assert_passes();
}

#[test]
fn on_delete_has_no_budget() {
    let mut story = rolling_workers(0.into(), 0.into());
    story.workers(|workers| workers["spec"]["strategy"] = json!({"type": "OnDelete"}));
    story
        .start_deleting("Machine", "w1")
        .start_deleting("Machine", "w2")
        .wait(10.0)
        .assert_holds(Check::Unavailability);
}

#[test]
fn two_servers_leaving_together_is_a_violation_even_when_scaling_down() {
    let mut story = Story::kubeadm();
    story
        .plane(|plane| plane["spec"]["replicas"] = 1.into())
        .start_deleting("Machine", "s1")
        .start_deleting("Machine", "s2");
    story.assert_fails(Check::OneAtATime, "Machine s2: expected it to stay until Machine s1 is gone");
}

#[test]
fn scaling_down_one_at_a_time_passes() {
    let mut story = Story::sampled("KubeadmControlPlane");
    story
        .plane(|plane| plane["spec"]["replicas"] = 1.into())
        .retire("s1")
        .settle()
        .retire("s2")
        .settle()
        .wait(60.0)
        .assert_passes();
}

#[test]
fn a_teardown_that_is_seen_before_the_clusters_deletion_breaks_nothing() {
    let mut story = Story::kubeadm();
    for machine in ["w1", "w2", "s1", "s2", "s3"] {
        story.start_deleting("Machine", machine).remove("Node", machine).remove("Machine", machine);
    }
    story
        .remove("MachineDeployment", "md")
        .remove("KubeadmControlPlane", "cp")
        .wait(2.0)
        .remove("Cluster", "c")
        .assert_passes();
}

#[test]
fn a_node_must_be_cordoned_and_empty_when_it_goes() {
    let leaving = || {
        let mut story = Story::kubeadm();
        story.pod("app", "w1", "app", "app:1").start_deleting("Machine", "w1");
        story
    };
    leaving().remove("Pod", "app").remove("Node", "w1").assert_fails(Check::Drain, "saw it go uncordoned");
    leaving().cordon("w1").remove("Node", "w1").assert_fails(Check::Drain, "go with Pod kube-system/app on it");
    leaving().cordon("w1").remove("Node", "w1").wait(2.0).remove("Pod", "app").assert_holds(Check::Drain);
    let opt_out = |machine: &mut Value| {
        machine["metadata"]["annotations"] = json!({"machine.cluster.x-k8s.io/exclude-node-draining": ""})
    };
    leaving().edit("Machine", "w1", opt_out).remove("Node", "w1").assert_holds(Check::Drain);
    let time_out = |machine: &mut Value| machine["spec"]["nodeDrainTimeout"] = "10s".into();
    leaving().edit("Machine", "w1", time_out).cordon("w1").remove("Node", "w1").assert_holds(Check::Drain);
}

#[test]
fn a_node_deleted_by_hand_is_not_a_skipped_drain() {
    let mut story = Story::kubeadm();
    story.remove("Node", "w1").wait(1.0);
    condemn(&mut story, "w1");
    story.start_deleting("Machine", "w1").remove("Machine", "w1").wait(10.0).assert_holds(Check::Drain);
}

#[test]
fn a_busy_cluster_whose_every_list_brings_news_still_confirms_a_violation() {
    let mut story = Story::sampled("KubeadmControlPlane");
    story.start_deleting("Machine", "w1").cordon("w1").remove("Machine", "w1");
    let source = json!({"side": "workload", "kind": "Pod", "essential": true});
    story.note(json!({"listed": source}));
    for _ in 0..4 {
        story.wait(4.0).note(json!({"blind": {"source": source, "reason": "a fresh list found changes"}}));
        let t = story.lines.last().unwrap()["t"].clone();
        story.note(json!({"listed": source})).lines.last_mut().unwrap()["t"] = t;
    }
    story.wait(2.0).remove("Node", "w1").assert_fails(Check::NodeRemoval, "outlive that Machine");
}

#[test]
fn a_declared_violation_is_listed_and_excused_until_the_spec_is_reached() {
    let mut story = Story::sampled("KubeadmControlPlane");
    story.note(json!({"declared": {"check": "drain", "reason": "on purpose"}}));
    story
        .start_deleting("Machine", "w1")
        .remove("Node", "w1")
        .remove("Machine", "w1")
        .create("w3", OLD)
        .join("w3")
        .settle()
        .wait(9.0);
    assert_eq!(result_of(&story.judge(), &Check::Drain).detail, "on purpose");
    story.assert_passes();
    story.note(json!("reached")).start_deleting("Machine", "w2").remove("Node", "w2").wait(9.0);
    story.assert_fails(Check::Drain, "uncordoned");
}

#[test]
fn a_node_may_trail_its_machine_only_briefly() {
    let gone = || {
        let mut story = Story::kubeadm();
        story.start_deleting("Machine", "w1").cordon("w1").remove("Machine", "w1");
        story
    };
    gone().wait(4.0).remove("Node", "w1").assert_holds(Check::NodeRemoval);
    gone()
        .wait(6.0)
        .remove("Node", "w1")
        .assert_fails(Check::NodeRemoval, "Node w1: expected it to go with Machine w1");
}

#[test]
fn nothing_is_a_violation_while_a_watch_is_broken() {
    let source = json!({"side": "workload", "kind": "Node", "essential": true});
    let mut story = Story::sampled("KubeadmControlPlane");
    story.note(json!({"listed": source})).note(json!({"blind": {"source": source, "reason": "connection reset"}}));
    story.start_deleting("Machine", "w1").remove("Machine", "w1").wait(60.0).remove("Node", "w1");
    story.lines.last_mut().unwrap()["listed"] = true.into();
    story
        .remove("Pod", "kube-proxy-w1")
        .note(json!({"listed": source}))
        .create("w3", OLD)
        .join("w3")
        .settle()
        .assert_passes();
    let gaps: Vec<_> = story.judge().gaps.iter().map(|gap| (gap.reason.clone(), gap.seconds.round())).collect();
    pretty_assertions::assert_eq!(gaps, [("Node: connection reset".to_owned(), 60.0)]);
}

#[test]
fn workers_must_not_run_ahead_or_fall_too_far_behind() {
    let with_worker = |version| {
        let mut story = Story::kubeadm();
        story.create("w3", version).join("w3").wait(10.0);
        story
    };
    with_worker(NEW)
        .assert_fails(Check::VersionSkew, "Machine w3: expected no newer version than the oldest server's v1.33.4");
    with_worker("v1.30.1").assert_holds(Check::VersionSkew);
    with_worker("v1.29.1").assert_fails(Check::VersionSkew, "at most 3 minor versions below");
}

#[test]
fn servers_must_not_skip_a_minor() {
    upgrading()
        .create("s4", "v1.35.0")
        .join("s4")
        .wait(10.0)
        .assert_fails(Check::VersionSkew, "at most one minor version above");
}

#[test]
fn status_may_lag_but_not_for_ever() {
    let mut story = Story::kubeadm();
    story.edit("Node", "s3", |node| node["status"]["conditions"] = json!([condition("Ready", "False")]));
    story.wait(60.0).assert_holds(Check::StatusClaims);
    story.wait(60.0).assert_fails(Check::StatusClaims, "claims at most 2 ready Nodes, saw readyReplicas 3");
}

#[test]
fn a_claim_that_was_never_true_is_not_lag() {
    let mut story = Story::kubeadm();
    story.plane(|plane| (plane["spec"]["replicas"], plane["status"]["readyReplicas"]) = (5.into(), 5.into()));
    story.wait(6.0).assert_fails(Check::StatusClaims, "saw readyReplicas 5");
}

#[test]
fn status_must_not_call_old_machines_up_to_date() {
    let mut story = upgrading();
    story.settle().plane(|plane| plane["status"]["updatedReplicas"] = 3.into()).wait(100.0);
    story.assert_fails(Check::StatusClaims, "claims at most 0 up-to-date Machines");
}

#[test]
fn a_change_back_is_an_operation_unless_it_undoes_our_own_patch() {
    upgrading().plane(|plane| plane["spec"]["version"] = OLD.into()).settle().assert_passes();
    let mut story = Story::sampled("KThreesControlPlane");
    story.note(json!({"step": "upgrade"})).plane(|plane| plane["spec"]["version"] = NEW.into());
    story.note(json!({"expect": {"group": "controlPlane", "generation": 2, "version": NEW, "replaces": []}}));
    story
        .plane(|plane| plane["spec"]["version"] = OLD.into())
        .settle()
        .assert_fails(Check::SpecKept, "as patched, saw v1.33.4");
}

#[test]
fn a_replacement_is_replaced_only_with_cause() {
    let upgraded = || {
        let mut story = Story::kubeadm();
        story.upgrade_servers();
        story
    };
    upgraded()
        .replace("s4", "s7", NEW)
        .assert_fails(Check::ReplacementKept, "Machine s4: expected this healthy, up-to-date replacement to stay");
    let mut forced = upgraded();
    forced.plane(|plane| plane["spec"]["rolloutAfter"] = "2027-01-01T00:00:00Z".into());
    forced.replace("s4", "s7", NEW).replace("s5", "s8", NEW).replace("s6", "s9", NEW).assert_passes();
    let mut unhealthy = upgraded();
    condemn(&mut unhealthy, "s4");
    unhealthy.replace("s4", "s7", NEW).assert_passes();
}

#[test]
fn a_terminal_failure_is_a_violation_unless_a_health_check_will_replace_the_machine() {
    let fail = |machine: &mut Value| machine["status"]["failureMessage"] = "no capacity".into();
    Story::kubeadm()
        .edit("Machine", "w1", fail)
        .assert_fails(Check::TerminalFailure, "Machine w1: expected no terminal failure, saw no capacity");
    let mut covered = Story::kubeadm();
    condemn(&mut covered, "w1");
    covered.edit("Machine", "w1", fail).assert_holds(Check::TerminalFailure);
}

#[test]
fn a_member_without_a_machine_is_a_violation_unless_one_is_joining() {
    let four = [("s1", "3.5.21"), ("s2", "3.5.21"), ("s3", "3.5.21"), ("s4", "3.5.21")];
    let story = || Story::sampled("K3sControlPlane");
    story().members(&four).wait(40.0).assert_fails(Check::EtcdMembers, "etcd member s4: expected a Machine for it");
    story().create("s4", OLD).members(&four).wait(40.0).assert_holds(Check::EtcdMembers);
    story().retire("s3").create("s4", OLD).wait(40.0).assert_fails(Check::EtcdMembers, "etcd member s3");
}

#[test]
fn a_member_may_go_before_its_machine_while_the_drain_still_works() {
    let mut story = Story::sampled("KubeadmControlPlane");
    story
        .members(&[("s2", "3.5.21"), ("s3", "3.5.21")])
        .wait(1.0)
        .start_deleting("Machine", "s1")
        .wait(60.0)
        .assert_holds(Check::EtcdMembers);
}

#[test]
fn a_majority_of_silent_servers_is_a_lost_quorum() {
    let silence = |node: &mut Value| node["status"]["conditions"] = json!([condition("Ready", "Unknown")]);
    let mut story = Story::kubeadm();
    story.edit("Node", "s1", silence).wait(10.0).assert_holds(Check::EtcdQuorum);
    story
        .edit("Node", "s2", silence)
        .wait(10.0)
        .assert_fails(Check::EtcdQuorum, "a quorum of 2 among 3 etcd voters, saw 1 alive (inferred");
}

fn outage(story: &mut Story, seconds: usize) -> &mut Story {
    (0..seconds).for_each(|_| _ = story.wait(1.0).note(json!({"api": {"down": {"error": "refused", "seconds": 1.0}}})));
    story.note(json!({"api": {"up": {"version": OLD}}}))
}

#[test]
fn outages_are_recorded_and_add_up_within_one_operation() {
    let mut story = Story::sampled("KubeadmControlPlane");
    outage(&mut story, 40).plane(|plane| plane["spec"]["rolloutAfter"] = "2020-01-01T00:00:00Z".into()).settle();
    outage(&mut story, 40).assert_passes();
    pretty_assertions::assert_eq!(
        story.judge().outages.iter().map(|outage| outage.seconds).collect::<Vec<_>>(),
        [40.0, 40.0]
    );
    outage(&mut story, 21).assert_fails(Check::ApiAvailability, "at most 60 s in one operation, saw 61.0 s");
}

#[test]
fn a_single_server_promises_availability_only_while_it_is_left_alone() {
    let single = || Story::new("K3sControlPlane", true, 1, 1);
    outage(&mut single(), 70).assert_fails(Check::ApiAvailability, "refused");
    outage(single().plane(|plane| plane["spec"]["version"] = NEW.into()).create("s2", NEW), 70)
        .assert_holds(Check::ApiAvailability);
}

#[test]
fn an_in_place_upgrade_is_no_false_alarm() {
    let mut story = upgrading();
    for server in ["s1", "s2", "s3"] {
        story.edit("Machine", server, |machine| {
            (machine["spec"]["version"], machine["status"]["phase"]) = (NEW.into(), "Updating".into())
        });
        story.wait(60.0).join(server).settle();
    }
    story.assert_passes();
}

#[test]
fn k0s_controllers_need_no_node_and_are_upgraded_in_place() {
    let mut story = Story::new("K0sControlPlane", true, 0, 1);
    let status = |version| json!({"replicas": 1, "readyReplicas": 1, "updatedReplicas": 1, "ready": true, "version": version, "externalManagedControlPlane": true});
    story.plane(|plane| (plane["spec"]["replicas"], plane["status"]) = (1.into(), status(OLD))).create("s1", OLD);
    story.edit("Machine", "s1", |machine| machine["status"]["phase"] = "Provisioned".into());
    story.edit("Pod", "coredns-a", |pod| pod["spec"]["nodeName"] = "w1".into());
    story
        .plane(|plane| plane["spec"]["version"] = "v1.34.3+k0s.0".into())
        .wait(200.0)
        .assert_fails(Check::ControlPlane, "status.version");
    story.add_on("DaemonSet", "kube-proxy", "kube-proxy:v1.34.3-1").pod(
        "kube-proxy-w1",
        "w1",
        "kube-proxy",
        "kube-proxy:v1.34.3-1",
    );
    story
        .plane(|plane| plane["status"] = status("v1.34.3+k0s.0"))
        .note(json!({"api": {"up": {"version": "v1.34.3+k0s"}}}));
    // Without Nodes there is no way to their etcd.
    pretty_assertions::assert_eq!(crate::support::failed_checks(&story.judge()), [Check::Etcd]);
}
