//! Every check, on made-up stories and on recordings. Nothing here reaches a cluster.

mod diagnosis;
mod drain_rules;
mod invariants;
mod ordering;
mod recordings;
mod story;
#[path = "../support/mod.rs"]
mod support;
mod weaknesses;
