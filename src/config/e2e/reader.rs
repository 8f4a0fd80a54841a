//! Gives the config's scalars their meaning, and collects every problem on the way.

use std::{
    fmt::{self, Display},
    path::{Path, PathBuf},
};

use serde_saphyr::Spanned;

use super::file::Text;
use crate::config::{Variables, substitution::Parsed};

/// Something wrong in a config.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The config's file.
    pub file: PathBuf,
    /// The line, from 1.
    pub line: u64,
    /// What is wrong.
    pub message: String,
    pub(crate) scope: Scope,
}

/// Which runs a problem stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Every,
    /// Those that install providers.
    Install,
    /// Those that load images.
    Images,
    /// Only those that come to need what it is about, and they will say so.
    Unused,
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file.display(), self.line, self.message)
    }
}

pub struct Reader<'a> {
    pub path: &'a Path,
    pub environment: &'a Variables,
    pub scope: Scope,
    pub problems: Vec<Problem>,
}

impl Reader<'_> {
    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    pub fn complain<T>(&mut self, at: &Spanned<T>, message: impl Display) {
        self.complain_at(at.defined.line(), message);
    }

    pub fn complain_at(&mut self, line: u64, message: impl Display) {
        self.problems.push(Problem {
            file: self.path.to_owned(),
            line,
            message: message.to_string(),
            scope: self.scope,
        });
    }

    /// Reads with another scope for the problems found.
    pub fn within<T>(&mut self, scope: Scope, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.scope, scope);
        let value = read(self);
        self.scope = outer;
        value
    }

    /// The text with the environment put in. Doing so after parsing keeps a value from changing the YAML.
    pub fn text(&mut self, text: &Text) -> Option<String> {
        self.expand(text, text.value.as_deref().unwrap_or_default())
    }

    pub fn expand(&mut self, at: &Text, raw: &str) -> Option<String> {
        if !raw.contains("${") {
            return Some(raw.to_owned());
        }
        let parsed = Parsed::parse(raw)
            .map_err(|error| self.complain(at, format!("bad substitution: {}", error.problem)))
            .ok()?;
        let unset = parsed.unset(self.environment);
        unset.iter().for_each(|name| self.complain(at, format!("the environment variable {name} is not set")));
        unset.is_empty().then(|| parsed.evaluate(self.environment)).flatten()
    }

    pub fn optional(&mut self, text: &Option<Text>) -> Option<String> {
        self.text(text.as_ref()?).filter(|text| !text.is_empty())
    }

    pub fn required<T>(&mut self, parent: &Spanned<T>, field: &str, text: &Option<Text>) -> Option<String> {
        match text {
            Some(text) if text.value.as_ref().is_some_and(|value| !value.is_empty()) => self.text(text),
            _ => {
                self.complain(parent, format!("{field} is missing"));
                None
            }
        }
    }

    pub fn parsed<T, E: Display>(&mut self, text: &Text, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        parse(&self.text(text)?).map_err(|error| self.complain(text, error)).ok()
    }

    /// The value whose name the text is.
    pub fn choice<T: Copy>(&mut self, text: &Text, field: &str, choices: &[(&str, T)]) -> Option<T> {
        self.parsed(text, |name| choose(name, field, choices))
    }

    /// A path from the config's folder. It is returned even if nothing is there.
    pub fn path(&mut self, at: &Text, path: &str) -> PathBuf {
        let path = self.folder().join(path);
        if let Err(error) = path.metadata() {
            let reason = if error.kind() == std::io::ErrorKind::NotFound {
                "it does not exist".into()
            } else {
                error.to_string()
            };
            self.complain(at, format!("{}: {reason}", path.display()));
        }
        path
    }
}

pub fn choose<T: Copy>(name: &str, field: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let chosen = choices.iter().find(|(choice, _)| *choice == name);
    chosen.map(|(_, value)| *value).ok_or_else(|| format!("{field} {name:?} is none of {}", names()))
}
