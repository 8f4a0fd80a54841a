//! A config in a folder, and a sandbox that plays the existing management cluster of its runs.

use std::{os::unix::fs::PermissionsExt, path::Path, process::Command, time::Duration};

use capi_harness::sandbox::{Fault, Sandbox};
use kube::api::{DynamicObject, ObjectList};
use serde_json::Value;
use tempfile::TempDir;

use crate::{
    command::{folder_with, harness, report_in},
    support::{files_in, in_project},
};

pub const CLUSTERS: &str = "/apis/cluster.x-k8s.io/v1beta1/clusters";
pub const MACHINES: &str = "/apis/cluster.x-k8s.io/v1beta1/machines";

/// Further lines, indented by two, go under `capiHarness`.
pub const CONFIG: &str = "variables: {KUBERNETES_VERSION: v1.31.4, KUBERNETES_VERSION_UPGRADE_TO: v1.32.4}\ncapiHarness:\n  templates: .\n  parallel: true\n";

/// The run waits, with its cluster ready, until the file `go` appears or the test has ended.
pub const LINGERS: &str = "  hooks: {beforeDelete: 'while [ ! -e go ] && [ -e config.yaml ]; do sleep 0.1; done'}\n";

const CREDENTIALS: &str = "---\n{apiVersion: v1, kind: Secret, metadata: {name: cloud}, stringData: {a: b}}\n";

pub fn template(flavor: &str) -> String {
    std::fs::read_to_string(in_project(&format!("templates/sandbox/cluster-template-{flavor}.yaml"))).unwrap()
}

/// A folder with these files. Those in `bin/` are programs.
pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = folder_with(files);
    std::fs::create_dir(folder.path().join("tmp")).unwrap();
    for program in files_in(folder.path()).iter().filter(|path| path.starts_with(folder.path().join("bin"))) {
        std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    }
    folder
}

/// The command, with `bin/` on its path and its working files in `tmp/`.
pub fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = harness(folder, arguments);
    command.env("PATH", format!("{}:/usr/bin:/bin", folder.join("bin").display())).env("TMPDIR", folder.join("tmp"));
    command
}

pub struct Lab {
    pub sandbox: Sandbox,
    pub folder: TempDir,
}

impl Lab {
    /// Later files replace the usual `config.yaml` and `cluster-template.yaml`.
    pub async fn start(files: &[(&str, &str)]) -> Self {
        Self::with_fault(None, files).await
    }

    pub async fn with_fault(fault: Option<Fault>, files: &[(&str, &str)]) -> Self {
        let template = template("k3s") + CREDENTIALS;
        let usual = [("config.yaml", CONFIG), ("cluster-template.yaml", &*template)];
        let lab = Self { folder: folder(&[&usual, files].concat()), sandbox: Sandbox::start(fault).await.unwrap() };
        std::fs::copy(lab.sandbox.kubeconfig(), lab.path().join("kubeconfig")).unwrap();
        lab
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        command(self.path(), arguments)
    }

    pub fn run(&self, scenario: &str) -> Command {
        self.command(&["run", scenario, "--exact", "--config", "config.yaml", "--kubeconfig", "kubeconfig"])
    }

    pub fn report(&self) -> Value {
        report_in(&self.path().join("_artifacts"))
    }

    pub async fn list(&self, path: &str) -> Vec<DynamicObject> {
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        self.sandbox.client().request::<ObjectList<DynamicObject>>(request).await.unwrap().items
    }

    pub async fn patch(&self, path: &str, patch: Value) {
        let request = http::Request::patch(path).header("content-type", "application/merge-patch+json");
        self.sandbox.client().request_text(request.body(patch.to_string().into()).unwrap()).await.unwrap();
    }

    /// How many Clusters, Machines and Secrets there are, and namespaces of runs that are not going.
    pub async fn census(&self) -> [usize; 4] {
        let namespaces = self.list("/api/v1/namespaces?labelSelector=capi-harness/run").await;
        let staying = namespaces.iter().filter(|namespace| namespace.metadata.deletion_timestamp.is_none()).count();
        [
            self.list(CLUSTERS).await.len(),
            self.list(MACHINES).await.len(),
            self.list("/api/v1/secrets").await.len(),
            staying,
        ]
    }
}

pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let looking = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), looking)
        .await
        .unwrap_or_else(|_| panic!("it never came that {what}"));
}
