//! Starts every watch and sampler that one cluster needs, as its objects reveal them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    core::v1::{Event, Node, Pod, Secret},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    core::PartialObjectMeta,
    runtime::watcher::Config,
};
use tokio::{sync::SetOnce, task::JoinSet, time::sleep};

use super::{
    Kinds, Recorder, etcd,
    recorder::TICK,
    samples,
    watch::Watch,
    workload::{self, Access},
};
use crate::model::{CLUSTER_NAME_LABEL, Check, Note, ObjectId, Reference, Side, Snapshot, Source, with_causes};

/// The cluster to observe.
#[derive(Clone)]
pub struct Target {
    pub client: Client,
    pub kinds: Arc<Kinds>,
    pub namespace: String,
    pub name: String,
    /// The API version in which to read Cluster API's own kinds.
    pub api_version: String,
    /// The image of the pods through which etcd is reached on k3s. `None` forbids creating any.
    pub tunnel_image: Option<String>,
}

/// Observes until it is dropped.
pub struct Observer {
    pub recorder: Arc<Recorder>,
    pub target: Target,
    access: Arc<SetOnce<Access>>,
    _tasks: JoinSet<()>,
}

impl Observer {
    pub fn start(target: Target, recorder: Recorder) -> Self {
        let (recorder, access, mut tasks) = (Arc::new(recorder), Arc::<SetOnce<Access>>::default(), JoinSet::new());
        let labelled = Config::default().labels(&format!("{CLUSTER_NAME_LABEL}={}", target.name));
        let mut watch = |resource: &ApiResource, essential, config| {
            let api = Api::<DynamicObject>::namespaced_with(target.client.clone(), &target.namespace, resource);
            tasks.spawn(Watch::new(&recorder, Side::Management, essential, resource, api, config).run());
        };
        watch(&target.core("Cluster"), true, named(&target.name));
        watch(&target.core("MachineDeployment"), true, labelled.clone());
        watch(&target.core("Machine"), true, labelled.clone());
        watch(&target.core("MachineSet"), false, labelled.clone());
        watch(&ApiResource::erase::<Event>(&()), false, Config::default().fields("type=Warning"));
        // Only their metadata is ever fetched.
        let secrets = Api::<PartialObjectMeta<Secret>>::namespaced(target.client.clone(), &target.namespace);
        let resource = ApiResource::erase::<Secret>(&());
        tasks.spawn(Watch::new(&recorder, Side::Management, false, &resource, secrets, labelled.clone()).run());
        tasks.spawn(follow_references(target.clone(), recorder.clone(), labelled));
        tasks.spawn(observe_workload(target.clone(), recorder.clone(), access.clone()));
        let clock = recorder.clone();
        tasks.spawn(async move {
            loop {
                sleep(TICK).await;
                clock.tick();
            }
        });
        Self { recorder, target, access, _tasks: tasks }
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
}

fn named(name: &str) -> Config {
    Config::default().fields(&format!("metadata.name={name}"))
}

/// Watches each kind that the Cluster and its Machines refer to.
async fn follow_references(target: Target, recorder: Arc<Recorder>, labelled: Config) {
    let (mut watched, mut tasks) = (BTreeSet::new(), JoinSet::new());
    loop {
        let unwatched = |snapshot: &Snapshot| -> Option<(Reference, bool, Config)> {
            let cluster = snapshot.cluster.as_ref()?;
            let own = [(&cluster.control_plane, true), (&cluster.infrastructure, false)];
            let own = own.into_iter().filter_map(|(reference, essential)| Some((reference.as_ref()?, essential, true)));
            let of_machines =
                snapshot.machines.values().flat_map(|machine| [&machine.infrastructure, &machine.bootstrap]);
            let mut all = own.chain(of_machines.flatten().map(|reference| (reference, false, false)));
            let (reference, essential, by_name) = all.find(|(reference, ..)| !watched.contains(&reference.kind))?;
            Some((reference.clone(), essential, if by_name { named(&reference.name) } else { labelled.clone() }))
        };
        let (reference, essential, config) = recorder.until(|judge| unwatched(judge.snapshot())).await;
        watched.insert(reference.kind.clone());
        let (target, recorder) = (target.clone(), recorder.clone());
        tasks.spawn(async move {
            let served = loop {
                match target.kinds.referenced(&reference).await {
                    Ok(served) => break served,
                    // A kind that is not installed has no objects to leave behind.
                    Err(super::KindsError::Unknown { .. }) if !essential => return,
                    Err(error) => {
                        let source = Source { side: Side::Management, kind: reference.kind.clone(), essential };
                        recorder.note(Note::Blind { source, reason: Some(with_causes(&error)) });
                        sleep(Duration::from_secs(5)).await;
                    }
                }
            };
            let api = served.api(&target.client, &target.namespace);
            Watch::new(&recorder, Side::Management, essential, &served.resource, api, config).run().await;
        });
    }
}

async fn observe_workload(target: Target, recorder: Arc<Recorder>, slot: Arc<SetOnce<Access>>) {
    let observe = async {
        let access = connect(&target, &recorder).await;
        let mut tasks = JoinSet::new();
        for (resource, essential, namespace) in [
            (ApiResource::erase::<Node>(&()), true, None),
            (ApiResource::erase::<Pod>(&()), true, None),
            (ApiResource::erase::<DaemonSet>(&()), true, Some("kube-system")),
            (ApiResource::erase::<Deployment>(&()), true, Some("kube-system")),
            (ApiResource::erase::<PodDisruptionBudget>(&()), false, None),
        ] {
            let api: Api<DynamicObject> = match namespace {
                Some(namespace) => Api::namespaced_with(access.client.clone(), namespace, &resource),
                None => Api::all_with(access.client.clone(), &resource),
            };
            tasks.spawn(Watch::new(&recorder, Side::Workload, essential, &resource, api, Config::default()).run());
        }
        let _ = slot.set(access.clone());
        let is_waived = |checks: &[Check]| recorder.read(|judge| checks.iter().all(|check| judge.is_waived(check)));
        if let Ok(unshared) = workload::client_for(access.config.clone()) {
            tasks.spawn(samples::sample_api(recorder.clone(), unshared));
        }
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
