//! The lanes of a cluster's timeline, drawn from its records.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::model::{
    ApiSample, Change, EtcdReading, Interval, Judgement, Machine, Note, Object, ProbeState, Record, counted, one_line,
};

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Timeline {
    pub seconds: f64,
    pub lanes: Vec<Lane>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Lane {
    pub role: Role,
    pub name: String,
    /// A later one is drawn over an earlier one.
    pub spans: Vec<Span>,
}

/// In the order in which lanes are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Steps,
    Api,
    Etcd,
    Probe,
    Gaps,
    Server,
    Worker,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Span {
    pub start: f64,
    pub end: f64,
    pub tone: Tone,
    pub text: String,
    /// A Machine's, by its spec.
    pub version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Good,
    Coming,
    Going,
    Doubtful,
    Bad,
}

/// The end of a span that is still open.
const OPEN: f64 = f64::INFINITY;

#[derive(Default)]
pub struct Drawing {
    lanes: Vec<Lane>,
    positions: HashMap<(Role, String), usize>,
    steps: Vec<Span>,
    now: f64,
}

impl Drawing {
    pub fn record(&mut self, t: f64, record: &Record) {
        self.now = self.now.max(t);
        match record {
            Record::Object { change, object, .. } => match &**object {
                Object::Machine(machine) => self.machine(*change, machine),
                Object::Cluster(cluster) if cluster.head.deleting => self.sampling_ended(),
                _ => {}
            },
            Record::Note(note) => self.note(note),
        }
    }

    fn note(&mut self, note: &Note) {
        match note {
            Note::Step(name) => self.steps.push(span(self.now, OPEN, Tone::Doubtful, name)),
            Note::StepEnded { name, failed } => {
                if let Some(step) = self.steps.iter_mut().rfind(|step| step.end == OPEN && step.text == one_line(name))
                {
                    (step.end, step.tone) = (self.now, if *failed { Tone::Bad } else { Tone::Good });
                }
            }
            Note::Deleting => self.sampling_ended(),
            // Outages come from the judgement, which knows when each began.
            Note::Api(ApiSample::Up { .. }) => self.set(Role::Api, "API", Tone::Good, "up", None),
            Note::Etcd(EtcdReading::Members(members)) => {
                let learners = members.iter().filter(|member| member.learner).count();
                let ailing = members.iter().filter(|member| !member.learner && member.problem.is_some()).count();
                let voters = members.len() - learners;
                let parts = [
                    Some(counted(voters, "voter")),
                    (ailing > 0).then(|| format!("{ailing} not healthy")),
                    (learners > 0).then(|| counted(learners, "learner")),
                ];
                let tone = if ailing == 0 { Tone::Good } else { Tone::Doubtful };
                self.set(Role::Etcd, "etcd", tone, &parts.into_iter().flatten().collect::<Vec<_>>().join(", "), None);
            }
            Note::Etcd(EtcdReading::Unreachable(reason)) => {
                self.set(Role::Etcd, "etcd", Tone::Going, &format!("not read: {reason}"), None);
            }
            Note::Probe { name, state } => {
                let name = format!("probe/{name}");
                match state {
                    ProbeState::Up => self.set(Role::Probe, &name, Tone::Good, "up", None),
                    ProbeState::Down(error) => self.set(Role::Probe, &name, Tone::Bad, error, None),
                    ProbeState::Failed(problem) => {
                        self.set(Role::Probe, &name, Tone::Bad, problem, None);
                        self.close(Role::Probe, &name);
                    }
                    ProbeState::Passed(_) => self.close(Role::Probe, &name),
                    ProbeState::Skipped(_) => {}
                }
            }
            _ => {}
        }
    }

    fn machine(&mut self, change: Change, machine: &Machine) {
        let name = machine.head.name();
        // A removal that a list found has no labels to tell its role by.
        if change == Change::Deleted {
            return [Role::Server, Role::Worker].into_iter().for_each(|role| self.close(role, name));
        }
        let (tone, phase) = match machine.phase.as_str() {
            _ if machine.head.deleting => (Tone::Going, "Deleting"),
            phase if phase == "Failed" || machine.head.failure.is_some() => (Tone::Bad, "Failed"),
            "Running" => (Tone::Good, "Running"),
            "" => (Tone::Coming, "Pending"),
            phase => (Tone::Coming, phase),
        };
        let role = if machine.is_server() { Role::Server } else { Role::Worker };
        self.set(role, name, tone, phase, machine.version.as_ref().map(ToString::to_string));
    }

    fn sampling_ended(&mut self) {
        self.close(Role::Api, "API");
        self.close(Role::Etcd, "etcd");
    }

    fn lane(&mut self, role: Role, name: &str) -> &mut Vec<Span> {
        let position = *self.positions.entry((role, name.to_owned())).or_insert_with(|| {
            self.lanes.push(Lane { role, name: one_line(name), spans: Vec::new() });
            self.lanes.len() - 1
        });
        &mut self.lanes[position].spans
    }

    /// Begins a span, unless the open one says the same.
    fn set(&mut self, role: Role, name: &str, tone: Tone, text: &str, version: Option<String>) {
        let next = Span { version, ..span(self.now, OPEN, tone, text) };
        let spans = self.lane(role, name);
        match spans.last_mut().filter(|last| last.end == OPEN) {
            Some(last) if (last.tone, &last.text, &last.version) == (tone, &next.text, &next.version) => return,
            Some(last) => last.end = next.start,
            None => {}
        }
        spans.push(next);
    }

    fn close(&mut self, role: Role, name: &str) {
        let lane = self.positions.get(&(role, name.to_owned())).map(|position| &mut self.lanes[*position]);
        if let Some(last) = lane.and_then(|lane| lane.spans.last_mut()) {
            last.end = last.end.min(self.now);
        }
    }

    pub fn finish(mut self, judgement: &Judgement) -> Timeline {
        let over =
            |tone, interval: &Interval| span(interval.start, interval.start + interval.seconds, tone, &interval.reason);
        judgement.outages.iter().for_each(|outage| self.lane(Role::Api, "API").push(over(Tone::Bad, outage)));
        judgement.gaps.iter().for_each(|gap| self.lane(Role::Gaps, "gaps in watching").push(over(Tone::Doubtful, gap)));
        self.stack_steps();
        self.lanes.iter_mut().flat_map(|lane| &mut lane.spans).for_each(|span| span.end = span.end.min(self.now));
        self.lanes.sort_by_key(|lane| lane.role);
        Timeline { seconds: self.now, lanes: self.lanes }
    }

    /// Steps that overlap get lanes of their own. One that never ended was cut short by the next.
    fn stack_steps(&mut self) {
        let mut rows: Vec<Vec<Span>> = Vec::new();
        let mut steps = std::mem::take(&mut self.steps).into_iter().peekable();
        while let Some(mut step) = steps.next() {
            if step.end == OPEN {
                step.end = steps.peek().map_or(OPEN, |next| next.start);
            }
            match rows.iter_mut().find(|row| row.last().is_some_and(|last| last.end <= step.start)) {
                Some(row) => row.push(step),
                None => rows.push(vec![step]),
            }
        }
        self.lanes.extend(rows.into_iter().map(|spans| Lane { role: Role::Steps, name: "steps".into(), spans }));
    }
}

fn span(start: f64, end: f64, tone: Tone, text: &str) -> Span {
    Span { start, end, tone, text: one_line(text), version: None }
}
