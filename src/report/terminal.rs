//! Progress and verdicts for people.

use std::{
    fmt::Write as _,
    io::Write as _,
    sync::Arc,
    time::{Duration, Instant},
};

use anstyle::{AnsiColor, Style};
use indicatif::ProgressBar;
use parking_lot::Mutex;

use super::{Outcome, Report, ScenarioReport, duration};
use crate::model::{CheckResult, Event, Events, Judgement, Redactor, Status, counted};

const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();
const NOTABLE: Style = AnsiColor::Yellow.on_default();
const FAINT: Style = Style::new().dimmed();

/// In a log, what is awaited gets a line at most this often.
const LOG_PACE: Duration = Duration::from_secs(3);

/// Balancers close idle watches all the time, and each is back within these seconds.
const SHORT_GAP: f64 = 2.0;

/// A closed pipe must not end a run that still has a cluster to delete.
pub fn say(text: &str) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn say_error(text: &str, redactor: &Redactor) {
    say(&format!("{BAD}error:{BAD:#} {}", redactor.shown(text)));
}

/// Shows one scenario's events on standard error. On a terminal, what is awaited takes one changing line.
pub struct Progress {
    prefix: String,
    started: Instant,
    last_line: Mutex<Instant>,
    awaited: ProgressBar,
    redactor: Redactor,
}

impl Progress {
    /// Scenarios that run side by side each have a prefix, and no changing line.
    pub fn new(prefix: String, redactor: Redactor) -> Self {
        let style = indicatif::ProgressStyle::with_template("{wide_msg:.dim}").expect("the template is valid");
        let awaited =
            if prefix.is_empty() { ProgressBar::new_spinner().with_style(style) } else { ProgressBar::hidden() };
        Self { prefix, started: Instant::now(), last_line: Instant::now().into(), awaited, redactor }
    }

    /// A listener that shows each event, and records it in a scenario's report.
    pub fn also_into(self, report: Arc<Mutex<ScenarioReport>>) -> Events {
        Arc::new(move |event| {
            self.show(event);
            report.lock().record(event);
        })
    }

    pub fn show(&self, event: &Event) {
        let mut last_line = self.last_line.lock();
        let shown = |text: &str| self.redactor.shown(text);
        let text = match event {
            Event::StepStarted(name) => shown(name),
            Event::StepFinished { name, took, error } => {
                self.awaited.set_message("");
                let (name, took) = (shown(name), took.as_secs_f64());
                match error {
                    None => format!("{GOOD}done{GOOD:#} in {took:.1} s: {name}"),
                    Some(error) => format!("{BAD}FAILED{BAD:#} after {took:.1} s: {name}: {}", shown(error)),
                }
            }
            Event::Waiting(_) if self.awaited.is_hidden() && last_line.elapsed() < LOG_PACE => return,
            Event::Waiting(finding) if self.awaited.is_hidden() => format!("{FAINT}  {}{FAINT:#}", shown(finding)),
            Event::Waiting(finding) => return self.awaited.set_message(shown(finding)),
            Event::Quiet(lines) => format!("{NOTABLE}nothing is moving{NOTABLE:#}\n  {}", shown(&lines.join("\n  "))),
            Event::Gap(gap) if gap.seconds < SHORT_GAP => return,
            Event::Gap(gap) => format!("{NOTABLE}gap in watching{NOTABLE:#}: {}", shown(&gap.to_string())),
            Event::Remark(remark) => shown(remark),
        };
        let line = format!("{FAINT}{}{:>6.1}s{FAINT:#} {text}", self.prefix, self.started.elapsed().as_secs_f64());
        *last_line = Instant::now();
        self.awaited.suspend(|| say(&line));
    }
}

/// A table of the checks. Those with nothing to tell share a row.
pub fn judgement(judgement: &Judgement, redactor: &Redactor) -> String {
    let mut text = format!("Cluster {}\n", redactor.shown(&crate::model::one_line(&judgement.cluster)));
    let is_terse = |result: &&CheckResult| result.detail.is_empty() || result.status == Status::NotJudged;
    let (terse, told): (Vec<_>, Vec<_>) = judgement.checks.iter().partition(is_terse);
    let mut row = |status: Status, words: String| {
        let style = match status {
            Status::Passed => GOOD,
            status if status.is_failure() => BAD,
            _ => NOTABLE,
        };
        let _ = writeln!(text, "  {style}{status:<10}{style:#}  {}", redactor.shown(&words));
    };
    told.iter().for_each(|result| row(result.status, format!("{:<15} {}", result.check, result.detail)));
    for status in [Status::Passed, Status::NotJudged, Status::Skipped, Status::Declared, Status::Waived] {
        let names: Vec<_> =
            terse.iter().filter(|result| result.status == status).map(|result| result.check.to_string()).collect();
        names.chunks(6).for_each(|names| row(status, names.join(", ")));
    }
    for line in footnotes(judgement) {
        let _ = writeln!(text, "  {}", redactor.shown(&line));
    }
    text.trim_end().to_owned()
}

/// Outages, gaps and remarks. The short gaps share a line.
pub(super) fn footnotes(judgement: &Judgement) -> Vec<String> {
    let mut lines: Vec<_> = judgement.outages.iter().map(|outage| format!("API outage: {outage}")).collect();
    for (probe, outages) in &judgement.probe_outages {
        lines.extend(outages.iter().map(|outage| format!("outage of probe/{probe}: {outage}")));
    }
    let (short, long): (Vec<_>, Vec<_>) = judgement.gaps.iter().partition(|gap| gap.seconds < SHORT_GAP);
    lines.extend(long.iter().map(|gap| format!("gap in watching: {gap}")));
    if let Some(longest) = short.iter().max_by(|left, right| left.seconds.total_cmp(&right.seconds)) {
        lines.push(format!("{} in watching, the longest {longest}", counted(short.len(), "short gap")));
    }
    lines.extend(judgement.remarks.iter().cloned());
    lines
}

/// A line for each scenario of a merged report, then the failures, the differences and the verdict.
pub fn merged(report: &Report, redactor: &Redactor) -> String {
    let style = |outcome: Outcome| match outcome {
        Outcome::Passed => GOOD,
        Outcome::Skipped => NOTABLE,
        _ => BAD,
    };
    let width = report.scenarios.iter().map(|scenario| scenario.name.chars().count().min(80)).max().unwrap_or_default();
    let mut lines = Vec::new();
    for scenario in &report.scenarios {
        let (name, style, words) = (redactor.shown(&scenario.name), style(scenario.outcome), scenario.outcome.words());
        let simulated = if scenario.simulated { ", simulated" } else { "" };
        lines.push(format!("{name:<width$}  {style}{words}{style:#}, {}{simulated}", duration(scenario.seconds)));
        let told = scenario.error.iter().cloned().chain(scenario.exemptions());
        lines.extend(told.map(|text| format!("  {}", redactor.shown(&text).replace('\n', "\n  "))));
    }
    if let Some(differences) = &report.differences {
        lines.push(format!("Against the baseline:{}", if differences.is_empty() { " no change" } else { "" }));
        lines.extend(
            differences.iter().map(|one| format!("  {:<16}  {}", one.change, redactor.shown(&one.to_string()))),
        );
    }
    lines.extend(report.error.iter().map(|error| redactor.shown(error)));
    let style = style(report.outcome);
    lines.push(format!("{style}{}{style:#}", report.headline()));
    lines.join("\n")
}
