//! This machine's sessions: those in the state folder, and those that `--out` put elsewhere.

use intutic_evidence::{ATTESTATION_FILE, LOG_FILE, PublicKey};

use crate::audit::integrity::{Checked, Integrity, OnLine};
use crate::home::{Listed, State, is_running, time_of_session};
use crate::support::files;

/// Lists the sessions, or only the one named `only`. Other things in the folder are left out.
pub(super) fn list(state: &State, only: Option<&str>) -> Vec<Listed> {
    let all = match only {
        Some(id) => Vec::from_iter(state.session(id)),
        None => Vec::from_iter(state.sessions()),
    };
    all.into_iter().filter(|own| time_of_session(&own.id).is_some() || has_files(own)).collect()
}

/// A text that changes whenever the result of [`check`] could, or `None` if there is no such text.
pub(super) fn stamp(Listed { folder, .. }: &Listed) -> Option<String> {
    let [log, attestation] =
        [LOG_FILE, ATTESTATION_FILE].map(|name| match folder.join(name).metadata() {
            Ok(about) => files::stamp(&about),
            Err(_) => Some(String::new()),
        });
    let (log, attestation) = log.zip(attestation)?;
    let is_live = attestation.is_empty() && is_running(folder);
    (!is_live).then(|| format!("{log} {attestation} {}", folder.display()))
}

pub(super) fn check(listed: &Listed, keys: &[PublicKey], on_line: OnLine<'_>) -> Checked {
    let checked = Checked::read(&listed.folder, Some(&listed.id), keys, on_line);
    // An `--out` folder is the user's to move or to use again, which is no damage.
    let cause = match &checked.other_session {
        _ if !listed.is_elsewhere => return checked,
        Some(other) => format!("its --out folder now holds session {other}"),
        None if checked.integrity == Integrity::Damaged && !has_files(listed) => {
            "its --out folder was moved or deleted".to_owned()
        }
        None => return checked,
    };
    Checked { other_session: checked.other_session, ..Checked::rejected(Integrity::Missing, cause) }
}

fn has_files(Listed { folder, .. }: &Listed) -> bool {
    [LOG_FILE, ATTESTATION_FILE].iter().any(|name| folder.join(name).exists())
}
