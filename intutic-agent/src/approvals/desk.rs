//! A run's end of the approvals: it asks, waits, and puts each answer in its log.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use intutic_evidence::event::{self, ApprovalState, Event};
use intutic_policy::approval::{Petition, Reply};
use nix::sys::termios::{LocalFlags, tcgetattr};

use crate::config::Oversight;
use crate::state::Presence;
use crate::state::approvals::{self, Approval, Asker};
use crate::terminal;

/// On a terminal, where the policy names no time.
const USUAL_WAIT: Duration = Duration::from_secs(120);

pub(crate) struct Desk {
    /// How long a held call waits in its stream.
    pub(crate) wait: Duration,
    presence: Arc<Presence>,
    asker: Asker,
    /// Those that the log has as pending.
    asked: Mutex<HashSet<String>>,
}

impl Desk {
    /// `flag` is `--approval-wait`.
    pub(crate) fn new(
        presence: Arc<Presence>,
        workspace: &Path,
        settings: &Oversight,
        flag: Option<Duration>,
    ) -> Self {
        let is_ci = std::env::var("CI").is_ok_and(|ci| !["", "0", "false"].contains(&&*ci));
        let usual = io::stderr().is_terminal().then_some(USUAL_WAIT);
        let asker = Asker {
            workspace: workspace.to_string_lossy().into_owned(),
            session: presence.session.clone(),
            expiry: settings.expiry(),
        };
        let wait = flag.or(settings.wait.or(usual).filter(|_| !is_ci)).unwrap_or_default();
        Self { wait, presence, asker, asked: Mutex::default() }
    }

    pub(crate) fn petition(&self, petition: &Petition) -> Reply {
        let taken = approvals::take(self.presence.commons.local(), petition, &self.asker);
        let Approval { id, state, actor, note, summary, rule, reason, .. } = match taken {
            Ok(approval) => approval,
            Err(cause) => return Reply::Unavailable(cause),
        };
        let mut asked = self.asked.lock().unwrap_or_else(PoisonError::into_inner);
        if state != ApprovalState::Pending || asked.insert(id.clone()) {
            let approval_id = id.clone();
            let record = event::Approval { approval_id, state, actor, summary, rule, reason };
            if let Err(error) = self.presence.journal.announce(&Event::Approval(record.into())) {
                return Reply::Unavailable(error.to_string());
            }
        }
        match state {
            ApprovalState::Pending => Reply::Pending(id),
            ApprovalState::Approved => Reply::Granted(id),
            ApprovalState::Denied => Reply::Denied(id, note),
        }
    }

    /// False too once the run is killed, or the store cannot be read.
    pub(crate) fn is_pending(&self, id: &str) -> bool {
        self.find(id).is_some_and(|own| own.state == ApprovalState::Pending)
            && !self.presence.is_killed_here()
    }

    /// A full-screen agent owns the terminal, which then gets only a notification and the bell.
    pub(crate) fn call_for(&self, id: &str) {
        let Some(Approval { summary, rule, .. }) = self.find(id) else { return };
        match tcgetattr(io::stderr()) {
            Ok(mode) if !mode.local_flags.contains(LocalFlags::ICANON) => {
                let notice = format!("\x1b]9;intutic: {id} waits for approval\x07\x07");
                let _ = io::stderr().write_all(notice.as_bytes());
            }
            _ => terminal::say(format_args!(
                "`{summary}` is held by {rule}, and waits {} s for `intutic approve {id}` or \
                 `intutic deny {id}`",
                self.wait.as_secs()
            )),
        }
    }

    fn find(&self, id: &str) -> Option<Approval> {
        approvals::open(self.presence.commons.local()).ok()?.into_iter().find(|own| own.id == id)
    }
}
