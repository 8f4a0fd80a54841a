//! A real etcd, kube-apiserver and kube-controller-manager on loopback, with TLS.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::Client;
use serde_json::json;
use tempfile::TempDir;
use tokio::{process::Command, time::Instant};

use super::{
    Authority, Binaries,
    port::Port,
    process::Process,
    revival::{Launch, Recipe},
};
use crate::{
    management::{Doing, Result, SetupError, connect, download, private_folder, readyz, tool, write},
    observe::request::within,
};

const STARTUP: Duration = Duration::from_secs(120);

/// Without these, owned objects and namespaces are never removed, and providers lack their rights.
const BASIC_CONTROLLERS: [&str; 3] = ["garbagecollector", "namespace", "clusterrole-aggregation"];

/// A Kubernetes API of plain processes, with no nodes. The processes end when it is dropped.
pub struct ApiServer {
    controllers: Option<Process>,
    server: Process,
    etcd: Process,
    client: Client,
    kubeconfig: PathBuf,
    launcher: Launcher,
}

struct Launcher {
    binaries: Binaries,
    etcd_port: Port,
    peer_port: Port,
    port: Port,
    work: TempDir,
}

impl ApiServer {
    /// Starts one and waits until it is ready. The binaries are downloaded on first use.
    pub async fn start() -> Result<Self, SetupError> {
        Self::start_with(&Binaries::get(&drop).await?).await
    }

    pub(crate) async fn start_with(binaries: &Binaries) -> Result<Self> {
        let launcher = Launcher::new(binaries.clone())?;
        let (authority, file) =
            (Authority::new()?, |name: &str, text: &str| write(launcher.work.path().join(name), text));
        let (ca, own) = (authority.identity().certificate, authority.issue()?);
        // A key's digest is as random as the key.
        let token = download::digest(authority.issue()?.key);
        file("ca.crt", &ca)?;
        file("tls.crt", &own.certificate)?;
        file("tls.key", &own.key)?;
        file("tokens.csv", &format!("{token},admin,admin,system:masters\n"))?;
        let kubeconfig = file("kubeconfig", &kubeconfig(launcher.port.number, &ca, &token))?;
        let (etcd, server) = (launcher.etcd().await?, launcher.server().await?);
        let client = connect(&kubeconfig, None).await?;
        let mut started = Self { controllers: None, server, etcd, client, kubeconfig, launcher };
        started.wait_until_ready().await?;
        Ok(started)
    }

    /// An administrator's client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The file of an administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Kills kube-apiserver and starts it again, on the same data and port.
    #[doc(hidden)]
    pub async fn restart(&mut self) -> Result<(), SetupError> {
        self.server.kill().await;
        self.server = self.launcher.server().await?;
        self.wait_until_ready().await
    }

    /// Ends the processes, and waits until they are gone.
    pub async fn stop(mut self) {
        for process in self.controllers.iter_mut().chain([&mut self.server, &mut self.etcd]) {
            process.kill().await;
        }
    }

    /// Call it once the definitions exist, since the garbage collector looks for new kinds only every 30 s.
    pub(crate) async fn start_controllers(&mut self, more: &[&str]) -> Result<()> {
        let controllers = format!("--controllers={}", [&BASIC_CONTROLLERS, more].concat().join(","));
        let flags =
            "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=200 --kube-api-burst=400";
        self.controllers =
            Some(self.launcher.spawn("kube-controller-manager", &format!("{flags} {controllers}")).await?);
        Ok(())
    }

    pub(super) fn recipe(&self, managers: Vec<(Launch, Option<u16>)>) -> Recipe {
        let servers = [self.etcd.launch.clone(), self.server.launch.clone()];
        let controllers = self.controllers.as_ref().map(|process| process.launch.clone());
        Recipe { kubeconfig: self.kubeconfig.clone(), servers, managers, controllers }
    }

    /// Leaves its data and keys behind when it stops.
    pub(super) fn keep_files(&mut self) {
        self.launcher.work.disable_cleanup(true);
    }

    async fn wait_until_ready(&mut self) -> Result<()> {
        let started = Instant::now();
        loop {
            let Err(error) = within(Duration::from_secs(5), readyz(&self.client)).await else {
                return Ok(());
            };
            let (program, state) = match (self.etcd.exit_status(), self.server.exit_status()) {
                (Some(status), _) => ("etcd", format!("ended ({status})")),
                (_, Some(status)) => ("kube-apiserver", format!("ended ({status})")),
                _ if started.elapsed() > STARTUP => {
                    ("kube-apiserver", format!("is not ready after 2 minutes ({error})"))
                }
                _ => {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                    continue;
                }
            };
            let log = std::fs::read_to_string(self.launcher.log(program)).unwrap_or_default();
            return Err(SetupError(format!("{program} {state}:\n{}", tool::last_lines(&log))));
        }
    }
}

impl Launcher {
    fn new(binaries: Binaries) -> Result<Self> {
        Ok(Self {
            binaries,
            etcd_port: Port::free()?,
            peer_port: Port::free()?,
            port: Port::free()?,
            work: private_folder()?,
        })
    }

    async fn etcd(&self) -> Result<Process> {
        let [client, peer] =
            [&self.etcd_port, &self.peer_port].map(|port| format!("https://127.0.0.1:{}", port.number));
        let flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --heartbeat-interval=10 --election-timeout=100 \
             --listen-client-urls={client} --advertise-client-urls={client} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer} \
             --cert-file=tls.crt --key-file=tls.key --trusted-ca-file=ca.crt --client-cert-auth \
             --peer-cert-file=tls.crt --peer-key-file=tls.key --peer-trusted-ca-file=ca.crt --peer-client-cert-auth"
        );
        self.spawn("etcd", &flags).await
    }

    async fn server(&self) -> Result<Process> {
        // The two admission plugins wait for controllers that do not run here.
        let flags = format!(
            "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={} --endpoint-reconciler-type=none \
             --etcd-servers=https://127.0.0.1:{} --etcd-cafile=ca.crt --etcd-certfile=tls.crt --etcd-keyfile=tls.key \
             --tls-cert-file=tls.crt --tls-private-key-file=tls.key --cert-dir=. \
             --token-auth-file=tokens.csv --authorization-mode=RBAC --enable-priority-and-fairness=false \
             --service-account-key-file=tls.crt --service-account-signing-key-file=tls.key \
             --service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=10.96.0.0/16 \
             --disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            self.port.number, self.etcd_port.number,
        );
        self.spawn("kube-apiserver", &flags).await
    }

    /// Paths among the flags are relative to the working folder, so they hold no blank.
    async fn spawn(&self, program: &str, flags: &str) -> Result<Process> {
        let log = File::create(self.log(program)).doing(format_args!("write the log of {program}"))?;
        let mut command = Command::new(self.binaries.path(program));
        // etcd would read the config's ETCD_ variables as its own flags.
        command.args(flags.split_whitespace()).env_clear().current_dir(self.work.path());
        command.stdout(Stdio::null()).stderr(log);
        Process::spawn(command).await
    }

    fn log(&self, program: &str) -> PathBuf {
        self.work.path().join(format!("{program}.log"))
    }
}

/// For a server on loopback that takes a token.
pub fn kubeconfig(port: u16, ca: &str, token: &str) -> String {
    let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": BASE64_STANDARD.encode(ca)});
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "admin"}}],
        "current-context": "local",
    });
    kubeconfig.to_string()
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;
    use crate::{model::EtcdReading, observe::read_directly};

    /// The sandbox's etcd is our own imitation, so the reader must also meet a real one.
    #[tokio::test]
    async fn the_etcd_reader_understands_a_real_etcd() {
        let launcher = Launcher::new(Binaries::get(&drop).await.unwrap()).unwrap();
        let authority = Authority::new().unwrap();
        let (ca, own) = (authority.identity(), authority.issue().unwrap());
        for (name, text) in [("ca.crt", &ca.certificate), ("tls.crt", &own.certificate), ("tls.key", &own.key)] {
            write(launcher.work.path().join(name), text).unwrap();
        }

        let (mut etcd, started) = (launcher.etcd().await.unwrap(), Instant::now());
        let members = loop {
            match read_directly(launcher.etcd_port.number, "default", &ca.certificate, &ca.key).await {
                EtcdReading::Members(members) if members[0].problem.is_none() => break members,
                other => assert!(started.elapsed() < STARTUP, "{other:?}"),
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        };
        etcd.kill().await;
        let printed = Command::new(launcher.binaries.path("etcd")).arg("--version").output().await.unwrap().stdout;
        let printed = String::from_utf8(printed).unwrap().split_whitespace().nth(2).unwrap().parse().ok();
        let seen: Vec<_> = members.into_iter().map(|member| (member.name, member.learner, member.version)).collect();
        assert_eq!(seen, [("default".to_owned(), false, printed)]);
    }
}
