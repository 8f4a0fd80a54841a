//! The judgement at the end of a run or a recording.

use super::Judge;
use crate::{
    checks::{
        diagnosis,
        ending::{Ending, Verdicts},
        goals::{self, FOUNDATIONS, Unmet, Verdict},
        invariants::Scene,
    },
    model::{Check, CheckResult, Interval, Judgement, Mismatch, ObjectId, Snapshot, Status, Version},
};

impl Judge {
    pub(super) fn is_before_upgrade(&self, version: Option<&Version>) -> bool {
        self.until_version.as_ref().zip(version).is_some_and(|(until, version)| !until.matches(version))
    }

    /// Whether no other version has been seen than the one that a watch waits for.
    pub fn has_only_awaited_version(&self) -> bool {
        !self.seen_before_upgrade
    }

    /// Whether every spec has been seen to move to the version that a watch waits for.
    pub fn upgrade_seen(&self, snapshot: &Snapshot) -> Option<Verdict> {
        let until = self.until_version.as_ref()?;
        let behind = snapshot.groups.values().find(|group| !group.version.as_ref().is_some_and(|v| v.matches(until)));
        let mismatch = match behind {
            None if self.seen_before_upgrade => return Some(Ok(until.to_string())),
            None => Mismatch::new(
                &ObjectId::new("Cluster", &self.cluster),
                format!("an upgrade to {until}"),
                "no other version",
            ),
            Some(group) => {
                let seen = group.version.as_ref().map_or("no version".into(), Version::to_string);
                Mismatch::new(&group.head.id, format!("an upgrade to {until}"), seen)
            }
        };
        Some(Err(Unmet::Pending(mismatch)))
    }

    pub fn conclude(&mut self) -> Judgement {
        for finding in self.suspicions.close(&self.snapshot, |_| true) {
            self.fail(Status::Violated, finding);
        }
        let ending = self.ending.take();
        let ending = ending.unwrap_or_else(|| Ending::new(self.goals(self.rigor()), self.snapshot.clone(), f64::MIN));
        let mut verdicts = ending.verdicts.clone();
        verdicts.extend(self.upgrade_seen(&ending.snapshot).map(|verdict| (Check::UpgradeSeen, verdict)));
        self.keep_evidence(&verdicts);
        self.fail_unmet(&verdicts, &ending.snapshot);
        if self.deleting {
            let verdict = goals::deletion(&self.snapshot);
            if let Err(unmet) = &verdict {
                self.fail(unmet.status(), Check::Deletion.finding(unmet.mismatch().clone()));
            }
            verdicts.push((Check::Deletion, verdict));
        }
        self.ending = Some(ending);

        let customs = self.customs.iter().map(|custom| Check::Custom(custom.name.clone()));
        let mut checks: Vec<Check> = Check::ALL.iter().cloned().chain(customs).chain(self.probes.checks()).collect();
        checks.extend(self.failures.iter().map(|(_, finding)| &finding.check).chain(&self.waived).chain(self.evidence.keys()).cloned());
        checks.sort();
        checks.dedup();
        let open = self.open_gaps.values().map(|gap| Interval { seconds: self.now - gap.start, ..gap.clone() });
        let not_recorded = "the trace holds objects only: /version, etcd's members and API samples were not recorded";
        Judgement {
            cluster: self.cluster.clone(),
            checks: checks.into_iter().filter_map(|check| self.result(check, &verdicts)).collect(),
            diagnosis: self.diagnosis.clone(),
            gaps: self.gaps.iter().cloned().chain(open).collect(),
            outages: self.availability.outages.clone(),
            probe_outages: self.probes.outages(),
            remarks: (!self.snapshot.sampled).then(|| not_recorded.to_owned()).into_iter().collect(),
        }
    }

    /// Goals that are unmet only because something else went wrong first would bury the cause.
    fn fail_unmet(&mut self, verdicts: &Verdicts, snapshot: &Snapshot) {
        if self.snapshot.sampled && self.violations().next().is_some() {
            return;
        }
        for (check, verdict) in verdicts {
            let Err(unmet) = verdict else { continue };
            let finding = check.finding(unmet.mismatch().clone());
            let diagnosis =
                self.failures.is_empty().then(|| diagnosis::diagnose(Scene { snapshot, ..self.scene() }, &finding));
            self.fail(unmet.status(), finding);
            if let Some(diagnosis) = diagnosis {
                self.diagnosis = diagnosis;
            }
            if FOUNDATIONS.contains(check) {
                return;
            }
        }
    }

    fn result(&self, check: Check, verdicts: &Verdicts) -> Option<CheckResult> {
        let failure = self.failures.iter().find(|(_, finding)| finding.check == check);
        let verdict = verdicts.iter().find(|(goal, _)| *goal == check).map(|(_, verdict)| verdict);
        let (status, detail) = match (failure, verdict, &check) {
            _ if self.waived.contains(&check) => (Status::Waived, String::new()),
            (Some((status, finding)), ..) => (*status, finding.without_check()),
            _ if self.declared.contains_key(&check) => (Status::Declared, self.declared[&check].clone()),
            (.., Check::Probe(name)) => return self.probes.result(name),
            (_, Some(Ok(last)), _) => {
                (Status::Passed, self.evidence.get(&check).map_or(last.clone(), |all| trail(all)))
            }
            (_, Some(Err(_)), _) => (Status::NotJudged, "the run stopped before this could be met".into()),
            (.., Check::Custom(_)) if self.evidence.contains_key(&check) => (Status::Passed, trail(&self.evidence[&check])),
(.., Check::FailureDomains) => (Status::Passed, trail(self.evidence.get(&check)?)),
            (.., Check::UpgradeSeen | Check::Deletion) => return None,
            (.., Check::EtcdMembers) if !self.has_read_etcd => {
                (Status::NotJudged, "etcd's members were not read".into())
            }
            (.., Check::ApiAvailability) if !self.availability.was_sampled() => {
                (Status::NotJudged, "no samples".into())
            }
            (.., Check::EtcdQuorum | Check::Drain | Check::NodeRemoval) if !self.snapshot.nodes_observed() => {
                (Status::NotJudged, "no Node was observed".into())
            }
            (.., Check::EtcdQuorum) if !self.has_read_etcd => (Status::Passed, "(inferred from Nodes)".into()),
            (.., Check::Controllers) if !self.snapshot.logs_followed => {
                (Status::NotJudged, "their logs were not followed".into())
            }
            (.., Check::SpecKept) if !self.driven => (Status::NotJudged, "the harness patched nothing".into()),
            _ => (Status::Passed, String::new()),
        };
        Some(CheckResult { check, status, detail })
    }
}

/// Before and after. A remark in brackets, such as what a version is inferred from, stands once at the end.
fn trail(evidence: &[String]) -> String {
    let (last, earlier) = evidence.split_last().map_or(("", &[][..]), |(last, earlier)| (last, earlier));
    let bare = earlier.iter().filter_map(|text| text.split(" (").next());
    bare.chain([last]).collect::<Vec<_>>().join(" → ")
}
