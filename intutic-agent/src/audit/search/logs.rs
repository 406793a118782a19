//! Searches the sessions' logs. Only a verified log can ground an answer.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use intutic_evidence::LOG_FILE;
use jiff::Timestamp;
use rayon::prelude::*;

use super::{Candidates, Cited, Source};
use crate::audit::brief::Brief;
use crate::audit::integrity::Integrity;
use crate::audit::listing::SessionFilter;
use crate::audit::source::SessionSource;
use crate::evidence_store::Part;
use crate::support::terminal::counted;

const LATEST_SESSIONS: usize = 200;
const SESSIONS_AT_ONCE: usize = 16;
/// How many of the sessions that were left out get a note of their own.
const NAMED_SESSIONS: usize = 5;

/// Indexes each row of each session's timeline as a passage, cited by its line in the log.
pub(super) fn add(
    candidates: &mut Candidates<'_>,
    sessions: &SessionSource,
    workspace: &Path,
    until: Option<Timestamp>,
) -> Result<()> {
    let store = sessions.store();
    let filter = SessionFilter { limit: LATEST_SESSIONS, until, ..SessionFilter::default() };
    let listing = sessions.list(store.is_none().then_some(workspace), &filter)?;
    let query = candidates.query;
    let read = |brief: &Brief| -> Result<(Integrity, Vec<(u64, String)>)> {
        // The verdict must come from the same reading as the rows, and so not from the list.
        let session = sessions.read(&brief.id)?;
        Ok(session.map_or((Integrity::Missing, Vec::new()), |own| {
            let integrity = match own.verification.integrity {
                // A store has the log of a run that was killed, under its signed start notice.
                Integrity::Missing if !own.timeline.is_empty() => Integrity::Unsealed,
                other => other,
            };
            let rows = own.timeline.iter().map(|row| (row.line, row.in_words()));
            // The timeline repeats a process's row above each later group of its connections.
            let rows = BTreeSet::from_iter(rows.filter(|(_, text)| query.may_match(text)));
            (integrity, Vec::from_iter(rows))
        }))
    };
    let mut left_out = Vec::new();
    for batch in listing.sessions.chunks(SESSIONS_AT_ONCE) {
        let readings: Vec<_> = batch.par_iter().map(read).collect::<Result<_>>()?;
        for (Brief { id, folder, .. }, (integrity, rows)) in batch.iter().zip(readings) {
            let is_verified = integrity == Integrity::Verified;
            if !is_verified && !matches!(integrity, Integrity::Live | Integrity::Unsealed) {
                left_out.push(format!("session {id} was not searched ({integrity})"));
                continue;
            }
            let path = match store {
                Some(_) => Part::Log.name(id),
                None => Path::new(folder).join(LOG_FILE).display().to_string(),
            };
            for (line, text) in rows {
                let text = candidates.scrub(&text).replace('\n', " ");
                let (start, session) = (line as usize, Some(id.as_str()));
                let cited =
                    Cited { source: Source::Logs, path: &path, start, session, is_verified };
                candidates.add(&cited, &[&text])?;
            }
        }
    }
    let unnamed = left_out.split_off(left_out.len().min(NAMED_SESSIONS)).len() as u64;
    left_out.extend((unnamed > 0).then(|| {
        format!("the same goes for {}; `intutic sessions` lists them", counted(unnamed, "other"))
    }));
    left_out.extend((listing.total > LATEST_SESSIONS).then(|| {
        let total = listing.total;
        format!("only the latest {LATEST_SESSIONS} of {total} sessions were searched; --until reaches older ones")
    }));
    candidates.notes.extend(left_out.into_iter().chain(listing.notes));
    Ok(())
}
