//! Finds where an API server serves a kind, asking once for each group and version.

use std::collections::BTreeMap;

use k8s_openapi::{
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource},
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject},
};
use tokio::sync::Mutex;

use super::request::{RequestError, retrying};
use crate::model::{Reference, kinds};

/// Why a kind could not be found.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KindsError {
    /// The API server does not serve it.
    #[error("the API server does not know the kind {kind:?} in {api:?}; is its provider installed?")]
    Unknown {
        /// The kind.
        kind: String,
        /// Its group, or group and version.
        api: String,
    },
    /// The API server could not be asked.
    #[error("cannot ask the API server for its kinds")]
    Request(#[from] RequestError),
}

/// A kind as one API server serves it.
#[derive(Clone, Debug)]
pub struct Served {
    pub resource: ApiResource,
    pub namespaced: bool,
}

impl Served {
    pub fn api(&self, client: &Client, namespace: &str) -> Api<DynamicObject> {
        match self.namespaced {
            true => Api::namespaced_with(client.clone(), namespace, &self.resource),
            false => Api::all_with(client.clone(), &self.resource),
        }
    }

    fn new(api_version: &str, resource: &APIResource) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let (kind, plural) = (resource.kind.clone(), resource.name.clone());
        let named =
            ApiResource { group: group.into(), version: version.into(), api_version: api_version.into(), kind, plural };
        Self { resource: named, namespaced: resource.namespaced }
    }
}

pub struct Kinds {
    client: Client,
    groups: Mutex<Vec<APIGroup>>,
    by_api_version: Mutex<BTreeMap<String, Vec<Served>>>,
}

impl Kinds {
    pub fn new(client: Client) -> Self {
        Self { client, groups: Mutex::default(), by_api_version: Mutex::default() }
    }

    pub async fn exact(&self, api_version: &str, kind: &str) -> Result<Served, KindsError> {
        let find = |all: &[Served]| all.iter().find(|served| served.resource.kind == kind).cloned();
        if let Some(served) = self.by_api_version.lock().await.get(api_version).and_then(|all| find(all)) {
            return Ok(served);
        }
        find(&self.ask(api_version).await?)
            .ok_or_else(|| KindsError::Unknown { kind: kind.into(), api: api_version.into() })
    }

    /// The kind in the first version of its group that serves it, the preferred one first.
    pub async fn in_group(&self, group: &str, kind: &str) -> Result<Served, KindsError> {
        for api_version in self.versions(group).await? {
            match self.exact(&api_version, kind).await {
                Err(KindsError::Unknown { .. }) => {}
                found => return found,
            }
        }
        Err(KindsError::Unknown { kind: kind.into(), api: group.into() })
    }

    pub async fn referenced(&self, reference: &Reference) -> Result<Served, KindsError> {
        if let Some(api_version) = &reference.api_version {
            return self.exact(api_version, &reference.kind).await;
        }
        let served = self.in_group(reference.api_group.as_deref().unwrap_or_default(), &reference.kind).await?;
        // The model reads the kinds that it knows in any version. A stranger keeps the contract only in some.
        if served.resource.group != kinds::GROUP || !kinds::by_name(&reference.kind).name.is_empty() {
            return Ok(served);
        }
        let definitions = Api::<CustomResourceDefinition>::all(self.client.clone());
        let name = format!("{}.{}", served.resource.plural, served.resource.group);
        let definition = retrying(|| definitions.get_metadata(&name)).await?;
        let contracts = ["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];
        let versions = contracts.iter().find_map(|contract| definition.labels().get(*contract));
        match versions.and_then(|versions| versions.split('_').max_by_key(|v| kube::core::Version::parse(v).priority()))
        {
            Some(version) => self.exact(&format!("{}/{version}", served.resource.group), &reference.kind).await,
            None => Ok(served),
        }
    }

    /// Every control-plane kind that is installed.
    pub async fn control_planes(&self) -> Result<Vec<Served>, KindsError> {
        let mut by_kind = BTreeMap::new();
        for api_version in self.versions(kinds::GROUP).await? {
            for served in self.ask(&api_version).await? {
                if kinds::is_control_plane(&api_version, &served.resource.kind) {
                    by_kind.entry(served.resource.kind.clone()).or_insert(served);
                }
            }
        }
        Ok(by_kind.into_values().collect())
    }

    async fn versions(&self, name: &str) -> Result<Vec<String>, RequestError> {
        let mut groups = self.groups.lock().await;
        if !groups.iter().any(|group| group.name == name) {
            *groups = retrying(|| self.client.list_api_groups()).await?.groups;
        }
        let versions = groups.iter().filter(|group| group.name == name).flat_map(|group| &group.versions);
        Ok(versions.map(|version| version.group_version.clone()).collect())
    }

    async fn ask(&self, api_version: &str) -> Result<Vec<Served>, RequestError> {
        // It goes into a request's path.
        let is_plain = |piece: &str| {
            piece.starts_with(char::is_alphanumeric)
                && piece.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
        };
        let answer = match api_version.split_once('/') {
            Some((group, version)) if is_plain(group) && is_plain(version) => {
                retrying(|| self.client.list_api_group_resources(api_version)).await
            }
            None if is_plain(api_version) => retrying(|| self.client.list_core_api_resources(api_version)).await,
            _ => return Ok(Vec::new()),
        };
        let resources = match answer {
            Err(error) if error.code() == Some(404) => Vec::new(),
            answer => answer?.resources,
        };
        let whole = resources.iter().filter(|resource| !resource.name.contains('/'));
        let all: Vec<_> = whole.map(|resource| Served::new(api_version, resource)).collect();
        self.by_api_version.lock().await.insert(api_version.to_owned(), all.clone());
        Ok(all)
    }
}
