//! The commands, on usual inputs and on ten times as much.

use std::{
    io::Write,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::measure::{in_project, peak_memory, percentile, row};

/// The time, and the peak memory as last seen while it ran.
fn timed(folder: &Path, arguments: &[&str]) -> Result<(Duration, f64)> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_capi-harness"));
    let variables = [
        ("CLUSTER_NAME", "a"),
        ("KUBERNETES_VERSION", "v1.31.4"),
        ("CONTROL_PLANE_MACHINE_COUNT", "1"),
        ("WORKER_MACHINE_COUNT", "1"),
    ];
    command.args(arguments).current_dir(folder).envs(variables).stdout(Stdio::null()).stderr(Stdio::null());
    let (began, mut child, mut memory) = (Instant::now(), command.spawn()?, 0.0);
    loop {
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "{arguments:?} failed");
            return Ok((began.elapsed(), memory));
        }
        memory = peak_memory(&child.id().to_string()).unwrap_or(memory);
        std::thread::sleep(began.elapsed() / 100);
    }
}

/// The median of five runs.
fn median(folder: &Path, arguments: &[&str]) -> Result<(Duration, f64)> {
    let (mut times, memories): (Vec<_>, Vec<_>) = (0..5).map(|_| timed(folder, arguments)).collect::<Result<_>>()?;
    Ok((percentile(&mut times, 50), memories.into_iter().fold(0.0, f64::max)))
}

pub fn run() -> Result<()> {
    let work = tempfile::tempdir()?;
    let folder = work.path();
    row("`run lifecycle --sandbox`", format!("{:.1?}", timed(folder, &["run", "lifecycle", "--sandbox"])?.0));

    let recording = std::fs::File::open(in_project("tests/fixtures/healthy/real-nodes.jsonl.gz"))?;
    let recording = std::io::read_to_string(flate2::read::GzDecoder::new(recording))?;
    let template = std::fs::read_to_string(in_project("templates/sandbox/cluster-template-k3s.yaml"))?;
    for times in [1, 10] {
        // Each object's line is repeated, as a chatty controller's would be.
        let mut trace = std::io::BufWriter::new(std::fs::File::create(folder.join("trace.jsonl"))?);
        for line in recording.split_inclusive('\n') {
            trace.write_all(line.repeat(if line.contains("\"MODIFIED\"") { 10 * times } else { 1 }).as_bytes())?;
        }
        let megabytes = trace.into_inner()?.metadata()?.len() as f64 / 1e6;
        let (time, memory) = median(folder, &["replay", "trace.jsonl"])?;
        row(
            &format!("`replay` of {megabytes:.0} MB"),
            format!("{time:.0?}, {:.0} MB/s, {memory:.1} MB", megabytes / time.as_secs_f64()),
        );

        std::fs::write(folder.join("cluster-template.yaml"), vec![&*template; times].join("---\n"))?;
        let provider = |n: usize| {
            format!(
                "- {{name: p{n}, type: CoreProvider, versions: [{{name: v1.0.0, type: url, value: cluster-template.yaml}}]}}\n"
            )
        };
        let flavors: Vec<_> = (0..3 * times).map(|n| format!("f{n}")).collect();
        for flavor in &flavors {
            std::fs::write(folder.join(format!("cluster-template-{flavor}.yaml")), &template)?;
        }
        let providers: String = (0..4 * times).map(provider).collect();
        std::fs::write(
            folder.join("config.yaml"),
            format!("providers:\n{providers}capiHarness: {{templates: ., matrix: {{flavors: {flavors:?}}}}}\n"),
        )?;

        let report = std::fs::read_to_string(folder.join("_artifacts/report.json"))?;
        let runs: Vec<_> = (0..10 * times).map(|n| format!("runs/{n}")).collect();
        for run in &runs {
            std::fs::create_dir_all(folder.join(run))?;
            std::fs::write(
                folder.join(run).join("report.json"),
                report.replace("\"lifecycle\"", &format!("\"lifecycle/{run}\"")),
            )?;
        }
        for (name, arguments) in [
            (format!("`render` of {} objects", 6 * times), &["render", "cluster-template.yaml"][..]),
            (
                format!("`check` of {} providers and {} flavors", 4 * times, flavors.len()),
                &["check", "--config", "config.yaml"],
            ),
            (
                format!("`--list` of a matrix of {} flavors", flavors.len()),
                &["run", "--list", "--config", "config.yaml"],
            ),
            (format!("`report` of {} runs", runs.len()), &["report", "runs"]),
        ] {
            row(&name, format!("{:.1?}", median(folder, arguments)?.0));
        }
    }
    Ok(())
}
