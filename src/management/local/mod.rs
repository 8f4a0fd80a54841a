//! A management cluster of plain processes, with the providers' own manager binaries beside it.

mod api_server;
mod binaries;
mod manager;
mod port;
mod process;
mod revival;

use std::{collections::BTreeMap, path::PathBuf};

pub use api_server::{ApiServer, kubeconfig};
use async_trait::async_trait;
pub use binaries::Binaries;
use futures::future::try_join_all;
use manager::{Manager, Running};

use super::{
    Authority, Followed, Management, Result, Setup, Started,
    install::{Installer, inventory_definition},
};

pub struct Local {
    /// By provider label.
    binaries: BTreeMap<String, PathBuf>,
    managers: Vec<Running>,
    server: Option<ApiServer>,
}

impl Local {
    pub fn new(binaries: BTreeMap<String, PathBuf>) -> Self {
        Self { binaries, managers: Vec::new(), server: None }
    }
}

#[async_trait]
impl Management for Local {
    async fn start(&mut self, setup: &Setup) -> Result<Started> {
        let (binaries, authority) = (Binaries::get(&*setup.remark).await?, Authority::new()?);
        let prepare = |provider| Manager::prepare(provider, self.binaries.get(&provider.label), &authority);
        let prepared = try_join_all(setup.providers.iter().map(prepare).collect::<Vec<_>>());
        let (server, prepared) = tokio::try_join!(ApiServer::start_with(&binaries), prepared)?;
        let server = self.server.insert(server);
        let (managers, objects): (Vec<_>, Vec<_>) = prepared.into_iter().unzip();
        let objects: Vec<_> = objects.into_iter().flatten().chain([inventory_definition()]).collect();
        Installer::new(server.client(), setup.deadline).create(&objects).await?;
        for manager in managers.into_iter().flatten() {
            self.managers.push(manager.start(server.kubeconfig(), &setup.logs).await?);
        }
        try_join_all(self.managers.iter_mut().map(|manager| manager.ready(setup.deadline)).collect::<Vec<_>>()).await?;
        // Only now, since the garbage collector lists every kind at its start, some through the webhooks.
        server.start_controllers(&[]).await?;
        server.recipe(self.managers.iter().map(Running::launch).collect()).save(&tempfile::env::temp_dir())?;
        Ok(Started {
            client: server.client().clone(),
            kubeconfig: server.kubeconfig().to_owned(),
            logs: Followed::InProcesses,
        })
    }

    async fn stop(&mut self) -> Result<()> {
        for manager in self.managers.drain(..) {
            manager.stop().await;
        }
        if let Some(server) = self.server.take() {
            server.stop().await;
        }
        Ok(())
    }

    /// These processes die with this one, so others take their place.
    async fn keep(&mut self) -> Option<String> {
        self.server.as_mut()?.keep_files();
        self.managers.iter_mut().for_each(Running::keep_files);
        let work = tempfile::env::temp_dir();
        let restart = async {
            self.stop().await?;
            Self::revive(&work).await
        };
        match restart.await {
            Ok(kubeconfig) => Some(format!("reach it with --kubeconfig {}", kubeconfig?.display())),
            Err(error) => Some(format!("its data is in {}, though it does not run: {error}", work.display())),
        }
    }
}
