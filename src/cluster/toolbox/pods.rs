//! What is inside pods: commands, logs and ports. And restarts.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{AttachParams, LogParams},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    net::TcpListener,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::{Dependents, Toolbox};
use crate::{
    cluster::{Error, Result},
    model::{
        json::{handle, items, text},
        one_line,
    },
    observe::request::{RequestError, retrying, within},
};

/// For a command's connection to open.
const CONNECTION: Duration = Duration::from_secs(10);

/// A pod's port on loopback, for as long as this lives.
pub struct Forward {
    address: SocketAddr,
    _serving: AbortOnDropHandle<()>,
}

impl Forward {
    /// Where to connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Toolbox {
    /// Runs a command in a pod's default container, once, and returns its standard output.
    ///
    /// # Errors
    /// [`Error::Command`] if it fails, and [`Error::Request`] if it could not be started or its end was not seen.
    pub async fn exec(&self, pod: &str, command: &[&str]) -> Result<String> {
        let (api, params) = (self.pods(), AttachParams::default());
        let run = async {
            let mut process = within(CONNECTION, api.exec(pod, command.to_vec(), &params)).await?;
            let status = process.take_status().expect("it has not been taken");
            let ended = async { tokio::join!(read(process.stdout()), read(process.stderr()), status) };
            match tokio::time::timeout(self.deadline, ended).await {
                Ok((stdout, stderr, Some(status))) => Ok((stdout, stderr, status)),
                _ => Err(RequestError::Unanswered("its end was not seen".into())),
            }
        };
        let (program, pod) = (command.first().copied().unwrap_or_default().to_owned(), pod.to_owned());
        let (stdout, stderr, status) = run.await.map_err(Error::request(format!("run {program} in Pod {pod}")))?;
        match status.status.as_deref() {
            Some("Success") => Ok(stdout),
            _ => Err(Error::Command {
                command: program,
                pod,
                reason: one_line(&format!("{stderr} {}", status.message.unwrap_or_default())),
            }),
        }
    }

    /// The log of every container of the pods that a label selector chooses, by `pod/container`.
    pub async fn logs(&self, selector: &str) -> Result<BTreeMap<String, String>> {
        let (api, mut logs) = (self.pods(), BTreeMap::new());
        for pod in self.list("v1", "Pod", selector).await? {
            for container in items(&pod, "/spec/containers") {
                let (pod, container) = (text(&pod, "/metadata/name"), text(container, "/name"));
                let params = LogParams { container: Some(container.to_owned()), ..LogParams::default() };
                let log = retrying(|| api.logs(pod, &params))
                    .await
                    .map_err(Error::request(format!("read the log of Pod {pod}")))?;
                logs.insert(format!("{pod}/{container}"), log);
            }
        }
        Ok(logs)
    }

    /// Makes a pod's port reachable on loopback, for any client and any number of connections.
    pub async fn port_forward(&self, pod: &str, port: u16) -> Result<Forward> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) =
            listener.map_err(|error| Error::Host(format!("cannot listen on loopback: {error}")))?;
        // So that a wrong name is an error here, and not a connection that closes.
        self.get("v1", "Pod", pod).await?;
        let (api, pod) = (self.pods(), pod.to_owned());
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((mut socket, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                let (api, pod) = (api.clone(), pod.clone());
                connections.spawn(async move {
                    let mut stream = api.portforward(&pod, &[port]).await.ok()?.take_stream(port)?;
                    tokio::io::copy_bidirectional(&mut socket, &mut stream).await.ok()
                });
            }
        });
        Ok(Forward { address, _serving: AbortOnDropHandle::new(serving) })
    }

    /// Restarts a component: deletes the pods that a label selector chooses, and waits until as many new ones are
    /// ready. Returns their names.
    ///
    /// # Errors
    /// Also if it chooses none, or a static pod, whose deletion restarts nothing.
    pub async fn restart(&self, selector: &str) -> Result<Vec<String>> {
        let mut pods = self.list("v1", "Pod", selector).await?;
        pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let is_restartable =
            |pod: &serde_json::Value| items(pod, "/metadata/ownerReferences").any(|owner| owner["kind"] != "Node");
        if pods.is_empty() || !pods.iter().all(is_restartable) {
            return Err(Error::Input(format!(
                "{selector:?} must choose pods in {} that a controller creates anew",
                self.namespace
            )));
        }
        let handles: Vec<_> = pods.iter().map(|pod| handle("v1", "Pod", text(pod, "/metadata/name"))).collect();
        try_join_all(handles.iter().map(|pod| self.delete(pod, Dependents::Cascade))).await?;
        self.wait_for_pods(selector, pods.len()).await
    }

    pub(super) fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> String {
    let mut bytes = Vec::new();
    if let Some(mut stream) = stream {
        // A broken stream leaves no exit status, which is what reports it.
        let _ = stream.read_to_end(&mut bytes).await;
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
