//! Replaces Machines that no controller rolls by itself.

use std::time::Duration;

use futures::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};
use serde_json::{Value, json};

use super::{Cluster, Error, Result, Toolbox, patch::Change};
use crate::{
    checks::{goals, validation},
    model::{Budget, Check, Group, GroupKey, Machine, Snapshot},
};

/// On a Machine, it asks for its replacement. As a taint, it keeps pods off a Node that waits for its turn.
const MARK: &str = "capi-harness/replace";
/// The value of the marks that `force` sets.
const FORCED: &str = "forced";
/// On a MachineDeployment that is scaled up for the surge, the replicas to return to.
const OWN_REPLICAS: &str = "capi-harness/replicas";
const DELETE_FIRST: &str = "cluster.x-k8s.io/delete-machine";

/// A rolling replacement that runs when it is awaited, and returns the names of the Machines that it replaced.
///
/// It takes the Machines that are out of date or have the annotation `capi-harness/replace`: the servers one at a
/// time, and then each worker group within its budget. Its state is kept in annotations, so after an interruption
/// another one takes up the rest.
///
/// ```no_run
/// # async fn test(cluster: capi_harness::Cluster) -> capi_harness::Result<()> {
/// println!("to replace: {:?}", cluster.rolling_replace().force().dry_run().await?);
/// cluster.rolling_replace().force().budget(2, 0).await?;
/// # Ok(()) }
/// ```
#[must_use = "nothing is replaced until this is awaited"]
pub struct RollingReplace {
    cluster: Cluster,
    force: bool,
    dry_run: bool,
    budget: Option<Budget>,
    steady_for: Option<Duration>,
}

impl Cluster {
    /// Describes a rolling replacement. Await it to run it.
    pub fn rolling_replace(&self) -> RollingReplace {
        let steady_for = Some(self.harness().limits.grace);
        RollingReplace { cluster: self.clone(), force: false, dry_run: false, budget: None, steady_for }
    }
}

impl RollingReplace {
    /// Replaces every Machine. While an earlier forced replacement is unfinished, this only finishes it.
    pub fn force(self) -> Self {
        Self { force: true, ..self }
    }

    /// Changes nothing, and returns the Machines that would be replaced, in order.
    pub fn dry_run(self) -> Self {
        Self { dry_run: true, ..self }
    }

    /// Sets how many extra, and how many unavailable, Machines a worker group may have. By default that is its own
    /// strategy's budget, or one extra where it has none.
    pub fn budget(self, surge: usize, unavailable: usize) -> Self {
        Self { budget: Some(Budget { surge, unavailable }), ..self }
    }

    /// Sets how long validation must hold, at every event, before each step. By default that is the grace period.
    pub fn steady_for(self, period: Duration) -> Self {
        Self { steady_for: Some(period), ..self }
    }

    /// Goes on as soon as each replacement has joined, healthy or not.
    pub fn without_validation(self) -> Self {
        Self { steady_for: None, ..self }
    }

    async fn run(self) -> Result<Vec<String>> {
        let snapshot = self.cluster.observed().await?;
        let forces = self.force && !snapshot.machines.values().any(|machine| mark(machine) == Some(FORCED));
        let plan: Vec<_> = snapshot.groups.values().map(|group| (group, chosen(&snapshot, group, forces))).collect();
        let machines = || plan.iter().flat_map(|(_, machines)| machines);
        if self.budget.is_some_and(|budget| budget.surge + budget.unavailable == 0) {
            return Err(Error::Input("with no surge and no unavailability, no Machine can be replaced".into()));
        }
        if machines().any(|machine| machine.is_server()) && snapshot.control_plane().and_then(|plane| plane.replicas) < Some(3) {
            return Err(Error::Input("with fewer than 3 servers, deleting one loses the cluster; scale up first, or use roll_out".into()));
        }
        let replace = async {
            let tools = self.cluster.toolbox().await?;
            if forces {
                try_join_all(machines().map(|machine| self.annotate(machine, MARK, FORCED))).await?;
            }
            for (group, machines) in &plan {
                self.replace_group(&tools, group, machines).await?;
            }
            Ok(())
        };
        if !self.dry_run {
            self.cluster.step("rolling replace", replace).await?;
        }
        Ok(machines().map(|machine| machine.head.name().to_owned()).collect())
    }

    async fn replace_group(&self, tools: &Toolbox, group: &Group, machines: &[&Machine]) -> Result<()> {
        let interrupted = group.head.annotations.get(OWN_REPLICAS).and_then(|replicas| replicas.parse().ok());
        if machines.is_empty() && interrupted.is_none() {
            return Ok(());
        }
        let own = interrupted.or(group.replicas).unwrap_or(1);
        let budget = match group.key {
            GroupKey::ControlPlane => Budget { surge: 0, unavailable: 1 },
            GroupKey::Workers(_) => self.budget.or(group.budget).unwrap_or(Budget { surge: 1, unavailable: 0 }),
        };
        // An interruption may have left a Machine leaving, or its replacement joining.
        self.validate(&group.key).await?;
        let nodes = machines.iter().filter_map(|machine| machine.node.as_deref());
        try_join_all(nodes.map(|node| tools.taint(node, MARK, "PreferNoSchedule"))).await?;

        let surge = budget.surge.min(machines.len());
        if surge > 0 {
            self.cluster.patch_group(group, annotation(OWN_REPLICAS, own.to_string().into())).await?;
            self.scale(&group.key, own + surge).await?;
            self.validate(&group.key).await?;
        }
        // The last ones are replaced already, by the surge.
        let (first, last) = machines.split_at(machines.len() - surge);
        for batch in first.chunks(surge + budget.unavailable) {
            self.drain(tools, batch).await?;
            self.cluster.expect_gone(&group.key, batch.iter().copied());
            try_join_all(batch.iter().map(|machine| self.cluster.delete_machine(machine))).await?;
            self.validate(&group.key).await?;
        }
        if surge > 0 || interrupted.is_some() {
            self.drain(tools, last).await?;
            try_join_all(last.iter().map(|machine| self.annotate(machine, DELETE_FIRST, ""))).await?;
            self.scale(&group.key, own).await?;
            self.cluster.patch_group(group, annotation(OWN_REPLICAS, Value::Null)).await?;
            self.cluster.expect_gone(&group.key, last.iter().copied());
            self.validate(&group.key).await?;
        }
        Ok(())
    }

    async fn drain(&self, tools: &Toolbox, machines: &[&Machine]) -> Result<()> {
        let drained = machines.iter().filter(|machine| !machine.skips_drain()).filter_map(|machine| machine.node.as_deref());
        try_join_all(drained.map(|node| tools.drain(node))).await.map(drop)
    }

    async fn annotate(&self, machine: &Machine, key: &str, value: &str) -> Result<()> {
        self.cluster.patch_core(&machine.head.id, annotation(key, value.into())).await
    }

    async fn scale(&self, key: &GroupKey, replicas: usize) -> Result<()> {
        let (snapshot, change) = (self.cluster.snapshot(), Change { replicas: Some(replicas), ..Change::default() });
        self.cluster.patch(&snapshot, self.cluster.group(&snapshot, key)?, &change).await
    }

    async fn validate(&self, key: &GroupKey) -> Result<()> {
        let deadline = self.cluster.harness().deadlines.upgrade_workers;
        if let Some(period) = self.steady_for {
            return self.cluster.steady("validation", (period, deadline), |snapshot| validation::validate(snapshot, key)).await;
        }
        let check = if *key == GroupKey::ControlPlane { Check::ControlPlane } else { Check::Workers };
        let has_joined = |snapshot: &Snapshot| -> goals::Verdict {
            snapshot.groups.get(key).map_or(Ok(()), |group| validation::complete(snapshot, group)).map(|()| String::new())
        };
        self.cluster.wait_for_goal(check, deadline, |judge| has_joined(judge.snapshot())).await
    }
}

impl IntoFuture for RollingReplace {
    type Output = Result<Vec<String>>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.run().boxed()
    }
}

fn annotation(key: &str, value: Value) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn mark(machine: &Machine) -> Option<&str> {
    machine.head.annotations.get(MARK).map(String::as_str)
}

/// Those that are out of date come first, since a MachineDeployment that shrinks takes them whatever is marked.
fn chosen<'a>(snapshot: &'a Snapshot, group: &'a Group, all: bool) -> Vec<&'a Machine> {
    let is_outdated = |machine: &Machine| {
        let host = machine.infrastructure.as_ref().and_then(|reference| snapshot.dependents.get(&reference.id()));
        let template = host.and_then(|host| host.annotations.get("cluster.x-k8s.io/cloned-from-name"));
        machine.head.is_false("UpToDate")
            || template.is_some_and(|template| Some(template.as_str()) != group.template_name())
            || machine.version.as_ref().zip(group.version.as_ref()).is_some_and(|(own, wanted)| !own.matches(wanted))
    };
    let staying = snapshot.machines_of(&group.key).filter(|machine| !machine.head.deleting);
    let mut machines: Vec<_> = staying.filter(|machine| all || mark(machine).is_some() || is_outdated(machine)).collect();
    machines.sort_by_key(|machine| (!is_outdated(machine), &machine.head.created));
    machines
}
