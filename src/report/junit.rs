//! `junit.xml`: a suite for each scenario, and a case for the scenario, each step, each check and each probe.

use std::{io, time::Duration};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Outcome, Report, ScenarioReport, scenario::cause};
use crate::model::{Check, Status};

pub fn render(report: &Report) -> io::Result<String> {
    let mut junit = quick_junit::Report::new("capi-harness");
    junit.set_time(time(report.seconds)).add_test_suites(report.scenarios.iter().map(suite));
    // Jenkins takes a file with no case for a broken one.
    if report.error.is_some() || report.scenarios.is_empty() {
        let status =
            report.error.as_ref().map_or_else(|| skipped("nothing ran"), |error| failure(report.outcome, error));
        let mut suite = TestSuite::new("capi-harness");
        suite.add_test_case(case("capi-harness", "run", status, 0.0));
        junit.add_test_suite(suite);
    }
    junit.to_string().map_err(io::Error::other)
}

fn suite(scenario: &ScenarioReport) -> TestSuite {
    // Viewers split a class name at its dots, and the names of a matrix hold versions.
    let class = scenario.name.replace('.', "_");
    let mut suite = TestSuite::new(&scenario.name);
    suite
        .set_time(time(scenario.seconds))
        .add_property(("simulated", if scenario.simulated { "true" } else { "false" }));
    let status = match (&scenario.error, &scenario.skipped) {
        (Some(error), _) => failure(scenario.outcome, error),
        (None, Some(reason)) => skipped(reason),
        (None, None) => TestCaseStatus::success(),
    };
    suite.add_test_case(case(&class, &scenario.name, status, scenario.seconds));
    for (name, step) in scenario.stable_steps() {
        let status = match &step.error {
            None => TestCaseStatus::success(),
            // A step that the scenario expected to fail, or that found it does not apply.
            Some(error) if !scenario.outcome.is_bad() => skipped(error),
            Some(error) => failure(Outcome::Failed, error),
        };
        suite.add_test_case(case(&format!("{class}.steps"), &name, status, step.seconds));
    }
    for (index, judgement) in scenario.clusters.iter().map(|cluster| &cluster.judgement).enumerate() {
        let number = if index == 0 { String::new() } else { format!("-{}", index + 1) };
        for result in &judgement.checks {
            let status = match result.status {
                Status::Passed => TestCaseStatus::success(),
                _ if cause(judgement) == Some(result) => {
                    failure(Outcome::Failed, &format!("{}\n{}", result.detail, judgement.diagnosis.join("\n")))
                }
                failed if failed.is_failure() => failure(Outcome::Failed, &result.detail),
                other => skipped(format!("{other} {}", result.detail).trim_end()),
            };
            let sort = if matches!(result.check, Check::Probe(_)) { "probes" } else { "checks" };
            suite.add_test_case(case(&format!("{class}.{sort}{number}"), &result.check.to_string(), status, 0.0));
        }
    }
    suite
}

fn time(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(u32::MAX.into())).unwrap_or_default()
}

fn case(class: &str, name: &str, status: TestCaseStatus, seconds: f64) -> TestCase {
    let mut case = TestCase::new(name, status);
    case.set_classname(class).set_time(time(seconds));
    case
}

fn skipped(reason: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(reason);
    status
}

fn failure(outcome: Outcome, text: &str) -> TestCaseStatus {
    let kind = if outcome == Outcome::Failed { NonSuccessKind::Failure } else { NonSuccessKind::Error };
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(text.lines().next().unwrap_or_default()).set_description(text);
    status
}
