//! Makes the management cluster that a plan asks for, and the way to its machines.

use std::{fs::File, sync::Arc};

use super::{
    Stop,
    execute::Stage,
    plan::{Place, Plan},
};
use crate::{
    Infrastructure,
    config::Backend,
    management::{DockerHosts, Existing, Kind, Management, download},
};

pub fn management(plan: &Plan) -> Result<Box<dyn Management>, Stop> {
    Ok(match &plan.place {
        #[cfg(feature = "sandbox")]
        Place::Sandbox => Box::new(crate::sandbox::Site::new(plan.options.fault)),
        Place::Made(Backend::Kind) => Box::new(Kind::new(&plan.config, &plan.variables(""), &plan.run)),
        #[cfg(feature = "container")]
        Place::Made(Backend::Container) => {
            Box::new(crate::management::Container::new(&plan.config, &plan.variables(""), &plan.run))
        }
        #[cfg(not(feature = "container"))]
        Place::Made(Backend::Container) => {
            return Err(Stop::input("container management needs capi-harness's cargo feature `container`"));
        }
        #[cfg(feature = "local")]
        Place::Made(Backend::Local) => Box::new(crate::management::Local::new(plan.config.settings.binaries.clone())),
        #[cfg(not(feature = "local"))]
        Place::Made(Backend::Local) => {
            return Err(Stop::input("local management needs capi-harness's cargo feature `local`"));
        }
        Place::Existing(kubeconfig) => Box::new(Existing {
            kubeconfig: kubeconfig.clone(),
            context: plan.options.context.clone(),
            namespace: plan.options.namespace.clone(),
            keeps_all_logs: plan.options.all_logs,
            ..Existing::default()
        }),
    })
}

pub fn infrastructure(stage: &Stage) -> Arc<dyn Infrastructure> {
    stage.plan.suite.infrastructure.clone().unwrap_or_else(|| match stage.plan.place {
        #[cfg(feature = "sandbox")]
        Place::Sandbox => Arc::new(crate::sandbox::Switches(stage.management.client.clone())),
        _ => Arc::new(DockerHosts),
    })
}

/// Waits until no other process runs this config, as under nextest. Small labs have few hosts and one address.
pub async fn take_turn(plan: &Plan, waiting: impl Fn()) -> Result<Option<File>, Stop> {
    if plan.is_simulated() || plan.config.settings.parallel {
        return Ok(None);
    }
    let config = plan.config.path.canonicalize().map_err(Stop::environment)?;
    let path = download::cache()
        .map_err(Stop::environment)?
        .join(format!("turn-{}", &download::digest(config.as_os_str().as_encoded_bytes())[..16]));
    let cannot_lock = |error: std::io::Error| Stop::environment(format!("cannot lock {}: {error}", path.display()));
    let file = File::create(&path).map_err(cannot_lock)?;
    if file.try_lock().is_ok() {
        return Ok(Some(file));
    }
    waiting();
    let locked = tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await;
    locked.map_err(std::io::Error::other).flatten().map(Some).map_err(cannot_lock)
}
