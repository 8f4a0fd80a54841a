//! What would be true of one cluster's machines: the provider changes it, and the endpoint answers from it.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

pub type SharedHosts = Arc<Mutex<Hosts>>;

#[derive(Default)]
pub struct Hosts {
    /// The hosts that are switched on, by Node name.
    pub running: BTreeMap<String, Host>,
    /// etcd's members, by the name of the Node that each was added for.
    pub members: BTreeMap<String, Member>,
    /// The servers that the balancer sends to.
    pub backends: Vec<String>,
    pub connections: usize,
}

#[derive(Clone)]
pub struct Host {
    /// As its kubelet and API server report it.
    pub version: String,
    /// Whether its kubelet has lost its way to the API.
    pub is_silent: bool,
    pub is_cut_off: bool,
    pub runs_kube_proxy: bool,
}

#[derive(Clone)]
pub struct Member {
    pub id: u64,
    pub name: String,
    pub version: String,
    pub is_learner: bool,
}

impl Hosts {
    /// The server for the next connection, in turn. `None` if that one is gone, or there is none.
    pub fn balance(&mut self) -> Option<Host> {
        self.connections += 1;
        // Its health check has taken out the servers that are cut off.
        let backends: Vec<_> = self
            .backends
            .iter()
            .map(|name| self.running.get(name))
            .filter(|host| host.is_none_or(|host| !host.is_cut_off))
            .collect();
        backends[self.connections.checked_rem(backends.len())?].cloned()
    }
}
