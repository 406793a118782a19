//! The tasks that run the product: `run` in its three forms, `live` and `bench`.

use std::ffi::OsString;
use std::process::Command;

use anyhow::Result;

use crate::{build, cargo, process, root, test, tools, workspace};

pub(crate) fn product(args: &[OsString]) -> Result<()> {
    let mut intutic = Command::new(build::release_binary()?);
    cargo::restore_callers_environment(&mut intutic)?;
    process::exec(intutic.arg("run").args(args))
}

pub(crate) fn demo() -> Result<()> {
    process::exec(testnet()?.arg("demo"))
}

pub(crate) fn mock(args: &[OsString]) -> Result<()> {
    // The state outlives the test network, so that the evidence can be looked at afterwards.
    let state = workspace::target()?.join("mock-state");
    process::exec(testnet()?.args(["mock", "--state"]).arg(state).arg("--").args(args))
}

/// As the caller, whose keys it needs. `intutic run` asks for root itself.
pub(crate) fn live(args: &[OsString]) -> Result<()> {
    let mut live = Command::new(build::release(&["intutic", "probe", "live"])?.join("live"));
    cargo::restore_callers_environment(&mut live)?;
    process::exec(live.args(args))
}

pub(crate) fn bench(parts: &[OsString]) -> Result<()> {
    let has = |name| parts.is_empty() || parts.iter().any(|part| part == name);
    if has("rules") {
        test::install_assemblyscript()?;
    }
    if has("latency") {
        tools::venv("mitmproxy", &["mitmproxy==11.0.2"])?;
    }
    if has("query") {
        tools::conda("seaweedfs", test::SEAWEEDFS)?;
    }
    // As an argument, since sudo drops the environment.
    let tools = [OsString::from("INTUTIC_TOOLS="), workspace::tools().into()].join("".as_ref());
    let mut bench = root::command("env")?;
    bench.arg(tools).arg(build::release(&["intutic", "probe", "testnet"])?.join("testnet"));
    process::exec(bench.arg("bench").arg(workspace::root()).args(parts))
}

fn testnet() -> Result<Command> {
    root::command(build::debug()?.join("testnet"))
}
