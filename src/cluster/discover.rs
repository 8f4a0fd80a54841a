//! Finds a cluster that exists already.

use kube::{Api, ResourceExt, api::ListParams};

use super::{Cluster, Error, Harness, Result, handle::Access, manifest};
use crate::{
    model::{CLUSTER_NAME_LABEL, json::text},
    observe::{Served, request::retrying},
};

impl Harness {
    /// Finds an existing cluster and its control plane, of whatever kind, and starts judging it.
    ///
    /// # Errors
    /// If there is no such Cluster, or more than one control plane claims it.
    pub async fn discover(&self, name: &str) -> Result<Cluster> {
        manifest::require_cluster_name(name)?;
        let served = self.cluster_kind().await?;
        let api: Api<_> = served.api(&self.client, &self.namespace);
        let found = retrying(|| api.get_opt(name)).await.map_err(Error::request(format!("read Cluster {name}")))?;
        let found = found
            .ok_or_else(|| Error::Input(format!("there is no Cluster {name:?} in the namespace {}", self.namespace)))?;
        let referenced = |field| text(&found.data, &format!("/spec/controlPlaneRef/{field}")).to_owned();
        let planes = self.control_planes_of(name, (referenced("kind"), referenced("name"))).await?;
        if planes.len() > 1 {
            return Err(Error::Input(format!(
                "Cluster {name} has {} control planes: {}",
                planes.len(),
                planes.join(", ")
            )));
        }
        let cluster = Cluster::attach(self.clone(), name, &served.resource.api_version, Access::Guest)?;
        cluster.observed().await?;
        Ok(cluster)
    }

    pub(super) async fn cluster_kind(&self) -> Result<Served> {
        Ok(self.kinds.in_group("cluster.x-k8s.io", "Cluster").await?)
    }

    /// The one that the Cluster refers to, and any that carry its label or have it as their owner.
    async fn control_planes_of(&self, cluster: &str, referenced: (String, String)) -> Result<Vec<String>> {
        let mut planes = Vec::new();
        for served in self.kinds.control_planes().await? {
            let (api, params, kind) =
                (served.api(&self.client, &self.namespace), ListParams::default(), &served.resource.kind);
            let list = match retrying(|| api.list_metadata(&params)).await {
                // Access is often granted only to the kinds in use.
                Err(error) if error.code() == Some(403) && *kind != referenced.0 => continue,
                list => list.map_err(Error::request(format!("list {kind}")))?,
            };
            let claims = list.iter().filter(|plane| {
                (kind, &plane.name_any()) == (&referenced.0, &referenced.1)
                    || plane.labels().get(CLUSTER_NAME_LABEL).is_some_and(|name| name == cluster)
                    || plane.owner_references().iter().any(|owner| owner.kind == "Cluster" && owner.name == cluster)
            });
            planes.extend(claims.map(|plane| format!("{kind} {}", plane.name_any())));
        }
        Ok(planes)
    }
}
