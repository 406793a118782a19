//! How long a run's held calls wait for a person, and how that person is told of them.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use intutic_host::LiveRun;
use intutic_host::approvals::{Approval, Approvals, Asker};
use intutic_host::questions::{Questions, Topic};
use nix::sys::termios::{LocalFlags, tcgetattr};

use crate::config::Config;
use crate::support::terminal;

/// How long a held call waits on a terminal, unless the policy sets a time.
const DEFAULT_WAIT: Duration = Duration::from_secs(120);

/// How long a held call or a question waits. `flag` is the value of `--approval-wait`.
pub(super) fn wait(config: &Config, flag: Option<Duration>) -> Duration {
    let is_ci = std::env::var("CI").is_ok_and(|ci| !["", "0", "false"].contains(&&*ci));
    let usual = io::stderr().is_terminal().then_some(DEFAULT_WAIT);
    flag.or(config.oversight.wait.or(usual).filter(|_| !is_ci)).unwrap_or_default()
}

pub(super) fn of_run(
    run: Arc<LiveRun>,
    config: &Config,
    (questions, wait): (Questions, Duration),
) -> Approvals {
    let asker = Asker {
        workspace: config.workspace.to_string_lossy().into_owned(),
        session: run.session.clone(),
        expiry: config.oversight.expiry(),
    };
    let notify = move |approval: &Approval| {
        if !questions.post(Topic::Held(approval.id.clone())) {
            tell_in_passing(approval, wait);
        }
    };
    Approvals::new(run, asker, wait, Box::new(notify))
}

/// Tells the user of a held call that cannot be asked about in place. A line of text would corrupt
/// a full-screen agent's display, so a terminal in raw mode gets only a desktop notification and the
/// bell.
pub(super) fn tell_in_passing(Approval { id, summary, rule, .. }: &Approval, wait: Duration) {
    match tcgetattr(io::stderr()) {
        Ok(mode) if !mode.local_flags.contains(LocalFlags::ICANON) => {
            let notice = format!("\x1b]9;intutic: {id} waits for approval\x07\x07");
            let _ = io::stderr().write_all(notice.as_bytes());
        }
        _ => terminal::say(format_args!(
            "`{summary}` is held by {rule}, and waits {} s for `intutic approve {id}` or \
             `intutic deny {id}`",
            wait.as_secs()
        )),
    }
}
