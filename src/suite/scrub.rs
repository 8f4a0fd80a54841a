//! Redacts logs and traces once more at a run's end. A controller may log a secret before the Secret exists.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::Path,
    time::{Duration, SystemTime},
};

use serde_json::Value;
use walkdir::WalkDir;

use crate::model::Redactor;

/// File systems round their times down.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

type Clean = fn(&Redactor, &str) -> Option<String>;

/// Takes the files that were written since `began`. One that cannot be made safe is removed.
pub fn artifacts(folder: &Path, began: SystemTime, redactor: &Redactor) -> io::Result<()> {
    let mut result = Ok(());
    for entry in WalkDir::new(folder.join("clusters")).into_iter().flatten().filter(|entry| entry.file_type().is_file())
    {
        let clean: Clean = match entry.path().extension().and_then(|extension| extension.to_str()) {
            Some("jsonl") => trace_line,
            Some("log") => log_line,
            _ => continue,
        };
        if entry.metadata()?.modified()? + CLOCK_SLACK >= began
            && let Err(error) = file(entry.path(), redactor, clean)
        {
            std::fs::remove_file(entry.path())?;
            let problem = format!("{} is removed, since it cannot be redacted: {error}", entry.path().display());
            result = Err(io::Error::other(problem));
        }
    }
    result
}

fn file(path: &Path, redactor: &Redactor, clean: Clean) -> io::Result<()> {
    let lines = || {
        let lines = BufReader::new(File::open(path)?).split(b'\n');
        io::Result::Ok(lines.map(|line| line.map(|line| String::from_utf8_lossy(&line).into_owned())))
    };
    if lines()?.all(|line| line.is_ok_and(|line| clean(redactor, &line).is_none())) {
        return Ok(());
    }
    let copy =
        tempfile::Builder::new().permissions(path.metadata()?.permissions()).tempfile_in(path.with_file_name("."))?;
    let mut writer = BufWriter::new(copy);
    for line in lines()? {
        let line = line?;
        writeln!(writer, "{}", clean(redactor, &line).unwrap_or(line))?;
    }
    writer.into_inner()?.persist(path).map(drop).map_err(|failure| failure.error)
}

fn log_line(redactor: &Redactor, line: &str) -> Option<String> {
    match redactor.text(line) {
        Cow::Owned(clean) if clean != line => Some(clean),
        _ => None,
    }
}

/// By the rules for objects and notes, so that the trace still replays.
fn trace_line(redactor: &Redactor, line: &str) -> Option<String> {
    let as_text = log_line(redactor, line)?;
    let Ok(read) = serde_json::from_str::<Value>(line) else { return Some(as_text) };
    let mut clean = read.clone();
    if let Some(object) = clean.get_mut("object") {
        redactor.object(object);
    }
    if let Some(note) = clean.get_mut("note") {
        *note = serde_json::to_value(redactor.note(serde_json::from_value(note.clone()).ok()?)).ok()?;
    }
    (clean != read).then(|| clean.to_string())
}

#[cfg(test)]
mod tests {
    use pretty_assertions::assert_eq;

    use super::*;

    #[test]
    fn a_secret_that_was_learned_late_leaves_logs_and_traces() {
        let (folder, redactor, began) = (tempfile::tempdir().unwrap(), Redactor::default(), SystemTime::now());
        let path = |name| folder.path().join("clusters").join(name);
        std::fs::create_dir(path("")).unwrap();
        let trace = "{\"note\":{\"step\":\"use tulip\"}}\n{\"object\":{\"message\":\"no tulip\",\"name\":\"tulip\"}}\n";
        std::fs::write(path("a.log"), "first\nlogin as tulip\n").unwrap();
        std::fs::write(path("trace.jsonl"), trace).unwrap();
        redactor.learn("tulip");
        artifacts(folder.path(), began, &redactor).unwrap();
        let read = |name| std::fs::read_to_string(path(name)).unwrap();
        assert_eq!(read("a.log"), "first\nlogin as [redacted]\n");
        assert_eq!(read("trace.jsonl"), trace.replace(" tulip", " [redacted]"));
    }
}
