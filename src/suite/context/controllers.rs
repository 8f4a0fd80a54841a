//! What a scenario may do to the providers' controllers.

use futures::future::try_join_all;

use super::Context;
use crate::{
    Error, Result,
    config::{Backend, CertManager, Provider},
    management::{Components, install::Installer},
    suite::{execute::Stage, plan::Place},
};

/// Each error is the reason why a scenario that needs it is skipped.
#[derive(Clone)]
pub struct Controllers {
    may_restart: Result<(), &'static str>,
    /// Each provider that is pinned below its highest version, at that highest one.
    newer: Result<Vec<Provider>, &'static str>,
    cert_manager: CertManager,
}

impl Controllers {
    pub fn of(stage: &Stage) -> Self {
        let (plan, options) = (&stage.plan, &stage.plan.options);
        let in_pods = |allowed: bool, how: &'static str| match plan.place {
            _ if stage.jobs > 1 => Err("other scenarios use the providers' controllers at the same time"),
            Place::Made(Backend::Kind | Backend::Container) => Ok(()),
            Place::Existing(_) => allowed.then_some(()).ok_or(how),
            _ => Err("the providers' controllers do not run in pods"),
        };
        let newer: Vec<_> = plan.config.providers.iter().filter_map(Provider::at_highest).collect();
        let newer = Some(newer)
            .filter(|newer| !newer.is_empty())
            .ok_or("capiHarness.pin holds no provider below its highest version");
        Self {
            may_restart: in_pods(
                options.restart_controllers,
                "an existing cluster's controllers restart only with --restart-controllers",
            ),
            newer: in_pods(
                options.install_providers,
                "an existing cluster's providers change only with --install-providers",
            )
            .and(newer),
            cert_manager: plan.config.settings.cert_manager.clone(),
        }
    }
}

fn skipped(reason: &str) -> Error {
    Error::Skipped(reason.to_owned())
}

impl Context {
    /// Kills the pods of every provider's controller, and waits until new ones are available.
    ///
    /// # Errors
    /// [`Error::Skipped`] if they do not run in pods, are shared with other scenarios just now, or belong to an
    /// existing cluster and `--restart-controllers` was not given.
    pub async fn restart_controllers(&self) -> Result<()> {
        self.controllers.may_restart.map_err(skipped)?;
        Ok(self.installer().restart_controllers().await?)
    }

    pub(crate) async fn newer_providers(&self) -> Result<Vec<Components>> {
        let newer = self.controllers.newer.as_ref().map_err(|reason| skipped(reason))?;
        let loads = newer.iter().map(|provider| Components::load(provider, &self.variables, &self.redactor));
        try_join_all(loads.collect::<Vec<_>>()).await?.into_iter().map(|loaded| Ok(loaded?)).collect()
    }

    pub(crate) async fn upgrade_providers(&self, providers: &[Components]) -> Result<()> {
        for provider in providers {
            self.remark(format!("provider {} moves to {}", provider.label, provider.version));
        }
        Ok(self.installer().upgrade(providers, &self.controllers.cert_manager).await?)
    }

    fn installer(&self) -> Installer {
        Installer::new(self.client(), self.deadlines.controllers)
    }
}

impl From<crate::management::SetupError> for Error {
    fn from(error: crate::management::SetupError) -> Self {
        Self::Host(error.0)
    }
}
