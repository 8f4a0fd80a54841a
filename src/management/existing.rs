//! A management cluster that the user named. It may be shared with production.

use std::path::PathBuf;

use async_trait::async_trait;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::{Api, Client, api::PostParams};
use serde_json::json;
use tempfile::TempDir;

use super::{
    Doing, Followed, Management, Result, Setup, SetupError, Started, connect, install::Installer, pod_logs,
    private_folder, read_kubeconfig, write,
};
use crate::observe::request::within;

const CAPI: &str = "cluster.x-k8s.io";

/// Group, resource and verbs.
type Need = (&'static str, &'static str, &'static [&'static str]);

const IN_NAMESPACE: [Need; 6] = [
    (CAPI, "clusters", &["get", "list", "watch", "create", "patch", "delete"]),
    (CAPI, "machinedeployments", &["list", "watch", "create", "patch", "delete"]),
    (CAPI, "machinesets", &["list", "watch"]),
    (CAPI, "machines", &["list", "watch"]),
    ("", "secrets", &["get", "list", "watch"]),
    ("", "events", &["list", "watch"]),
];
const FOR_FRESH_NAMESPACE: Need = ("", "namespaces", &["create", "delete"]);
const FOR_INSTALLING: Need = ("apiextensions.k8s.io", "customresourcedefinitions", &["create"]);
const FOR_LOGS: [Need; 3] =
    [("apps", "deployments", &["list", "watch"]), ("", "pods", &["list", "watch"]), ("", "pods/log", &["get"])];

#[derive(Default)]
pub struct Existing {
    pub kubeconfig: PathBuf,
    pub context: Option<String>,
    /// Where to work, unless each scenario gets a fresh namespace.
    pub namespace: Option<String>,
    pub keeps_all_logs: bool,
    pub work: Option<TempDir>,
}

#[async_trait]
impl Management for Existing {
    async fn start(&mut self, setup: &Setup) -> Result<Started> {
        let client = connect(&self.kubeconfig, self.context.as_deref()).await?;
        let mut lacking = lacking_rights(&client, self.namespace.as_deref(), &IN_NAMESPACE).await?;
        let others = [
            self.namespace.is_none().then_some(FOR_FRESH_NAMESPACE),
            (!setup.providers.is_empty()).then_some(FOR_INSTALLING),
        ];
        lacking.extend(lacking_rights(&client, None, &others.into_iter().flatten().collect::<Vec<_>>()).await?);
        if !lacking.is_empty() {
            return Err(SetupError(format!(
                "the user of {} may not {}",
                self.kubeconfig.display(),
                lacking.join(", ")
            )));
        }
        let logs = if lacking_rights(&client, None, &FOR_LOGS).await?.is_empty() {
            let mut logs = setup.logs.clone();
            logs.only_about = (!self.keeps_all_logs).then(|| setup.run.clone());
            Followed::InPods { _following: pod_logs::follow(client.clone(), logs, true) }
        } else {
            (setup.remark)("controllers' logs are not followed, since this user may not read every pod's".into());
            Followed::Not
        };
        if !setup.providers.is_empty() {
            Installer::new(&client, setup.deadline).providers(setup).await?;
        }
        Ok(Started { client, kubeconfig: self.copy_for_hooks()?, logs })
    }

    /// Providers that were installed stay, since others may have come to rely on them.
    async fn stop(&mut self) -> Result<()> {
        self.work = None;
        Ok(())
    }

    async fn keep(&mut self) -> Option<String> {
        Some(format!("reach it with --kubeconfig {}", self.kubeconfig.display()))
    }
}

impl Existing {
    /// A command must get the chosen context, not the file's current one.
    fn copy_for_hooks(&mut self) -> Result<PathBuf> {
        let mut kubeconfig = read_kubeconfig(&self.kubeconfig)?;
        kubeconfig.current_context = self.context.clone().or(kubeconfig.current_context);
        let text = serde_json::to_string(&kubeconfig).doing("copy the kubeconfig")?;
        write(self.work.insert(private_folder()?).path().join("kubeconfig"), &text)
    }
}

async fn lacking_rights(client: &Client, namespace: Option<&str>, needs: &[Need]) -> Result<Vec<String>> {
    let (api, params) = (Api::<SelfSubjectAccessReview>::all(client.clone()), PostParams::default());
    let mut reviews = Vec::new();
    for (group, name, verbs) in needs {
        let (resource, subresource) = name.split_once('/').unwrap_or((name, ""));
        for verb in *verbs {
            let attributes = json!({"group": group, "resource": resource, "subresource": subresource, "verb": verb, "namespace": namespace});
            let review =
                serde_json::from_value(json!({"spec": {"resourceAttributes": attributes}})).expect("this is a review");
            let (api, params) = (&api, &params);
            reviews.push(async move {
                // One attempt, so that a wrong address fails now and not after minutes of retries.
                let answer = within(std::time::Duration::from_secs(20), api.create(params, &review)).await;
                let is_allowed =
                    answer.doing("reach the management cluster")?.status.is_some_and(|status| status.allowed);
                Ok((!is_allowed).then(|| format!("{verb} {name}")))
            });
        }
    }
    Ok(futures::future::try_join_all(reviews).await?.into_iter().flatten().collect())
}
