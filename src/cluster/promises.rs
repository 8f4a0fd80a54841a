//! What a scenario states of a cluster itself: conditions to reach, conditions to keep, and violations on purpose.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::{Cluster, Result, error::Ending};
use crate::{
    checks::{
        Judge,
        goals::{self, Unmet},
    },
    model::{Check, Mismatch, Note, Side, Snapshot},
};

impl Cluster {
    /// Waits for a condition of your own, as the check `custom/NAME`, while the invariants go on being judged.
    pub async fn wait_for(&self, name: &str, deadline: Duration, holds: impl Fn(&Snapshot) -> Result<(), Mismatch>) -> Result<()> {
        let check = Check::Custom(name.to_owned());
        self.reach(&check, deadline, &|snapshot| holds(snapshot).map_err(Unmet::Pending)).await?;
        self.note(Note::Met { check, evidence: String::new() });
        Ok(())
    }

    /// Requires a condition of your own, the check `custom/NAME`, to hold at every event from now on for `period`.
    ///
    /// This is how a scenario proves that something does not happen. A fresh read ends the period, so a watch that
    /// has gone silent proves nothing.
    pub async fn hold(&self, name: &str, period: Duration, holds: impl Fn(&Snapshot) -> Result<(), Mismatch>) -> Result<()> {
        let check = Check::Custom(name.to_owned());
        match self.first_lapse(&check, period, &|snapshot| holds(snapshot).map_err(Unmet::Pending)).await? {
            Some(lapse) if !self.harness().waived.contains(&check) => Err(self.give_up(check.finding(lapse), Ending::AtOnce)),
            _ => {
                self.note(Note::Met { check, evidence: String::new() });
                Ok(())
            }
        }
    }

    /// Declares that the scenario violates an invariant on purpose from here on. Every report lists it, with the reason.
    /// A goal that stays unmet still fails.
    pub fn declare_violation(&self, check: Check, reason: impl Into<String>) {
        self.note(Note::Declared { check, reason: reason.into() });
    }

    /// Waits until a condition has held for a whole `period`, so that one which flaps does not pass.
    pub(crate) async fn steady(
        &self,
        name: &str,
        (period, deadline): (Duration, Duration),
        holds: impl Fn(&Snapshot) -> Result<(), Unmet>,
    ) -> Result<()> {
        let (check, started) = (Check::Custom(name.to_owned()), Instant::now());
        loop {
            self.reach(&check, deadline.saturating_sub(started.elapsed()), &holds).await?;
            match self.first_lapse(&check, period, &holds).await? {
                None => break,
                Some(lapse) if started.elapsed() >= deadline => return Err(self.give_up(check.finding(lapse), Ending::Deadline(deadline))),
                Some(_) => {}
            }
        }
        self.note(Note::Met { check, evidence: String::new() });
        Ok(())
    }

    async fn reach(&self, check: &Check, deadline: Duration, holds: &impl Fn(&Snapshot) -> Result<(), Unmet>) -> Result<()> {
        let goal = |judge: &Judge| {
            goals::watching(judge.snapshot(), Side::Management)?;
            if !judge.is_waived(check) { holds(judge.snapshot())?; }
            Ok(String::new())
        };
        self.wait_for_goal(check.clone(), deadline, goal).await
    }

    async fn first_lapse(&self, check: &Check, period: Duration, holds: &impl Fn(&Snapshot) -> Result<(), Unmet>) -> Result<Option<Mismatch>> {
        // What cannot be seen for a moment has not lapsed. The fresh read at the end must show it.
        let lapse = |judge: &Judge| match holds(judge.snapshot()) {
            Err(Unmet::Pending(mismatch)) => Some(mismatch),
            _ => None,
        };
        let watched = self.recorder().until(|judge| lapse(judge).map(Some).or(judge.violations().next().map(|_| None)));
        if let Ok(Some(lapse)) = timeout(period, watched).await {
            return Ok(Some(lapse));
        }
        self.recorder().fresh_read();
        let seen = |snapshot: &Snapshot| if snapshot.nodes_observed() { goals::watching(snapshot, Side::Workload) } else { Ok(()) };
        self.reach(check, self.harness().deadlines.create, &seen).await?;
        Ok(self.recorder().read(lapse))
    }
}
