//! What happens during a run. The library emits events, and only reporters print.

use std::{sync::Arc, time::Duration};

use super::Interval;

/// Something that happened during a run.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// An operation began.
    StepStarted(String),
    /// An operation ended.
    StepFinished {
        /// Its name.
        name: String,
        /// How long it took.
        took: Duration,
        /// Why it failed, if it did.
        error: Option<String>,
    },
    /// What a wait is waiting for has changed.
    Waiting(String),
    /// Nothing has moved for a while. The lines say what blocks, likeliest cause first.
    Quiet(Vec<String>),
    /// A watch was not delivering.
    Gap(Interval),
    /// Something that a reader of the run should know.
    Remark(String),
}

pub type Events = Arc<dyn Fn(&Event) + Send + Sync>;
