//! The scenarios of `hack/real-nodes.sh` that need no Cluster API controller.

mod described;
mod k3s;
mod kubeadm;
mod probes;

use anyhow::ensure;
use capi_harness::suite::{Context, Result, Suite};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::ListParams};

/// The pod is ready only if its image was loaded, and it sees Docker's socket and its certificate.
async fn installed(t: Context) -> Result<()> {
    let pods = Api::<Pod>::namespaced(t.client().clone(), "demo-system").list(&ListParams::default()).await?;
    let statuses = pods.into_iter().filter_map(|pod| pod.status?.container_statuses).flatten();
    ensure!(statuses.filter(|container| container.ready).count() == 1, "the provider's pod is not ready");
    Ok(())
}

fn main() -> std::process::ExitCode {
    let suite = Suite::new().scenario("installed", installed).scenario("kubeadm-checks", kubeadm::checks);
    suite.scenario("probes", probes::both_ways).scenario("k3s-checks", k3s::checks).main()
}
