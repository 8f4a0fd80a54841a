//! Keeps the account of the workload API's outages.

use super::{goals, invariants::Scene};
use crate::model::{ApiSample, GroupKey, Interval, Mismatch, ObjectId, Side};

#[derive(Default)]
pub struct Availability {
    pub outages: Vec<Interval>,
    /// Seconds of outage that count against the present operation.
    charged: f64,
    is_down: bool,
    has_answered: bool,
}

impl Availability {
    pub fn operation_began(&mut self) {
        self.charged = 0.0;
    }

    pub fn was_sampled(&self) -> bool {
        self.has_answered
    }

    /// Takes in a sample, and says so if the budget is spent.
    pub fn sampled(&mut self, t: f64, sample: &ApiSample, scene: Scene) -> Option<Mismatch> {
        let ApiSample::Down { error, seconds } = sample else {
            (self.is_down, self.has_answered) = (false, true);
            return None;
        };
        if !self.has_answered {
            return None;
        }
        match self.outages.last_mut().filter(|_| self.is_down) {
            Some(outage) => outage.seconds += seconds,
            None => self.outages.push(Interval { start: t - seconds, seconds: *seconds, reason: error.clone() }),
        }
        self.is_down = true;
        if is_promised(scene) {
            self.charged += seconds;
        }
        let budget = scene.limits.api_outage.as_secs_f64();
        (self.charged > budget).then(|| {
            let expected = format!("its endpoint to be unavailable for at most {budget} s in one operation");
            let seen = format!("{:.1} s so far, last with {error}", self.charged);
            let cluster = scene.snapshot.cluster.as_ref().map(|cluster| cluster.head.name());
            Mismatch::new(&ObjectId::new("Cluster", cluster.unwrap_or_default()), expected, seen)
        })
    }
}

fn is_promised(Scene { snapshot, history, .. }: Scene) -> bool {
    // With the management cluster out of reach too, the fault may be in our own network.
    if goals::watching(snapshot, Side::Management).is_err() {
        return false;
    }
    let (Some(plane), Some(past)) = (snapshot.control_plane(), history.groups.get(&GroupKey::ControlPlane)) else {
        return false;
    };
    // One server cannot stay available while it is updated or replaced, or etcd grows from it or shrinks to it.
    let is_untouched = || {
        let servers: Vec<_> = snapshot.servers().collect();
        let kubelet = servers.first().and_then(|server| snapshot.node_of(server)?.kubelet.as_ref());
        let is_current = kubelet.zip(plane.version.as_ref()).is_none_or(|(kubelet, wanted)| kubelet.matches(wanted));
        servers.len() == 1 && plane.replicas == Some(1) && is_current
    };
    plane.template.is_none() || past.floor > 1 || (past.floor == 1 && is_untouched())
}
