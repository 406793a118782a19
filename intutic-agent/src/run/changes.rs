//! Builds the log's record of what a run changed in its workspace, with secrets scrubbed from it.

use std::path::PathBuf;

use intutic_dlp::Scanner;
use intutic_evidence::event::{ChangedFiles, Changes, Diff, SinceTest, Ungated};
use intutic_policy::Accounted;

use super::plan::{LISTED, MAX_NAME_BYTES};
use crate::workspace::{Ending, Work};

/// Adds the workspace's last snapshot to `watched`, which the file watcher has filled in.
/// `no_diff` says why a repository has no diff. Only a gated run has `accounted`.
pub(super) fn complete(
    watched: Changes,
    Ending { diff, changed, work, patch_sha256, since_tests, .. }: Ending,
    no_diff: Option<String>,
    accounted: Option<&Accounted>,
    scanner: &Scanner,
) -> Changes {
    let Work { at_start, by_run, commits } = work;
    let (diff, error) = recorded(diff.or(no_diff.map(Err)), scanner);
    Changes {
        diff,
        at_start: recorded(at_start.map(Ok), scanner).0,
        by_run,
        commits,
        error,
        ungated: accounted.and_then(|accounted| ungated(&changed, accounted, scanner)),
        patch_sha256,
        since_tests: scrubbed(since_tests, scanner),
        ..watched
    }
}

/// The `changed` files that no tool call explains, if there are any. That happens when an agent
/// takes its edits from the text of a reply.
fn ungated(
    changed: &Result<Vec<PathBuf>, String>,
    accounted: &Accounted,
    scanner: &Scanner,
) -> Option<Ungated> {
    let scrub = |text: &str| scanner.scrub_and_cut(text, MAX_NAME_BYTES);
    let names = match changed {
        Ok(files) => files.iter().map(|path| path.to_string_lossy()),
        Err(cause) => return Some(Ungated { error: Some(scrub(cause)), ..Ungated::default() }),
    };
    let names = Vec::from_iter(names.filter(|name| !accounted.covers(name)));
    let files = names.iter().take(LISTED).map(|name| scrub(name)).collect();
    (!names.is_empty()).then_some(Ungated { changed_files: names.len() as u64, files, error: None })
}

/// Scrubs secrets from the names of the files that changed after test runs.
fn scrubbed(mut tests: Vec<SinceTest>, scanner: &Scanner) -> Vec<SinceTest> {
    for SinceTest { changed: ChangedFiles { files, error, .. }, .. } in &mut tests {
        let texts = files.iter_mut().chain(error);
        texts.for_each(|text| *text = scanner.scrub_and_cut(text, MAX_NAME_BYTES));
    }
    tests
}

/// Splits the result into the evidence's `diff` and `error`, with secrets scrubbed from both.
fn recorded(
    diff: Option<Result<Diff, String>>,
    scanner: &Scanner,
) -> (Option<Diff>, Option<String>) {
    let scrub = |text: &str| scanner.scrub_and_cut(text, MAX_NAME_BYTES);
    match diff {
        Some(Ok(mut diff)) => {
            let lists = [&mut diff.files, &mut diff.nested_repositories, &mut diff.inexact];
            lists.into_iter().flatten().for_each(|name| *name = scrub(name));
            (Some(diff), None)
        }
        other => (None, other.and_then(Result::err).map(|cause| scrub(&cause))),
    }
}
