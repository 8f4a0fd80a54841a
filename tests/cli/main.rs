//! The command line, on files. Nothing here starts a cluster.

#[path = "../support/command.rs"]
mod command;
mod config;
mod forms;
mod matrix;
mod merge;
mod render;
mod replay;
mod run;
#[path = "../support/mod.rs"]
mod support;
