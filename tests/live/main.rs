//! The library and the command line against real API servers. They take minutes together, so `cargo test` ignores
//! them and `.ci/run` does not.

#[path = "../support/command.rs"]
mod command;
mod configs;
mod disruptions;
mod faults;
mod helpers;
mod network;
mod requests;
mod runs;
#[path = "../support/mod.rs"]
mod support;
mod watch;
