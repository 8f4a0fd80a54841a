//! Deadlines and retries for single requests. kube has no read timeout, and does not retry a broken connection.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use crate::model::{one_line, with_causes};

/// Longer than an admission webhook may take.
const ATTEMPT: Duration = Duration::from_secs(35);

/// Long enough for an API server or a webhook to restart.
const PATIENCE: Duration = Duration::from_secs(90);

/// Why a request failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The API server answered with an error.
    #[error("{}", one_line(&.0.message))]
    Refused(Box<kube::core::Status>),
    /// No answer came.
    #[error("{0}")]
    Unanswered(String),
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Unanswered(with_causes(&other)),
        }
    }
}

impl RequestError {
    /// The HTTP status, if there was an answer.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Unanswered(_) => None,
        }
    }

    fn may_pass(&self) -> bool {
        match self {
            // A webhook may choose any code for its refusal.
            Self::Refused(status) if status.message.contains("denied the request") => false,
            Self::Refused(status) => status.code == 429 || status.code >= 500,
            Self::Unanswered(_) => true,
        }
    }
}

/// One attempt, with a deadline.
pub async fn within<T>(limit: Duration, request: impl Future<Output = kube::Result<T>>) -> Result<T, RequestError> {
    match tokio::time::timeout(limit, request).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(RequestError::Unanswered(format!("no answer in {} s", limit.as_secs()))),
    }
}

/// Repeats a request for as long as its failure may pass. It must be safe to repeat.
pub async fn retrying<T, F>(mut request: impl FnMut() -> F) -> Result<T, RequestError>
where
    F: Future<Output = kube::Result<T>>,
{
    let started = tokio::time::Instant::now();
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(1))
        .without_max_times();
    (|| within(ATTEMPT, request())).retry(pauses).when(|error| error.may_pass() && started.elapsed() < PATIENCE).await
}
