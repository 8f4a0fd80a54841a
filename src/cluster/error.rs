//! Why an operation failed.

use std::{fmt, time::Duration};

use crate::{
    config::TemplateError,
    model::{Finding, Hook, Mismatch, VersionError},
    observe::{KindsError, request::RequestError},
};

/// The result of an operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input makes no sense. Nothing was created or changed.
    #[error("{0}")]
    Input(String),
    /// A version is malformed. Nothing was created or changed.
    #[error(transparent)]
    Version(#[from] VersionError),
    /// A template cannot be rendered. Nothing was created.
    #[error(transparent)]
    Template(#[from] TemplateError),
    /// A kind cannot be found.
    #[error(transparent)]
    Kind(#[from] KindsError),
    /// A request failed, and could not be retried or kept failing.
    #[error("cannot {action}")]
    Request {
        /// What was tried, and on which object.
        action: String,
        /// Why it failed.
        source: RequestError,
    },
    /// A check was violated, or not met in time.
    #[error(transparent)]
    Check(Box<Failure>),
    /// A wait of the [`Toolbox`](crate::Toolbox) was not met in time.
    #[error("{mismatch}, after {}", kube::core::Duration::from(*after))]
    Unmet {
        /// The object, what was expected and what was last seen.
        mismatch: Mismatch,
        /// The deadline.
        after: Duration,
    },
    /// A command in a pod ended with an error.
    #[error("{command} failed in Pod {pod}: {reason}")]
    Command {
        /// The program.
        command: String,
        /// The pod's name.
        pod: String,
        /// Its exit status and what it printed.
        reason: String,
    },
    /// Something could not be done to a host, or to a provider's controller.
    #[error("{0}")]
    Host(String),
    /// A hook failed.
    #[error("the {hook} hook failed: {reason}")]
    Hook {
        /// Which one.
        hook: Hook,
        /// Its error.
        reason: String,
    },
    /// The scenario or probe does not apply here, for this reason. It is reported as skipped, never as passed.
    #[error("{0}")]
    Skipped(String),
    /// The trace cannot be written.
    #[error("{0}")]
    Trace(String),
}

/// A test that returns an error prints it with `Debug`, and should show the diagnosis as it reads.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::model::with_causes(self))
    }
}

impl Error {
    /// The finding, if a check failed.
    pub fn finding(&self) -> Option<&Finding> {
        if let Self::Check(failure) = self { Some(&failure.finding) } else { None }
    }

    /// The HTTP status, if the API server refused a request.
    pub(crate) fn code(&self) -> Option<u16> {
        if let Self::Request { source, .. } = self { source.code() } else { None }
    }

    pub(crate) fn is_bad_input(&self) -> bool {
        matches!(self, Self::Input(_) | Self::Version(_) | Self::Template(_) | Self::Kind(KindsError::Unknown { .. }))
    }

    pub(crate) fn request(action: impl Into<String>) -> impl FnOnce(RequestError) -> Self {
        |source| Self::Request { action: action.into(), source }
    }
}

/// A check that was violated, or not met in time.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct Failure {
    /// The check, the object, what was expected and what was last seen.
    pub finding: Finding,
    /// Why, likeliest cause first, in at most 20 lines.
    pub diagnosis: Vec<String>,
    pub(super) ending: Ending,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Ending {
    AtOnce,
    Deadline(Duration),
    Stalled(Duration),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let check = &self.finding.check;
        match self.ending {
            Ending::AtOnce => write!(f, "{check} failed")?,
            Ending::Deadline(after) => {
                write!(f, "{check} was not met by its deadline of {}", kube::core::Duration::from(after))?
            }
            Ending::Stalled(after) => {
                write!(f, "{check} was not met, and nothing moved for {}", kube::core::Duration::from(after))?
            }
        }
        self.diagnosis.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}
