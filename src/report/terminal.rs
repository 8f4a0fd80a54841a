//! Progress and verdicts for people.

use std::{
    fmt::Write as _,
    io::Write as _,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use anstyle::{AnsiColor, Style};
use indicatif::ProgressBar;

use crate::model::{CheckResult, Event, Judgement, Redactor, Status};

const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();
const NOTABLE: Style = AnsiColor::Yellow.on_default();
const FAINT: Style = Style::new().dimmed();

/// In a log, what is awaited gets a line at most this often.
const LOG_PACE: Duration = Duration::from_secs(3);

/// A closed pipe must not end a run that still has a cluster to delete.
pub fn say(text: &str) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn say_error(text: &str) {
    say(&format!("{BAD}error:{BAD:#} {text}"));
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
    pub fn new(prefix: String, redactor: Redactor) -> Self {
        let style = indicatif::ProgressStyle::with_template("{wide_msg:.dim}").expect("the template is valid");
        Self {
            prefix,
            started: Instant::now(),
            last_line: Instant::now().into(),
            awaited: ProgressBar::new_spinner().with_style(style),
            redactor,
        }
    }

    pub fn show(&self, event: &Event) {
        let mut last_line = self.last_line.lock().unwrap_or_else(PoisonError::into_inner);
        let text = match event {
            Event::StepStarted(name) => name.clone(),
            Event::StepFinished { name, took, error } => {
                self.awaited.set_message("");
                match error {
                    None => format!("{GOOD}done{GOOD:#} in {:.1} s: {name}", took.as_secs_f64()),
                    Some(error) => format!("{BAD}FAILED{BAD:#} after {:.1} s: {name}: {error}", took.as_secs_f64()),
                }
            }
            Event::Waiting(_) if self.awaited.is_hidden() && last_line.elapsed() < LOG_PACE => return,
            Event::Waiting(finding) if self.awaited.is_hidden() => format!("{FAINT}  {finding}{FAINT:#}"),
            Event::Waiting(finding) => return self.awaited.set_message(self.redactor.text(finding).into_owned()),
            Event::Quiet(lines) => format!("{NOTABLE}nothing is moving{NOTABLE:#}\n  {}", lines.join("\n  ")),
            Event::Gap(gap) => format!("{NOTABLE}gap in watching{NOTABLE:#}: {gap}"),
            Event::Remark(remark) => remark.clone(),
        };
        let line = format!(
            "{FAINT}{}{:>6.1}s{FAINT:#} {}",
            self.prefix,
            self.started.elapsed().as_secs_f64(),
            self.redactor.text(&text)
        );
        *last_line = Instant::now();
        self.awaited.suspend(|| say(&line));
    }
}

/// A table of the checks. Those with nothing to tell share a row.
pub fn judgement(judgement: &Judgement) -> String {
    let mut text = format!("Cluster {}\n", crate::model::one_line(&judgement.cluster));
    let is_terse = |result: &&CheckResult| result.detail.is_empty() || result.status == Status::NotJudged;
    let (terse, told): (Vec<_>, Vec<_>) = judgement.checks.iter().partition(is_terse);
    let mut row = |status: Status, words: String| {
        let style = match status {
            Status::Passed => GOOD,
            status if status.is_failure() => BAD,
            _ => NOTABLE,
        };
        let _ = writeln!(text, "  {style}{status:<10}{style:#}  {words}");
    };
    told.iter().for_each(|result| row(result.status, format!("{:<15} {}", result.check, result.detail)));
    for status in [Status::Passed, Status::NotJudged, Status::Waived] {
        let names: Vec<_> =
            terse.iter().filter(|result| result.status == status).map(|result| result.check.to_string()).collect();
        names.chunks(6).for_each(|names| row(status, names.join(", ")));
    }
    let gaps = judgement.gaps.iter().map(|gap| format!("gap in watching: {gap}"));
    let outages = judgement.outages.iter().map(|outage| format!("API outage: {outage}"));
    for line in gaps.chain(outages).chain(judgement.remarks.iter().cloned()) {
        let _ = writeln!(text, "  {line}");
    }
    text.trim_end().to_owned()
}
