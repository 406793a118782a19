//! Runs one program as root, so that cargo never has to be.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;

use anyhow::{Context, Result};

use crate::{process, tools};

/// What the test network reads, and sudo would otherwise drop or replace.
const KEPT: [&str; 7] = [
    "HOME",
    "INTUTIC_BIN",
    "INTUTIC_CORPORA",
    "INTUTIC_TOOLS",
    "PATH",
    "RUST_BACKTRACE",
    "RUST_TEST_THREADS",
];

/// A command for `program` that goes through sudo unless the caller is root.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Result<Command> {
    if process::output(Command::new("id").arg("-u"))? == "0" {
        let mut direct = Command::new(program);
        // Left over from how the caller became root, it would pass for a sudo of ours.
        direct.env_remove("SUDO_UID");
        return Ok(direct);
    }
    tools::require(&["sudo"]).context("the test network needs root")?;
    let mut sudo = Command::new("sudo");
    sudo.args(["--", "env"]);
    for name in KEPT {
        if let Some(value) = env::var_os(name) {
            sudo.arg([OsString::from(name), value].join("=".as_ref()));
        }
    }
    sudo.arg(program);
    Ok(sudo)
}
