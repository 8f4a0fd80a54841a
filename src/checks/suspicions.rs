//! Holds what looks wrong until it has lasted, or been confirmed, or gone away.

use std::collections::BTreeMap;

use super::invariants::{Moment, Ruling, Scene, State};
use crate::model::{Check, Finding, ObjectId, Side, Snapshot};

#[derive(Default)]
pub struct Suspicions {
    states: BTreeMap<(Check, ObjectId), Lasting>,
    moments: Vec<Pending>,
}

struct Lasting {
    state: State,
    since: f64,
    /// Whether its grace period has begun anew because a list brought news.
    had_second_chance: bool,
}

struct Pending {
    moment: Moment,
    ruling: Ruling,
    /// When any trailing watch must have caught up.
    due: f64,
    /// Whether a fresh read has begun since, which makes waiting needless.
    reread: bool,
}

impl Lasting {
    fn is_due(&self, t: f64, snapshot: &Snapshot) -> bool {
        let grace = self.state.grace;
        grace.is_zero() || (t >= self.since + grace.as_secs_f64() && can_see(snapshot, self.state.reads_workload))
    }
}

/// A lost connection is never a violation.
fn can_see(snapshot: &Snapshot, workload: bool) -> bool {
    snapshot.blind_spot(Side::Management).is_none() && !(workload && snapshot.blind_spot(Side::Workload).is_some())
}

impl Suspicions {
    /// Replaces the wrong states. One that was already there keeps its age, unless it is now due sooner.
    pub fn set_states(&mut self, t: f64, states: impl Iterator<Item = State>) {
        let old = std::mem::take(&mut self.states);
        for state in states {
            let key = (state.check.clone(), state.mismatch.object.clone());
            let old = old.get(&key).filter(|old| old.state.grace <= state.grace);
            let (since, had_second_chance) = old.map_or((t, false), |old| (old.since, old.had_second_chance));
            self.states.entry(key).or_insert(Lasting { state, since, had_second_chance });
        }
    }

    pub fn add(&mut self, moment: Moment, due: f64) {
        self.moments.push(Pending { moment, ruling: Ruling::Unproven, due, reread: false });
    }

    pub fn review(&mut self, scene: Scene) {
        self.moments.retain_mut(|pending| {
            pending.ruling = (pending.moment.review)(scene);
            pending.ruling != Ruling::Excused
        });
    }

    /// After a gap, nobody knows that a state lasted through it.
    pub fn restart(&mut self, t: f64) {
        self.states.values_mut().for_each(|lasting| lasting.since = t);
    }

    /// After a list that brought news. On a busy cluster every list does, so this happens once for each state, or none
    /// would ever be confirmed.
    pub fn restart_once(&mut self, t: f64) {
        for lasting in self.states.values_mut().filter(|lasting| !lasting.had_second_chance) {
            (lasting.since, lasting.had_second_chance) = (t, true);
        }
    }

    pub fn fresh_read_began(&mut self) {
        self.moments.iter_mut().for_each(|pending| pending.reread = true);
    }

    /// Whether something would be reported at `t` on the word of the present watches alone.
    pub fn want_fresh_read(&self, t: f64, snapshot: &Snapshot) -> bool {
        self.moments.iter().any(|pending| !pending.reread)
            || self.states.values().any(|lasting| !lasting.state.grace.is_zero() && lasting.is_due(t, snapshot))
    }

    /// Takes what has become a violation by `t`.
    pub fn take_due(&mut self, t: f64, snapshot: &Snapshot) -> Vec<Finding> {
        let mut due = self.take_moments(|pending| {
            (pending.reread || t >= pending.due) && can_see(snapshot, pending.moment.reads_workload)
        });
        let states = self.states.extract_if(.., |_, lasting| lasting.is_due(t, snapshot));
        due.extend(states.map(|(_, lasting)| lasting.state.check.finding(lasting.state.mismatch)));
        due
    }

    /// Ends all suspicion, and takes the moments that `stand`, since no excuse can arrive any more.
    pub fn close(&mut self, snapshot: &Snapshot, stand: impl Fn(&Check) -> bool) -> Vec<Finding> {
        let due = self
            .take_moments(|pending| stand(&pending.moment.check) && can_see(snapshot, pending.moment.reads_workload));
        *self = Self::default();
        due
    }

    fn take_moments(&mut self, is_due: impl Fn(&Pending) -> bool) -> Vec<Finding> {
        let due =
            self.moments.extract_if(.., |pending| is_due(pending)).filter(|pending| pending.ruling == Ruling::Stands);
        due.map(|pending| pending.moment.check.finding(pending.moment.mismatch)).collect()
    }

    /// Something that is neither cleared nor confirmed.
    pub fn first(&self) -> Option<Finding> {
        let moments = self.moments.iter().map(|pending| (&pending.moment.check, &pending.moment.mismatch));
        let states = self.states.values().map(|lasting| (&lasting.state.check, &lasting.state.mismatch));
        moments.chain(states).next().map(|(check, mismatch)| check.finding(mismatch.clone()))
    }
}
