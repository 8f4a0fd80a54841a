//! Each fault of the sandbox, live.

use pretty_assertions::assert_eq;

use crate::{
    command::{folder_with, harness, ran},
    support::{FAULTS, failed_checks, files_in},
};

fn catches_each(faults: &[(&str, capi_harness::Check, &str)]) {
    for (fault, check, culprit) in faults {
        let folder = folder_with(&[]);
        let result = ran(&mut harness(folder.path(), &["run", "lifecycle", "--sandbox", "--fault", fault]));
        result.assert(1, culprit);
        result.assert(1, &format!("---- lifecycle ----\n{check} "));
        let trace = files_in(folder.path()).into_iter().find(|path| path.ends_with("trace.jsonl")).unwrap();
        assert_eq!(failed_checks(&capi_harness::replay(trace, []).unwrap()), std::slice::from_ref(check), "{fault}");
    }
}

#[test]
#[ignore = "live"]
fn the_first_nine_faults_fail_by_their_own_check() {
    catches_each(&FAULTS[..9]);
}

#[test]
#[ignore = "live"]
fn the_other_nine_faults_fail_by_their_own_check() {
    catches_each(&FAULTS[9..]);
}
