//! The trace's lines, in both directions.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::Error as _};
use serde_json::Value;

use crate::model::{Change, Note, Object, Record, Side, Wire};

#[derive(Serialize)]
#[serde(untagged)]
pub enum Written<'a> {
    Object {
        t: f64,
        side: Side,
        r#type: Change,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        listed: bool,
        object: &'a Value,
    },
    Note {
        t: f64,
        note: &'a Note,
    },
}

impl Written<'_> {
    pub fn line(&self) -> String {
        serde_json::to_string(self).expect("lines have only text for keys") + "\n"
    }
}

#[derive(Deserialize)]
struct Read<'a> {
    t: f64,
    side: Option<Side>,
    r#type: Option<Change>,
    #[serde(default)]
    listed: bool,
    #[serde(borrow)]
    object: Option<Wire<'a>>,
    note: Option<Note>,
}

/// A line's time and record.
pub fn parse(line: &str) -> serde_json::Result<(f64, Record)> {
    let Read { t, side, r#type, listed, object, note } = serde_json::from_str(line)?;
    let missing = serde_json::Error::missing_field;
    let record = match (object, note) {
        (Some(wire), _) => {
            let object = Object::read(side.ok_or_else(|| missing("side"))?, wire)?.into();
            Record::Object { change: r#type.ok_or_else(|| missing("type"))?, object, listed }
        }
        (None, Some(note)) => Record::Note(note),
        (None, None) => return Err(missing("object")),
    };
    Ok((t, record))
}

/// Writes each line at once, so that a killed run leaves all that it saw.
pub struct TraceWriter {
    path: PathBuf,
    file: io::Result<File>,
}

impl TraceWriter {
    pub fn create(path: &Path) -> io::Result<Self> {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        if matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
            return Err(io::Error::other("another cluster of this name is writing its trace there"));
        }
        file.set_len(0)?;
        Ok(Self { path: path.to_owned(), file: Ok(file) })
    }

    /// A failure must not stop the run, which still has a cluster to delete. [`Self::failure`] keeps it.
    pub fn write(&mut self, line: &str) {
        if let Ok(Err(error)) = self.file.as_mut().map(|file| file.write_all(line.as_bytes())) {
            self.file = Err(error);
        }
    }

    pub fn failure(&self) -> Option<String> {
        self.file.as_ref().err().map(|error| format!("cannot write {}: {error}", self.path.display()))
    }
}
