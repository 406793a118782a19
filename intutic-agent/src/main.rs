//! Runs an AI agent in a sandbox whose only way out is an inspecting proxy.

mod capture;
mod check;
mod cli;
mod config;
mod dns;
mod exec;
mod explain;
mod fit;
mod journal;
mod lineage;
mod pins;
mod pipeline;
mod proxy;
mod replay;
mod run;
mod runs;
mod state;
mod supervisor;
mod terminal;
mod tls;
mod verify;

use std::process::ExitCode;

use anyhow::Result;

use crate::cli::{Cli, Command};
use crate::state::State;

/// The status of `run` when the failure is ours and not the command's.
const RUN_FAILED: u8 = 125;
const WRONG_CALL: u8 = 2;

fn main() -> ExitCode {
    let (outcome, on_error) = match Cli::read() {
        Err(status) => return status.into(),
        Ok(Command::Run(arguments)) => (run::run(&arguments), RUN_FAILED),
        Ok(Command::Verify(arguments)) => (verify::verify(&arguments), WRONG_CALL),
        Ok(Command::Check(arguments)) => (check::check(&arguments), WRONG_CALL),
        Ok(Command::Replay(arguments)) => (replay::replay(&arguments), WRONG_CALL),
        Ok(Command::Explain { id }) => (explain::explain(id.as_deref()), WRONG_CALL),
        Ok(Command::Pins(arguments)) => (pins::pins(&arguments), WRONG_CALL),
        Ok(Command::Exec(arguments)) => (exec::exec(&arguments), RUN_FAILED),
        Ok(Command::ExecNode { command, .. }) => (exec::tend(&command), RUN_FAILED),
        Ok(Command::Status(arguments)) => (runs::status(&arguments), WRONG_CALL),
        Ok(Command::Kill(arguments)) => (runs::kill(&arguments), WRONG_CALL),
        Ok(Command::Fit { clear }) => (fit::fit(clear), WRONG_CALL),
        Ok(Command::Key) => (print_public_key(), 1),
        Ok(Command::Supervise { socket }) => (supervisor::supervise(&socket), RUN_FAILED),
    };
    let status = outcome.unwrap_or_else(|error| {
        terminal::say(format_args!("{error:#}"));
        on_error
    });
    status.into()
}

fn print_public_key() -> Result<u8> {
    terminal::print(&State::open()?.signing_key()?.public_key().to_pem())?;
    Ok(0)
}
