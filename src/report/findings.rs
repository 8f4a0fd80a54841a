//! Each failed check, with the objects that it names as they were at that moment.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::{Arc, LazyLock},
};

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scenario::cause;
use crate::{
    checks::Judge,
    model::{Change, Check, CheckResult, Judgement, Note, Object, ObjectId, ProbeState, Record},
};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Finding {
    pub check: Check,
    /// Seconds since the trace's start.
    pub at: f64,
    pub detail: String,
    pub objects: Vec<Sighting>,
}

/// An object as it was last seen before a finding.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Sighting {
    /// Its kind and name, as findings spell them.
    pub id: String,
    /// When it last changed.
    pub at: f64,
    /// Whether that change was its removal.
    pub gone: bool,
    pub object: Value,
}

#[derive(Clone, Default)]
struct Moment {
    at: f64,
    /// Each object's latest change, with its line, which is parsed only if a finding names it.
    objects: HashMap<ObjectId, (f64, Change, Arc<str>)>,
}

#[derive(Default)]
pub struct Moments {
    now: Moment,
    failures: BTreeMap<Check, Moment>,
    /// Goals are judged on the cluster as it was before its deletion.
    before_deletion: Option<Moment>,
}

impl Moments {
    /// `judge` has seen every record before this one.
    pub fn record(&mut self, t: f64, record: &Record, line: &str, judge: &Judge) {
        judge.violations().for_each(|finding| self.mark(&finding.check));
        if judge.is_deleting() && self.before_deletion.is_none() {
            self.before_deletion = Some(self.now.clone());
        }
        self.now.at = self.now.at.max(t);
        match record {
            Record::Object { object, .. } if matches!(**object, Object::Warning(_) | Object::Unread(_)) => {}
            Record::Object { change, object, .. } => {
                self.now.objects.insert(object.head().id.clone(), (t, *change, line.into()));
            }
            Record::Note(Note::Failed(finding)) => self.mark(&finding.check),
            Record::Note(Note::Probe { name, state: ProbeState::Failed(_) }) => self.mark(&Check::Probe(name.clone())),
            Record::Note(_) => {}
        }
    }

    fn mark(&mut self, check: &Check) {
        if !self.failures.contains_key(check) {
            self.failures.insert(check.clone(), self.now.clone());
        }
    }

    pub fn findings(&self, judgement: &Judgement) -> Vec<Finding> {
        let cause = cause(judgement);
        let finding = |result: &CheckResult| {
            let ending = self.before_deletion.as_ref().filter(|_| result.check != Check::Deletion);
            let moment = self.failures.get(&result.check).or(ending).unwrap_or(&self.now);
            let diagnosis = judgement.diagnosis.iter().filter(|_| Some(result) == cause);
            let mut objects: Vec<Sighting> = Vec::new();
            for text in [&result.detail].into_iter().chain(diagnosis) {
                for id in mentions(text).map(|range| &text[range]) {
                    if objects.iter().all(|known| known.id != id) {
                        objects.extend(moment.sighting(id));
                    }
                }
            }
            Finding { check: result.check.clone(), at: moment.at, detail: result.detail.clone(), objects }
        };
        let mut findings: Vec<_> = judgement.failures().map(finding).collect();
        findings.sort_by_key(|finding| cause.is_none_or(|cause| cause.check != finding.check));
        findings
    }
}

impl Moment {
    fn sighting(&self, id: &str) -> Option<Sighting> {
        let (kind, name) = id.split_once(' ')?;
        let (at, change, line) = self.objects.get(&ObjectId::new(kind, name))?;
        let object = serde_json::from_str::<Value>(line).ok()?.get_mut("object")?.take();
        Some(Sighting { id: id.to_owned(), at: *at, gone: *change == Change::Deleted, object })
    }
}

/// Where a text may name an object, as in `Machine c-cp-l886q`.
pub fn mentions(text: &str) -> impl Iterator<Item = Range<usize>> {
    static MENTION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[A-Z][A-Za-z0-9]* [a-z0-9](?:[a-z0-9./-]*[a-z0-9])?").expect("the pattern is valid")
    });
    MENTION.find_iter(text).map(|found| found.range())
}
