//! The handle of one observed cluster.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use kube::Client;
use tokio::{task::JoinSet, time::Instant};

use super::{ControlPlane, Crashes, Error, Harness, HookContext, Result, Workers};
use crate::{
    checks::{Judge, goals},
    model::{
        Check, Event, FORMAT, Group, GroupKey, Header, Hook, Judgement, Note, ObjectId, Side, Snapshot, Version,
        with_causes,
    },
    observe::{Observer, Recorder, Target, TraceWriter},
};

/// One cluster, watched and judged for as long as a clone of this handle lives.
///
/// Every operation waits until the whole cluster has reached its spec, and fails as soon as an invariant is
/// violated. Dropping the handle deletes nothing.
#[derive(Clone)]
pub struct Cluster(Arc<Inner>);

struct Inner {
    harness: Harness,
    observer: Observer,
    is_owner: bool,
    violation_reported: AtomicBool,
    _crashes: JoinSet<()>,
}

/// What the harness may do to a cluster.
pub(super) enum Access {
    /// It creates the cluster, so hooks run.
    Owner,
    Guest,
    /// It writes nothing, and may wait for an upgrade to this version.
    ReadOnly(Option<Version>),
}

impl Cluster {
    pub(super) fn attach(mut harness: Harness, name: &str, api_version: &str, access: Access) -> Result<Self> {
        let path = harness.artifacts.as_ref().map(|folder| folder.join("clusters").join(name).join("trace.jsonl"));
        let create = |path: &_| {
            TraceWriter::create(path).map_err(|error| Error::Trace(format!("cannot write {}: {error}", path.display())))
        };
        let trace = path.as_deref().map(create).transpose()?;
        let judge = Judge::new(harness.waived.clone(), harness.customs.clone());
        let recorder = Recorder::new(judge, trace, harness.redactor.clone(), harness.events.clone());
        recorder.note(Note::Header(Header {
            format: FORMAT,
            cluster: format!("{}/{name}", harness.namespace),
            limits: harness.limits,
            waived: harness.waived.clone(),
            logs_followed: harness.crashes.is_some(),
            until_version: if let Access::ReadOnly(version) = &access { version.clone() } else { None },
        }));
        let target = Target {
            client: harness.client.clone(),
            kinds: harness.kinds.clone(),
            feeds: harness.feeds.clone(),
            namespace: harness.namespace.clone(),
            name: name.to_owned(),
            api_version: api_version.to_owned(),
            other_endpoint: harness.other_endpoint(name),
            tunnel_image: (!matches!(access, Access::ReadOnly(_))).then(|| harness.tunnel_image.clone()),
        };
        let (observer, mut crashes) = (Observer::start(target, recorder), JoinSet::new());
        if let Some(source) = harness.crashes.clone() {
            crashes.spawn(record_crashes(source, observer.recorder.clone(), harness.namespace.clone()));
        }
        // The list holds this cluster, so the cluster must not hold the list.
        let list = harness.clusters.take();
        let cluster = Self(Arc::new(Inner {
            harness,
            observer,
            is_owner: matches!(access, Access::Owner),
            violation_reported: false.into(),
            _crashes: crashes,
        }));
        if let Some(list) = list {
            list.lock().push(cluster.clone());
        }
        Ok(cluster)
    }

    /// The cluster's name.
    pub fn name(&self) -> &str {
        &self.observer().target.name
    }

    /// Its namespace in the management cluster.
    pub fn namespace(&self) -> &str {
        &self.observer().target.namespace
    }

    /// Its control plane, of whatever kind.
    pub fn control_plane(&self) -> ControlPlane {
        ControlPlane(self.clone())
    }

    /// All its MachineDeployments.
    pub fn workers(&self) -> Workers {
        Workers::all(self.clone())
    }

    /// What has been observed of it by now.
    pub fn snapshot(&self) -> Snapshot {
        self.recorder().read(|judge| judge.snapshot().clone())
    }

    /// Waits until the workload API answers, and returns its client.
    pub async fn workload_client(&self) -> Result<Client> {
        let answers = |judge: &Judge| goals::watching(judge.snapshot(), Side::Workload).map(|()| String::new());
        self.wait_for_goal(Check::ControlPlane, self.harness().deadlines.create, answers).await?;
        Ok(self.observer().workload().expect("its watches began after its client was made").0)
    }

    /// Waits until the cluster has reached its spec, and every check is met.
    pub async fn wait_until_ready(&self) -> Result<()> {
        self.step(format!("wait for {}", self.name()), self.settle(self.harness().deadlines.create)).await
    }

    /// Ends the judging, and returns the verdict of every check.
    ///
    /// If the cluster stays, this also removes the DaemonSet through which etcd is reached on k3s.
    pub async fn finish(&self) -> Result<Judgement> {
        let (judgement, trace_failure) = self.recorder().conclude();
        if let Err(problem) = self.observer().clean_up().await {
            self.emit(Event::Remark(problem));
        }
        trace_failure.map_or(Ok(judgement), |problem| Err(Error::Trace(problem)))
    }

    pub(crate) fn id(&self) -> ObjectId {
        ObjectId::new("Cluster", self.name())
    }

    pub(crate) fn group<'a>(&self, snapshot: &'a Snapshot, key: &GroupKey) -> Result<&'a Group> {
        snapshot.groups.get(key).ok_or_else(|| {
            Error::Input(match key {
                GroupKey::ControlPlane => format!("Cluster {} has no control plane", self.name()),
                GroupKey::Workers(name) => format!("Cluster {} has no MachineDeployment {name:?}", self.name()),
            })
        })
    }

    pub(super) fn is_owner(&self) -> bool {
        self.0.is_owner
    }

    /// Returns whether this is the first time that a violation is handed to the caller.
    pub(super) fn mark_violation_reported(&self) -> bool {
        !self.0.violation_reported.swap(true, Ordering::Relaxed)
    }

    pub(crate) fn harness(&self) -> &Harness {
        &self.0.harness
    }

    pub(crate) fn observer(&self) -> &Observer {
        &self.0.observer
    }

    pub(crate) fn recorder(&self) -> &Recorder {
        &self.observer().recorder
    }

    pub(crate) fn note(&self, note: Note) {
        self.recorder().note(note);
    }

    pub(crate) fn emit(&self, event: Event) {
        (self.harness().events)(&event);
    }

    /// Runs an operation as a named step of the trace and the reports.
    pub async fn step<T>(&self, name: impl Into<String>, operation: impl Future<Output = Result<T>>) -> Result<T> {
        let (name, started) = (name.into(), Instant::now());
        self.note(Note::Step(name.clone()));
        self.emit(Event::StepStarted(name.clone()));
        let result = operation.await;
        let error = result.as_ref().err().map(|error| self.harness().redactor.text(&with_causes(error)).into_owned());
        self.note(Note::StepEnded { name: name.clone(), failed: error.is_some() });
        self.emit(Event::StepFinished { name, took: started.elapsed(), error });
        result
    }

    pub(super) async fn run_hook(&self, hook: Hook) -> Result<()> {
        if !self.0.is_owner {
            return Ok(());
        }
        let workload = self.observer().workload().filter(|_| hook != Hook::AfterDelete);
        let context = HookContext {
            cluster: self.name().to_owned(),
            namespace: self.namespace().to_owned(),
            management: self.harness().client.clone(),
            workload_kubeconfig: workload.as_ref().map(|(_, kubeconfig)| (*kubeconfig).to_owned()),
            workload: workload.map(|(client, _)| client),
        };
        self.harness().hooks.run(hook, context, self.harness().deadlines.create).await
    }
}

/// Records the crashes that happen from now on, unless they were in reconciling another namespace.
async fn record_crashes(mut crashes: Crashes, recorder: Arc<Recorder>, namespace: String) {
    let mut known = crashes.borrow_and_update().len();
    let ours = format!("\"{namespace}/");
    while crashes.changed().await.is_ok() {
        let new = crashes.borrow_and_update()[known..].to_vec();
        known += new.len();
        for crash in new.into_iter().filter(|crash| crash.reconciling.as_ref().is_none_or(|line| line.contains(&ours)))
        {
            recorder.note(Note::ControllerCrash { controller: crash.controller, log: crash.log });
        }
    }
}
