//! Start-up time and request latency, each beside a baseline measured in the same run.

mod conversation;
mod latency;
mod nginx;
mod startup;
mod upstream;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use intutic_tests::{TestNet, tools};

/// Measure the product against its targets
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The checkout, whose source text fills the requests
    checkout: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    let bwrap = tools::system("bwrap", "bubblewrap");
    let nginx = tools::system("nginx", "nginx-light");
    let sources = conversation::Sources::read(&args.checkout)?;
    print_machine()?;
    let starts_fast = TestNet::run(|net| startup::measure(net, &bwrap));
    let forwards_fast = TestNet::run(|net| latency::measure(net, &nginx, &sources))?;
    Ok(if starts_fast && forwards_fast { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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

fn report_target(target: &str, met: bool) -> bool {
    println!("Target, {target}: {}", if met { "met" } else { "MISSED" });
    met
}
