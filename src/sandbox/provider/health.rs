//! MachineHealthChecks, on Node conditions.

use serde_json::Value;

use super::{
    Fault, Simulation, View,
    objects::{condition, is_deleting, name, selects},
};
use crate::model::json::items;

const HEALTHY: &str = "HealthCheckSucceeded";

fn is_unhealthy(view: &View, check: &Value, machine: &Value) -> bool {
    let node = view.nodes.iter().filter(|node| name(node) == name(machine));
    let mut own = node.flat_map(|node| items(node, "/status/conditions"));
    let bad = || items(check, "/spec/unhealthyConditions").chain(items(check, "/spec/checks/unhealthyNodeConditions"));
    own.any(|own| bad().any(|bad| bad["type"] == own["type"] && bad["status"] == own["status"]))
}

/// `None` if no health check covers the Machine.
pub fn condition_of(view: &View, machine: &Value) -> Option<Value> {
    let check = view.health_checks.iter().find(|check| selects(&check["spec"]["selector"], machine))?;
    Some(condition(HEALTHY, !is_unhealthy(view, check, machine)))
}

impl Simulation {
    pub(super) async fn remediate(&self, view: &View) -> kube::Result<()> {
        for check in view.health_checks.iter().filter(|_| !self.has(Fault::NeverRemediates)) {
            let covered = view.machines.iter().filter(|machine| selects(&check["spec"]["selector"], machine));
            let unhealthy: Vec<_> = covered.filter(|machine| is_unhealthy(view, check, machine)).collect();
            let limits = ["/spec/maxUnhealthy", "/spec/remediation/triggerIf/unhealthyLessThanOrEqualTo"];
            let limit =
                limits.iter().find_map(|path| check.pointer(path)?.as_u64()).filter(|_| !self.has(Fault::LimitIgnored));
            let is_condemned = |machine: &&&Value| {
                items(machine, "/status/v1beta2/conditions").any(|own| *own == condition(HEALTHY, false))
            };
            let next = unhealthy.iter().find(is_condemned).filter(|machine| !is_deleting(machine));
            if let Some(machine) = next.filter(|_| limit.is_none_or(|limit| unhealthy.len() as u64 <= limit)) {
                self.management.delete(machine).await?;
            }
        }
        Ok(())
    }
}
