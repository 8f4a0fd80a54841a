//! A failure says what blocks, likeliest cause first.

use pretty_assertions::assert_eq;
use serde_json::json;

use crate::{
    story::{NEW, Story},
    support::assert_contains,
};

fn draining() -> Story {
    let mut story = Story::kubeadm();
    story.edit("Machine", "w1", |machine| machine["metadata"]["finalizers"] = json!(["machine.cluster.x-k8s.io"]));
    story.start_deleting("Machine", "w1").cordon("w1").wait(10.0);
    story
}

#[test]
fn the_chain_leads_from_the_cluster_to_the_pod_that_a_budget_protects() {
    let mut story = draining();
    story.pod("db", "w1", "db", "db:1");
    story.add(
        "PodDisruptionBudget",
        "db",
        json!({"spec": {"selector": {"matchLabels": {"component": "db"}}}, "status": {"disruptionsAllowed": 0}}),
    );
    story.add("Event", "e", json!({"type": "Warning", "reason": "FailedDrainNode", "message": "cannot evict", "involvedObject": {"kind": "Machine", "name": "w1"}}));
    let expected = [
        "the drain of Machine w1 is held by Pod kube-system/db: PodDisruptionBudget kube-system/db allows no disruption",
        "workers: Machine w1: expected it to be gone, saw it still deleting",
        "Cluster c",
        "  MachineDeployment md (2 Machines, 2 wanted, 2 ready by its status)",
        "    Machine w1 (Running)",
        "      - warning FailedDrainNode: cannot evict",
        "      Pod kube-system/db (ready)",
    ];
    assert_eq!(story.judge().diagnosis, expected);
}

#[test]
fn a_hook_comes_before_a_finalizer() {
    let mut story = draining();
    assert_eq!(story.judge().diagnosis[0], "Machine w1 is held by its finalizer machine.cluster.x-k8s.io");
    story.edit("Machine", "w1", |machine| {
        machine["metadata"]["annotations"] = json!({"pre-drain.delete.hook.machine.cluster.x-k8s.io/backup": ""})
    });
    assert_eq!(
        story.judge().diagnosis[0],
        "Machine w1 is held by the hook pre-drain.delete.hook.machine.cluster.x-k8s.io/backup"
    );
}

#[test]
fn the_infrastructures_own_complaint_is_the_cause_and_the_length_is_bounded() {
    let complaints: Vec<_> =
        (0..40).map(|n| json!({"type": format!("Step{n}"), "status": "False", "message": "quota\nexceeded"})).collect();
    let mut story = Story::kubeadm();
    story.create("w3", "v1.33.4").add("TestMachine", "w3", json!({"status": {"conditions": complaints}}));
    story.edit("Machine", "w3", |machine| {
        machine["spec"]["infrastructureRef"] = json!({"kind": "TestMachine", "name": "w3"})
    });
    for (kind, name) in [("Cluster", "c"), ("MachineDeployment", "md"), ("Machine", "w3")] {
        story.edit(kind, name, |object| object["status"]["conditions"] = json!(complaints));
    }
    let diagnosis = story.judge().diagnosis;
    assert_eq!(diagnosis[0], "TestMachine w3 reports: Step0 is False: quota exceeded");
    assert!(diagnosis.len() <= 20 && diagnosis.iter().all(|line| !line.contains('\n')), "{diagnosis:#?}");
}

#[test]
fn both_k3s_1_34_traps_are_named() {
    for kind in ["K3sControlPlane", "KThreesControlPlane"] {
        let mut story = Story::sampled(kind);
        story
            .note(json!({"step": "upgrade"}))
            .upgrade_servers()
            .plane(|plane| plane["status"]["readyReplicas"] = 0.into());
        let diagnosis = story.judge().diagnosis;
        assert_contains(&diagnosis[0], "node-role.kubernetes.io/master, which k3s 1.34 dropped");
        assert_contains(
            diagnosis.join("\n"),
            "k3s 1.34 wants etcd 3.5.26 first, or removed members may reappear; this cluster ran 3.5.21",
        );
    }
}

#[test]
fn no_trap_is_named_on_kubeadm() {
    let mut story = Story::sampled("KubeadmControlPlane");
    story.plane(|plane| plane["spec"]["version"] = NEW.into()).create("s4", NEW);
    let diagnosis = story.judge().diagnosis.join("\n");
    assert!(diagnosis.contains("Machine s4") && !diagnosis.contains("trap"), "{diagnosis}");
}

#[test]
fn a_paused_cluster_is_named() {
    let mut story = Story::kubeadm();
    story
        .edit("Cluster", "c", |cluster| cluster["spec"]["paused"] = true.into())
        .plane(|plane| plane["spec"]["replicas"] = 5.into());
    assert_eq!(story.judge().diagnosis[0], "Cluster c is paused, so its controller does nothing");
}

#[test]
fn a_machine_set_that_says_why_it_is_blocked_is_the_cause() {
    let mut story = Story::kubeadm();
    let blocked =
        json!({"type": "ScalingUp", "status": "True", "message": "Scaling up is blocked by a preflight check"});
    let metadata = json!({"ownerReferences": [{"kind": "MachineDeployment", "name": "md"}]});
    story.workers(|workers| workers["spec"]["replicas"] = 3.into());
    story.add("MachineSet", "md-1", json!({"metadata": metadata, "status": {"conditions": [blocked]}}));
    assert_eq!(
        story.judge().diagnosis[0],
        "MachineSet md-1 reports: ScalingUp is True: Scaling up is blocked by a preflight check"
    );
}
