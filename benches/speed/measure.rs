//! Clocks, memory and counted requests. The figures of a process come from Linux's `/proc`.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use kube::{Client, Config, client::ClientBuilder, config::Kubeconfig};

pub fn row(name: &str, figure: impl std::fmt::Display) {
    println!("{name:<64} {figure}");
}

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The peak resident memory of a process, or of `self`, in MB.
pub fn peak_memory(process: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0 / 1e6)
}

/// This process's time on a core so far.
pub fn cpu_time() -> Result<Duration> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(')').next().context("no fields")?.split_whitespace().skip(11).take(2);
    Ok(Duration::from_millis(fields.map(str::parse::<u64>).sum::<Result<u64, _>>()? * 10))
}

pub fn percentile(samples: &mut [Duration], percent: usize) -> Duration {
    samples.sort();
    samples[(samples.len() * percent).div_ceil(100) - 1]
}

pub async fn in_child(arguments: &[&str]) -> Result<()> {
    let status = tokio::process::Command::new(std::env::current_exe()?).args(arguments).status().await?;
    ensure!(status.success(), "{arguments:?} failed");
    Ok(())
}

/// A client, and the method and path of each request that it has sent.
pub fn counted_client(kubeconfig: &str) -> Result<(Client, Arc<Mutex<Vec<String>>>)> {
    let mut config = Config::try_from(Kubeconfig::read_from(kubeconfig)?)?;
    (config.default_retry, config.proxy_url) = (false, None);
    let requests = Arc::<Mutex<Vec<String>>>::default();
    let sent = requests.clone();
    let count = tower::util::MapRequestLayer::new(move |request: http::Request<kube::client::Body>| {
        let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
        let method = if is_watch { "WATCH" } else { request.method().as_str() };
        sent.lock().unwrap().push(format!("{method} {}", request.uri().path()));
        request
    });
    Ok((ClientBuilder::try_from(config)?.with_layer(&count).build(), requests))
}
