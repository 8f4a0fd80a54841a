//! Where the Go framework's helpers pass or fail wrongly, ours must not. The rows about requests, intervals and
//! artifacts are in the `live` and `cli` tests, and the one about failure domains beside that check.

use capi_harness::{Check, model::Status};
use pretty_assertions::assert_eq;
use serde_json::json;

use crate::{
    story::{NEW, OLD, Story, condition},
    support::{assert_contains, result_of},
};

#[test]
fn healthy_upgrades_pass_on_every_kind() {
    for kind in ["KubeadmControlPlane", "K3sControlPlane", "KThreesControlPlane", "SomeOtherControlPlane"] {
        for is_sampled in [true, false] {
            let mut story = Story::new(kind, is_sampled, 3, 2);
            story.upgrade_servers();
            match (kind.starts_with("K3s") || kind.starts_with("KThrees"), is_sampled) {
                (true, false) => assert_eq!(crate::support::failed_checks(&story.judge()), [Check::Etcd]),
                _ => story.assert_passes(),
            }
        }
    }
}

#[test]
fn counters_from_before_a_patch_do_not_meet_the_wait() {
    let mut story = Story::kubeadm();
    story.plane(|plane| plane["spec"]["rolloutAfter"] = "2027-01-01T00:00:00Z".into());
    story.assert_fails(Check::ControlPlane, "expected a status for generation 2, saw one for 1");
}

#[test]
fn a_watch_that_has_not_shown_our_patch_does_not_meet_the_wait() {
    let mut story = Story::sampled("KubeadmControlPlane");
    story
        .note(json!({"step": "scale"}))
        .note(json!({"expect": {"group": "controlPlane", "generation": 2, "replicas": 5, "replaces": []}}));
    story.assert_fails(Check::ControlPlane, "expected generation 2, saw 1");
}

#[test]
fn a_ready_flag_that_never_turns_back_does_not_hide_a_dead_server() {
    let mut story = Story::sampled("K3sControlPlane");
    story.edit("Node", "s2", |node| node["status"]["conditions"] = json!([condition("Ready", "False")]));
    story.assert_fails(Check::ControlPlane, "Node s2: expected it to be Ready");
}

#[test]
fn a_deleting_machine_does_not_count() {
    Story::kubeadm()
        .wait(10.0)
        .start_deleting("Machine", "s3")
        .wait(10.0)
        .assert_fails(Check::ControlPlane, "Machine s3: expected it to be gone");
}

#[test]
fn a_node_ref_to_a_missing_node_does_not_count() {
    Story::kubeadm()
        .remove("Node", "s3")
        .assert_fails(Check::ControlPlane, "Machine s3: expected its Node s3, saw no such Node");
}

#[test]
fn two_machines_on_one_node_do_not_count_twice() {
    let mut story = Story::kubeadm();
    story.edit("Machine", "s3", |machine| machine["status"]["nodeRef"]["name"] = "s2".into());
    story.assert_fails(Check::ControlPlane, "expected a Node of its own");
}

#[test]
fn workers_do_not_count_as_servers_whatever_the_selector() {
    let mut story = Story::kubeadm();
    story
        .plane(|plane| plane["spec"]["replicas"] = 5.into())
        .settle()
        .plane(|plane| plane["status"]["selector"] = "".into());
    story.assert_fails(Check::ControlPlane, "expected 5 Machines, saw 3");
}

#[test]
fn a_new_spec_version_on_an_old_kubelet_fails() {
    let mut story = Story::kubeadm();
    story.plane(|plane| plane["spec"]["version"] = NEW.into()).create("s4", NEW).join_as("s4", OLD).wait(10.0);
    story.assert_fails(Check::NodeVersion, "Machine s4: expected kubelet v1.34.3, as in its spec, saw v1.33.4");
}

#[test]
fn an_old_api_server_fails_although_every_kubelet_is_new() {
    let mut story = Story::sampled("KubeadmControlPlane");
    story.upgrade_servers().note(json!({"api": {"up": {"version": OLD}}}));
    story.assert_fails(Check::NodeVersion, "expected /version v1.34.3, saw v1.33.4");
}

#[test]
fn a_template_only_change_is_met_only_when_every_machine_is_replaced() {
    let mut story = Story::kubeadm();
    story.plane(|plane| plane["spec"]["machineTemplate"]["infrastructureRef"]["name"] = "second".into()).settle();
    story.replace("s1", "s4", OLD).replace("s2", "s5", OLD);
    story.assert_fails(Check::ControlPlane, "Machine s3: expected it to be replaced");
    story.replace("s3", "s6", OLD).assert_passes();
}

#[test]
fn a_template_that_is_changed_back_replaces_nothing() {
    let mut story = Story::kubeadm();
    for template in ["second", "first"] {
        story.plane(|plane| plane["spec"]["machineTemplate"]["infrastructureRef"]["name"] = template.into()).settle();
    }
    story.assert_passes();
}

#[test]
fn a_crashing_kube_proxy_fails_although_its_template_is_new() {
    Story::kubeadm()
        .upgrade_servers()
        .crash("kube-proxy-w1", "CrashLoopBackOff")
        .assert_fails(Check::KubeProxy, "CrashLoopBackOff");
}

#[test]
fn an_old_kube_proxy_pod_fails_although_it_is_ready() {
    let mut story = Story::kubeadm();
    story.upgrade_servers().pod("kube-proxy-w1", "w1", "kube-proxy", "kube-proxy:v1.33.4");
    story.assert_fails(Check::KubeProxy, "Pod kube-system/kube-proxy-w1: expected v1.34.3, saw v1.33.4");
}

#[test]
fn a_node_without_kube_proxy_fails() {
    Story::kubeadm()
        .remove("Pod", "kube-proxy-w2")
        .assert_fails(Check::KubeProxy, "Node w2: expected a kube-proxy pod on it");
}

#[test]
fn kube_proxy_may_move_to_static_pods_and_back_but_must_finish_each_move() {
    let mut story = Story::kubeadm();
    let nodes = ["s1", "s2", "s3", "w1", "w2"];
    for node in nodes {
        let name = format!("static-{node}");
        story
            .pod(&name, node, "kube-proxy", "kube-proxy:v1.33.4")
            .edit("Pod", &name, |pod| pod["metadata"]["ownerReferences"][0]["kind"] = "Node".into());
    }
    story.assert_fails(Check::KubeProxy, "both a static pod and the DaemonSet's");
    nodes.iter().for_each(|node| _ = story.remove("Pod", &format!("kube-proxy-{node}")));
    story.add_on("DaemonSet", "kube-proxy", "kube-proxy:v1.30.0").assert_passes();
    story.remove("DaemonSet", "kube-proxy").assert_passes();

    story.add_on("DaemonSet", "kube-proxy", "kube-proxy:v1.33.4");
    nodes.iter().for_each(|node| _ = story.remove("Pod", &format!("static-{node}")));
    story.assert_fails(Check::KubeProxy, "expected a kube-proxy pod on it");
    nodes
        .iter()
        .for_each(|node| _ = story.pod(&format!("kube-proxy-{node}"), node, "kube-proxy", "kube-proxy:v1.33.4"));
    story.assert_passes();
}

#[test]
fn kube_proxy_passes_behind_a_sidecar_on_a_mirror_with_a_digest() {
    let mut story = Story::kubeadm();
    let containers = json!([{"name": "logs", "image": "logs:9.9.9"}, {"name": "kube-proxy", "image": "mirror.test:5000/kp:v1.33.4@sha256:0a"}]);
    story.edit("Pod", "kube-proxy-w1", |pod| pod["spec"]["containers"] = containers).assert_passes();
}

#[test]
fn kube_proxy_on_k3s_is_inferred_and_fails_without_its_series() {
    let mut story = Story::sampled("K3sControlPlane");
    assert_contains(&result_of(&story.judge(), &Check::KubeProxy).detail, "v1.33.4+k3s1 (inferred");
    story
        .note(json!({"kubeProxy": {"node": "w1", "reading": {"Ok": null}}}))
        .assert_fails(Check::KubeProxy, "no kubeproxy_ series");
}

#[test]
fn old_coredns_pods_do_not_stand_in_for_broken_new_ones() {
    let mut story = Story::kubeadm();
    story.add_on("Deployment", "coredns", "coredns:v1.12.1").pod("coredns-b", "w1", "coredns", "coredns:v1.12.1");
    story
        .crash("coredns-b", "ImagePullBackOff")
        .assert_fails(Check::CoreDns, "Pod kube-system/coredns-b: expected it to be ready");
    story.remove("Pod", "coredns-b").assert_fails(Check::CoreDns, "expected coredns:v1.12.1, saw coredns:v1.12.0");
}

#[test]
fn an_untouched_coredns_fails_only_where_another_version_is_expected() {
    let mut story = Story::sampled("K3sControlPlane");
    story.upgrade_servers().assert_passes();
    story
        .note(json!({"step": "upgrade"}))
        .note(json!({"expect": {"group": "controlPlane", "generation": 1, "coredns": "1.13.1", "replaces": []}}));
    story.assert_fails(Check::CoreDns, "expected an image at 1.13.1, saw v1.12.0");
}

#[test]
fn etcd_3_5_15_is_not_3_5_1() {
    let mut story = Story::sampled("KubeadmControlPlane");
    story.plane(|plane| {
        plane["spec"]["kubeadmConfigSpec"] =
            json!({"clusterConfiguration": {"etcd": {"local": {"imageTag": "3.5.1-0"}}}})
    });
    story
        .settle()
        .members(&[("s1", "3.5.15"), ("s2", "3.5.15"), ("s3", "3.5.15")])
        .assert_fails(Check::Etcd, "expected 3.5.1-0, saw 3.5.15");
    story.members(&[("s1", "3.5.1"), ("s2", "3.5.1"), ("s3", "3.5.1")]).assert_passes();
}

#[test]
fn etcd_must_be_ready_whole_and_uniform() {
    let story = || Story::sampled("KubeadmControlPlane");
    story()
        .crash("etcd-s2", "CrashLoopBackOff")
        .assert_fails(Check::Etcd, "Pod kube-system/etcd-s2: expected it to be ready");
    story()
        .members(&[("s1", "3.5.21"), ("s2", "3.5.21")])
        .assert_fails(Check::Etcd, "Node s3: expected one etcd member on it, saw 0");
    story()
        .members(&[("s1", "3.5.21"), ("s2", "3.5.21"), ("s3", "3.6.4")])
        .assert_fails(Check::Etcd, "3.5.21 like the others, saw 3.6.4");
}

#[test]
fn etcd_that_cannot_be_read_is_not_observable_and_fails_unless_waived() {
    let mut story = Story::sampled("K3sControlPlane");
    story.note(json!({"etcd": {"unreachable": "connection refused"}}));
    assert_eq!(result_of(&story.judge(), &Check::Etcd).status, Status::NotObservable);
    let waived = crate::support::judge(&story.lines, &[Check::Etcd]);
    assert_eq!((waived.passed(), result_of(&waived, &Check::Etcd).status), (true, Status::Waived));
}

#[test]
fn before_and_after_are_reported() {
    let mut story = Story::sampled("K3sControlPlane");
    story.upgrade_servers().members(&[("s4", "3.6.5"), ("s5", "3.6.5"), ("s6", "3.6.5")]);
    assert_eq!(result_of(&story.judge(), &Check::Etcd).detail, "3.5.21 → 3.6.5");
}

#[test]
fn a_kubelet_with_a_suffix_matches_the_plain_version() {
    let judgement = Story::sampled("K3sControlPlane").judge();
    assert_eq!(result_of(&judgement, &Check::NodeVersion).status, Status::Passed);
    assert_contains(&result_of(&judgement, &Check::NodeVersion).detail, "v1.33.4+k3s1");
}

#[test]
fn empty_lists_do_not_pass() {
    Story::new("KubeadmControlPlane", false, 0, 0).assert_fails(Check::ControlPlane, "expected 1 Machine, saw 0");
    Story::kubeadm().remove("Pod", "coredns-a").wait(10.0).assert_fails(Check::CoreDns, "expected 1 ready pod, saw 0");
    let mut story = Story::sampled("KubeadmControlPlane");
    story
        .note(json!({"step": "create"}))
        .note(json!({"expect": {"group": {"workers": "other"}, "generation": 0, "replaces": []}}));
    story.assert_fails(Check::Workers, "MachineDeployment other: expected it to exist");
}

#[test]
fn a_deletion_is_not_done_while_anything_of_the_cluster_is_left() {
    let mut story = Story::new("KubeadmControlPlane", true, 1, 0);
    story.add(
        "Secret",
        "c-ca",
        json!({"metadata": {"ownerReferences": [{"kind": "KubeadmControlPlane", "name": "cp"}]}}),
    );
    story.add("Secret", "credentials", json!({})).start_deleting("Cluster", "c");
    story.remove("MachineDeployment", "md").remove("KubeadmControlPlane", "cp").remove("Cluster", "c");
    story.assert_fails(Check::Deletion, "Machine s1: expected it to be gone");
    story.remove("Machine", "s1").assert_fails(Check::Deletion, "Secret c-ca: expected it to be gone");
    story.remove("Secret", "c-ca").assert_passes();
}
