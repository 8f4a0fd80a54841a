//! Where everything observed about one cluster meets: it is redacted, written to the trace, and judged.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use super::trace::{self, TraceWriter, Written};
use crate::{
    checks::Judge,
    model::{Change, Check, Event, Events, Judgement, Note, Record, Redactor, Side, Source},
};

/// How often [`Recorder::tick`] is to be called.
pub const TICK: Duration = Duration::from_millis(100);

/// So many seconds between ticks mean that the process was stopped or starved.
const PAUSE: f64 = 3.0;

pub struct Recorder {
    state: Mutex<State>,
    changes: watch::Sender<()>,
    /// Counts fresh reads. A list that began before the latest one cannot serve as it.
    epoch: watch::Sender<u64>,
    started: Instant,
    redactor: Redactor,
    events: Events,
}

struct State {
    judge: Judge,
    trace: Option<TraceWriter>,
    last_awake: f64,
    paused: f64,
}

impl Recorder {
    pub fn new(judge: Judge, trace: Option<TraceWriter>, redactor: Redactor, events: Events) -> Self {
        let state = Mutex::new(State { judge, trace, last_awake: 0.0, paused: 0.0 });
        Self {
            state,
            changes: watch::Sender::new(()),
            epoch: watch::Sender::new(0),
            started: Instant::now(),
            redactor,
            events,
        }
    }

    pub fn read<T>(&self, read: impl FnOnce(&Judge) -> T) -> T {
        read(&self.state.lock().judge)
    }

    /// Fires after every record.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Waits until `find` finds something.
    pub async fn until<T>(&self, mut find: impl FnMut(&Judge) -> Option<T>) -> T {
        let mut changes = self.changes();
        loop {
            if let Some(found) = self.read(&mut find) {
                return found;
            }
            changes.changed().await.expect("the recorder holds the sender");
        }
    }

    pub fn epochs(&self) -> watch::Receiver<u64> {
        self.epoch.subscribe()
    }

    /// The time for which the harness has been running, less its pauses. Deadlines use it.
    pub fn awake(&self) -> Duration {
        let mut state = self.state.lock();
        let t = self.advance(&mut state);
        Duration::from_secs_f64((t - state.paused).max(0.0))
    }

    /// Lets time pass, so that a grace period ends even when nothing happens.
    pub fn tick(&self) {
        self.advance(&mut self.state.lock());
    }

    pub fn note(&self, note: Note) {
        let mut state = self.state.lock();
        let t = self.advance(&mut state);
        self.write_note(&mut state, t, note);
        self.confirm(&mut state, t);
    }

    /// Restarts every watch from a new list.
    pub fn fresh_read(&self) {
        let mut state = self.state.lock();
        let t = self.advance(&mut state);
        self.begin_fresh_read(&mut state, t);
    }

    pub fn watched(&self, side: Side, change: Change, mut object: Value) -> serde_json::Result<()> {
        self.redactor.object(&mut object);
        let mut state = self.state.lock();
        let t = self.advance(&mut state);
        self.write_object(&mut state, &Written::Object { t, side, r#type: change, listed: false, object: &object })?;
        self.confirm(&mut state, t);
        Ok(())
    }

    /// Takes in the differences that a whole list found. Returns `false` if a newer list is needed instead.
    pub fn listed(
        &self,
        source: &Source,
        epoch: u64,
        differences: Vec<(Change, Value)>,
        missed: bool,
    ) -> serde_json::Result<bool> {
        let mut state = self.state.lock();
        let t = self.advance(&mut state);
        if epoch != *self.epoch.borrow() {
            return Ok(false);
        }
        if missed {
            let reason = Some("a fresh list found changes that the watch had not delivered".to_owned());
            self.write_note(&mut state, t, Note::Blind { source: source.clone(), reason });
        }
        for (change, mut object) in differences {
            self.redactor.object(&mut object);
            self.write_object(
                &mut state,
                &Written::Object { t, side: source.side, r#type: change, listed: true, object: &object },
            )?;
        }
        self.write_note(&mut state, t, Note::Listed(source.clone()));
        self.confirm(&mut state, t);
        Ok(true)
    }

    /// The judgement so far, and why the trace is incomplete if it is.
    pub fn conclude(&self) -> (Judgement, Option<String>) {
        let mut state = self.state.lock();
        (state.judge.conclude(), state.trace.as_ref().and_then(TraceWriter::failure))
    }

    fn advance(&self, state: &mut State) -> f64 {
        // Milliseconds are exact in the trace's text, so a replay sees the same times.
        let t = self.started.elapsed().as_millis() as f64 / 1000.0;
        let asleep = t - std::mem::replace(&mut state.last_awake, t);
        if asleep > PAUSE {
            state.paused += asleep;
            self.write_note(state, t, Note::Paused(asleep));
            self.begin_fresh_read(state, t);
        }
        self.confirm(state, t);
        t
    }

    fn confirm(&self, state: &mut State, t: f64) {
        if state.judge.wants_fresh_read(t) {
            self.begin_fresh_read(state, t);
        }
    }

    fn begin_fresh_read(&self, state: &mut State, t: f64) {
        self.write_note(state, t, Note::FreshRead);
        self.epoch.send_modify(|epoch| *epoch += 1);
    }

    fn write_note(&self, state: &mut State, t: f64, note: Note) {
        let note = self.redactor.note(note);
        self.write(state, &Written::Note { t, note: &note }.line(), t, Record::Note(note));
    }

    /// The judge gets what a replay would read back.
    fn write_object(&self, state: &mut State, written: &Written) -> serde_json::Result<()> {
        let line = written.line();
        let (t, record) = trace::parse(&line)?;
        self.write(state, &line, t, record);
        Ok(())
    }

    fn write(&self, state: &mut State, line: &str, t: f64, record: Record) {
        if let Some(trace) = &mut state.trace {
            trace.write(line);
        }
        let known_gaps = state.judge.gaps().len();
        let known_violations = state.judge.violations().count();
        state.judge.apply(t, record);
        // A replay lacks the user's closures, so it must be told what they found.
        let of_user =
            state.judge.violations().skip(known_violations).filter(|finding| matches!(finding.check, Check::Custom(_)));
        for (finding, trace) in of_user.zip(&mut state.trace) {
            trace.write(&Written::Note { t, note: &self.redactor.note(Note::Failed(finding.clone())) }.line());
        }
        state.judge.gaps()[known_gaps..].iter().for_each(|gap| (self.events)(&Event::Gap(gap.clone())));
        self.changes.send_replace(());
    }
}
