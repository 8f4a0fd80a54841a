//! However a run ends: evidence, then teardown, then reports.

use std::{process::Command, time::Duration};

use capi_harness::suite::{Context, Suite};
use pretty_assertions::assert_eq;

use crate::{
    command::{isolated, ran},
    lab::{CLUSTERS, CONFIG, Lab, eventually},
    runs::{signal, started},
    support::{assert_contains, files_in},
};

fn has_evidence(lab: &Lab, kind: &str) -> bool {
    let files = files_in(&lab.path().join("_artifacts/clusters/bootstrap/resources"));
    files.iter().any(|path| path.parent().unwrap().ends_with(kind))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn each_signal_at_each_stage_leaves_the_reports_and_no_cluster() {
    let lab = Lab::start(&[]).await;
    for name in ["-INT", "-TERM"] {
        for (scenario, stage) in
            [("quick-start", "create "), ("lifecycle", "upgrade the control"), ("quick-start", "delete ")]
        {
            let mut run = started(&mut lab.run(scenario), lab.path(), stage);
            signal(&run, name);
            assert_eq!(run.0.wait().unwrap().code(), Some(130), "{name} at {stage}");
            let report = lab.report();
            assert_eq!((&report["outcome"], &report["finished"]), (&"interrupted".into(), &true.into()));
            let steps = report["scenarios"][0]["steps"].as_array().unwrap();
            let cut_short = steps.iter().find(|step| step["error"] == "it did not finish").unwrap();
            assert!(cut_short["name"].as_str().unwrap().starts_with(stage), "{report:#}");
            assert_eq!(lab.census().await, [0; 4], "{name} at {stage}");
            assert!(scenario != "lifecycle" || has_evidence(&lab, "Machine"));
            assert_eq!([files_in(&lab.path().join("tmp")).len(), files_in(&lab.path().join("state")).len()], [0, 0]);
            std::fs::remove_dir_all(lab.path().join("_artifacts")).unwrap();
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_hook_that_hangs_holds_up_neither_the_delete_nor_a_second_signal() {
    let lab = Lab::start(&[("config.yaml", &format!("{CONFIG}  hooks: {{beforeDelete: exec sleep 600}}\n"))]).await;
    for is_patient in [true, false] {
        let mut run = started(&mut lab.run("lifecycle"), lab.path(), "scale the control plane");
        signal(&run, "-TERM");
        let is_gone = async || lab.list(CLUSTERS).await.is_empty();
        if is_patient {
            eventually("the Cluster is gone", is_gone).await;
            // Were it killed now, the reports would say why.
            assert_eq!((run.0.try_wait().unwrap(), &lab.report()["outcome"]), (None, &"interrupted".into()));
        }
        signal(&run, "-INT");
        assert_eq!(run.0.wait().unwrap().code(), Some(130));
        assert_contains(lab.report().to_string(), "a second signal ended the wait");
        eventually("the Cluster is gone", is_gone).await;
        ran(&mut lab.command(&["clean"])).assert(0, "removing Secret cloud");
        assert_eq!(lab.census().await, [0; 4]);
    }
}

/// This test runs itself again, as a provider's `cargo test` with these scenarios.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_panic_a_deadline_and_a_skip_each_end_in_teardown() {
    const NAME: &str = "exits::a_panic_a_deadline_and_a_skip_each_end_in_teardown";
    if std::env::var_os("E2E_CONF_FILE").is_some() && std::env::var_os("IS_SUITE").is_some() {
        let scenario = |ending: &'static str| {
            move |t: Context| async move {
                t.cluster().create().await?;
                match ending {
                    "panics" => panic!("cannot log in with {}", t.variable("CLOUD_PASSWORD").unwrap()),
                    "hangs" => tokio::time::sleep(Duration::MAX).await,
                    _ => Err(capi_harness::Error::Skipped("no pools here".into()))?,
                }
                Ok(())
            }
        };
        let add = |suite: Suite, ending| suite.scenario(&format!("{NAME}/{ending}"), scenario(ending));
        let suite = ["panics", "hangs", "skips"].into_iter().fold(Suite::new(), add);
        let code = std::thread::spawn(|| suite.main()).join().unwrap();
        std::process::exit((0..=255).find(|number| code == (*number).into()).unwrap().into());
    }
    let lab = Lab::start(&[]).await;
    let mut command =
        isolated(&std::env::current_exe().unwrap(), lab.path(), &[NAME, "--include-ignored", "--nocapture"]);
    command.envs([("IS_SUITE", "1"), ("E2E_CONF_FILE", "config.yaml"), ("CAPI_HARNESS_KUBECONFIG", "kubeconfig")]);
    let result = ran(command.envs([("CAPI_HARNESS_TIMEOUT", "40s"), ("CLOUD_PASSWORD", "tulip-42")]));
    result.assert(1, "ignored (no pools here)");
    let (report, text) = (lab.report(), lab.report().to_string());
    let outcomes: Vec<_> = report["scenarios"].as_array().unwrap().iter().map(|one| &one["outcome"]).collect();
    assert_eq!(outcomes, ["failed", "failed", "skipped"]);
    assert_contains(&text, "cannot log in with [redacted]");
    assert_contains(&text, "it did not finish in 40s");
    assert!(!result.text.contains("tulip-42") && has_evidence(&lab, "Machine"));
    assert_eq!(lab.census().await, [0; 4]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "live"]
async fn a_full_disk_or_a_lost_folder_is_named_and_the_cluster_still_goes() {
    let lab =
        Lab::start(&[("lost.yaml", &format!("{CONFIG}  hooks: {{apiAnswers: mv lost away && touch lost}}\n"))]).await;
    // No file may pass 32 KiB, so writes fail in mid-run as they do on a full disk.
    let (run, mut limited) = (lab.run("quick-start"), Command::new("sh"));
    limited.args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$@\"", "sh"]).arg(run.get_program()).args(run.get_args());
    limited.current_dir(lab.path()).env_clear().envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let result = ran(&mut limited);
    result.assert(3, "trace.jsonl: File too large");
    assert_eq!(lab.census().await, [0; 4]);

    let arguments = ["run", "quick-start", "--exact", "--config", "lost.yaml", "--kubeconfig", "kubeconfig"];
    ran(lab.command(&arguments).env("ARTIFACTS", "lost")).assert(3, "cannot write to the artifacts folder lost: ");
    assert_eq!(lab.census().await, [0; 4]);
}
