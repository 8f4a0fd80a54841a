//! Whether the servers are spread over, and only over, the control-plane failure domains.

use super::{Verdict, cluster_id, not_observable, pending, the_control_plane};
use crate::model::Snapshot;

pub fn failure_domains(snapshot: &Snapshot) -> Verdict {
    let plane = the_control_plane(snapshot)?;
    let domains = snapshot.cluster.as_ref().map_or(&[][..], |cluster| &cluster.control_plane_domains);
    if domains.is_empty() {
        return not_observable(&cluster_id(snapshot), "control-plane failure domains", "none in its status");
    }
    let mut counts = vec![0_usize; domains.len()];
    for machine in snapshot.servers().filter(|machine| !machine.head.deleting) {
        let Some(at) = domains.iter().position(|domain| machine.failure_domain.as_ref() == Some(domain)) else {
            let seen = machine.failure_domain.as_deref().unwrap_or("none");
            return pending(&machine.head.id, format!("a failure domain among {}", domains.join(", ")), seen);
        };
        counts[at] += 1;
    }
    let spread = domains.iter().zip(&counts).map(|(domain, count)| format!("{count} in {domain}"));
    let spread = spread.collect::<Vec<_>>().join(", ");
    match (counts.iter().min(), counts.iter().max()) {
        (Some(fewest), Some(most)) if *most > 0 && most - fewest <= 1 => Ok(spread),
        _ => pending(&plane.head.id, "Machines spread evenly", spread),
    }
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{Change, Check, Object, Side};

    fn verdict(domains: Value, placed: &[&str]) -> Result<String, String> {
        let object = |group: &str, kind: &str, name: &str, spec: Value, status: &Value| {
            let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/control-plane": ""}});
            json!({"apiVersion": format!("{group}cluster.x-k8s.io/v1"), "kind": kind, "metadata": metadata, "spec": spec, "status": status})
        };
        let status = json!({"failureDomains": domains});
        let owners = [
            object("", "Cluster", "c", json!({}), &status),
            object("controlplane.", "K3sControlPlane", "cp", json!({}), &status),
        ];
        let machines = placed
            .iter()
            .enumerate()
            .map(|(n, domain)| object("", "Machine", &format!("s{n}"), json!({"failureDomain": domain}), &json!({})));
        let mut snapshot = Snapshot::default();
        for text in owners.into_iter().chain(machines).map(|object| object.to_string()) {
            snapshot
                .apply(Change::Added, Object::read(Side::Management, serde_json::from_str(&text).unwrap()).unwrap());
        }
        failure_domains(&snapshot).map_err(|unmet| Check::FailureDomains.finding(unmet.mismatch().clone()).seen)
    }

    #[test]
    fn servers_must_be_spread_over_and_only_over_their_domains() {
        let as_map = json!({"a": {"controlPlane": true}, "b": {"controlPlane": true}, "edge": {}});
        let as_list =
            json!([{"name": "a", "controlPlane": true}, {"name": "b", "controlPlane": true}, {"name": "edge"}]);
        for domains in [as_map, as_list] {
            assert_eq!(verdict(domains.clone(), &["a", "b", "a"]), Ok("2 in a, 1 in b".into()));
            assert_eq!(verdict(domains.clone(), &["a", "a", "a"]), Err("3 in a, 0 in b".into()));
            assert_eq!(verdict(domains.clone(), &["a", "b", "edge"]), Err("edge".into()));
            assert_eq!(verdict(domains, &[]), Err("0 in a, 0 in b".into()));
        }
    }

    #[test]
    fn a_cluster_without_domains_proves_nothing() {
        assert_eq!(verdict(Value::Null, &["a"]), Err("none in its status".into()));
    }
}
