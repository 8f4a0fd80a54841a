//! Follows the logs of the providers' pods, and notices crash loops.

use std::{collections::HashMap, pin::pin, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, LogParams},
    runtime::{WatchStreamExt, watcher},
};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::{compat::FuturesAsyncReadCompatExt, task::AbortOnDropHandle};

use super::{
    components::PROVIDER_LABEL,
    install::selector,
    logs::{Logs, Origin},
};

/// Follows every provider's Deployment, present and future, until the handle is dropped.
pub fn follow(client: Client, logs: Logs, from_now: bool) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        let deployments = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::erase::<Deployment>(&()));
        let mut seen = pin!(
            watcher(deployments, watcher::Config::default().labels(PROVIDER_LABEL)).default_backoff().applied_objects()
        );
        let (mut followed, mut tasks) = (std::collections::HashSet::new(), JoinSet::new());
        while let Some(next) = seen.next().await {
            if let Some(deployment) = next.ok().filter(|deployment| followed.insert(deployment.uid())) {
                tasks.spawn(follow_deployment(client.clone(), logs.clone(), deployment, from_now));
            }
        }
    }))
}

async fn follow_deployment(client: Client, logs: Logs, deployment: DynamicObject, from_now: bool) {
    let namespace = deployment.namespace().unwrap_or_default();
    let api = Api::<Pod>::namespaced(client, &namespace);
    let config = watcher::Config::default().labels(&selector(&deployment.data));
    let mut pods = pin!(watcher(api.clone(), config).default_backoff().applied_objects());
    // For each run of a container, the task that follows it until its crash is reported.
    let mut runs: HashMap<_, Option<AbortOnDropHandle<Vec<String>>>> = HashMap::new();
    while let Some(next) = pods.next().await {
        let Ok(pod) = next else { continue };
        for container in pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten()) {
            let origin = || Origin {
                namespace: namespace.clone(),
                deployment: deployment.name_any(),
                pod: pod.name_any(),
                container: container.name.clone(),
            };
            let waiting = container.state.as_ref().and_then(|state| state.waiting.as_ref());
            let is_looping = waiting.is_some_and(|waiting| waiting.reason.as_deref() == Some("CrashLoopBackOff"));
            if waiting.is_some() && !is_looping {
                continue;
            }
            let start = || {
                Some(AbortOnDropHandle::new(follow_container(
                    api.clone(),
                    logs.clone(),
                    origin(),
                    from_now && !is_looping,
                )))
            };
            let run = runs.entry((pod.uid(), container.name.clone(), container.restart_count)).or_insert_with(start);
            if let Some(run) = run.take_if(|_| is_looping) {
                let tail = tokio::time::timeout(Duration::from_millis(500), run)
                    .await
                    .ok()
                    .and_then(Result::ok)
                    .unwrap_or_default();
                let summary = format!("CrashLoopBackOff after {} restarts", container.restart_count);
                logs.report(&origin(), [summary].into_iter().chain(tail).collect(), None);
            }
        }
    }
}

fn follow_container(api: Api<Pod>, logs: Logs, origin: Origin, from_now: bool) -> JoinHandle<Vec<String>> {
    tokio::spawn(async move {
        let params = LogParams {
            container: Some(origin.container.clone()),
            follow: true,
            tail_lines: from_now.then_some(0),
            ..LogParams::default()
        };
        match api.log_stream(&origin.pod, &params).await {
            Ok(log) => logs.follow(&origin, pin!(log.compat())).await,
            Err(_) => Vec::new(),
        }
    })
}
