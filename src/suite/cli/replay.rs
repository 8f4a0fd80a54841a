//! `replay`: judges a recording.

use std::path::Path;

use super::print_verdict;
use crate::{
    checks::Judge,
    model::{Record, Redactor},
    report::{Chronicle, Outcome, Report, ScenarioReport},
    suite::{Stop, options::Waivers, outputs::publish},
};

pub fn replay(trace: &Path, waivers: Waivers, artifacts: Option<&Path>, redactor: &Redactor) -> Result<Outcome, Stop> {
    let (judge, mut chronicle) =
        (Judge::new(waivers.skip_check.into_iter().collect(), Vec::new()), Chronicle::default());
    let judgement = judge.replay(trace, |t, record, line, judge| {
        // Another tool's recording may hold whole Secrets.
        if matches!(record, Record::Object { object, .. } if object.head().id.kind == "Secret") {
            redactor.learn_object(&serde_json::from_str::<serde_json::Value>(line).unwrap_or_default()["object"]);
        }
        // A timeline grows with the trace, which a plain replay must not.
        if artifacts.is_some() {
            chronicle.record(t, record, line, judge);
        }
    });
    let mut report = Report { finished: true, ..Report::new() };
    match judgement {
        Ok(judgement) => {
            let cluster = chronicle.finish(judgement);
            report.seconds = cluster.timeline.seconds;
            let mut scenario = ScenarioReport { seconds: report.seconds, ..ScenarioReport::new("replay", false) };
            scenario.judged(cluster);
            print_verdict(&scenario, redactor)?;
            report.add(scenario);
        }
        Err(error) => report.fail(Stop::input(&error).say(redactor), error.to_string()),
    }
    Ok(publish(&mut report, artifacts, redactor))
}
