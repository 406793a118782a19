//! A command that prints a profile's key, as `credential_process` does.
//!
//! It runs outside the sandbox while the agent works, so nothing that the agent can write may
//! decide what it does.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{Key, Writable};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
/// A key is renewed this long before it expires.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);
const OUTPUT_BYTES: u64 = 1 << 20;

pub(super) struct Helper {
    command: String,
    environment: Vec<(OsString, OsString)>,
    /// A file or folder that it depends on, and that the agent can change.
    hazard: Option<PathBuf>,
    latest: Mutex<Option<Output>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Output {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

/// The process group of a running command. If this is dropped first, the group gets `SIGKILL`.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = killpg(leader, Signal::SIGKILL);
        }
    }
}

impl Helper {
    /// `hazard` is one of the profile's own files or folders that the agent can write, if there is
    /// one.
    pub(super) fn new(command: String, writable: &Writable, hazard: Option<PathBuf>) -> Self {
        let environment = writable.environment();
        let hazard = hazard.or_else(|| writable.hazard_in(&command, &environment));
        Self { command, environment, hazard, latest: Mutex::default() }
    }

    pub(super) async fn key(&self) -> Result<Key> {
        let mut latest = self.latest.lock().await;
        let is_good = |own: &Output| {
            own.expiration.is_none_or(|end| Timestamp::now().duration_until(end) > MARGIN)
        };
        let output = match latest.take().filter(is_good) {
            Some(output) => latest.insert(output),
            None => latest.insert(self.run().await?),
        };
        let (id, secret) = (output.access_key_id.clone(), output.secret_access_key.clone());
        Ok(Key { id, secret, token: output.session_token.clone().filter(|own| !own.is_empty()) })
    }

    /// The agent can read the error, so the error quotes nothing that the command printed.
    async fn run(&self) -> Result<Output> {
        if let Some(path) = &self.hazard {
            bail!(
                "its command would run outside the sandbox and depends on {}, which the agent can \
                 change; move that, or export the key before you start intutic",
                path.display()
            );
        }
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &self.command]).current_dir("/").process_group(0);
        command.env_clear().envs(self.environment.iter().cloned());
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().context("its command cannot be started")?;
        let mut group = Group(Some(Pid::from_raw(child.id().cast_signed())));
        let finished = spawn_blocking(move || {
            let mut printed = Vec::new();
            let read =
                child.stdout.take().map(|out| out.take(OUTPUT_BYTES).read_to_end(&mut printed));
            let status = child.wait();
            read.transpose().and(status).map(|status| (status, printed))
        });
        let Ok(finished) = timeout(COMMAND_TIMEOUT, finished).await else {
            bail!(
                "its command gave no key in {} s, and cannot ask for a password",
                COMMAND_TIMEOUT.as_secs()
            );
        };
        group.0.take();
        let (status, printed) = finished??;
        ensure!(
            status.code() != Some(127),
            "its command is not installed; SSO and roles need version 2 of the AWS CLI"
        );
        ensure!(
            status.success(),
            "its command failed ({status}); log in outside the sandbox, as with `aws sso login`"
        );
        serde_json::from_slice(&printed)
            .map_err(|_| anyhow!("its command printed no key in the form of `credential_process`"))
    }
}
