//! `--produced`: the demand that sessions produced a commit, or every commit of a range.

mod cover;
mod target;

use std::path::PathBuf;

use anyhow::{Context, Result};
use intutic_evidence::Verdict;

use self::cover::{Candidate, Coverage};
use self::target::Target;
use super::Checker;
use super::outcome::{CheckedSession, Outcome, Uncovered};
use crate::audit::note::{self, NOTES_REF};
use crate::git::RangeCommit;

/// The most uncovered commits that the message names. `--json` has them all.
const NAMED_COMMITS: usize = 10;

/// Checks the evidence in `folders`, or with none, that in the notes of the commits.
pub(super) fn check(
    revisions: &str,
    folders: &[PathBuf],
    checker: &Checker<'_>,
) -> Result<Outcome> {
    let target = Target::find(revisions).with_context(|| format!("--produced {revisions}"))?;
    let (mut sessions, mut remarks) = (Vec::new(), Vec::new());
    for folder in folders {
        match candidate(checker.verdict(folder), checker) {
            Ok(session) => sessions.push(session),
            Err(cause) => return Ok(Outcome::failed(format!("{}: {cause}", folder.display()))),
        }
    }
    // Anyone who can push can add to a note, so what does not verify there is only left out.
    let lines = if folders.is_empty() { target.noted_evidence()? } else { Default::default() };
    for (line, commit) in &lines {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let unpacked = note::unpack(line, folder.path()).map_err(|error| format!("{error:#}"));
        match unpacked.and_then(|()| candidate(checker.verdict(folder.path()), checker)) {
            Ok(session) => sessions.push(session),
            Err(cause) if remarks.len() < NAMED_COMMITS => {
                remarks.push(format!("evidence in the note of {commit:.12} was left out: {cause}"));
            }
            Err(_) => {}
        }
    }
    if folders.is_empty() && lines.is_empty() {
        remarks.push(format!(
            "no note holds evidence; give its folder, attach it to the commit with `intutic note`, \
             or run `git fetch origin {NOTES_REF}:{NOTES_REF}`"
        ));
    }
    sessions.sort_by_key(|own| own.predicate.ended);
    let of_folders = sessions.iter().filter(|_| !folders.is_empty());
    let unmet = of_folders.into_iter().find_map(|own| Some(own.blamed(own.unmet.as_ref()?)));
    let coverage = cover::cover(&target, &sessions);
    let outcome = outcome(&target, sessions, coverage, remarks);
    Ok(Outcome { failure: outcome.failure.or(unmet), ..outcome })
}

fn candidate(verdict: Verdict, checker: &Checker<'_>) -> Result<Candidate, String> {
    let Verdict { predicate, signer, failure } = verdict;
    let failure = failure.map(|failure| failure.to_string());
    let Some(predicate) = predicate else { return Err(failure.unwrap_or_default()) };
    Ok(Candidate {
        unmet: failure.or_else(|| checker.demands.unmet(&predicate, false)),
        unmet_as_last: checker.demands.unmet(&predicate, true),
        predicate,
        signer,
    })
}

fn outcome(
    target: &Target,
    sessions: Vec<Candidate>,
    mut coverage: Coverage,
    remarks: Vec<String>,
) -> Outcome {
    let oldest_first = || target.commits.iter().rev();
    let uncovered =
        Vec::from_iter(oldest_first().filter_map(|RangeCommit { id, subject, .. }| {
            let cause = coverage.causes.remove(id)?;
            Some(Uncovered { commit: id.to_string(), subject: subject.clone(), cause })
        }));
    let named = uncovered.iter().take(NAMED_COMMITS).map(|Uncovered { commit, subject, cause }| {
        format!("no session covers {commit:.12} ({subject}): {cause}")
    });
    let more =
        uncovered.len().checked_sub(NAMED_COMMITS + 1).map(|n| format!("and {} more", n + 1));
    let failure = Vec::from_iter(named.chain(more).chain(remarks)).join("; ");

    let sessions =
        sessions.into_iter().enumerate().map(|(at, Candidate { predicate, signer, .. })| {
            let is_its = |id: &_| coverage.chains.get(id).is_some_and(|chain| chain.contains(&at));
            let commits = oldest_first().filter(|commit| is_its(&commit.id));
            let commits = commits.map(|commit| commit.id.to_string()).collect();
            CheckedSession { predicate, signer, commits }
        });
    // After a failure, the sessions that cover nothing help to explain it.
    let sessions = sessions.filter(|own| !own.commits.is_empty() || !uncovered.is_empty());
    Outcome {
        sessions: sessions.collect(),
        failure: (!uncovered.is_empty()).then_some(failure),
        commits: target.commits.len(),
        uncovered,
    }
}
