//! The library and the command line against real API servers. They take minutes together, so `cargo test` ignores
//! them and `.ci/run` does not.

mod clean;
#[path = "../support/command.rs"]
mod command;
mod configs;
mod disruptions;
mod evidence;
mod exits;
mod faults;
mod helpers;
mod lab;
mod network;
mod requests;
mod runs;
mod shards;
#[path = "../support/mod.rs"]
mod support;
mod watch;
