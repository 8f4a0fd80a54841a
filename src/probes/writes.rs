//! No acknowledged write is lost.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use crate::{
    Probe, Toolbox,
    model::{
        counted,
        json::{handle, text},
    },
};

/// A store of numbered entries, for [`writes_to`].
#[async_trait]
pub trait Database: Send {
    /// The probe's name.
    fn name(&self) -> &str;

    /// Whether it runs in containers, and so is skipped on simulated machines.
    fn needs_containers(&self) -> bool {
        true
    }

    /// Deploys it, and returns when it takes writes.
    async fn deploy(&mut self, tools: &Toolbox) -> Result<()>;

    /// Stores this entry. `Ok` must mean that the database acknowledged it.
    async fn write(&mut self, tools: &Toolbox, entry: u64) -> Result<()>;

    /// Every entry that it holds.
    async fn read_all(&mut self, tools: &Toolbox) -> Result<BTreeSet<u64>>;
}

/// A probe that writes to a database throughout, and in the end looks for every write that was acknowledged.
pub fn writes_to(database: impl Database + 'static) -> Box<dyn Probe> {
    Box::new(Writes { database, attempted: 0, acknowledged: BTreeSet::new() })
}

/// `probe/api-writes`: no write that the Kubernetes API acknowledged is lost.
pub fn api_writes() -> Box<dyn Probe> {
    writes_to(KubernetesApi)
}

struct Writes<D> {
    database: D,
    attempted: u64,
    acknowledged: BTreeSet<u64>,
}

#[async_trait]
impl<D: Database> Probe for Writes<D> {
    fn name(&self) -> &str {
        self.database.name()
    }

    fn needs_containers(&self) -> bool {
        self.database.needs_containers()
    }

    async fn set_up(&mut self, tools: &Toolbox) -> Result<()> {
        self.database.deploy(tools).await?;
        self.check(tools).await
    }

    async fn check(&mut self, tools: &Toolbox) -> Result<()> {
        self.attempted += 1;
        self.database.write(tools, self.attempted).await?;
        self.acknowledged.insert(self.attempted);
        Ok(())
    }

    async fn finish(&mut self, tools: &Toolbox) -> Result<String> {
        let held = self.database.read_all(tools).await?;
        let lost: Vec<_> = self.acknowledged.difference(&held).collect();
        let all = counted(self.acknowledged.len(), "acknowledged write");
        ensure!(lost.is_empty(), "{} of {all} lost, the first of them number {}", lost.len(), lost[0]);
        self.check(tools).await?;
        Ok(format!("{all}, none lost"))
    }
}

struct KubernetesApi;

#[async_trait]
impl Database for KubernetesApi {
    fn name(&self) -> &str {
        "api-writes"
    }

    fn needs_containers(&self) -> bool {
        false
    }

    async fn deploy(&mut self, _: &Toolbox) -> Result<()> {
        Ok(())
    }

    async fn write(&mut self, tools: &Toolbox, entry: u64) -> Result<()> {
        Ok(tools.apply(handle("v1", "ConfigMap", &entry.to_string())).await.map(drop)?)
    }

    async fn read_all(&mut self, tools: &Toolbox) -> Result<BTreeSet<u64>> {
        let stored = tools.list("v1", "ConfigMap", "").await?;
        Ok(stored.iter().filter_map(|entry| text(entry, "/metadata/name").parse().ok()).collect())
    }
}
