//! A provider's own code, run at fixed moments of a cluster's life.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use kube::Client;

use super::{Error, Result};
use crate::model::Hook;

/// What a hook is given.
#[derive(Clone)]
#[non_exhaustive]
pub struct HookContext {
    /// The cluster's name.
    pub cluster: String,
    /// Its namespace in the management cluster.
    pub namespace: String,
    /// The management cluster's client.
    pub management: Client,
    /// The workload cluster's client, while there is one.
    pub workload: Option<Client>,
    /// The workload cluster's kubeconfig, for tools such as Helm. It is a credential.
    pub workload_kubeconfig: Option<String>,
}

type Run = dyn Fn(HookContext) -> BoxFuture<'static, anyhow::Result<()>> + Send + Sync;

#[derive(Clone, Default)]
pub struct Hooks(Vec<(Hook, Arc<Run>)>);

impl Hooks {
    pub fn add<F>(&mut self, hook: Hook, run: impl Fn(HookContext) -> F + Send + Sync + 'static)
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        self.0.push((hook, Arc::new(move |context| run(context).boxed())));
    }

    pub(super) fn has(&self, hook: Hook) -> bool {
        self.0.iter().any(|(moment, _)| *moment == hook)
    }

    /// Runs this moment's hooks in the order in which they were added.
    pub(super) async fn run(&self, hook: Hook, context: HookContext, deadline: Duration) -> Result<()> {
        for (_, run) in self.0.iter().filter(|(moment, _)| *moment == hook) {
            // A panic before the deletion must not leak the cluster.
            let guarded = AssertUnwindSafe(async { run(context.clone()).await }).catch_unwind();
            let reason = match tokio::time::timeout(deadline, guarded).await {
                Ok(Ok(Ok(()))) => continue,
                Ok(Ok(Err(error))) => format!("{error:#}"),
                Ok(Err(_)) => "it panicked".to_owned(),
                Err(_) => format!("it did not finish in {}", kube::core::Duration::from(deadline)),
            };
            return Err(Error::Hook { hook, reason });
        }
        Ok(())
    }
}
