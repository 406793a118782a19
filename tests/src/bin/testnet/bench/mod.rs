//! Start-up time, latency, scanning speed and memory, each beside a baseline measured in the same run.

mod conversation;
mod deltas;
mod engine;
mod latency;
mod memory;
mod peers;
mod processes;
mod query;
mod rig;
mod rules;
mod scaling;
mod scanner;
mod stalls;
mod startup;
mod upstream;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use intutic_tests::{TestNet, tools};

const PROSE: &str = "docs/threat-model.md";

/// Measure the product against its targets
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The checkout, whose source text fills the requests
    checkout: PathBuf,
    /// Measure only these
    parts: Vec<Part>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Startup,
    Processes,
    Latency,
    Scaling,
    Turns,
    Rules,
    Commands,
    Deltas,
    Stalls,
    Scanner,
    Memory,
    Query,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let bwrap = || tools::system("bwrap", "bubblewrap");
    let prose = fs::read_to_string(args.checkout.join(PROSE)).context(PROSE)?;
    let sources = conversation::Sources::read(&args.checkout)?;
    let code = sources.code();
    print_machine()?;
    let mut all_met = true;
    for part in if args.parts.is_empty() { Part::value_variants() } else { &args.parts } {
        all_met &= TestNet::run(|net| match part {
            Part::Startup => Ok(startup::measure(net, &bwrap(), &args.checkout)),
            Part::Processes => Ok(processes::measure(net)),
            Part::Latency => latency::measure(net, &sources),
            Part::Scaling => scaling::measure(net, &sources),
            Part::Turns => engine::measure_turns(&sources),
            Part::Rules => rules::measure(net, &sources),
            Part::Commands => Ok(engine::measure_commands()),
            Part::Deltas => deltas::measure(net, &[("prose", &prose), ("code", &code)]),
            Part::Stalls => stalls::measure(net),
            Part::Scanner => scanner::measure(&sources).map(|()| true),
            Part::Memory => memory::measure(net, &sources),
            Part::Query => query::measure(net),
        })?;
    }
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print_machine() -> Result<()> {
    let cpus = fs::read_to_string("/proc/cpuinfo")?;
    let memory = fs::read_to_string("/proc/meminfo")?;
    let load = fs::read_to_string("/proc/loadavg")?;
    println!(
        "{} x {}, {} of memory, Linux {}, load average {}",
        std::thread::available_parallelism()?,
        field(&cpus, "model name").unwrap_or(std::env::consts::ARCH),
        field(&memory, "MemTotal").unwrap_or("an unknown amount"),
        nix::sys::utsname::uname()?.release().display(),
        load.split(' ').next().unwrap_or_default(),
    );
    Ok(())
}

fn field<'a>(file: &'a str, name: &str) -> Option<&'a str> {
    let (_, value) = file.lines().find(|line| line.starts_with(name))?.split_once(':')?;
    Some(value.trim())
}

/// By nearest rank, in milliseconds.
fn percentile(samples: &[Duration], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_unstable();
    sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1].as_secs_f64() * 1e3
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

fn report_target(target: &str, met: bool) -> bool {
    println!("Target, {target}: {}", if met { "met" } else { "MISSED" });
    met
}
