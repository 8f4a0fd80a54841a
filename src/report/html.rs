//! `report.html`: one file, with no script and nothing to fetch.

use std::{collections::HashSet, io};

use askama::Template;

use super::{
    ClusterReport, Outcome, Report, ScenarioReport, duration,
    findings::{Sighting, mentions},
    timeline::{Lane, Role, Span, Tone},
};
use crate::model::{CheckResult, Status};

/// With more workers than this, their lanes shrink to lines, so that a whole rollout fits a screen.
const MOST_NAMED_WORKERS: usize = 30;

/// As many as the style sheet has colours for versions.
const COLOURS: usize = 5;

#[derive(Template)]
#[template(path = "page/report.html")]
struct Page<'a> {
    report: &'a Report,
    sections: Vec<Section<'a>>,
}

struct Section<'a> {
    anchor: String,
    scenario: &'a ScenarioReport,
    clusters: Vec<Chart<'a>>,
}

#[derive(Template)]
#[template(path = "page/cluster.html")]
struct Chart<'a> {
    anchor: String,
    cluster: &'a ClusterReport,
    /// The names of the Machines that findings are about.
    culprits: HashSet<&'a str>,
}

/// Scenarios by their variants: `lifecycle/k3s` is in the row `lifecycle` and the column `k3s`.
struct Matrix<'a> {
    columns: Vec<&'a str>,
    rows: Vec<(&'a str, Vec<Option<&'a Section<'a>>>)>,
}

/// A stretch of text, and the anchor that it links to.
type Piece<'a> = (&'a str, Option<String>);

pub fn render(report: &Report) -> io::Result<String> {
    let section = |(number, scenario)| Section::new(format!("s{number}"), scenario);
    Page { report, sections: report.scenarios.iter().enumerate().map(section).collect() }
        .render()
        .map_err(io::Error::other)
}

impl Page<'_> {
    fn tally(&self) -> String {
        let count =
            |is: fn(Outcome) -> bool| self.sections.iter().filter(|section| is(section.scenario.outcome)).count();
        let counts = [
            (count(Outcome::is_bad), "did not pass"),
            (count(|outcome| outcome == Outcome::Passed), "passed"),
            (count(|outcome| outcome == Outcome::Skipped), "skipped"),
        ];
        let told = counts.iter().filter(|(count, _)| *count > 0).map(|(count, words)| format!("{count} {words} · "));
        told.collect()
    }

    fn has_exemptions(&self) -> bool {
        self.sections.iter().any(|section| !section.scenario.exemptions().is_empty())
    }

    fn matrix(&self) -> Matrix<'_> {
        let mut matrix = Matrix { columns: Vec::new(), rows: Vec::new() };
        for section in &self.sections {
            let name = section.scenario.name.as_str();
            let (row, column) = name.split_once('/').unwrap_or((name, ""));
            let across = matrix.columns.iter().position(|other| *other == column).unwrap_or_else(|| {
                matrix.columns.push(column);
                matrix.columns.len() - 1
            });
            let down = matrix.rows.iter().position(|(other, _)| *other == row).unwrap_or_else(|| {
                matrix.rows.push((row, Vec::new()));
                matrix.rows.len() - 1
            });
            matrix.rows.iter_mut().for_each(|(_, cells)| cells.resize(matrix.columns.len(), None));
            matrix.rows[down].1[across] = Some(section);
        }
        matrix
    }
}

impl<'a> Section<'a> {
    fn new(anchor: String, scenario: &'a ScenarioReport) -> Self {
        let chart = |(number, cluster): (usize, &'a ClusterReport)| {
            let named = cluster.findings.iter().flat_map(|finding| &finding.objects);
            let culprits = named.filter_map(|sighting| sighting.id.strip_prefix("Machine ")).collect();
            Chart { anchor: format!("{anchor}c{number}"), cluster, culprits }
        };
        Self { clusters: scenario.clusters.iter().enumerate().map(chart).collect(), anchor, scenario }
    }

    fn linked<'t>(&self, text: &'t str) -> Vec<Piece<'t>> {
        let target = |id: &str| {
            let mut findings =
                self.clusters.iter().flat_map(|chart| (0..chart.cluster.findings.len()).map(move |at| (chart, at)));
            findings.find_map(|(chart, finding)| chart.target(finding, id))
        };
        linked(text, target)
    }
}

impl Chart<'_> {
    fn target(&self, finding: usize, id: &str) -> Option<String> {
        let object = self.cluster.findings[finding].objects.iter().position(|sighting| sighting.id == id)?;
        Some(format!("{}f{finding}o{object}", self.anchor))
    }

    fn linked<'t>(&self, finding: &usize, text: &'t str) -> Vec<Piece<'t>> {
        linked(text, |id| self.target(*finding, id))
    }

    fn percent(&self, seconds: &f64) -> String {
        format!("{:.2}%", (100.0 * seconds / self.cluster.timeline.seconds.max(0.001)).clamp(0.0, 100.0))
    }

    /// Round times along the axis.
    fn ticks(&self) -> Vec<(f64, String)> {
        let whole = self.cluster.timeline.seconds;
        let round = [1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0];
        let step = round.into_iter().find(|step| whole / step <= 10.0).unwrap_or((whole / 36_000.0).ceil() * 3600.0);
        let label = |t: f64| if step < 60.0 { format!("{t} s") } else { format!("{} min", t / 60.0) };
        (0..10).map(|index| f64::from(index) * step).take_while(|t| *t < whole * 0.96).map(|t| (t, label(t))).collect()
    }

    /// The failures first.
    fn checks(&self) -> Vec<&CheckResult> {
        let mut checks: Vec<_> = self.cluster.judgement.checks.iter().collect();
        checks.sort_by_key(|result| !result.status.is_failure());
        checks
    }

    fn workers(&self) -> usize {
        self.cluster.timeline.lanes.iter().filter(|lane| lane.role == Role::Worker).count()
    }

    fn is_crowded(&self) -> bool {
        self.workers() > MOST_NAMED_WORKERS
    }

    fn lane_class(&self, lane: &Lane) -> &'static str {
        match lane.role {
            Role::Server | Role::Worker if self.culprits.contains(lane.name.as_str()) => "culprit",
            Role::Worker if self.is_crowded() && lane.spans.iter().all(|span| span.tone != Tone::Bad) => "thin",
            Role::Steps => "steps",
            Role::Etcd => "etcd",
            _ => "",
        }
    }

    /// The heading that comes before this lane, if it is the first of its sort.
    fn heading(&self, position: &usize) -> Option<&'static str> {
        let lanes = &self.cluster.timeline.lanes;
        match lanes[*position].role {
            role if position.checked_sub(1).is_some_and(|above| lanes[above].role == role) => None,
            Role::Server => Some("Control plane"),
            Role::Worker => Some("Workers"),
            _ => None,
        }
    }

    fn versions(&self) -> &[String] {
        self.cluster.versions.get("machine").map_or(&[], Vec::as_slice)
    }

    fn span_class(&self, span: &Span) -> String {
        let tone = match span.tone {
            Tone::Good => "fine",
            Tone::Coming => "coming",
            Tone::Going => "going",
            Tone::Doubtful => "doubtful",
            Tone::Bad => "broken",
        };
        let version = self.versions().iter().position(|version| span.version.as_ref() == Some(version));
        version.map_or(tone.to_owned(), |position| format!("{tone} v{}", position % COLOURS))
    }
}

fn linked(text: &str, target: impl Fn(&str) -> Option<String>) -> Vec<Piece<'_>> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (range, anchor) in mentions(text).filter_map(|range| Some((range.clone(), target(&text[range])?))) {
        pieces.extend([(&text[done..range.start], None), (&text[range.clone()], Some(anchor))]);
        done = range.end;
    }
    pieces.push((&text[done..], None));
    pieces
}

fn outcome_class(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Passed => "good",
        Outcome::Skipped => "notable",
        _ => "bad",
    }
}

fn status_class(status: &Status) -> &'static str {
    match status {
        Status::Passed => "good",
        failed if failed.is_failure() => "bad",
        _ => "notable",
    }
}

fn span_text(span: &Span) -> String {
    span.version.as_ref().map_or(span.text.clone(), |version| format!("{} {version}", span.text))
}

fn time(seconds: &f64) -> String {
    duration(*seconds)
}

fn yaml(sighting: &Sighting) -> String {
    crate::config::yaml::print(std::slice::from_ref(&sighting.object))
}
