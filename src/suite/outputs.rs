//! What a command leaves for its reader: the reports, kept current while it runs, and artifacts without secrets.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Instant, SystemTime},
};

use parking_lot::{Mutex, MutexGuard};

use super::{Stop, scrub};
use crate::{
    model::Redactor,
    report::{Outcome, Report, github, terminal},
};

#[derive(Clone)]
pub struct Outputs {
    pub folder: PathBuf,
    pub redactor: Redactor,
    report: Arc<Mutex<Report>>,
    began: (Instant, SystemTime),
}

impl Outputs {
    /// Writes the reports at once, as unfinished. A killed run then leaves those, and never an earlier run's verdict.
    pub fn begin(folder: &Path, redactor: Redactor, report: Report) -> Result<Self, Stop> {
        let (report, began) = (Arc::new(Mutex::new(report)), (Instant::now(), SystemTime::now()));
        let outputs = Self { folder: folder.to_owned(), redactor, report, began };
        outputs.write().map_err(|error| cannot_write(folder, &error))?;
        Ok(outputs)
    }

    pub fn report(&self) -> MutexGuard<'_, Report> {
        self.report.lock()
    }

    pub fn remark(&self, remark: String) {
        terminal::say(&self.redactor.shown(&remark));
        self.report().remarks.push(remark);
    }

    pub fn fail(&self, Stop(outcome, problem): Stop) {
        terminal::say_error(&problem, &self.redactor);
        self.report().fail(outcome, problem);
    }

    /// Writes what is known by now. If that fails, so will the last write, which says so.
    pub fn checkpoint(&self) {
        let _ = self.write();
    }

    /// Call it when nothing writes to the artifacts any more.
    pub fn conclude(self) -> Outcome {
        if let Err(error) = scrub::artifacts(&self.folder, self.began.1, &self.redactor) {
            self.fail(cannot_write(&self.folder, &error));
        }
        let mut report = self.report();
        (report.finished, report.seconds) = (true, self.began.0.elapsed().as_secs_f64());
        publish(&mut report, Some(&self.folder), &self.redactor)
    }

    fn write(&self) -> io::Result<()> {
        let mut report = self.report();
        report.seconds = self.began.0.elapsed().as_secs_f64();
        report.write(&self.folder, &self.redactor)
    }
}

/// Writes a finished report to this folder, and to GitHub under Actions. Returns the outcome, which a failure here changes.
pub fn publish(report: &mut Report, folder: Option<&Path>, redactor: &Redactor) -> Outcome {
    if let Some(folder) = folder {
        match report.write(folder, redactor) {
            Ok(()) => terminal::say(&format!("The reports are in {}", folder.display())),
            Err(error) => {
                let Stop(outcome, problem) = cannot_write(folder, &error);
                terminal::say_error(&problem, redactor);
                report.fail(outcome, problem);
            }
        }
    }
    if let Err(error) = github::publish(report, redactor) {
        terminal::say(&format!("cannot write GitHub's annotations and step summary: {error}"));
    }
    report.outcome
}

pub fn cannot_write(folder: &Path, error: &dyn std::fmt::Display) -> Stop {
    Stop::environment(format!("cannot write to the artifacts folder {}: {error}", folder.display()))
}
