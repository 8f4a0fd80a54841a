//! Every operation's wait: it follows the watches until a goal is met, an invariant is violated, or time is up.

use std::{
    collections::HashSet,
    hash::{BuildHasher, Hash, RandomState},
    time::Duration,
};

use tokio::time::timeout;

use super::{Cluster, Error, Failure, Result, error::Ending};
use crate::{
    checks::{
        Judge,
        goals::{self, Rigor, Verdict},
    },
    model::{Check, Event, Finding, Note, Snapshot},
};

/// How long a wait gives a fresh read before it speaks on what it has.
const FRESH_READ: Duration = Duration::from_secs(12);

enum Look {
    Met,
    Violated(Finding),
    Waiting { finding: Finding, state: u64, is_blind: bool },
}

/// Tells progress from standing still. A state that comes round again, as in a crash loop, is no progress.
struct Progress {
    seen: HashSet<u64>,
    at: Duration,
    /// How long the silence may last before the wait speaks. It doubles each time.
    quiet: Duration,
}

impl Cluster {
    /// Waits until every goal is met and nothing looks wrong.
    pub(crate) async fn settle(&self, deadline: Duration) -> Result<()> {
        self.wait(deadline, |judge| unsettled(judge, Rigor::WithStatus)).await?;
        self.note(Note::Reached);
        Ok(())
    }

    /// A snapshot that holds the Cluster and its control plane, from watches that are delivering.
    pub(crate) async fn observed(&self) -> Result<Snapshot> {
        self.wait_for_goal(Check::ControlPlane, self.harness().deadlines.create, |judge| {
            goals::control_plane_exists(judge.snapshot())
        })
        .await?;
        Ok(self.snapshot())
    }

    pub(super) async fn wait_for_goal(
        &self,
        check: Check,
        deadline: Duration,
        goal: impl Fn(&Judge) -> Verdict,
    ) -> Result<()> {
        self.wait(deadline, |judge| goal(judge).err().map(|unmet| check.finding(unmet.mismatch().clone()))).await
    }

    /// Waits until `unmet` finds nothing.
    pub(super) async fn wait(&self, deadline: Duration, unmet: impl Fn(&Judge) -> Option<Finding>) -> Result<()> {
        let (recorder, limits, hasher) = (self.recorder(), self.harness().deadlines, RandomState::new());
        let (mut changes, started) = (recorder.changes(), recorder.awake());
        let mut progress = Progress { seen: HashSet::new(), at: started, quiet: limits.quiet };
        // Whether a fresh read has just shown that the silence is the cluster's, and not a watch's.
        let mut confirmed = false;
        let mut announced = None;
        loop {
            changes.mark_unchanged();
            let (finding, state, is_blind) = match recorder.read(|judge| look(judge, &unmet, &hasher)) {
                Look::Met => return Ok(()),
                Look::Violated(finding) => return Err(self.violation(finding)),
                Look::Waiting { finding, state, is_blind } => (finding, state, is_blind),
            };
            let now = recorder.awake();
            if !is_blind && progress.seen.insert(state) {
                (progress.at, progress.quiet) = (now, limits.quiet);
                if announced.as_ref() != Some(&finding) {
                    self.emit(Event::Waiting(finding.to_string()));
                    announced = Some(finding.clone());
                }
            }
            let silence = now.saturating_sub(progress.at);
            let stalled = limits.stall.filter(|stall| silence >= *stall && !is_blind).map(Ending::Stalled);
            let ending = (now.saturating_sub(started) >= deadline).then_some(Ending::Deadline(deadline)).or(stalled);
            if ending.is_none() && silence < progress.quiet {
                confirmed = false;
                let until_stall = limits.stall.and_then(|stall| stall.checked_sub(silence)).unwrap_or(Duration::MAX);
                let until_deadline = deadline.saturating_sub(now.saturating_sub(started));
                let _ = timeout(until_deadline.min(until_stall).min(progress.quiet - silence), changes.changed()).await;
            } else if !std::mem::replace(&mut confirmed, true) {
                recorder.fresh_read();
                let _ = timeout(FRESH_READ, recorder.until(|judge| (!judge.is_blind()).then_some(()))).await;
            } else if let Some(ending) = ending {
                return Err(self.give_up(finding, ending));
            } else {
                self.emit(Event::Quiet(recorder.read(|judge| judge.diagnose(&finding))));
                progress.quiet *= 2;
            }
        }
    }

    /// A violation that happened while no operation was waiting.
    pub(super) fn unreported_violation(&self) -> Option<Error> {
        let finding = self.recorder().read(|judge| judge.violations().next().cloned())?;
        self.mark_violation_reported().then(|| self.violation(finding))
    }

    fn violation(&self, finding: Finding) -> Error {
        self.mark_violation_reported();
        let diagnosis = self.recorder().read(|judge| match judge.first_diagnosis() {
            (Some(first), lines) if *first == finding => lines.to_vec(),
            _ => judge.diagnose(&finding),
        });
        Error::Check(Box::new(Failure { finding, diagnosis, ending: Ending::AtOnce }))
    }

    /// Records that a check is not met, so that the judgement and a replay agree with the error.
    pub(super) fn give_up(&self, finding: Finding, ending: Ending) -> Error {
        let diagnosis = self.recorder().read(|judge| judge.diagnose(&finding));
        self.note(Note::Failed(finding.clone()));
        Error::Check(Box::new(Failure { finding, diagnosis, ending }))
    }
}

/// The first goal that is not met, or else what is neither confirmed as a violation nor cleared.
pub fn unsettled(judge: &Judge, rigor: Rigor) -> Option<Finding> {
    let unmet = judge
        .goals(rigor)
        .into_iter()
        .find_map(|(check, verdict)| Some(check.finding(verdict.err()?.mismatch().clone())));
    // No waiver lets an operation end on state from before its patch.
    let unseen = || judge.snapshot().groups.values().find_map(|group| goals::patch_seen(judge.snapshot(), group).err());
    unmet.or_else(|| Some(Check::SpecKept.finding(unseen()?.mismatch().clone()))).or_else(|| judge.suspicion())
}

fn look(judge: &Judge, unmet: impl Fn(&Judge) -> Option<Finding>, hasher: &RandomState) -> Look {
    // An earlier violation must not keep a cluster from being deleted.
    if let Some(violation) = judge.violations().next().filter(|_| !judge.is_deleting()) {
        return Look::Violated(violation.clone());
    }
    let Some(finding) = unmet(judge) else { return Look::Met };
    let state = hasher.hash_one((&finding.check, &finding.object, &finding.expected, outline(judge.snapshot())));
    Look::Waiting { finding, state, is_blind: judge.is_blind() }
}

/// What changes when a provider gets anywhere. Messages and heartbeats are left out.
fn outline(snapshot: &Snapshot) -> impl Hash {
    let true_conditions =
        |head: &crate::model::Head| head.conditions.iter().filter(|condition| condition.status == "True").count();
    let heads = snapshot.management_heads().chain(snapshot.nodes.values().map(|node| &node.head));
    let objects: Vec<_> = heads.map(|head| (&head.id, head.deleting, true_conditions(head))).collect();
    let leaving =
        snapshot.nodes.values().filter(|node| node.cordoned).map(|node| snapshot.pods_on(node.head.name()).count());
    (objects, snapshot.machines.values().map(|machine| &machine.phase).collect::<Vec<_>>(), leaving.sum::<usize>())
}
