//! `junit.xml`: a suite for each scenario, and a case for the scenario, each step and each check.

use std::{io, time::Duration};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Report, ScenarioReport};
use crate::model::Status;

pub fn render(report: &Report) -> io::Result<String> {
    let mut junit = quick_junit::Report::new("capi-harness");
    junit.add_test_suites(report.scenarios.iter().map(|scenario| suite(scenario, report.simulated)));
    if let Some(error) = &report.error {
        let mut suite = TestSuite::new("capi-harness");
        suite.add_test_case(case("capi-harness", "environment", failure(NonSuccessKind::Error, error), 0.0));
        junit.add_test_suite(suite);
    }
    junit.to_string().map_err(io::Error::other)
}

fn suite(scenario: &ScenarioReport, simulated: bool) -> TestSuite {
    let status = |error: &Option<String>| {
        error.as_ref().map_or_else(TestCaseStatus::success, |error| failure(NonSuccessKind::Failure, error))
    };
    let mut suite = TestSuite::new(&scenario.name);
    suite
        .set_time(Duration::from_secs_f64(scenario.seconds))
        .add_property(("simulated", if simulated { "true" } else { "false" }));
    let own = match (&scenario.skipped, &scenario.error) {
        (Some(reason), None) => {
            let mut status = TestCaseStatus::skipped();
            status.set_message(reason);
            status
        }
        (_, error) => status(error),
    };
    suite.add_test_case(case(&scenario.name, &scenario.name, own, scenario.seconds));
    for step in &scenario.steps {
        // A name with the cluster's random suffix would be a new test in every run.
        let name = scenario
            .clusters
            .iter()
            .filter_map(|judged| judged.cluster.rsplit('/').next())
            .fold(step.name.clone(), |name, cluster| {
                name.strip_suffix(&format!(" {cluster}")).map_or(name.clone(), str::to_owned)
            });
        suite.add_test_case(case(&format!("{}.steps", scenario.name), &name, status(&step.error), step.seconds));
    }
    for (index, judgement) in scenario.clusters.iter().enumerate() {
        let class =
            format!("{}.checks{}", scenario.name, if index == 0 { String::new() } else { format!("-{}", index + 1) });
        for result in &judgement.checks {
            let status = match result.status {
                Status::Passed => TestCaseStatus::success(),
                failed if failed.is_failure() => {
                    failure(NonSuccessKind::Failure, &format!("{}\n{}", result.detail, judgement.diagnosis.join("\n")))
                }
                skipped => {
                    let mut status = TestCaseStatus::skipped();
                    status.set_message(format!("{skipped} {}", result.detail).trim_end());
                    status
                }
            };
            suite.add_test_case(case(&class, &result.check.to_string(), status, 0.0));
        }
    }
    suite
}

fn case(class: &str, name: &str, status: TestCaseStatus, seconds: f64) -> TestCase {
    let mut case = TestCase::new(name, status);
    case.set_classname(class).set_time(Duration::from_secs_f64(seconds));
    case
}

fn failure(kind: NonSuccessKind, text: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(text.lines().next().unwrap_or_default()).set_description(text);
    status
}
