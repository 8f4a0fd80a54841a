//! Asks etcd itself for its members, their versions and their health.
//!
//! Each server's etcd is reached by a port-forward through a host-network pod on it. With the etcd CA from the
//! management cluster, the questions go by gRPC. KubeKey leaves that CA to k3s, so there they go to the two
//! loopback endpoints of a k3s server that need no certificate.

mod grpc;
mod k3s;
mod tls;
mod tunnel;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::join_all;
use kube::Client;
use rustls::ClientConfig;
use tokio::time::timeout;
pub use tunnel::{has_tunnels, remove_tunnels};

use super::{
    Recorder, Target,
    samples::{pace, rest},
    workload::{self, Access},
};
use crate::model::{EtcdMember, EtcdReading, Note, Snapshot, Version, kinds::Distribution, one_line};

const INTERVAL: Duration = Duration::from_millis(250);

/// Between rounds in which no server answered.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(5);

/// What one server's etcd said.
#[derive(Debug, PartialEq)]
struct Answer {
    version: Version,
    problem: Option<String>,
    is_leader: bool,
    /// Without versions. Learners do not tell.
    members: Option<Vec<EtcdMember>>,
}

#[derive(Clone)]
enum Route {
    Grpc(Arc<ClientConfig>),
    K3s(Arc<ClientConfig>),
}

enum Connection {
    Grpc(grpc::Connection),
    K3s(k3s::Connection),
}

/// A server's Node and the pod that leads to it, those that are staying first.
type Servers = Vec<(String, Option<String>)>;

fn servers(snapshot: &Snapshot) -> Servers {
    let mut machines: Vec<_> = snapshot.servers().collect();
    machines.sort_by_key(|machine| machine.head.deleting);
    let nodes = machines.into_iter().filter_map(|machine| snapshot.node_of(machine)).map(|node| node.head.name());
    nodes.map(|node| (node.to_owned(), tunnel::pod_on(snapshot, node))).collect()
}

pub async fn sample(target: Target, recorder: Arc<Recorder>, access: Access) {
    let runs_etcd =
        |snapshot: &Snapshot| snapshot.control_plane().is_some_and(|plane| plane.add_ons.without_etcd.is_none());
    recorder.until(|judge| (runs_etcd(judge.snapshot()) && !servers(judge.snapshot()).is_empty()).then_some(())).await;
    let report = |reading: EtcdReading| {
        if recorder.read(|judge| judge.snapshot().etcd.as_ref() != Some(&reading)) {
            recorder.note(Note::Etcd(reading));
        }
    };
    let route = loop {
        match prepare(&target, &access, recorder.read(|judge| judge.snapshot().distribution())).await {
            Ok(route) => break route,
            Err(problem) => report(EtcdReading::Unreachable(problem)),
        }
        tokio::time::sleep(Duration::from_secs(10)).await;
    };
    let mut connections = BTreeMap::new();
    loop {
        let asked = recorder.read(|judge| servers(judge.snapshot()));
        connections.retain(|server, _| asked.contains(server));
        asked.iter().for_each(|server| _ = connections.entry(server.clone()).or_insert(None));
        let round = connections.iter_mut().map(|((node, pod), slot)| async {
            (node.clone(), ask(&access.client, &route, pod.as_deref(), slot).await)
        });
        // A server that has just gone must not hold up the reading of those that remain.
        let answers: BTreeMap<_, _> = tokio::select! {
            answers = join_all(round) => answers.into_iter().collect(),
            () = rest(&recorder, Duration::MAX, &asked, servers) => continue,
        };
        let reading = combine(asked.iter().map(|(node, _)| (node.as_str(), &answers[node])).collect());
        let interval = if matches!(reading, EtcdReading::Members(_)) { INTERVAL } else { RETRY_INTERVAL };
        report(reading);
        pace(&recorder, &target.feeds, interval, &asked, servers).await;
    }
}

async fn prepare(target: &Target, access: &Access, distribution: Distribution) -> Result<Route, String> {
    if let (Distribution::K3s | Distribution::K0s, Some(image)) = (distribution, &target.tunnel_image) {
        tunnel::create_tunnels(&access.client, image).await?;
    }
    match workload::secret(target, "etcd", ["tls.crt", "tls.key"]).await? {
        Some([certificate, key]) => tls::as_client_of(&certificate, &key).map(Route::Grpc),
        None if distribution == Distribution::K3s => {
            tls::trusting(access.config.root_cert.iter().flatten()).map(Route::K3s)
        }
        None => Err(format!("no Secret {}-etcd with the key of etcd's CA", target.name)),
    }
}

/// The connection is kept only after an answer, so one that broke or was interrupted is made anew.
async fn ask(
    client: &Client,
    route: &Route,
    pod: Option<&str>,
    slot: &mut Option<Connection>,
) -> Result<Answer, String> {
    let pod = pod.ok_or("no running host-network pod on its Node to reach it through")?;
    let exchange = async {
        let mut connection = match (slot.take(), route) {
            (Some(connection), _) => connection,
            (None, Route::Grpc(tls)) => Connection::Grpc(
                grpc::Connection::over(tls::secure(tunnel::open(client, pod, 2379).await?, tls).await?).await?,
            ),
            (None, Route::K3s(tls)) => Connection::K3s(k3s::Connection::open(client, pod, tls).await?),
        };
        let answer = match &mut connection {
            Connection::Grpc(connection) => connection.ask().await?,
            Connection::K3s(connection) => connection.ask().await?,
        };
        *slot = Some(connection);
        Ok(answer)
    };
    timeout(TIMEOUT, exchange).await.unwrap_or_else(|_| Err(format!("no answer in {} s", TIMEOUT.as_secs())))
}

fn combine(answers: Vec<(&str, &Result<Answer, String>)>) -> EtcdReading {
    // A member that is cut off, or has been removed, may hold an old list.
    let with_list =
        answers.iter().filter_map(|(_, answer)| answer.as_ref().ok()).filter(|answer| answer.members.is_some());
    let Some(mut members) =
        with_list.min_by_key(|a| (!a.is_leader, a.problem.is_some())).and_then(|a| a.members.clone())
    else {
        let error = answers.iter().find_map(|(node, answer)| Some(format!("{node}: {}", answer.as_ref().err()?)));
        return EtcdReading::Unreachable(one_line(error.as_deref().unwrap_or("no server told its members")));
    };
    for member in &mut members {
        (member.version, member.problem) = match answers.iter().find(|(node, _)| member.is_on(node)) {
            Some((_, Ok(answer))) => (Some(answer.version.clone()), answer.problem.clone()),
            Some((_, Err(error))) => (None, Some(one_line(error))),
            None => (None, Some("it is on no known server".to_owned())),
        };
    }
    members.sort_by(|left, right| left.id.cmp(&right.id));
    EtcdReading::Members(members)
}

fn member(id: u64, name: String, learner: bool) -> EtcdMember {
    EtcdMember { id: format!("{id:x}"), name, learner, version: None, problem: None }
}

fn describe(error: impl std::error::Error) -> String {
    crate::model::with_causes(&error)
}

/// Asks by gRPC with no tunnel, for a test against a real etcd whose member has this name.
#[cfg(all(test, feature = "local"))]
pub async fn read_directly(port: u16, name: &str, ca_certificate: &str, ca_key: &str) -> EtcdReading {
    let ask = async {
        let stream = tokio::net::TcpStream::connect(("127.0.0.1", port)).await.map_err(describe)?;
        let secured = tls::secure(stream, &tls::as_client_of(ca_certificate, ca_key)?).await?;
        grpc::Connection::over(secured).await?.ask().await
    };
    combine(vec![(name, &ask.await)])
}
