//! Runs a provider's manager as a child process in place of its Deployment.

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{io::BufReader, net::TcpStream, process::Command, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::{Authority, port::Port, process::Process, revival::Launch};
use crate::{
    management::{
        Components, Doing, Logs, Result, SetupError, components::webhook_clients, logs::Origin, private_folder, write,
    },
    model::json::{id_of, items, text},
};

/// What a pod would need, and a process does not.
const POD_KINDS: [&str; 4] = ["Certificate", "Issuer", "Service", "Deployment"];

/// Where controller-runtime looks for its certificate, below `TMPDIR`, unless a flag says otherwise.
const CERTIFICATE_FOLDER: &str = "k8s-webhook-server/serving-certs";
const DEFAULT_WEBHOOK_PORT: u16 = 9443;

/// Providers name these alike but not the same. `0` switches the listener off.
const LISTENERS: [&str; 6] = [
    "health-addr",
    "health-probe-bind-address",
    "diagnostics-address",
    "metrics-addr",
    "metrics-bind-addr",
    "metrics-bind-address",
];
const ELECTIONS: [&str; 2] = ["leader-elect", "enable-leader-election"];

pub struct Manager {
    command: Command,
    origin: Origin,
    webhook_port: Option<u16>,
    chosen: Option<Port>,
    work: TempDir,
}

pub struct Running {
    name: String,
    /// Returns the log's last lines when the process has ended.
    log: AbortOnDropHandle<Vec<String>>,
    process: Process,
    webhook_port: Option<u16>,
    _chosen: Option<Port>,
    work: TempDir,
}

impl Manager {
    /// The provider's manager, if it has one, and its other objects, with their webhooks pointed at loopback.
    pub async fn prepare(
        provider: &Components,
        binary: Option<&PathBuf>,
        authority: &Authority,
    ) -> Result<(Option<Self>, Vec<Value>)> {
        let is_for_pod = |object: &&Value| POD_KINDS.contains(&text(object, "/kind"));
        let mut objects: Vec<_> = provider.objects.iter().filter(|object| !is_for_pod(object)).cloned().collect();
        let deployments = provider.objects.iter().filter(|object| object["kind"] == "Deployment");
        let Some((deployment, container)) =
            deployments.filter_map(|deployment| Some((deployment, manager_container(deployment)?))).next()
        else {
            return Ok((None, objects));
        };
        let binary = binary
            .ok_or_else(|| SetupError(format!("capiHarness.binaries names no manager for {}", provider.label)))?;
        let (flags, work) = (Flags::of(binary).await?, private_folder()?);
        let chosen = flags.has("webhook-port").then(Port::free).transpose()?;
        let port = chosen.as_ref().map_or(DEFAULT_WEBHOOK_PORT, |port| port.number);
        let (certificates, identity) = (work.path().join(CERTIFICATE_FOLDER), authority.issue()?);
        std::fs::create_dir_all(&certificates).doing("make a folder for certificates")?;
        write(certificates.join("tls.crt"), &identity.certificate)?;
        write(certificates.join("tls.key"), &identity.key)?;

        let mut webhook_port = None;
        let ca = BASE64_STANDARD.encode(authority.identity().certificate);
        for client in objects.iter_mut().flat_map(webhook_clients).filter(|client| client.get("service").is_some()) {
            *client =
                json!({"url": format!("https://127.0.0.1:{port}{}", text(client, "/service/path")), "caBundle": ca});
            webhook_port = Some(port);
        }

        let mut ours =
            vec![("webhook-port", port.to_string()), ("webhook-cert-dir", certificates.display().to_string())];
        ours.extend(
            LISTENERS
                .map(|flag| (flag, "0".to_owned()))
                .into_iter()
                .chain(ELECTIONS.map(|flag| (flag, "false".to_owned()))),
        );
        let mut command = Command::new(binary);
        // The last of a repeated flag wins.
        command.args(items(container, "/args").filter_map(Value::as_str));
        command.args(ours.iter().filter(|(flag, _)| flags.has(flag)).map(|(flag, value)| format!("--{flag}={value}")));
        let name = id_of(deployment).name;
        let variables = items(container, "/env");
        command.envs(
            variables.filter_map(|variable| Some((text(variable, "/name"), value_of(variable, provider, &name)?))),
        );
        command.env("TMPDIR", work.path());
        let origin = Origin {
            namespace: provider.namespace.clone(),
            deployment: name,
            pod: "local".into(),
            container: "manager".into(),
        };
        Ok((Some(Self { command, origin, webhook_port, chosen, work }), objects))
    }

    pub async fn start(mut self, kubeconfig: &Path, logs: &Logs) -> Result<Running> {
        let pipe = || -> std::io::Result<_> {
            let (writer, reader) = tokio::net::unix::pipe::pipe()?;
            let writer = writer.into_blocking_fd()?;
            Ok((reader, writer.try_clone()?, writer))
        };
        let (output, stdout, stderr) = pipe().doing("make a pipe")?;
        self.command.env("KUBECONFIG", kubeconfig).stdout(stdout).stderr(stderr);
        let (process, logs, origin) = (Process::spawn(self.command).await?, logs.clone(), self.origin);
        let name = origin.deployment.clone();
        let log = AbortOnDropHandle::new(tokio::spawn(async move {
            let tail = logs.follow(&origin, BufReader::new(output)).await;
            logs.report(&origin, ["its process ended".to_owned()].into_iter().chain(tail.clone()).collect(), None);
            tail
        }));
        Ok(Running { name, log, process, webhook_port: self.webhook_port, _chosen: self.chosen, work: self.work })
    }
}

impl Running {
    /// Waits until its webhooks accept connections, which is when objects can be created.
    pub async fn ready(&mut self, deadline: Duration) -> Result<()> {
        let (started, Some(port)) = (Instant::now(), self.webhook_port) else { return Ok(()) };
        while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err() {
            if let Some(status) = self.process.exit_status() {
                let tail = (&mut self.log).await.unwrap_or_default().join("\n  ");
                return Err(SetupError(format!("{} ended ({status}):\n  {tail}", self.name)));
            }
            if started.elapsed() > deadline {
                return Err(SetupError(format!("{} does not serve its webhooks on port {port}", self.name)));
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        Ok(())
    }

    pub fn launch(&self) -> (Launch, Option<u16>) {
        (self.process.launch.clone(), self.webhook_port)
    }

    /// Leaves its certificates behind when it stops.
    pub fn keep_files(&mut self) {
        self.work.disable_cleanup(true);
    }

    pub async fn stop(mut self) {
        self.log.abort();
        self.process.kill().await;
    }
}

/// The flags that a binary knows, by its own help text.
struct Flags(String);

impl Flags {
    async fn of(binary: &Path) -> Result<Self> {
        let mut command = Command::new(binary);
        let help = tokio::time::timeout(
            Duration::from_secs(30),
            command.arg("--help").stdin(Stdio::null()).kill_on_drop(true).output(),
        );
        let action = format!("run {} --help", binary.display());
        let output = help.await.doing(&action)?.doing(&action)?;
        Ok(Self(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()))
    }

    fn has(&self, flag: &str) -> bool {
        let declared = self.0.lines().filter_map(|line| line.split_whitespace().next()?.strip_prefix('-'));
        declared.map(|name| name.trim_start_matches('-')).any(|name| name == flag)
    }
}

fn manager_container(deployment: &Value) -> Option<&Value> {
    items(deployment, "/spec/template/spec/containers").find(|container| container["name"] == "manager")
}

/// What the kubelet would give this environment variable.
fn value_of(variable: &Value, provider: &Components, pod: &str) -> Option<String> {
    if let Some(reference) = variable.pointer("/valueFrom/secretKeyRef") {
        let secret = provider
            .objects
            .iter()
            .find(|object| object["kind"] == "Secret" && object["metadata"]["name"] == reference["name"])?;
        let key = text(reference, "/key");
        let decoded = || String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
        return secret["stringData"][key].as_str().map(str::to_owned).or_else(decoded);
    }
    let value = match text(variable, "/valueFrom/fieldRef/fieldPath") {
        "metadata.namespace" => &provider.namespace,
        "metadata.name" | "metadata.uid" => pod,
        "status.podIP" | "status.hostIP" => "127.0.0.1",
        _ => variable["value"].as_str()?,
    };
    Some(value.to_owned())
}
