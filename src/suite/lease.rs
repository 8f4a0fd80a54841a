//! On a shared management cluster, a Lease tells `clean` on another machine that a run is alive.

use std::time::Duration;

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{
    Api, Client,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Harness,
    cluster::random_suffix,
    model::{Event, RUN_LABEL},
    observe::request::{RequestError, retrying, within},
};

const RENEWAL: Duration = Duration::from_secs(30);
const TERM: Duration = Duration::from_secs(45);

pub struct Heartbeat {
    api: Api<Lease>,
    name: String,
    renewing: AbortOnDropHandle<()>,
}

impl Heartbeat {
    pub fn start(harness: &Harness) -> Self {
        let api = Api::<Lease>::namespaced(harness.client().clone(), &harness.namespace);
        let name = format!("capi-harness-{}-{}", harness.run, random_suffix());
        let (own_api, own_name, run, events) = (api.clone(), name.clone(), harness.run.clone(), harness.events.clone());
        let renewing = tokio::spawn(async move {
            loop {
                let lease = Patch::Apply(json!({
                    "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": own_name, "labels": {RUN_LABEL: run}},
                    "spec": {"holderIdentity": run, "leaseDurationSeconds": TERM.as_secs(), "renewTime": format!("{:.6}", Timestamp::now())},
                }));
                let params = PatchParams::apply("capi-harness");
                match retrying(|| own_api.patch(&own_name, &params, &lease)).await {
                    Err(error) if error.code().is_some_and(|code| code < 500) => {
                        let remark = format!("`clean` on another machine cannot see that this run is alive: {error}");
                        return events(&Event::Remark(remark));
                    }
                    // An outage may pass.
                    _ => tokio::time::sleep(RENEWAL).await,
                }
            }
        });
        Self { api, name, renewing: AbortOnDropHandle::new(renewing) }
    }

    /// If the Lease stays, it runs out.
    pub async fn stop(self) {
        self.renewing.abort();
        let _ = within(Duration::from_secs(2), self.api.delete(&self.name, &DeleteParams::default())).await;
    }
}

/// Waits until each of the run's Leases has run out, or one is renewed. `waiting` is told for how long, if at all.
pub async fn is_alive(
    client: &Client,
    run: &str,
    namespace: Option<&str>,
    waiting: impl FnOnce(Duration),
) -> Result<bool, RequestError> {
    let api: Api<Lease> =
        namespace.map_or_else(|| Api::all(client.clone()), |name| Api::namespaced(client.clone(), name));
    let params = ListParams::default().labels(&format!("{RUN_LABEL}={run}"));
    let last_renewal = async || match retrying(|| api.list(&params)).await {
        // Then its run could not write one either.
        Err(error) if error.code() == Some(403) => Ok(None),
        leases => leases.map(|leases| leases.into_iter().filter_map(|lease| Some(lease.spec?.renew_time?.0)).max()),
    };
    let Some(first) = last_renewal().await? else { return Ok(false) };
    let age = Duration::try_from(Timestamp::now().duration_since(first)).unwrap_or_default();
    let Some(rest) = TERM.checked_sub(age) else { return Ok(false) };
    waiting(rest);
    let end = tokio::time::Instant::now() + rest;
    while tokio::time::Instant::now() < end {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if last_renewal().await? > Some(first) {
            return Ok(true);
        }
    }
    Ok(false)
}
