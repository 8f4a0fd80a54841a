//! Holds the harness against what others wrote: their definitions, configs, templates and recordings.
//!
//! These files are in a folder `shared` beside the project. Without it the tests show as ignored, and
//! `--include-ignored` makes them fail.

mod clusterctl;
#[path = "../support/command.rs"]
mod command;
mod configs;
mod definitions;
mod patches;
mod recordings;
#[path = "../support/mod.rs"]
mod support;

use std::{path::PathBuf, process::ExitCode};

use libtest_mimic::{Arguments, Trial};

fn shared(path: &str) -> PathBuf {
    support::in_project("../shared").join(path)
}

fn main() -> ExitCode {
    macro_rules! trials {
        ($($test:path),* $(,)?) => {
            vec![$(Trial::test(stringify!($test).replace(' ', ""), || {
                $test();
                Ok(())
            })),*]
        };
    }
    let trials = trials![
        clusterctl::each_substitution_agrees,
        clusterctl::each_template_renders_to_the_same_objects,
        configs::each_loads_and_lacks_only_what_is_absent_here,
        definitions::each_modelled_field_exists_with_its_type,
        patches::each_kind_accepts_ours_under_strict_validation,
        patches::our_ready_templates_are_accepted,
        recordings::healthy_ones_pass_with_the_four_waivers_and_need_each,
        recordings::the_stalled_one_fails_and_names_what_blocks_it,
        recordings::delays_and_repeated_lists_change_no_verdict,
    ];
    let is_absent = !shared("upstream").is_dir();
    libtest_mimic::run(
        &Arguments::from_args(),
        trials.into_iter().map(|trial| trial.with_ignored_flag(is_absent)).collect(),
    )
    .exit_code()
}
