//! Deletes a workspace's sessions and audit trail once they are older than `[audit] retention`.

use anyhow::{Context, Result};
use intutic_evidence::LOG_FILE;
use jiff::Timestamp;

use crate::audit::findings::Note;
use crate::audit::sessions::start_of;
use crate::config::Config;
use crate::delivery::Outbox;
use crate::home::trail::{Entry, this_user};
use crate::home::{Listed, State, is_running, time_of_session};
use crate::support::terminal::counted;
use crate::workspace::reverts::Revert;

/// `current` is the session that is ending.
pub(crate) fn apply(state: &State, config: &Config, current: &str) -> Result<()> {
    let Some(cutoff) = config.oversight.retention.map(crate::audit::ago) else { return Ok(()) };
    let has_lapsed = |Listed { id, folder, workspace, .. }: &Listed| {
        let is_here = |own: &str| config.workspace.as_os_str() == own;
        let Some((_, run)) = start_of(folder).filter(|(_, run)| run.session == *id) else {
            // Only the note of an `--out` folder is left.
            return workspace.as_deref().is_some_and(is_here)
                && time_of_session(id).is_some_and(|time| time < cutoff);
        };
        let written = folder.join(LOG_FILE).metadata().and_then(|log| log.modified()).ok();
        written.and_then(|time| Timestamp::try_from(time).ok()).is_some_and(|time| time < cutoff)
            && is_here(&run.workspace)
            && id != current
            && !Outbox::awaits(state, id)
            && !is_running(folder)
    };
    let apply = || -> Result<()> {
        let (trail, lapsed) =
            (state.trail(&config.workspace), Vec::from_iter(state.sessions().filter(has_lapsed)));
        lapsed.iter().try_for_each(|session| state.forget(&session.id))?;
        let days = trail.forget_before::<Entry>(cutoff)?;
        trail.forget_before::<Note>(cutoff)?;
        trail.forget_before::<Revert>(cutoff)?;
        if lapsed.is_empty() && days == 0 {
            return Ok(());
        }
        let (sessions, days) = (counted(lapsed.len() as u64, "session"), counted(days, "day"));
        trail.append(&Entry {
            event: "records_deleted".to_owned(),
            actor: this_user(),
            summary: format!("{sessions}, and {days} of the trail"),
            rule: Some("audit.retention".to_owned()),
            reason: Some(format!("they ended before {cutoff:.0}")),
            ..Entry::default()
        })
    };
    apply().context("cannot delete what is past its retention")
}
