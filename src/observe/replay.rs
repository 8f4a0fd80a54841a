//! Judges a recording, one line at a time.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, ErrorKind, Read},
    path::{Path, PathBuf},
};

use flate2::bufread::MultiGzDecoder;

use super::trace;
use crate::{
    checks::Judge,
    model::{Check, FORMAT, Judgement, Note, Object, Record},
};

/// Ten times what etcd admits for one object.
const LONGEST_LINE: u64 = 16 << 20;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Why a trace could not be judged.
#[derive(Debug, thiserror::Error)]
#[error("cannot replay {}: {problem}", path.display())]
pub struct ReplayError {
    path: PathBuf,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error(transparent)]
    Open(#[from] io::Error),
    #[error("line {0}: {1}")]
    Line(u64, String),
    #[error("it holds no Cluster, so there is nothing to judge")]
    NoCluster,
}

/// Judges a trace, plain or gzipped, as a live run would have.
///
/// `waived` adds to the waivers that the trace itself records. A torn last line is tolerated, and named
/// among the judgement's remarks.
///
/// # Errors
/// If the file cannot be read, has any other bad line, or holds no Cluster or more than one.
pub fn replay(path: impl AsRef<Path>, waived: impl IntoIterator<Item = Check>) -> Result<Judgement, ReplayError> {
    Judge::new(waived.into_iter().collect(), Vec::new()).replay(path.as_ref(), |_, _, _, _| {})
}

impl Judge {
    /// Judges a trace. `reader` is shown each line's time, record and text, and the judge as it was before that line.
    pub fn replay(self, path: &Path, reader: impl FnMut(f64, &Record, &str, &Judge)) -> Result<Judgement, ReplayError> {
        let judge_file = || {
            let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
            match file.fill_buf()?.starts_with(&GZIP_MAGIC) {
                true => judge(BufReader::with_capacity(1 << 16, MultiGzDecoder::new(file)), self, reader),
                false => judge(file, self, reader),
            }
        };
        judge_file().map_err(|problem| ReplayError { path: path.to_owned(), problem })
    }
}

fn judge(
    mut lines: impl BufRead,
    mut judge: Judge,
    mut reader: impl FnMut(f64, &Record, &str, &Judge),
) -> Result<Judgement, Problem> {
    let (mut bytes, mut cluster, mut torn) = (Vec::new(), None, None);
    for number in 1.. {
        let bad = |problem: &dyn ToString| Problem::Line(number, problem.to_string());
        bytes.clear();
        match lines.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes) {
            Ok(0) => break,
            Ok(length) if length as u64 == LONGEST_LINE => return Err(bad(&"it is longer than 16 MiB")),
            Ok(_) => {}
            // A gzip stream whose writer was killed.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                torn = Some(number);
                break;
            }
            Err(error) => return Err(bad(&error)),
        }
        let parsed = match str::from_utf8(&bytes).map(|line| line.trim_start_matches('\u{feff}').trim()) {
            Ok("") => continue,
            Ok(line) => {
                trace::parse(line).map(|parsed| (parsed, line)).map_err(|error| (error.is_eof(), describe(&error)))
            }
            Err(error) => Err((error.error_len().is_none(), error.to_string())),
        };
        let ((t, record), line) = match parsed {
            Ok(parsed) => parsed,
            Err((true, _)) if lines.fill_buf().map_or(true, <[u8]>::is_empty) => {
                torn = Some(number);
                break;
            }
            Err((_, problem)) => return Err(bad(&problem)),
        };
        admit(&record, &mut cluster).map_err(|problem| bad(&problem))?;
        reader(t, &record, line, &judge);
        judge.apply(t, record);
    }
    cluster.ok_or(Problem::NoCluster)?;
    let mut judgement = judge.conclude();
    judgement.remarks.extend(torn.map(|number| format!("the last line, {number}, is torn and was left out")));
    Ok(judgement)
}

/// serde counts lines within the one line that it was given, which would mislead.
fn describe(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.split_once(" at line 1 column").map_or(text.clone(), |(problem, _)| problem.to_owned())
}

fn admit(record: &Record, cluster: &mut Option<(String, String)>) -> Result<(), String> {
    match record {
        Record::Note(Note::Header(header)) if header.format > FORMAT => {
            Err(format!("the trace has format {}, and this capi-harness reads up to {FORMAT}", header.format))
        }
        Record::Object { object, .. } => {
            let Object::Cluster(seen) = &**object else { return Ok(()) };
            let (name, uid) = cluster.get_or_insert_with(|| (seen.head.name().to_owned(), seen.head.uid.clone()));
            match name == seen.head.name() && *uid == seen.head.uid {
                true => Ok(()),
                false => Err(format!("{} is a second Cluster after {name:?}; a trace holds one", seen.head.id)),
            }
        }
        Record::Note(_) => Ok(()),
    }
}
