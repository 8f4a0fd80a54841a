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
