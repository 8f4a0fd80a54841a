//! Drives a cluster's whole lifecycle with nothing but a `kube::Client`, against providers that already run.
//!
//! ```text
//! cargo run --example cluster_lifecycle -- KUBECONFIG TEMPLATE [--skip-check NAME]...
//! ```

use std::{path::PathBuf, time::Instant};

use capi_harness::{Check, Harness, model::Event};
use clap::Parser;
use kube::config::{KubeConfigOptions, Kubeconfig};

#[derive(Parser)]
struct Arguments {
    /// The management cluster
    kubeconfig: PathBuf,
    /// A clusterctl template
    template: PathBuf,
    #[arg(long, default_value = "default")]
    namespace: String,
    #[arg(long, default_value = "v1.33.4")]
    from: String,
    #[arg(long, default_value = "v1.34.3")]
    to: String,
    /// Upstream's in-memory machines cannot show node-version, kube-proxy, coredns or etcd
    #[arg(long, value_delimiter = ',')]
    skip_check: Vec<Check>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let kubeconfig = Kubeconfig::read_from(&arguments.kubeconfig)?;
    let client = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?.try_into()?;
    let harness = Harness::new(client).namespace(&arguments.namespace).on_event(|event| match event {
        Event::StepFinished { name, took, error: None } => println!("{:6.1} s  {name}", took.as_secs_f64()),
        Event::Quiet(diagnosis) => println!("nothing is moving:\n  {}", diagnosis.join("\n  ")),
        _ => {}
    });
    let harness = arguments.skip_check.iter().cloned().fold(harness, Harness::skip_check);

    let started = Instant::now();
    let outcome = tokio::select! {
        outcome = lifecycle(&harness, &arguments) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    // Whatever happened, nothing may be left behind.
    let torn_down = harness.teardown().await;
    outcome?;
    torn_down?;
    println!("{:6.1} s  in all", started.elapsed().as_secs_f64());
    Ok(())
}

async fn lifecycle(harness: &Harness, arguments: &Arguments) -> anyhow::Result<()> {
    let template = harness.cluster().template_file(&arguments.template);
    let cluster = template.version(&arguments.from).control_plane(1).workers(2).create().await?;
    let plane = cluster.control_plane();
    plane.scale(3).await?;
    plane.upgrade(&arguments.to).await?;
    cluster.workers().upgrade(&arguments.to).await?;
    plane.scale(1).await?;
    cluster.delete().await?;
    for result in cluster.finish().await?.checks {
        println!("          {}: {}", result.check, result.status);
    }
    Ok(())
}
