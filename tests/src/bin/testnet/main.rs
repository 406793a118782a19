//! What `cargo xtask` runs in the test network besides the tests. It needs root.

mod bench;
mod demo;
mod mock;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(about = "Runs the product in the test network")]
enum Task {
    /// Show the product at work on a scripted agent
    Demo,
    Mock(mock::Args),
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Demo => demo::run(),
        Task::Mock(args) => mock::run(&args),
        Task::Bench(args) => bench::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
