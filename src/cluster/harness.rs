//! The entry point: a management cluster, a namespace in it, and how to judge what happens there.

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use kube::Client;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Cluster, ClusterBuilder, HookContext, Hooks, Infrastructure, created::Created};
use crate::{
    checks::Custom,
    config::{Deadlines, Templates, Variables},
    model::{Check, Event, Events, Hook, Limits, Mismatch, Redactor, Snapshot},
    observe::{Feeds, Kinds},
};

/// k3s's own sandbox image, which its nodes already have.
const TUNNEL_IMAGE: &str = "rancher/mirrored-pause:3.6";

/// A provider's controller that panicked or keeps crashing.
#[derive(Clone, Debug, PartialEq)]
pub struct Crash {
    pub controller: String,
    pub log: Vec<String>,
    /// The log line of a panic in one reconcile, which names its object. Without one, every cluster suffers.
    pub reconciling: Option<String>,
}

pub type Crashes = watch::Receiver<Vec<Crash>>;

/// Creates and finds clusters in one namespace of a management cluster.
///
/// Settings apply to the clusters that are created or discovered afterwards. Clones share the record of
/// what was created, so [`teardown`](Self::teardown) on any of them removes it all.
///
/// ```no_run
/// # async fn test(client: kube::Client) -> capi_harness::Result<()> {
/// let harness = capi_harness::Harness::new(client).namespace("e2e");
/// let cluster = harness.cluster().template_file("cluster-template.yaml").version("v1.33.4").workers(2).create().await?;
/// cluster.control_plane().scale(3).await?;
/// cluster.control_plane().upgrade("v1.34.2").await?;
/// cluster.workers().upgrade("v1.34.2").await?;
/// cluster.delete().await
/// # }
/// ```
#[derive(Clone)]
pub struct Harness {
    pub(super) client: Client,
    pub(crate) kinds: Arc<Kinds>,
    pub(super) feeds: Arc<Feeds>,
    pub(crate) namespace: String,
    pub(crate) deadlines: Deadlines,
    pub(crate) limits: Limits,
    pub(crate) waived: BTreeSet<Check>,
    pub(crate) customs: Vec<Custom>,
    pub(crate) hooks: Hooks,
    pub(crate) infrastructure: Option<Arc<dyn Infrastructure>>,
    pub(crate) events: Events,
    pub(crate) variables: Variables,
    pub(crate) templates: Templates,
    pub(crate) flavor: String,
    pub(crate) name_prefix: String,
    pub(crate) tunnel_image: String,
    pub(crate) artifacts: Option<PathBuf>,
    pub(crate) redactor: Redactor,
    pub(crate) crashes: Option<Crashes>,
    pub(crate) run: String,
    /// Whether [`Cluster::delete`] leaves the cluster, as `--keep` asks.
    pub(crate) keeps: bool,
    pub(super) created: Arc<Mutex<Vec<Created>>>,
    pub(crate) clusters: Option<Arc<Mutex<Vec<Cluster>>>>,
}

impl Harness {
    /// Works in the client's default namespace, with the environment as template variables.
    pub fn new(client: Client) -> Self {
        Self {
            kinds: Arc::new(Kinds::new(client.clone())),
            feeds: Arc::default(),
            namespace: client.default_namespace().to_owned(),
            client,
            deadlines: Deadlines::default(),
            limits: Limits::default(),
            waived: BTreeSet::new(),
            customs: Vec::new(),
            hooks: Hooks::default(),
            infrastructure: None,
            events: Arc::new(|_| {}),
            variables: Variables::from_environment(),
            templates: Templates::default(),
            flavor: String::new(),
            name_prefix: "e2e".to_owned(),
            tunnel_image: TUNNEL_IMAGE.to_owned(),
            artifacts: None,
            redactor: Redactor::default(),
            crashes: None,
            run: random_suffix(),
            keeps: false,
            created: Arc::default(),
            clusters: None,
        }
    }

    /// Works in this namespace, which must exist.
    #[must_use]
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    /// Sets how long operations may take.
    #[must_use]
    pub fn deadlines(self, deadlines: Deadlines) -> Self {
        Self { deadlines, ..self }
    }

    /// Sets the invariants' grace periods and budgets.
    #[must_use]
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Waives a check. Every judgement lists it as waived.
    #[must_use]
    pub fn skip_check(mut self, check: Check) -> Self {
        self.waived.insert(check);
        self
    }

    /// Adds an invariant, the check `custom/NAME`, which is evaluated on every event until the Cluster is deleted.
    ///
    /// It is violated once it has failed for `grace`, and a fresh read agrees. Give it a few seconds if it
    /// compares objects of different kinds, and zero to catch the briefest state of one kind.
    ///
    /// ```
    /// # fn add(harness: capi_harness::Harness) -> capi_harness::Harness {
    /// use capi_harness::model::Mismatch;
    ///
    /// harness.invariant("zoned", std::time::Duration::ZERO, |snapshot| {
    ///     match snapshot.servers().find(|machine| machine.failure_domain.is_none()) {
    ///         Some(machine) => Err(Mismatch::new(&machine.head.id, "a failure domain", "none")),
    ///         None => Ok(()),
    ///     }
    /// })
    /// # }
    /// ```
    #[must_use]
    pub fn invariant(
        mut self,
        name: &str,
        grace: Duration,
        holds: impl Fn(&Snapshot) -> Result<(), Mismatch> + Send + Sync + 'static,
    ) -> Self {
        self.customs.push(Custom::new(name, grace, holds));
        self
    }

    /// Runs a closure at this moment of each cluster that this harness creates.
    #[must_use]
    pub fn hook<F>(mut self, hook: Hook, run: impl Fn(HookContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        self.hooks.add(hook, run);
        self
    }

    /// Reaches Machines' hosts through this.
    #[must_use]
    pub fn infrastructure(self, infrastructure: impl Infrastructure) -> Self {
        Self { infrastructure: Some(Arc::new(infrastructure)), ..self }
    }

    /// Receives progress. It must return quickly, and must not call back into the harness.
    #[must_use]
    pub fn on_event(self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { events: Arc::new(listener), ..self }
    }

    /// Writes each cluster's trace to `clusters/NAME/trace.jsonl` in this folder.
    #[must_use]
    pub fn artifacts(self, folder: impl Into<PathBuf>) -> Self {
        Self { artifacts: Some(folder.into()), ..self }
    }

    /// Sets the image of the idle pods through which etcd is reached on k3s, for nodes that lack the usual one.
    #[must_use]
    pub fn tunnel_image(self, image: impl Into<String>) -> Self {
        Self { tunnel_image: image.into(), ..self }
    }

    /// Describes a cluster to create from a template.
    pub fn cluster(&self) -> ClusterBuilder {
        ClusterBuilder::new(self.clone())
    }

    /// The management cluster's client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The namespace that it works in.
    pub fn namespace_name(&self) -> &str {
        &self.namespace
    }

    /// The value of a template variable.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name)
    }

    pub(crate) fn remark(&self, remark: String) {
        (self.events)(&Event::Remark(remark));
    }
}

/// Six characters that suit a name, and spell no word.
pub fn random_suffix() -> String {
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    (0..6).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())])).collect()
}
