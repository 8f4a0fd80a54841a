//! Creates a whole cluster from a template.

use std::path::PathBuf;

use super::{
    Cluster, Error, Harness, Result,
    blueprint::{Blueprint, Rendered, Size, Source},
    handle::Access,
    manifest, random_suffix,
};
use crate::{
    checks::goals,
    config::Template,
    model::{
        Expectation, GroupKey, Hook, Note, Side,
        json::{id_of, text},
    },
    observe::request::retrying,
};

/// Describes a cluster to create. Start from [`Harness::cluster`].
#[must_use = "nothing is created until `create` is awaited"]
pub struct ClusterBuilder {
    harness: Harness,
    pub(crate) blueprint: Blueprint,
}

impl ClusterBuilder {
    pub(super) fn new(harness: Harness) -> Self {
        let blueprint = Blueprint {
            name: format!("{}-{}", harness.name_prefix, &random_suffix()[..4]),
            namespace: harness.namespace.clone(),
            source: Source::Flavor(harness.flavor.clone()),
            size: Size::default(),
            templates: harness.templates.clone(),
            variables: harness.variables.clone(),
            redactor: harness.redactor.clone(),
        };
        Self { harness, blueprint }
    }

    /// Names the cluster. By default its name ends in random characters.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.blueprint.name = name.into();
        self
    }

    /// Uses the config's `cluster-template-FLAVOR.yaml`.
    pub fn flavor(mut self, flavor: impl Into<String>) -> Self {
        self.blueprint.source = Source::Flavor(flavor.into());
        self
    }

    /// Uses this file. A ClusterClass that it names may lie beside it, as `clusterclass-NAME.yaml`.
    pub fn template_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.blueprint.source = Source::File(path.into());
        self
    }

    /// Uses this template.
    pub fn template(mut self, template: Template) -> Self {
        self.blueprint.source = Source::Template(template);
        self
    }

    /// Sets `KUBERNETES_VERSION`.
    pub fn version(mut self, version: impl Into<String>) -> Self {
        self.blueprint.size.version = Some(version.into());
        self
    }

    /// Sets `CONTROL_PLANE_MACHINE_COUNT`, which is otherwise 1.
    pub fn control_plane(mut self, machines: usize) -> Self {
        self.blueprint.size.control_plane = Some(machines);
        self
    }

    /// Sets `WORKER_MACHINE_COUNT`, which is otherwise 0.
    pub fn workers(mut self, machines: usize) -> Self {
        self.blueprint.size.workers = Some(machines);
        self
    }

    /// Sets any other variable.
    pub fn variable(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.blueprint.variables.set(name, value);
        self
    }

    /// Creates the cluster, and waits until every check is met.
    ///
    /// # Errors
    /// Bad input is refused before anything is created. After any other error, what was created stays
    /// until [`Harness::teardown`].
    pub async fn create(self) -> Result<Cluster> {
        let (cluster, rendered) = self.attach().await?;
        let create = async {
            cluster.create_objects(rendered).await?;
            tokio::try_join!(cluster.when_api_answers(), cluster.settle(cluster.harness().deadlines.create)).map(drop)
        };
        cluster.step(format!("create {}", cluster.name()), create).await?;
        Ok(cluster)
    }

    async fn attach(mut self) -> Result<(Cluster, Rendered)> {
        let rendered = self.blueprint.render()?;
        for object in rendered.class.iter().chain(&rendered.objects) {
            self.harness.served(object).await?;
        }
        let (name, api_version) = (text(&rendered.cluster, "/metadata/name"), text(&rendered.cluster, "/apiVersion"));
        // Observing a namesake would already add pods to a cluster that is not ours.
        let api = self.harness.served(&rendered.cluster).await?.api(&self.harness.client, &self.harness.namespace);
        if retrying(|| api.get_metadata_opt(name))
            .await
            .map_err(Error::request(format!("read Cluster {name}")))?
            .is_some()
        {
            return Err(Error::Input(format!(
                "Cluster {name} exists already in the namespace {}",
                self.harness.namespace
            )));
        }
        Ok((Cluster::attach(self.harness, name, api_version, Access::Owner)?, rendered))
    }
}

impl Cluster {
    async fn create_objects(&self, rendered: Rendered) -> Result<()> {
        let harness = self.harness();
        if rendered.has_machine_pools() {
            harness.remark("the template has MachinePools, which are not waited for, scaled or upgraded".into());
        }
        self.run_hook(Hook::BeforeApply).await?;
        for object in rendered.class {
            let served = harness.served(&object).await?;
            match harness.post(object, &served, None).await {
                Err(error) if error.code() == Some(409) => {}
                created => drop(created?),
            }
        }
        for object in rendered.objects {
            if manifest::is_core(&object, "MachineDeployment") {
                // A wait must not pass on a list that does not show it yet.
                self.note(Note::Expect(Expectation::nothing_of(GroupKey::Workers(id_of(&object).name))));
            }
            let served = harness.served(&object).await?;
            harness.post(object, &served, Some(self.name())).await?;
        }
        Ok(())
    }

    async fn when_api_answers(&self) -> Result<()> {
        if !self.harness().hooks.has(Hook::ApiAnswers) {
            return Ok(());
        }
        // In silence, and for longer than the creation's own wait, which says better what blocks.
        let answers = self.recorder().until(|judge| goals::watching(judge.snapshot(), Side::Workload).ok());
        let never = |_| Error::Hook { hook: Hook::ApiAnswers, reason: "the workload API never answered".into() };
        tokio::time::timeout(self.harness().deadlines.create.saturating_mul(2), answers).await.map_err(never)?;
        self.run_hook(Hook::ApiAnswers).await
    }
}
