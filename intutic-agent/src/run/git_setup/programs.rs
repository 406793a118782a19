//! Runs the user's own programs outside the sandbox, out of reach of what an agent has written.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use intutic_proxy::Writable;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::config::Config;

/// Long enough to unlock a keyring in a window of its own.
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// With one of these, git would read a repository's settings from any folder.
const REPOSITORY_VARIABLES: [&str; 3] = ["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE"];
const NO_PROMPTS: [(&str, &str); 5] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("SSH_ASKPASS_REQUIRE", "never"),
];

pub(super) struct Programs<'a> {
    config: &'a Config,
    pub(super) writable: Writable,
}

impl<'a> Programs<'a> {
    pub(super) fn new(config: &'a Config) -> Self {
        let writable = Writable::new(config.access.write.iter().chain([&config.workspace]));
        Self { config, writable }
    }

    /// Fails if the agent can change the program, or something that `also_runs` names.
    pub(super) fn command(&self, program: &str, also_runs: &str) -> Result<Command> {
        let is_kept = |(name, _): &(OsString, OsString)| {
            !self.config.access.denies_variable(name)
                && !REPOSITORY_VARIABLES.iter().any(|own| name == own)
        };
        let environment = self.writable.environment();
        refuse_hazard(self.writable.hazard_in(&format!("{program} {also_runs}"), &environment))?;
        let mut command = Command::new(program);
        command.env_clear().envs(environment.into_iter().filter(is_kept)).envs(NO_PROMPTS);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        command.current_dir("/").process_group(0);
        Ok(command)
    }
}

pub(super) fn refuse_hazard(path: Option<PathBuf>) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    bail!(
        "that would run a program which depends on {}, and the agent can change that",
        path.display()
    )
}

/// Returns what the command prints, or `None` if it is not installed or fails.
pub(super) fn output(command: &mut Command, input: &str) -> Result<Option<String>> {
    let Ok(mut child) = command.spawn() else { return Ok(None) };
    // A program that has failed already does not read its input.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let printed = read_until(&mut child, |_| false);
    let succeeded = child.wait()?.success();
    let printed = printed.with_context(|| command.get_program().display().to_string())?;
    Ok(succeeded.then_some(printed))
}

/// Reads a child's output to its end, or until it `is_enough`. A child that takes too long is
/// killed. No thread is used, since none may exist before capabilities are dropped.
pub(super) fn read_until(child: &mut Child, is_enough: fn(&[u8]) -> bool) -> Result<String> {
    let mut stdout = child.stdout.take().context("it has no output")?;
    let (deadline, mut printed) = (Instant::now() + TIMEOUT, Vec::new());
    let mut read = || {
        while !is_enough(&printed) {
            let left = PollTimeout::try_from(deadline.saturating_duration_since(Instant::now()))?;
            let ready = poll(&mut [PollFd::new(stdout.as_fd(), PollFlags::POLLIN)], left)?;
            ensure!(ready > 0, "it gave no answer in {} s", TIMEOUT.as_secs());
            ensure!(printed.len() < MAX_OUTPUT_BYTES, "it printed too much");
            let mut piece = [0; 4096];
            match stdout.read(&mut piece)? {
                0 => break,
                length => printed.extend_from_slice(&piece[..length]),
            }
        }
        Ok(())
    };
    read().inspect_err(|_| _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL))?;
    Ok(String::from_utf8_lossy(&printed).into_owned())
}
