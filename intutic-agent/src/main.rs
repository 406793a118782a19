//! Runs an AI agent in a sandbox whose only way out is an inspecting proxy.
//!
//! Each module imports only from the groups of modules that are declared above its own.

mod support;

mod git;
mod home;

mod evidence_store;

mod config;

mod audit;
mod capture;

mod console;
mod delivery;
mod workspace;

mod run;

mod commands;

use std::process::ExitCode;

use crate::commands::Cli;
use crate::support::{heap, logging, terminal};

fn main() -> ExitCode {
    heap::allow_huge_pages(true);
    heap::release_large_blocks_at_once();
    logging::start();
    let command = match Cli::read() {
        Ok(command) => command,
        Err(status) => return status.into(),
    };
    let on_error = command.failure_status();
    let status = command.execute().unwrap_or_else(|error| {
        terminal::say(format_args!("{error:#}"));
        on_error
    });
    status.into()
}
