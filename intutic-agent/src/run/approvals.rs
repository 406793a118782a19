//! How long a run's held calls wait for a person, and how that person is told of them.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::time::Duration;

use intutic_host::LiveRun;
use intutic_host::approvals::{Approval, Approvals, Approvers, Asker};
use intutic_host::questions::{Questions, Topic};
use nix::sys::termios::{LocalFlags, tcgetattr};

use crate::config::{Config, Lock};
use crate::home::{Signer, trail};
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
    signer: &Signer,
    (questions, wait): (Questions, Duration),
) -> Approvals {
    let managed = &config.managed;
    let approvers = managed.is_locked(Lock::SelfApproval).then(|| {
        let owner = (&*trail::this_user(), &signer.key.public_key());
        Approvers::new(managed.file(), &managed.approvers, owner)
    });
    let asker = Asker {
        workspace: config.workspace.to_string_lossy().into_owned(),
        session: run.session.clone(),
        expiry: config.oversight.expiry(),
        approvers,
    };
    let notify = move |approval: &Approval| {
        if approval.approvers.is_some() || !questions.post(Topic::Held(approval.id.clone())) {
            tell_in_passing(approval, wait);
        }
    };
    Approvals::new(run, asker, wait, Box::new(notify))
}

/// Tells the user of a held call that cannot be asked about in place. A line of text would corrupt
/// a full-screen agent's display, so a terminal in raw mode gets only a desktop notification and the
/// bell.
pub(super) fn tell_in_passing(approval: &Approval, wait: Duration) {
    let Approval { id, summary, rule, approvers, .. } = approval;
    match tcgetattr(io::stderr()) {
        Ok(mode) if !mode.local_flags.contains(LocalFlags::ICANON) => {
            let notice = format!("\x1b]9;intutic: {id} waits for approval\x07\x07");
            let _ = io::stderr().write_all(notice.as_bytes());
        }
        _ if let Some(approvers) = approvers => terminal::say(format_args!(
            "`{summary}` is held by {rule}, and waits {} s; {}",
            wait.as_secs(),
            approvers.instructions(id)
        )),
        _ => terminal::say(format_args!(
            "`{summary}` is held by {rule}, and waits {} s for `intutic approve {id}` or \
             `intutic deny {id}`",
            wait.as_secs()
        )),
    }
}
