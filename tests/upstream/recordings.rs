//! Recordings of upstream's own controllers.

use capi_harness::{Check, replay};
use pretty_assertions::assert_eq;
use proptest::{prelude::*, sample::select};

use crate::{
    shared,
    support::{FOUR_UPGRADE_CHECKS, delayed, failed_checks, judge, read_trace, relisted, seeded},
};

pub fn healthy_ones_pass_with_the_four_waivers_and_need_each() {
    for path in ["traces/lifecycle-v1beta1.jsonl.gz", "traces/lifecycle-v1beta2.jsonl.gz"].map(shared) {
        assert_eq!(failed_checks(&replay(&path, FOUR_UPGRADE_CHECKS).unwrap()), []);
        assert_eq!(failed_checks(&replay(&path, []).unwrap()), FOUR_UPGRADE_CHECKS);
    }
}

pub fn the_stalled_one_fails_and_names_what_blocks_it() {
    let judgement = replay(shared("traces/stalled-create.jsonl.gz"), FOUR_UPGRADE_CHECKS).unwrap();
    assert_eq!(failed_checks(&judgement), [Check::Infrastructure]);
    assert_eq!(judgement.diagnosis[0], "Cluster a waits for its infrastructure: DevCluster a is not provisioned");
}

pub fn delays_and_repeated_lists_change_no_verdict() {
    let lines = read_trace(&shared("traces/lifecycle-v1beta2.jsonl.gz"));
    let kinds = || select(&["Cluster", "KubeadmControlPlane", "MachineDeployment", "Machine", "Node", "Pod"][..]);
    let property = |(late, seconds, listed, at): (&str, f64, &str, usize)| {
        let lines = relisted(&delayed(&lines, late, seconds), listed, at);
        prop_assert_eq!(failed_checks(&judge(&lines, &FOUR_UPGRADE_CHECKS)), []);
        Ok(())
    };
    seeded(16).run(&(kinds(), 0.0..4.9, kinds(), 0..lines.len()), property).unwrap();
}
