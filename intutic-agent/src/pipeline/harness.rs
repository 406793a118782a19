//! The harness behind a connection, from the process that the kernel saw open it.

use std::fs::File;
use std::io::Read;

use intutic_evidence::event::Process;
use intutic_policy::harness;

/// The program and its script come within this much of a command line.
const COMMAND_LINE_BYTES: u64 = 8192;

pub(super) fn of(process: &Process) -> String {
    // With no executable its pid means nothing here, and the name of its thread is all we have.
    let Some(executable) = &process.executable else { return harness::name(&process.name, &[]) };
    let mut line = Vec::new();
    if let Ok(file) = File::open(format!("/proc/{}/cmdline", process.pid)) {
        let _ = file.take(COMMAND_LINE_BYTES).read_to_end(&mut line);
    }
    harness::name(executable, &Vec::from_iter(String::from_utf8_lossy(&line).split('\0')))
}
