//! Every check, on made-up stories and on recordings. Nothing here reaches a cluster.

mod diagnosis;
mod invariants;
mod ordering;
mod recordings;
mod story;
#[path = "../support/mod.rs"]
mod support;
mod weaknesses;
