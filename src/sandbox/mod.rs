//! A simulated provider on real API servers, to try and to test the harness.
//!
//! The management and workload APIs are real etcd, kube-apiserver and kube-controller-manager processes. Cluster
//! API itself, the machines, their kubelets and their etcd are simulated. The harness meets all of it only
//! through the Kubernetes API.
//!
//! ```no_run
//! # async fn test() -> anyhow::Result<()> {
//! let sandbox = capi_harness::sandbox::Sandbox::start(None).await?;
//! let cluster = sandbox.harness().cluster().flavor("kubeadm").version("v1.33.4").workers(1).create().await?;
//! cluster.delete().await?;
//! sandbox.stop().await;
//! # Ok(()) }
//! ```

mod endpoint;
mod fault;
mod hosts;
mod provider;
mod switches;

use std::{collections::BTreeMap, path::Path, time::Duration};

use async_trait::async_trait;
pub use fault::Fault;
use kube::Client;
use serde_json::Value;
pub(crate) use switches::Switches;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    Config, Harness,
    config::{ScenarioSettings, TextSource},
    management::{
        ApiServer, Binaries, Followed, Management, Setup, SetupError, Started,
        install::{Installer, schemaless_definition},
    },
};

struct Flavor {
    name: &'static str,
    template: &'static str,
    variables: &'static [(&'static str, &'static str)],
}

impl Flavor {
    fn variables(&self) -> BTreeMap<String, String> {
        self.variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
    }
}

const FLAVORS: [Flavor; 2] = [
    Flavor {
        name: "k3s",
        template: include_str!("../../templates/sandbox/cluster-template-k3s.yaml"),
        variables: &[
            ("KUBERNETES_VERSION", "v1.31.4"),
            ("KUBERNETES_VERSION_UPGRADE_TO", "v1.32.4"),
            ("KUBERNETES_VERSION_DOWNGRADE_TO", "v1.31.0"),
        ],
    },
    Flavor {
        name: "kubeadm",
        template: include_str!("../../templates/sandbox/cluster-template-kubeadm.yaml"),
        variables: &[
            ("KUBERNETES_VERSION", "v1.33.4"),
            ("KUBERNETES_VERSION_UPGRADE_TO", "v1.34.3"),
            ("KUBERNETES_VERSION_DOWNGRADE_TO", "v1.33.0"),
            ("COREDNS_VERSION_UPGRADE_TO", "v1.12.1"),
            ("ETCD_VERSION_UPGRADE_TO", "3.6.5-0"),
        ],
    },
];

/// What a config file would say of the sandbox. Its machines are quick, so its limits are short.
pub(crate) fn config(flavor: Option<&str>, fault: Option<Fault>) -> Result<Config, String> {
    let needed = fault.and_then(Fault::flavor);
    if let (Some(fault), Some(needed), Some(_)) = (fault, needed, flavor.filter(|flavor| Some(*flavor) != needed)) {
        return Err(format!("only the flavor {needed} can show the fault {fault}"));
    }
    let name = flavor.or(needed).unwrap_or(FLAVORS[0].name);
    let chosen = FLAVORS.iter().find(|flavor| flavor.name == name);
    let chosen = chosen.ok_or_else(|| format!("the sandbox has no flavor {name:?}; it has k3s and kubeadm"))?;
    let mut config = Config::default();
    config.variables = chosen.variables();
    // Only kubeadm has fields for the add-ons' versions.
    for scenario in ["upgrade-etcd", "upgrade-coredns"].into_iter().filter(|_| flavor.is_none()) {
        let settings = ScenarioSettings {
            flavor: Some(FLAVORS[1].name.to_owned()),
            variables: FLAVORS[1].variables(),
            ..Default::default()
        };
        config.settings.scenarios.insert(scenario.to_owned(), settings);
    }
    let files = FLAVORS
        .iter()
        .map(|flavor| (format!("cluster-template-{}.yaml", flavor.name), TextSource::Embedded(flavor.template)));
    config.templates.files = files.collect();
    let waits = ["control-plane", "worker-nodes", "machine-upgrade", "delete-cluster"];
    config.intervals = waits.iter().map(|wait| (format!("default/wait-{wait}"), Duration::from_secs(180))).collect();
    config.intervals.insert("default/wait-deployment-available".into(), Duration::from_secs(20));
    let settings = &mut config.settings;
    // A fault should show soon. But `fleet` starts three API servers at once, which takes a while on a small machine.
    let is_hasty = fault.is_some_and(|fault| !matches!(fault, Fault::SetSpills | Fault::SetStale | Fault::SetCascades));
    (settings.flavor, settings.stall) =
        (Some(name.to_owned()), Some(Duration::from_secs(if is_hasty { 25 } else { 90 })));
    (settings.limits.grace, settings.limits.api_outage) = (Duration::from_secs(2), Duration::from_secs(2));
    (settings.limits.member_lag, settings.limits.status_lag) = (Duration::from_secs(6), Duration::from_secs(12));
    Ok(config)
}

/// A running sandbox. Its processes end when it is dropped.
pub struct Sandbox {
    provider: AbortOnDropHandle<()>,
    stopping: CancellationToken,
    server: ApiServer,
    fault: Option<Fault>,
}

impl Sandbox {
    /// Starts a sandbox whose provider is healthy, or has this fault. The binaries are downloaded on first use.
    pub async fn start(fault: Option<Fault>) -> Result<Self, SetupError> {
        Self::start_with(Binaries::get(&drop).await?, fault).await
    }

    async fn start_with(binaries: Binaries, fault: Option<Fault>) -> Result<Self, SetupError> {
        let mut server = ApiServer::start_with(&binaries).await?;
        Installer::new(server.client(), Duration::from_secs(60)).create(&definitions()).await?;
        server.start_controllers(&[]).await?;
        let stopping = CancellationToken::new();
        let provider = tokio::spawn(provider::run(server.client().clone(), binaries, fault, stopping.clone()));
        Ok(Self { provider: AbortOnDropHandle::new(provider), stopping, server, fault })
    }

    /// A harness with the sandbox's flavors, `k3s` and `kubeadm`, and its short limits.
    pub fn harness(&self) -> Harness {
        let config = config(None, self.fault).expect("a fault's own flavor exists");
        let mut harness =
            Harness::new(self.client().clone()).deadlines(config.deadlines("")).limits(config.settings.limits);
        harness = harness.infrastructure(Switches(self.client().clone()));
        harness.variables = config.variables("", &harness.variables);
        (harness.templates, harness.flavor) = (config.templates, config.settings.flavor.unwrap_or_default());
        harness
    }

    /// The management cluster's client.
    pub fn client(&self) -> &Client {
        self.server.client()
    }

    /// The file of the management cluster's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        self.server.kubeconfig()
    }

    /// Kills the management cluster's kube-apiserver and starts it again.
    #[doc(hidden)]
    pub async fn restart_api_server(&mut self) -> Result<(), SetupError> {
        self.server.restart().await
    }

    /// Ends every process, and waits until they are gone.
    pub async fn stop(self) {
        self.stopping.cancel();
        let _ = self.provider.await;
        self.server.stop().await;
    }
}

fn definitions() -> Vec<Value> {
    let typed = crate::api::crds().into_iter().map(|definition| {
        let mut definition = serde_json::to_value(definition).expect("a definition is JSON");
        admit_either_version(&mut definition["spec"]["versions"]);
        definition
    });
    let own = ["SandboxCluster", "SandboxMachineTemplate"]
        .map(|kind| schemaless_definition("infrastructure.cluster.x-k8s.io", "v1beta1", kind));
    let in_both_versions = ["MachineHealthCheck", "MachineDrainRule"].map(|kind| {
        let mut definition = schemaless_definition("cluster.x-k8s.io", "v1beta2", kind);
        let versions = &mut definition["spec"]["versions"];
        let mut older = versions[0].clone();
        (older["name"], older["storage"]) = ("v1beta1".into(), false.into());
        *versions = Value::from(vec![versions[0].take(), older]);
        definition
    });
    let others = [
        schemaless_definition("bootstrap.cluster.x-k8s.io", "v1beta2", "KubeadmConfigTemplate"),
        schemaless_definition("addons.cluster.x-k8s.io", "v1beta2", "ClusterResourceSet"),
    ];
    typed.chain(own).chain(in_both_versions).chain(others).collect()
}

/// Nothing converts between versions here, so each version's schema must let the other's form through.
fn admit_either_version(schema: &mut Value) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(admit_either_version),
        Value::Object(fields) => {
            fields.retain(|key, _| key != "required" && key != "failureDomains");
            fields.values_mut().for_each(admit_either_version);
        }
        _ => {}
    }
}

/// The sandbox as a run's management cluster.
pub(crate) struct Site {
    fault: Option<Fault>,
    sandbox: Option<Sandbox>,
}

impl Site {
    pub fn new(fault: Option<Fault>) -> Self {
        Self { fault, sandbox: None }
    }
}

#[async_trait]
impl Management for Site {
    async fn start(&mut self, setup: &Setup) -> Result<Started, SetupError> {
        self.fault.into_iter().for_each(|fault| (setup.remark)(format!("its provider has the fault {fault}")));
        let sandbox = self.sandbox.insert(Sandbox::start_with(Binaries::get(&*setup.remark).await?, self.fault).await?);
        Ok(Started {
            client: sandbox.client().clone(),
            kubeconfig: sandbox.kubeconfig().to_owned(),
            logs: Followed::Not,
        })
    }

    async fn stop(&mut self) -> Result<(), SetupError> {
        if let Some(sandbox) = self.sandbox.take() {
            sandbox.stop().await;
        }
        Ok(())
    }

    async fn keep(&mut self) -> Option<String> {
        None
    }
}
