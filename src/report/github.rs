//! Under GitHub Actions: an error annotation for each failure, and a summary of the step.

use std::{
    fmt::Write as _,
    fs::File,
    io::{self, Write as _},
};

use super::{Report, duration};
use crate::model::Redactor;

/// GitHub drops a summary of over 1 MiB whole.
const LONGEST_SUMMARY: usize = 900_000;

/// Does nothing anywhere else.
pub fn publish(report: &Report, redactor: &Redactor) -> io::Result<()> {
    if std::env::var_os("GITHUB_ACTIONS").is_none_or(|value| value != "true") {
        return Ok(());
    }
    let report = &report.redacted(redactor);
    for (title, error) in failures(report) {
        let title = command_text(&title).replace(':', "%3A").replace(',', "%2C");
        writeln!(io::stdout(), "::error title={title}::{}", command_text(error))?;
    }
    let Some(path) = std::env::var_os("GITHUB_STEP_SUMMARY") else { return Ok(()) };
    File::options().create(true).append(true).open(path)?.write_all(summary(report).as_bytes())
}

fn failures(report: &Report) -> impl Iterator<Item = (String, &String)> {
    let scenarios = report.scenarios.iter();
    let own = scenarios.filter_map(|one| Some((format!("{} {}", one.name, one.outcome.words()), one.error.as_ref()?)));
    report.error.iter().map(|error| (report.headline(), error)).chain(own)
}

fn command_text(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn summary(report: &Report) -> String {
    let mut blocks = vec![format!("## {}\n\n", report.headline())];
    if report.simulated {
        blocks.push("The machines were simulated.\n\n".into());
    }
    blocks.extend(
        failures(report).map(|(title, error)| format!("{}\n\n{}\n\n", inside("code", &title), inside("pre", error))),
    );
    blocks.push("| Scenario | Verdict | Time | Not tested |\n|---|---|---|---|\n".into());
    blocks.extend(report.scenarios.iter().map(|scenario| {
        let exemptions: Vec<_> = scenario.exemptions().iter().map(|line| inside("code", line)).collect();
        let (name, words) = (inside("code", &scenario.name), scenario.outcome.words());
        format!("| {name} | {words} | {} | {} |\n", duration(scenario.seconds), exemptions.join("<br>"))
    }));
    if let Some(differences) = &report.differences {
        blocks.push(format!(
            "\n### Against the baseline\n\n{}",
            if differences.is_empty() { "No change.\n" } else { "" }
        ));
        blocks
            .extend(differences.iter().map(|one| format!("- {}: {}\n", one.change, inside("code", &one.to_string()))));
    }
    let mut text = String::new();
    for block in blocks {
        if text.len() + block.len() > LONGEST_SUMMARY {
            text += "\nThe rest is in report.html.\n";
            break;
        }
        text += &block;
    }
    text + "\n"
}

/// Text in an element where GitHub makes no links or mentions, with nothing left that Markdown or HTML would read.
fn inside(element: &str, text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match c.is_alphanumeric() || " -/,".contains(c) {
            true => escaped.push(c),
            false => drop(write!(escaped, "&#{};", u32::from(c))),
        }
    }
    format!("<{element}>{escaped}</{element}>")
}
