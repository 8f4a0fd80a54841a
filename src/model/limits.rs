//! How patient the invariants are.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_with::{DurationSecondsWithFrac, serde_as};

/// Grace periods and budgets of the invariants. A trace records them, so a replay judges alike.
#[serde_as]
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Limits {
    /// How far one kind's events may trail another's.
    #[serde_as(as = "DurationSecondsWithFrac<f64>")]
    pub grace: Duration,
    /// How long a status may go on claiming what has stopped being true.
    #[serde_as(as = "DurationSecondsWithFrac<f64>")]
    pub status_lag: Duration,
    /// How long etcd's membership may trail the Machines.
    #[serde_as(as = "DurationSecondsWithFrac<f64>")]
    pub member_lag: Duration,
    /// How long the workload API may be unavailable, in all, during one operation.
    #[serde_as(as = "DurationSecondsWithFrac<f64>")]
    pub api_outage: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self { grace: seconds(5), status_lag: seconds(90), member_lag: seconds(30), api_outage: seconds(60) }
    }
}

/// Reads a positive duration as Go writes it: `90s`, `1m30s`.
pub fn go_duration(text: &str) -> Result<Duration, String> {
    match text.parse::<kube::core::Duration>() {
        Ok(duration) if !duration.is_negative() && !Duration::from(duration).is_zero() => Ok(duration.into()),
        _ => Err(format!("{text:?} is not a positive duration; write it like 90s or 1h30m")),
    }
}
