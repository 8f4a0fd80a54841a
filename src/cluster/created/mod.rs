//! Creates objects so that a lost reply is harmless, and remembers them so that only they are ever deleted.

mod adopt;

use std::time::Duration;

use kube::{
    Api, ResourceExt,
    api::{DeleteParams, DynamicObject, PostParams, Preconditions},
};
use parking_lot::MutexGuard;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Error, Harness, Result, manifest, random_suffix};
use crate::{
    model::{
        CLUSTER_NAME_LABEL, ObjectId, RUN_LABEL,
        json::{finalizers, id_of, text},
    },
    observe::{
        Served, await_object,
        request::{RequestError, retrying},
    },
};

/// Tells one attempt's object from a namesake. An annotation would hide a provider's crash on objects that have none.
const CREATION_LABEL: &str = "capi-harness/creation";

/// An object whose creation was attempted.
#[derive(Clone)]
pub struct Created {
    pub id: ObjectId,
    pub namespace: String,
    /// The cluster whose template it came from.
    pub cluster: Option<String>,
    pub api_version: String,
    api: Api<DynamicObject>,
    creation: String,
    /// Unknown while the request is in flight, and if no reply ever came.
    uid: Option<String>,
}

impl Harness {
    /// Creates any object, typed or dynamic, and returns it as stored. [`teardown`](Self::teardown) deletes it.
    ///
    /// A lost reply is retried safely, and a refusal is returned at once. A K3sControlPlane with neither
    /// `clusterInit` nor an external datastore gets `clusterInit`.
    pub async fn create<K: Serialize + DeserializeOwned>(&self, object: &K) -> Result<K> {
        let (object, served) = self.checked(object).await?;
        from_stored(self.post(object, &served, None).await?)
    }

    /// Creates a machine template, and then a control plane of the cluster `cluster` that uses it.
    ///
    /// Both are checked before either is created.
    pub async fn create_control_plane<T, P>(&self, cluster: &str, machine_template: &T, control_plane: &P) -> Result<P>
    where
        T: Serialize,
        P: Serialize + DeserializeOwned,
    {
        manifest::require_cluster_name(cluster)?;
        let (template, mut plane) = (self.checked(machine_template).await?, self.checked(control_plane).await?);
        if !manifest::is_control_plane(&plane.0) {
            return Err(Error::Input(format!("{} is not a control plane", id_of(&plane.0))));
        }
        plane.0["metadata"]["labels"][CLUSTER_NAME_LABEL] = cluster.into();
        self.post(template.0, &template.1, Some(cluster)).await?;
        from_stored(self.post(plane.0, &plane.1, Some(cluster)).await?)
    }

    async fn checked(&self, object: &impl Serialize) -> Result<(Value, Served)> {
        let mut object =
            serde_json::to_value(object).map_err(|error| Error::Input(format!("not an object: {error}")))?;
        manifest::prepare(&mut object)?;
        let served = self.served(&object).await?;
        Ok((object, served))
    }

    pub(super) async fn served(&self, object: &Value) -> Result<Served> {
        Ok(self.kinds.exact(text(object, "/apiVersion"), text(object, "/kind")).await?)
    }

    pub(super) async fn post(
        &self,
        mut object: Value,
        served: &Served,
        cluster: Option<&str>,
    ) -> Result<DynamicObject> {
        let (id, creation) = (id_of(&object), random_suffix() + &random_suffix());
        self.redactor.learn_object(&object);
        // Like clusterctl, this moves every object to the target namespace.
        object["metadata"]["namespace"] = served.namespaced.then_some(self.namespace.as_str()).into();
        let mut object: DynamicObject =
            serde_json::from_value(object).map_err(|error| Error::Input(format!("{id}: {error}")))?;
        object.labels_mut().insert(RUN_LABEL.into(), self.run.clone());
        object.labels_mut().insert(CREATION_LABEL.into(), creation.clone());
        let api = served.api(&self.client, &self.namespace);
        let created = Created {
            id: id.clone(),
            namespace: self.namespace.clone(),
            cluster: cluster.map(str::to_owned),
            api_version: served.resource.api_version.clone(),
            api: api.clone(),
            creation: creation.clone(),
            uid: None,
        };
        // Before the request, since an interrupt may come before the reply.
        self.created().push(created.clone());
        let params = PostParams::default();
        let stored = match retrying(|| api.create(&params, &object)).await {
            Err(error) if error.code() == Some(409) => created.find().await?.ok_or(error),
            answer => answer,
        };
        match &stored {
            Ok(stored) => self
                .created()
                .iter_mut()
                .filter(|other| other.creation == creation)
                .for_each(|own| own.uid = stored.uid()),
            Err(error) if error.code().is_some_and(|code| code < 500) => self.forget(&created),
            Err(_) => {}
        }
        stored.map_err(Error::request(format!("create {id}")))
    }

    pub(super) fn created(&self) -> MutexGuard<'_, Vec<Created>> {
        self.created.lock()
    }

    pub(super) fn forget(&self, created: &Created) {
        self.created().retain(|other| other.creation != created.creation);
    }

    /// Deletes one object that this harness created, and waits until it is gone.
    pub(crate) async fn delete_object(&self, id: &ObjectId) -> Result<()> {
        self.delete_created(|created| created.id == *id && created.namespace == self.namespace).await
    }

    /// Deletes the chosen objects, the latest first, and waits until they are gone.
    pub(super) async fn delete_created(&self, is_chosen: impl Fn(&Created) -> bool) -> Result<()> {
        let chosen: Vec<_> = self.created().iter().rev().filter(|created| is_chosen(created)).cloned().collect();
        for created in chosen {
            if let Some(uid) = created.own_uid().await? {
                created.delete(uid, self.deadlines.delete).await?;
            }
            self.forget(&created);
        }
        Ok(())
    }
}

impl Created {
    pub fn is_cluster(&self) -> bool {
        self.id.kind == "Cluster" && self.api_version.starts_with("cluster.x-k8s.io/")
    }

    /// The object's UID, if it was indeed created.
    pub async fn own_uid(&self) -> Result<Option<String>> {
        Ok(if self.uid.is_some() { self.uid.clone() } else { self.find().await?.and_then(|object| object.uid()) })
    }

    /// Begins its deletion, and does not wait.
    pub async fn send_delete(&self) -> Result<()> {
        let Some(uid) = self.own_uid().await? else { return Ok(()) };
        delete_exactly(&self.api, &self.id.name, &uid)
            .await
            .map(drop)
            .map_err(Error::request(format!("delete {}", self.id)))
    }

    async fn find(&self) -> Result<Option<DynamicObject>> {
        let found =
            retrying(|| self.api.get_opt(&self.id.name)).await.map_err(Error::request(format!("read {}", self.id)))?;
        Ok(found.filter(|object| object.labels().get(CREATION_LABEL) == Some(&self.creation)))
    }

    async fn delete(&self, uid: String, deadline: Duration) -> Result<()> {
        let action = format!("delete {}", self.id);
        if !delete_exactly(&self.api, &self.id.name, &uid).await.map_err(Error::request(&action))? {
            return Ok(());
        }
        let is_gone = |found: Option<&Value>| match found.filter(|found| found["metadata"]["uid"] == uid) {
            Some(held) => Err(format!("it is still held by the finalizer {}", finalizers(held).join(", "))),
            None => Ok(()),
        };
        let waited = await_object(self.api.clone(), &self.id.name, deadline, is_gone).await;
        waited.map_err(|seen| Error::Request { action, source: RequestError::Unanswered(seen) })
    }
}

/// Deletes the object with this UID and no namesake. Returns whether finalizers hold it.
pub async fn delete_exactly(api: &Api<DynamicObject>, name: &str, uid: &str) -> Result<bool, RequestError> {
    let params =
        DeleteParams::background().preconditions(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
    match retrying(|| api.delete(name, &params)).await {
        Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(false),
        answer => Ok(answer?.left().is_some_and(|object| !object.finalizers().is_empty())),
    }
}

fn from_stored<K: DeserializeOwned>(stored: DynamicObject) -> Result<K> {
    let name = stored.name_any();
    serde_json::to_value(stored)
        .and_then(serde_json::from_value)
        .map_err(|error| Error::Input(format!("{name} was created, but does not fit its type: {error}")))
}
