//! Takes over objects that this harness did not create itself, so that its teardown deletes them in the safe order.

use futures::future::{join_all, try_join_all};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams, ObjectMeta},
    discovery::{Scope, verbs},
};

use super::Created;
use crate::{
    cluster::{Error, Harness, Result},
    model::{ObjectId, RUN_LABEL},
    observe::{KindsError, Served, request::retrying},
};

/// How the names of Cluster API's groups, and of its providers', end.
const PROVIDERS: &str = "cluster.x-k8s.io";

impl Harness {
    /// Every kind in the chosen API groups that can be listed and deleted.
    pub(crate) async fn kinds_in(&self, is_chosen: impl Fn(&str) -> bool) -> Result<Vec<Served>> {
        let groups = retrying(|| self.client.list_api_groups()).await.map_err(KindsError::from)?.groups;
        let names = groups.iter().map(|group| group.name.as_str()).chain([""]).filter(|name| is_chosen(name));
        // An extension's server, such as that of metrics, is often down, and holds nothing that a run creates.
        let found = join_all(names.map(|name| async move {
            match name.is_empty() || name.ends_with(PROVIDERS) {
                true => retrying(|| kube::discovery::group(&self.client, name)).await.map(Some),
                false => Ok(kube::discovery::group(&self.client, name).await.ok()),
            }
        }));
        let groups = found.await.into_iter().collect::<Result<Vec<_>, _>>().map_err(KindsError::from)?;
        let all = groups.iter().flatten().flat_map(|group| group.resources_by_stability());
        let usable =
            all.filter(|(_, can)| can.supports_operation(verbs::LIST) && can.supports_operation(verbs::DELETE));
        Ok(usable.map(|(resource, can)| Served { resource, namespaced: can.scope == Scope::Namespaced }).collect())
    }

    /// Adopts every Cluster, in one namespace or in all.
    pub(crate) async fn adopt_clusters(&self, namespace: Option<&str>) -> Result<()> {
        self.adopt(self.find_clusters(namespace).await?);
        Ok(())
    }

    /// Adopts the providers' objects whose deletion has begun. They may outlast their Cluster, and so may their machines.
    pub(crate) async fn adopt_leaving(&self, namespace: Option<&str>) -> Result<()> {
        for served in self.kinds_in(|group| group.ends_with(PROVIDERS)).await?.iter().filter(|served| served.namespaced)
        {
            self.adopt(
                self.find(served, namespace, &ListParams::default(), |object| object.deletion_timestamp.is_some())
                    .await?,
            );
        }
        Ok(())
    }

    fn adopt(&self, objects: Vec<Created>) {
        let mut created = self.created();
        for object in objects {
            if !created.iter().any(|known| (&known.id, &known.namespace) == (&object.id, &object.namespace)) {
                created.push(object);
            }
        }
    }

    /// Adopts what carries a run's label. Returns what it leaves alone all the same, and why.
    pub(crate) async fn adopt_run(&self, run: &str, namespace: Option<&str>) -> Result<Vec<String>> {
        let params = ListParams::default().labels(&format!("{RUN_LABEL}={run}"));
        let kinds = self.kinds_in(|_| true).await?;
        let lists = kinds.iter().map(|served| async {
            match self.find(served, namespace, &params, |_| true).await {
                // What this user may not list, its run could hardly create. Clusters are too costly to guess about.
                Err(error) if error.code() == Some(403) && served.resource.kind != "Cluster" => Ok(Vec::new()),
                found => found,
            }
        });
        let mut found: Vec<_> = try_join_all(lists).await?.into_iter().flatten().collect();
        let (mut spared, mut own_namespaces) = (Vec::new(), Vec::new());
        for name in found.iter().filter(|one| one.id.kind == "Namespace").map(|one| &one.id.name) {
            let is_ours = |cluster: &Created| found.iter().any(|own| own.uid == cluster.uid);
            match self.find_clusters(Some(name)).await?.into_iter().find(|one| !is_ours(one)) {
                Some(Created { id, .. }) => {
                    spared.push(format!("the namespace {name} stays, since it holds {id}, which is not this run's"))
                }
                None => own_namespaces.push(name.clone()),
            }
        }
        found.retain(|one| one.id.kind != "Namespace" || own_namespaces.contains(&one.id.name));
        // The last goes first: infrastructure before its credentials, and they before their namespace.
        found.sort_by_key(|one| (one.id.kind != "Namespace", one.api_version.contains(PROVIDERS)));
        self.created().extend(found);
        for name in &own_namespaces {
            self.adopt_leaving(Some(name)).await?;
        }
        Ok(spared)
    }

    /// What a teardown would delete, in its order.
    pub(crate) fn to_delete(&self) -> Vec<String> {
        let mut all: Vec<_> = self.created().iter().rev().cloned().collect();
        all.sort_by_key(|one| !one.is_cluster());
        let place =
            |one: &Created| if one.namespace.is_empty() { String::new() } else { format!(" in {}", one.namespace) };
        all.iter().map(|one| format!("{}{}", one.id, place(one))).collect()
    }

    async fn find_clusters(&self, namespace: Option<&str>) -> Result<Vec<Created>> {
        match self.cluster_kind().await {
            Err(Error::Kind(KindsError::Unknown { .. })) => Ok(Vec::new()),
            served => self.find(&served?, namespace, &ListParams::default(), |_| true).await,
        }
    }

    async fn find(
        &self,
        served: &Served,
        namespace: Option<&str>,
        params: &ListParams,
        is_chosen: fn(&ObjectMeta) -> bool,
    ) -> Result<Vec<Created>> {
        let (resource, client) = (&served.resource, &self.client);
        let api: Api<DynamicObject> = namespace
            .map_or_else(|| Api::all_with(client.clone(), resource), |namespace| served.api(client, namespace));
        let list = retrying(|| api.list_metadata(params))
            .await
            .map_err(Error::request(format!("list {}", resource.plural)))?;
        let adopted = list.iter().filter(|object| is_chosen(&object.metadata)).map(|object| {
            let namespace = object.namespace().unwrap_or_default();
            Created {
                id: ObjectId::new(&resource.kind, object.name_any()),
                api: served.api(client, &namespace),
                namespace,
                cluster: None,
                api_version: resource.api_version.clone(),
                creation: object.uid().unwrap_or_default(),
                uid: object.uid(),
            }
        });
        Ok(adopted.collect())
    }
}
