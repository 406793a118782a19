//! Builds, runs, tests and measures intutic.

mod build;
mod cargo;
mod dist;
mod ebpf;
mod fuzz;
mod process;
mod root;
mod run;
mod test;
mod tools;
mod vm;
mod workspace;

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, bail};

const USAGE: &str = "\
usage: cargo xtask TASK

  run                            show the offline demo
  run [FLAGS] -- COMMAND...      build, then `intutic run FLAGS -- COMMAND...`
  run --mock [FLAGS] -- COMMAND...
                                 the same, offline, against the mock provider
  test [--all] [FILTER]          run the tests; --all adds those that need outside programs
  test --outside [FILTER]        run only those that --all adds
  test --load [FILTER]           run the tests of load, faults and limits, on a release build
  test --vm [FILTER]             run the kernel's share of the tests on Debian's Linux 6.1, in QEMU
  test --vm --outside [FILTER]   run the tests of real clients' processes there
  bench [PART]...                measure against the targets: startup, latency, scaling, turns,
                                 rules, commands, deltas, stalls, scanner, memory, query
  live [OPTION]...               try each kind of edit on the real providers whose keys are in the
                                 environment, for a few cents; --help has the options
  fuzz [TARGET]... [-OPTION]...  fuzz each parser for ten minutes; the options are libFuzzer's
  dist [--check]                 make a tarball and a .deb; --check tries each way to install
  ebpf [--check]                 rebuild the eBPF object, or check that it is current";

fn main() -> ExitCode {
    let args: Vec<OsString> = env::args_os().skip(1).collect();
    match dispatch(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(args: &[OsString]) -> Result<()> {
    let Some((task, rest)) = args.split_first() else { bail!("no task was given\n\n{USAGE}") };
    match (task.to_str(), rest) {
        (Some("run"), []) => run::demo(),
        (Some("run"), [flag, rest @ ..]) if flag == "--mock" => run::mock(rest),
        (Some("run"), _) => run::product(rest),
        (Some("test"), _) => test::run(rest),
        (Some(test::RUNNER), [executable, rest @ ..]) => test::execute(executable, rest),
        (Some("bench"), _) => run::bench(rest),
        (Some("live"), _) => run::live(rest),
        (Some("fuzz"), _) => fuzz::run(rest),
        (Some("dist"), []) => dist::build(false),
        (Some("dist"), [flag]) if flag == "--check" => dist::build(true),
        (Some("ebpf"), []) => ebpf::build(false),
        (Some("ebpf"), [flag]) if flag == "--check" => ebpf::build(true),
        (Some("help" | "--help" | "-h"), _) => {
            println!("{USAGE}");
            Ok(())
        }
        _ => bail!("cannot understand `{}`\n\n{USAGE}", args.join(" ".as_ref()).display()),
    }
}
