//! Changes a group's spec, or the topology that generates it, and records what is now expected.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use kube::{
    Api,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{Cluster, Error, Result, created::delete_exactly};
use crate::{
    model::{
        Expectation, Group, GroupKey, Machine, Note, ObjectId, Snapshot, Topology, Version,
        json::{items_mut, set_field},
    },
    observe::request::retrying,
};

/// The ClusterClass variables through which the Go framework sets these tags.
const ETCD_VARIABLE: &str = "etcdImageTag";
const COREDNS_VARIABLE: &str = "coreDNSImageTag";

#[derive(Clone, Debug, Default)]
pub struct Change {
    pub replicas: Option<usize>,
    pub version: Option<Version>,
    pub template: Option<String>,
    pub coredns: Option<Version>,
    pub etcd: Option<Version>,
}

impl Change {
    /// Whether it asks for anything that the group does not have already.
    pub fn is_rollout(&self, snapshot: &Snapshot, group: &Group) -> bool {
        let differs = |asked: &Option<Version>, own: Option<&Version>| {
            asked.as_ref().is_some_and(|asked| !own.is_some_and(|own| own.matches(asked)))
        };
        let kind = group.kind();
        differs(&self.version, snapshot.wanted(group).version)
            || self.changes_template(group)
            || (kind.etcd_tag.is_some() && differs(&self.etcd, group.add_ons.etcd.as_ref()))
            || (kind.coredns_tag.is_some() && differs(&self.coredns, group.add_ons.coredns.as_ref()))
    }

    fn changes_template(&self, group: &Group) -> bool {
        self.template.is_some() && self.template.as_deref() != group.template_name()
    }

    /// A merge patch, which leaves every other field as it is and is safe to repeat.
    fn merge_patch(&self, group: &Group) -> Value {
        let kind = group.kind();
        let version_path = if group.key == GroupKey::ControlPlane { "version" } else { "template/spec/version" };
        let template_path = group.template.as_ref().map(|(path, _)| format!("{path}/name"));
        let fields = [
            (Some("replicas"), self.replicas.map(Value::from)),
            (Some(version_path), self.version.as_ref().map(|version| version.with_v().into())),
            (template_path.as_deref(), self.template.clone().map(Value::from)),
            (kind.etcd_tag, self.etcd.as_ref().map(|tag| tag.to_string().into())),
            (kind.coredns_tag, self.coredns.as_ref().map(|tag| tag.to_string().into())),
        ];
        let mut patch = json!({});
        for (path, value) in fields.into_iter().filter_map(|(path, value)| path.zip(value)) {
            set_field(&mut patch, &format!("spec/{path}"), value);
        }
        patch
    }

    /// A topology has one version, so the workers are held back until their own upgrade.
    fn edit_topology(&self, topology: &mut Value, workers: Option<&str>) {
        let version = self.version.as_ref().map(Version::with_v).filter(|version| topology["version"] != *version);
        for entry in items_mut(topology, "/workers/machineDeployments") {
            if workers.is_none() && version.is_some() {
                entry["metadata"]["annotations"][Topology::DEFER_UPGRADE] = "".into();
            } else if workers.is_some_and(|name| entry["name"] == name) {
                if let Some(replicas) = self.replicas {
                    entry["replicas"] = replicas.into();
                }
                if self.version.is_some() {
                    release(entry);
                }
            }
        }
        if workers.is_some() {
            return;
        }
        for variable in items_mut(topology, "/variables") {
            let tag = [(ETCD_VARIABLE, &self.etcd), (COREDNS_VARIABLE, &self.coredns)]
                .into_iter()
                .find(|(name, _)| variable["name"] == *name);
            if let Some((_, Some(tag))) = tag {
                variable["value"] = tag.to_string().into();
            }
        }
        for (path, value) in
            [("version", version.map(Value::from)), ("controlPlane/replicas", self.replicas.map(Value::from))]
        {
            value.into_iter().for_each(|value| set_field(topology, path, value));
        }
    }
}

/// v1beta2 refuses an empty `metadata`, so it goes with its last annotation.
fn release(entry: &mut Value) {
    for (parent, key) in
        [("/metadata/annotations", Topology::DEFER_UPGRADE), ("/metadata", "annotations"), ("", "metadata")]
    {
        let Some(Value::Object(fields)) = entry.pointer_mut(parent) else { return };
        if fields.get(key).is_some_and(|value| value.as_object().is_none_or(|inner| inner.is_empty())) {
            fields.remove(key);
        }
    }
}

impl Cluster {
    /// Applies a change to a group that `snapshot` holds.
    pub(crate) async fn patch(&self, snapshot: &Snapshot, group: &Group, change: &Change) -> Result<()> {
        let owner = snapshot.wanted(group).owner;
        let previous = snapshot
            .expectations
            .get(&group.key)
            .cloned()
            .unwrap_or_else(|| Expectation::nothing_of(group.key.clone()));
        // The patch's own event may come before its reply, and must not look like an undoing.
        self.note(Note::Expect(Expectation::nothing_of(group.key.clone())));
        let patched = match snapshot.cluster.as_ref().and_then(|cluster| cluster.topology.as_ref()) {
            Some(topology) if owner.id != group.head.id => {
                self.patch_topology(&owner.id, topology.entry(group).map(|(_, entry)| entry.name.as_str()), change)
                    .await
            }
            _ => self.patch_group(group, change.merge_patch(group)).await,
        };
        let generation =
            patched.inspect_err(|_| self.note(Note::Expect(previous.clone())))?.metadata.generation.unwrap_or(0);
        let replaced = snapshot.machines_of(&group.key).filter(|_| change.changes_template(group) && !group.in_place);
        // What was asked of the add-ons holds until the next upgrade.
        let kept = |version: Option<Version>| version.filter(|_| change.version.is_none());
        self.note(Note::Expect(Expectation {
            group: group.key.clone(),
            generation,
            version: change.version.clone().or(previous.version),
            replicas: change.replicas,
            template: change.template.clone(),
            coredns: change.coredns.clone().or(kept(previous.coredns)),
            etcd: change.etcd.clone().or(kept(previous.etcd)),
            replaces: replaced.map(|machine| machine.head.uid.clone()).collect(),
        }));
        Ok(())
    }

    /// Sets fields of a group's own spec, under a ClusterClass too, which leaves alone those that it does not set.
    pub(crate) async fn set_fields(
        &self,
        group: &Group,
        fields: impl IntoIterator<Item = (&str, Value)>,
    ) -> Result<()> {
        let mut patch = json!({});
        fields.into_iter().for_each(|(path, value)| set_field(&mut patch, &format!("spec/{path}"), value));
        let generation = self.patch_group(group, patch).await?.metadata.generation.unwrap_or(0);
        // An expectation's generation is the Cluster's, where that has a topology.
        if self.recorder().read(|judge| judge.snapshot().wanted(group).owner.id == group.head.id) {
            self.expect(&group.key, |expectation| expectation.generation = generation);
        }
        Ok(())
    }

    /// From now on, no operation ends while one of these Machines is there.
    pub(crate) fn expect_gone<'a>(&self, key: &GroupKey, machines: impl IntoIterator<Item = &'a Machine>) {
        self.expect(key, |expectation| {
            expectation.replaces = machines.into_iter().map(|machine| machine.head.uid.clone()).collect()
        });
    }

    fn expect(&self, key: &GroupKey, edit: impl FnOnce(&mut Expectation)) {
        let known = self.recorder().read(|judge| judge.snapshot().expectations.get(key).cloned());
        let mut expectation = known.unwrap_or_else(|| Expectation::nothing_of(key.clone()));
        edit(&mut expectation);
        self.note(Note::Expect(expectation));
    }

    pub(crate) async fn patch_group(&self, group: &Group, patch: Value) -> Result<DynamicObject> {
        let (harness, id) = (self.harness(), &group.head.id);
        let api = harness.kinds.exact(&group.api_version, &id.kind).await?.api(&harness.client, self.namespace());
        send(&api, id, patch).await
    }

    async fn patch_topology(&self, id: &ObjectId, workers: Option<&str>, change: &Change) -> Result<DynamicObject> {
        let api = self.cluster_api();
        despite_conflicts(|| async {
            let mut cluster = retrying(|| api.get(&id.name)).await.map_err(Error::request(format!("read {id}")))?;
            let topology = &mut cluster.data["spec"]["topology"];
            change.edit_topology(topology, workers);
            let metadata = json!({"resourceVersion": cluster.metadata.resource_version});
            send(&api, id, json!({"metadata": metadata, "spec": {"topology": topology}})).await
        })
        .await
    }

    pub(super) fn cluster_api(&self) -> Api<DynamicObject> {
        self.core_api("Cluster")
    }

    /// One of Cluster API's own kinds, in this cluster's namespace and API version.
    pub(crate) fn core_api(&self, kind: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.harness().client.clone(), self.namespace(), &self.observer().target.core(kind))
    }

    /// Merges a patch into one of this cluster's objects of such a kind.
    pub(crate) async fn patch_core(&self, id: &ObjectId, patch: Value) -> Result<()> {
        send(&self.core_api(&id.kind), id, patch).await.map(drop)
    }

    pub(crate) async fn delete_machine(&self, machine: &Machine) -> Result<()> {
        let (api, head) = (self.core_api("Machine"), &machine.head);
        delete_exactly(&api, head.name(), &head.uid)
            .await
            .map(drop)
            .map_err(Error::request(format!("delete {}", head.id)))
    }
}

/// Strictly, since a field that the server dropped in silence would change nothing.
pub async fn send(api: &Api<DynamicObject>, id: &ObjectId, patch: Value) -> Result<DynamicObject> {
    let (params, patch) = (PatchParams::default().validation_strict(), Patch::Merge(patch));
    retrying(|| api.patch(&id.name, &params, &patch)).await.map_err(Error::request(format!("patch {id}")))
}

/// Repeats a read and the patch that rests on it. Status updates move an object's resourceVersion too, so conflicts are
/// common and brief.
pub async fn despite_conflicts<T, F: Future<Output = Result<T>>>(read_and_patch: impl FnMut() -> F) -> Result<T> {
    let at_once = ConstantBuilder::new().with_delay(Duration::ZERO).with_max_times(20);
    read_and_patch.retry(at_once).when(|error| error.code() == Some(409)).await
}
