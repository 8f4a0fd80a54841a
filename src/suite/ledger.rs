//! This machine's record of its runs, from which `clean` learns what a killed one left.
//!
//! A run holds the lock of its entry for as long as it lives. The kernel releases that however the run ends.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Stop,
    plan::{Place, Plan},
};
use crate::config::Backend;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub run: String,
    pub site: Site,
    /// Holds all of the run's private folders.
    pub work: PathBuf,
    pub phase: Phase,
}

/// A run's management cluster.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Site {
    Sandbox,
    Local,
    Container,
    Kind { name: String },
    Existing { kubeconfig: PathBuf, context: Option<String>, namespace: Option<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// No workload cluster exists: none has been created yet, or all are gone.
    Bare,
    Testing,
    /// The user asked to keep it all, so it is cleaned only by name.
    Kept,
}

/// An entry, with its lock.
pub struct Ledger {
    pub entry: Entry,
    path: PathBuf,
    file: File,
}

pub enum Found {
    Live(String),
    Ended(Ledger),
}

impl Ledger {
    /// Records a run, and makes its working folder the place of every temporary file.
    pub fn begin(plan: &Plan) -> Result<Self, Stop> {
        let folder = folder()?;
        let begin = || {
            std::fs::create_dir_all(&folder)?;
            let (prefix, owner_only) = (format!("capi-harness-{}-", plan.run), PermissionsExt::from_mode(0o700));
            let work = tempfile::Builder::new().prefix(&prefix).permissions(owner_only).tempdir()?;
            let entry =
                Entry { run: plan.run.clone(), site: site(plan)?, work: work.path().to_owned(), phase: Phase::Bare };
            // Locked and filled before it has its name, or `clean` could take it for a dead run's.
            let (mut draft, path) =
                (tempfile::NamedTempFile::new_in(&folder)?, folder.join(format!("{}.jsonl", plan.run)));
            draft.as_file().lock()?;
            append(draft.as_file_mut(), &entry)?;
            let file = draft.persist(&path)?;
            // It fails only if the test's own code has chosen a folder, which is then the test's to remove.
            let _ = tempfile::env::override_temp_dir(&work.keep());
            io::Result::Ok(Self { entry, path, file })
        };
        begin().map_err(|error| {
            let folder = folder.display();
            Stop::environment(format!(
                "cannot record this run in {folder}: {error}; CAPI_HARNESS_STATE names another folder"
            ))
        })
    }

    pub fn enter(&mut self, phase: Phase) -> Result<(), Stop> {
        self.entry.phase = phase;
        let written = append(&mut self.file, &self.entry);
        written.map_err(|error| Stop::environment(format!("cannot write {}: {error}", self.path.display())))
    }

    /// Nothing of the run is left but its working folder.
    pub fn close(self) -> Result<(), Stop> {
        let removed = match std::fs::remove_dir_all(&self.entry.work) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => std::fs::remove_file(&self.path),
        };
        removed.map_err(|error| Stop::environment(format!("cannot remove {}: {error}", self.entry.work.display())))
    }

    /// Every run on record, or the one of this id. A damaged entry is an error of its own.
    pub fn find(run: Option<&str>) -> Result<Vec<Result<Found, Stop>>, Stop> {
        let folder = folder()?;
        let cannot_read = |path: &Path, error| Stop::environment(format!("cannot read {}: {error}", path.display()));
        let mut paths: Vec<_> = match folder.read_dir() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            entries => entries.map_err(|error| cannot_read(&folder, error))?.flatten().map(|one| one.path()).collect(),
        };
        paths.retain(|path| run_of(path).is_some_and(|own| run.is_none_or(|run| run == own)));
        paths.sort();
        Ok(paths
            .iter()
            .filter_map(|path| Self::open(path).map_err(|error| cannot_read(path, error)).transpose())
            .collect())
    }

    /// `None` if the run has just ended in good order.
    fn open(path: &Path) -> io::Result<Option<Found>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        match file.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => return Ok(run_of(path).map(|run| Found::Live(run.to_owned()))),
            locked => locked?,
        }
        let entry = io::read_to_string(&file)?.lines().rev().find_map(|line| serde_json::from_str(line).ok());
        let entry = entry.ok_or_else(|| io::Error::other("it is not the record of a run"))?;
        Ok(path.exists().then(|| Found::Ended(Self { entry, path: path.to_owned(), file })))
    }
}

/// The last whole line counts, so a kill in mid-write loses nothing.
fn append(file: &mut File, entry: &Entry) -> io::Result<()> {
    file.write_all((serde_json::to_string(entry)? + "\n").as_bytes())
}

fn run_of(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_suffix(".jsonl")
}

/// Not the cache, which CI carries from one machine to another.
fn folder() -> Result<PathBuf, Stop> {
    let chosen = std::env::var_os("CAPI_HARNESS_STATE").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let usual = || Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("capi-harness"));
    chosen
        .or_else(usual)
        .ok_or_else(|| Stop::environment("there is no home folder to record runs in; set CAPI_HARNESS_STATE"))
}

fn site(plan: &Plan) -> io::Result<Site> {
    Ok(match &plan.place {
        #[cfg(feature = "sandbox")]
        Place::Sandbox => Site::Sandbox,
        Place::Made(Backend::Local) => Site::Local,
        Place::Made(Backend::Container) => Site::Container,
        Place::Made(Backend::Kind) => Site::Kind { name: crate::management::Kind::name(&plan.config, &plan.run) },
        Place::Existing(kubeconfig) => {
            // The file's current context may be another by the time of `clean`.
            let current = || kube::config::Kubeconfig::read_from(kubeconfig).ok()?.current_context;
            let (context, namespace) = (plan.options.context.clone().or_else(current), plan.options.namespace.clone());
            Site::Existing { kubeconfig: std::path::absolute(kubeconfig)?, context, namespace }
        }
    })
}
