//! Lists the commits that `HEAD` gained during a run, for `verify --produced`.

use std::collections::HashSet;
use std::path::PathBuf;

use intutic_evidence::event::GainedCommit;
use intutic_wire::git::Id;
use jiff::Timestamp;

use super::history::head;
use super::snapshot::{Node, Snapshot};
use super::staging::Staging;
use crate::git::{RangeCommit, commits_between};

const MAX_COMMITS: usize = 1_000;
const MAX_FETCHED: usize = 100_000;

/// The newest come first. The list is empty if the history cannot be read, and a commit that is not
/// listed never counts as the run's. The refs of `after` must be unpacked.
pub(super) fn list(
    staging: &Staging<'_>,
    after: &Snapshot,
    started: Timestamp,
) -> Vec<GainedCommit> {
    let Staging { scope, store, history, .. } = staging;
    let Some((git, repository)) = scope.git.as_ref().zip(scope.repository()) else {
        return Vec::new();
    };
    let first = git.commit.as_ref().and_then(|id| Id::from_hex(id.as_bytes()));
    let last = head(after, store, &repository.git, &repository.common);
    let read = |id| history.read(id).ok();
    let gained = last.and_then(|last| commits_between(read, first, last).ok()).unwrap_or_default();
    if gained.is_empty() {
        return Vec::new();
    }
    let reflog = store.text(after.get(&repository.git.join("logs/HEAD"))).unwrap_or_default();
    let committed_here = entries(&reflog).filter(|(_, message)| is_making(message));
    let committed_here = HashSet::<_>::from_iter(committed_here.map(|(id, _)| id));
    let fetched = fetched(staging, after.get(&repository.common.join("logs/refs/remotes")));
    let listed =
        gained.into_iter().take(MAX_COMMITS).map(|RangeCommit { id, tree, time, .. }| {
            // Not every commit is in this reflog. Another one is the run's if it is recent and was
            // not fetched, since someone else may have pushed it during the run.
            let is_own = committed_here.contains(&id)
                || time >= started.as_second() && !fetched.contains(&id);
            let made = is_own && !history.had_at_start(id);
            GainedCommit { id: id.to_string(), tree: tree.to_string(), made }
        });
    listed.collect()
}

/// The new commits that came from a remote, by the reflogs of the remote branches.
fn fetched(Staging { store, history, .. }: &Staging<'_>, reflogs: Option<&Node>) -> HashSet<Id> {
    let (mut pending, mut pushed) = (Vec::new(), HashSet::new());
    if let Some(reflogs) = reflogs {
        reflogs.each(&mut PathBuf::new(), &mut |_, reflog| {
            for (id, message) in entries(&store.text(Some(reflog)).unwrap_or_default()) {
                match message.starts_with("update by push") {
                    true => _ = pushed.insert(id),
                    false => pending.push(id),
                }
            }
        });
    }
    history.new_from(pending, &pushed, MAX_FETCHED)
}

/// The commit and the message of each line of a reflog.
fn entries(reflog: &str) -> impl Iterator<Item = (Id, &str)> {
    reflog.lines().filter_map(|line| {
        let (head, message) = line.split_once('\t')?;
        Some((Id::from_hex(head.split(' ').nth(1)?.as_bytes())?, message))
    })
}

/// Whether a reflog's message says that git made the commit, and did not only move to it.
fn is_making(message: &str) -> bool {
    let (command, outcome) = message.split_once(": ").unwrap_or((message, ""));
    let steps = ["(pick)", "(reword)", "(squash)", "(fixup)", "(continue)"];
    command.starts_with("commit")
        || outcome.starts_with("Merge made by")
        || steps.iter().any(|step| command.ends_with(step))
        || ["cherry-pick", "revert", "am"].contains(&command) && outcome != "fast-forward"
}
