//! Pure functions of snapshots and time. `docs/checks.md` lists every check.
//!
//! A *goal* must hold when an operation ends. An *invariant* must hold throughout. The [`Judge`] feeds
//! both from records, and is the same in a live run and in a replay.

mod availability;
mod diagnosis;
mod ending;
pub mod goals;
mod history;
mod invariants;
mod judge;
mod probes;
mod suspicions;
mod traps;
pub mod validation;

pub use invariants::Custom;
pub use judge::Judge;
