//! Turns a stream of records into violations, and at the end into a judgement.

mod conclusion;
mod objects;

use std::collections::{BTreeMap, BTreeSet};

use super::{
    availability::Availability,
    diagnosis,
    ending::{self, Ending, Verdicts},
    goals::Rigor,
    history::History,
    invariants::{self, Custom, Moment, Scene, State},
    probes::Probes,
    suspicions::Suspicions,
};
use crate::model::{
    Check, Delivery, EtcdReading, Finding, Interval, Limits, Mismatch, Note, ObjectId, Record, Side, Snapshot, Source,
    Status, Version,
};

/// Judges one cluster. Its verdicts depend on nothing but the records and their times.
#[derive(Default)]
pub struct Judge {
    snapshot: Snapshot,
    history: History,
    limits: Limits,
    waived: BTreeSet<Check>,
    /// The checks that the scenario violates on purpose, and why.
    declared: BTreeMap<Check, String>,
    customs: Vec<Custom>,
    probes: Probes,
    suspicions: Suspicions,
    availability: Availability,
    now: f64,
    /// `namespace/name`.
    cluster: String,
    until_version: Option<Version>,
    seen_before_upgrade: bool,
    /// Whether the harness drives the cluster, so that steps mark the operations.
    driven: bool,
    /// The first finding of each failed check.
    failures: Vec<(Status, Finding)>,
    /// Made at the first failure, before teardown changes the picture.
    diagnosis: Vec<String>,
    /// The last time that every goal was met under the present spec.
    settled: Option<(f64, Verdicts)>,
    /// The successive evidence on which each goal was met.
    evidence: BTreeMap<Check, Vec<String>>,
    ending: Option<Ending>,
    deleting: bool,
    gaps: Vec<Interval>,
    open_gaps: BTreeMap<Source, Interval>,
    has_listed: BTreeSet<Source>,
    has_read_etcd: bool, machines_seen: usize, }

impl Judge {
    pub fn new(waived: BTreeSet<Check>, customs: Vec<Custom>) -> Self {
        Self { waived, customs, ..Self::default() }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn is_waived(&self, check: &Check) -> bool {
        self.waived.contains(check)
    }

    /// Whether the Cluster's deletion has begun. Only the deletion checks apply from then on.
    pub fn is_deleting(&self) -> bool {
        self.deleting
    }

    pub fn violations(&self) -> impl Iterator<Item = &Finding> {
        self.failures.iter().filter(|(status, _)| *status == Status::Violated).map(|(_, finding)| finding)
    }

    pub fn failures(&self) -> impl Iterator<Item = &Finding> { self.failures.iter().map(|(_, finding)| finding) }

pub fn has_failed(&self) -> bool {
        !self.failures.is_empty()
    }

    /// What looks wrong but is neither confirmed nor cleared. No operation may end while there is any.
    pub fn suspicion(&self) -> Option<Finding> {
        self.suspicions.first()
    }

    /// Whether a watch that verdicts need has stopped delivering, or is starting again.
    pub fn is_blind(&self) -> bool {
        let matters = |source: &Source| source.essential && (source.side == Side::Management || !self.deleting);
        self.has_listed
            .iter()
            .any(|source| matters(source) && self.snapshot.sources.get(source) != Some(&Delivery::Current))
    }

    /// How many Machines there have been, however briefly.
pub fn machines_seen(&self) -> usize { self.machines_seen }

pub fn gaps(&self) -> &[Interval] {
        &self.gaps
    }

    pub fn goals(&self, rigor: Rigor) -> Verdicts {
        ending::unwaived(&self.snapshot, rigor, &self.waived)
    }

    pub fn diagnose(&self, finding: &Finding) -> Vec<String> {
        diagnosis::diagnose(self.scene(), finding)
    }

    /// The first failure and its diagnosis.
    pub fn first_diagnosis(&self) -> (Option<&Finding>, &[String]) {
        (self.failures.first().map(|(_, finding)| finding), &self.diagnosis)
    }

    /// Whether a live run should list everything afresh before time moves on to `t`.
    pub fn wants_fresh_read(&self, t: f64) -> bool {
        self.suspicions.want_fresh_read(t, &self.snapshot)
    }

    pub fn apply(&mut self, t: f64, record: Record) {
        self.now = self.now.max(t);
        // What lasted until this record is judged without it, unless it says that we could not see.
        if !matches!(record, Record::Note(Note::FreshRead | Note::Paused(_) | Note::Blind { .. })) {
            self.report_due();
        }
        let bears_on_invariants = match record {
            Record::Object { change, object, listed } => self.object(change, *object, listed),
            Record::Note(note) => self.note(note),
        };
        if self.deleting {
            return;
        }
        if bears_on_invariants || !self.customs.is_empty() {
            self.history.refresh(&self.snapshot);
            let states = invariants::states(self.scene()).into_iter().chain(self.custom_states());

            let states: Vec<_> = states.filter(|state| self.is_open(&state.check)).collect();
            self.suspicions.set_states(self.now, states.into_iter());
            self.suspicions.review(Scene { snapshot: &self.snapshot, history: &self.history, limits: &self.limits });
        }
        self.report_due();
    }

    fn note(&mut self, note: Note) -> bool {
        match &note {
            Note::Header(header) => {
                self.cluster.clone_from(&header.cluster);
                self.limits = header.limits;
                self.waived.extend(header.waived.iter().cloned());
                self.until_version.clone_from(&header.until_version);
            }
            Note::Step(_) => {
                self.driven = true;
                self.availability.operation_began();
            }
            Note::Declared { check, reason } if !self.has_failure(check) => {
                self.declared.insert(check.clone(), reason.clone());
            }
            Note::Probe { name, state } => {
                // Not as a violation, which would end the operation and so stop the other probes.
                if let Some(finding) = self.probes.changed(self.now, name, state) {
                    self.fail(Status::Unmet, finding);
                }
            }
            Note::Expect(_) => self.settled = None,
            Note::Reached => self.note_if_settled(),
            Note::Met { check, evidence } => self.keep_evidence(&vec![(check.clone(), Ok(evidence.clone()))]),
            Note::Failed(finding) => self.wait_failed(finding),
            Note::ControllerCrash { controller, log } if !self.deleting => {
                let (id, seen) =
                    (ObjectId::new("controller", controller), log.first().map_or("a crash", String::as_str));
                let finding = Check::Controllers.finding(Mismatch::new(&id, "it to keep running", seen));
                self.snapshot.note(note);
                self.fail(Status::Violated, finding);
                return false;
            }
            Note::Deleting => self.deletion_began(),
            Note::Blind { source, reason: Some(reason) } if self.has_listed.contains(source) => {
                let gap = Interval { start: self.now, seconds: 0.0, reason: format!("{}: {reason}", source.kind) };
                self.open_gaps.entry(source.clone()).or_insert(gap);
            }
            Note::Listed(source) => {
                self.has_listed.insert(source.clone());
                let gap = self.open_gaps.remove(source).map(|gap| Interval { seconds: self.now - gap.start, ..gap });
                if source.essential && matches!(self.snapshot.sources.get(source), Some(Delivery::Broken(_))) {
                    match gap.as_ref().is_some_and(|gap| gap.seconds == 0.0) {
                        true => self.suspicions.restart_once(self.now),
                        false => self.suspicions.restart(self.now),
                    }
                }
                self.gaps.extend(gap);
            }
            Note::FreshRead => self.suspicions.fresh_read_began(),
            Note::Paused(seconds) => {
                let reason = "the harness was not running".to_owned();
                self.gaps.push(Interval { start: self.now - seconds, seconds: *seconds, reason });
                self.suspicions.restart(self.now);
            }
            Note::Api(sample) if !self.deleting => {
                let scene = Scene { snapshot: &self.snapshot, history: &self.history, limits: &self.limits };
                if let Some(mismatch) = self.availability.sampled(self.now, sample, scene) {
                    self.fail(Status::Violated, Check::ApiAvailability.finding(mismatch));
                }
            }
            Note::Etcd(EtcdReading::Members(members)) if !self.deleting => {
                self.has_read_etcd = true;
                self.suspect(invariants::voter_removed(self.scene(), members));
            }
            _ => {}
        }
        self.snapshot.note(note);
        true
    }

    fn scene(&self) -> Scene<'_> {
        Scene { snapshot: &self.snapshot, history: &self.history, limits: &self.limits }
    }

    fn rigor(&self) -> Rigor {
        if self.driven { Rigor::WithStatus } else { Rigor::FactsOnly }
    }

    fn custom_states(&self) -> impl Iterator<Item = State> {
        self.customs.iter().filter(|_| self.snapshot.cluster.is_some()).filter_map(|custom| {
            let mismatch = (custom.holds)(&self.snapshot).err()?;
            let (check, reads_workload) = (Check::Custom(custom.name.clone()), self.snapshot.nodes_observed());
            Some(State { check, mismatch, grace: custom.grace, reads_workload })
        })
    }

    fn suspect(&mut self, moments: impl IntoIterator<Item = Moment>) {
        for moment in moments {
            if self.is_open(&moment.check) {
                self.suspicions.add(moment, self.now + self.limits.grace.as_secs_f64());
            }
        }
    }

    fn report_due(&mut self) {
        for finding in self.suspicions.take_due(self.now, &self.snapshot) {
            self.fail(Status::Violated, finding);
        }
    }

    pub fn has_failure(&self, check: &Check) -> bool {
        self.failures.iter().any(|(_, finding)| finding.check == *check)
    }

    /// Whether a violation of this check would be news.
    fn is_open(&self, check: &Check) -> bool {
        self.is_awaitable(check) && !self.declared.contains_key(check)
    }

    /// A declaration excuses a violation, and never a goal that stays unmet.
    fn is_awaitable(&self, check: &Check) -> bool {
        !self.waived.contains(check) && !self.has_failure(check)
    }

    fn fail(&mut self, status: Status, finding: Finding) {
        if !self.is_open(&finding.check) && (status == Status::Violated || !self.is_awaitable(&finding.check)) {
            return;
        }
        if self.failures.is_empty() {
            self.diagnosis = self.diagnose(&finding);
        }
        self.failures.push((status, finding));
    }

    fn wait_failed(&mut self, finding: &Finding) {
        let goals = self.goals(self.rigor());
        let unmet =
            goals.iter().find(|(check, _)| *check == finding.check).and_then(|(_, verdict)| verdict.as_ref().err());
        let status = match unmet {
            _ if matches!(finding.check, Check::Custom(_)) => Status::Violated,
            Some(unmet) => unmet.status(),
            None => Status::Unmet,
        };
        if unmet.is_some() && self.ending.is_none() {
            self.ending = Some(Ending::new(goals, self.snapshot.clone(), f64::MIN));
        }
        self.fail(status, finding.clone());
    }

    fn note_if_settled(&mut self) {
        let verdicts = self.goals(self.rigor());
        if ending::all_met(&verdicts) {
            self.keep_evidence(&verdicts);
            self.settled = Some((self.now, verdicts));
        }
    }

    fn keep_evidence(&mut self, verdicts: &Verdicts) {
        /// Enough for a chain of upgrades. A longer one keeps its start and its latest end.
        const MOST: usize = 12;
        for (check, evidence) in verdicts.iter().filter_map(|(check, verdict)| Some((check, verdict.as_ref().ok()?))) {
            let trail = self.evidence.entry(check.clone()).or_default();
            if trail.last() != Some(evidence) {
                trail.truncate(MOST - 1);
                trail.push(evidence.clone());
            }
        }
    }

    fn deletion_began(&mut self) {
        if std::mem::replace(&mut self.deleting, true) {
            return;
        }
        // A Machine or Node that went just now may be the teardown, seen before the Cluster's own change.
        for finding in self.suspicions.close(&self.snapshot, |check| *check == Check::Surge) {
            self.fail(Status::Violated, finding);
        }
        let grace = self.limits.grace.as_secs_f64();
        let just_settled = self.settled.take().filter(|(at, _)| *at >= self.now - grace);
        let verdicts = just_settled.map_or_else(|| self.goals(self.rigor()), |(_, verdicts)| verdicts);
        self.ending.get_or_insert_with(|| Ending::new(verdicts, self.snapshot.clone(), self.now + grace));
    }
}
