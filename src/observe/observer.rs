//! Starts every watch and sampler that one cluster needs, as its objects reveal them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{Event, Namespace, Node, Pod, Secret},
    policy::v1::PodDisruptionBudget,
};
use kube::{Client, api::ApiResource};
use tokio::{sync::SetOnce, task::JoinSet, time::sleep};

use super::{
    Kinds, KindsError, Recorder, etcd,
    recorder::TICK,
    samples,
    watch::{Feeds, Part, Selection, Watch},
    workload::{self, Access},
};
use crate::model::{Check, DrainRule, Note, ObjectId, Reference, Side, Snapshot, Source, with_causes};

/// From a host that cannot be reached to a `host:port` that leads to the same API.
pub type OtherEndpoint = Arc<dyn Fn(String) -> BoxFuture<'static, Option<String>> + Send + Sync>;

/// The cluster to observe.
#[derive(Clone)]
pub struct Target {
    pub client: Client,
    pub kinds: Arc<Kinds>,
    pub feeds: Arc<Feeds>,
    pub namespace: String,
    pub name: String,
    /// The API version in which to read Cluster API's own kinds.
    pub api_version: String,
    /// The image of the pods through which etcd is reached on k3s. `None` forbids creating any.
    pub tunnel_image: Option<String>,
    pub other_endpoint: Option<OtherEndpoint>,
}

/// Observes until it is dropped.
pub struct Observer {
    pub recorder: Arc<Recorder>,
    pub target: Target,
    access: Arc<SetOnce<Access>>,
    _tasks: JoinSet<()>,
    _enrolled: Arc<()>,
}

impl Observer {
    pub fn start(target: Target, recorder: Recorder) -> Self {
        let (recorder, access, mut tasks) = (Arc::new(recorder), Arc::<SetOnce<Access>>::default(), JoinSet::new());
        let (warnings, _enrolled) = (target.select(Part::Warnings), target.feeds.enroll());
        let feeds = target.feeds.is_crowded().then(|| target.feeds.clone());
        for (resource, essential, selection) in [
            (target.core("Cluster"), true, target.named(&target.name)),
            (target.core("MachineDeployment"), true, target.labelled()),
            (target.core("Machine"), true, target.labelled()),
            (target.core("MachineSet"), false, target.labelled()),
            (ApiResource::erase::<Event>(&()), false, warnings),
            (ApiResource::erase::<Secret>(&()), false, Selection { metadata_only: true, ..target.labelled() }),
        ] {
            let source = Source { side: Side::Management, kind: resource.kind.clone(), essential };
            tasks
                .spawn(Watch::new(&recorder, &target.client, source, &resource, selection).fed_by(feeds.clone()).run());
        }
        let rules = Reference {
            api_version: Some(target.api_version.clone()),
            kind: DrainRule::KIND.into(),
            ..Reference::default()
        };
        tasks.spawn(watch_kind(
            target.clone(),
            recorder.clone(),
            feeds.clone(),
            rules,
            false,
            target.select(Part::All),
        ));
        tasks.spawn(follow_references(target.clone(), recorder.clone(), feeds));
        tasks.spawn(observe_workload(target.clone(), recorder.clone(), access.clone()));
        let clock = recorder.clone();
        tasks.spawn(async move {
            loop {
                sleep(TICK).await;
                clock.tick();
            }
        });
        Self { recorder, target, access, _tasks: tasks, _enrolled }
    }

    /// The workload cluster's client and kubeconfig, once its Secret has been read.
    pub fn workload(&self) -> Option<(Client, &str)> {
        self.access.get().map(|access| (access.client.clone(), access.kubeconfig.as_str()))
    }

    /// Removes what observing added to a workload cluster that stays.
    pub async fn clean_up(&self) -> Result<(), String> {
        let has_tunnels = self.recorder.read(|judge| !judge.is_deleting() && etcd::has_tunnels(judge.snapshot()));
        match self.access.get() {
            Some(access) if has_tunnels && self.target.tunnel_image.is_some() => {
                etcd::remove_tunnels(&access.client).await
            }
            _ => Ok(()),
        }
    }
}

impl Target {
    /// One of Cluster API's own kinds.
    pub fn core(&self, kind: &str) -> ApiResource {
        let (group, version) = self.api_version.split_once('/').unwrap_or_default();
        ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk(group, version, kind))
    }

    fn select(&self, part: Part) -> Selection {
        Selection { namespace: Some(self.namespace.clone()), part, metadata_only: false }
    }

    fn named(&self, name: &str) -> Selection {
        self.select(Part::Named(name.to_owned()))
    }

    fn labelled(&self) -> Selection {
        self.select(Part::OfCluster(self.name.clone()))
    }
}

/// Watches each kind that the Cluster and its Machines refer to.
async fn follow_references(target: Target, recorder: Arc<Recorder>, feeds: Option<Arc<Feeds>>) {
    let (mut watched, mut tasks) = (BTreeSet::new(), JoinSet::new());
    loop {
        let unwatched = |snapshot: &Snapshot| -> Option<(Reference, bool, Selection)> {
            let cluster = snapshot.cluster.as_ref()?;
            let own = [(&cluster.control_plane, true), (&cluster.infrastructure, false)];
            let own = own.into_iter().filter_map(|(reference, essential)| Some((reference.as_ref()?, essential, true)));
            let of_machines =
                snapshot.machines.values().flat_map(|machine| [&machine.infrastructure, &machine.bootstrap]);
            let mut all = own.chain(of_machines.flatten().map(|reference| (reference, false, false)));
            let (reference, essential, by_name) = all.find(|(reference, ..)| !watched.contains(&reference.kind))?;
            Some((
                reference.clone(),
                essential,
                if by_name { target.named(&reference.name) } else { target.labelled() },
            ))
        };
        let (reference, essential, selection) = recorder.until(|judge| unwatched(judge.snapshot())).await;
        watched.insert(reference.kind.clone());
        tasks.spawn(watch_kind(target.clone(), recorder.clone(), feeds.clone(), reference, essential, selection));
    }
}

/// Finds where the kind of a reference is served, and watches it.
async fn watch_kind(
    target: Target,
    recorder: Arc<Recorder>,
    feeds: Option<Arc<Feeds>>,
    reference: Reference,
    essential: bool,
    selection: Selection,
) {
    let source = Source { side: Side::Management, kind: reference.kind.clone(), essential };
    let served = loop {
        match Box::pin(target.kinds.referenced(&reference)).await {
            Ok(served) => break served,
            // A kind that is not installed has no objects.
            Err(KindsError::Unknown { .. }) if !essential => return,
            Err(error) => {
                recorder.note(Note::Blind { source: source.clone(), reason: Some(with_causes(&error)) });
                sleep(Duration::from_secs(5)).await;
            }
        }
    };
    Watch::new(&recorder, &target.client, source, &served.resource, selection).fed_by(feeds).run().await;
}

async fn observe_workload(target: Target, recorder: Arc<Recorder>, slot: Arc<SetOnce<Access>>) {
    let observe = async {
        // Boxed, or the task would keep room for its requests for as long as the cluster lives.
        let access = Box::pin(connect(&target, &recorder)).await;
        // Before the watches, since whoever sees them deliver asks for the client.
        let _ = slot.set(access.clone());
        let mut tasks = JoinSet::new();
        let watch = |recorder: &_, client: &_, resource: ApiResource, essential, namespace: Option<&str>| {
            let source = Source { side: Side::Workload, kind: resource.kind.clone(), essential };
            let selection = Selection { namespace: namespace.map(str::to_owned), ..Selection::default() };
            Watch::new(recorder, client, source, &resource, selection).run()
        };
        for (resource, namespace) in [
            (ApiResource::erase::<Node>(&()), None),
            (ApiResource::erase::<Pod>(&()), None),
            (ApiResource::erase::<DaemonSet>(&()), Some("kube-system")),
            (ApiResource::erase::<Deployment>(&()), Some("kube-system")),
        ] {
            tasks.spawn(watch(&recorder, &access.client, resource, true, namespace));
        }
        // Only drains need these, and each watch costs a connection.
        type IsNeeded = fn(&Snapshot) -> bool;
        let when_needed: [(_, IsNeeded); 2] = [
            (ApiResource::erase::<Namespace>(&()), |now| !now.drain_rules.is_empty()),
            (ApiResource::erase::<PodDisruptionBudget>(&()), |now| {
                now.machines.values().any(|machine| machine.head.deleting)
            }),
        ];
        for (resource, is_needed) in when_needed {
            let (recorder, client) = (recorder.clone(), access.client.clone());
            tasks.spawn(async move {
                recorder.until(|judge| is_needed(judge.snapshot()).then_some(())).await;
                Box::pin(watch(&recorder, &client, resource, false, None)).await;
            });
        }
        let is_waived = |checks: &[Check]| recorder.read(|judge| checks.iter().all(|check| judge.is_waived(check)));
        tasks.spawn(samples::sample_api(recorder.clone(), access.config.clone(), target.feeds.clone()));
        if !is_waived(&[Check::KubeProxy]) {
            tasks.spawn(samples::sample_kube_proxy(recorder.clone(), access.client.clone()));
        }
        if !is_waived(&[Check::Etcd, Check::EtcdMembers, Check::EtcdQuorum]) {
            tasks.spawn(etcd::sample(target.clone(), recorder.clone(), access));
        }
        tasks.join_all().await;
    };
    // The workload API goes with the cluster, which is no gap and no outage.
    tokio::select! {
        () = observe => {}
        () = recorder.until(|judge| judge.is_deleting().then_some(())) => {}
    }
}

async fn connect(target: &Target, recorder: &Recorder) -> Access {
    let secret = ObjectId::new("Secret", format!("{}-kubeconfig", target.name));
    // The Secret may lack the cluster's label, but a NodeRef or an initialized control plane implies it.
    let may_exist = |snapshot: &Snapshot| {
        snapshot.dependents.contains_key(&secret)
            || snapshot.machines.values().any(|machine| machine.node.is_some())
            || snapshot.control_plane().is_some_and(|plane| plane.claims.initialized)
    };
    recorder.until(|judge| may_exist(judge.snapshot()).then_some(())).await;
    loop {
        match workload::access(target).await {
            Ok(access) => return access,
            Err(reason) => {
                let source = Source { side: Side::Workload, kind: "Node".into(), essential: true };
                recorder.note(Note::Blind { source, reason: Some(reason) });
                let exists = |snapshot: &Snapshot| snapshot.dependents.contains_key(&secret);
                samples::rest(
                    recorder,
                    Duration::from_secs(5),
                    &recorder.read(|judge| exists(judge.snapshot())),
                    exists,
                )
                .await;
            }
        }
    }
}
