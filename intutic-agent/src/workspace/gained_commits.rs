//! Lists the commits that `HEAD` gained during a run, for `verify --produced`.

use std::collections::HashSet;

use intutic_evidence::event::GainedCommit;
use intutic_wire::git::Id;
use jiff::Timestamp;

use super::history::head;
use super::snapshot::Snapshot;
use super::staging::Staging;
use crate::git::commits_between;

const MAX_COMMITS: usize = 1_000;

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
    let reflog = store.text(after.get(&repository.git.join("logs/HEAD"))).unwrap_or_default();
    let committed_here = reflog.lines().filter(|line| line.contains("\tcommit"));
    let committed_here =
        HashSet::<_>::from_iter(committed_here.filter_map(|line| line.split(' ').nth(1)));
    let listed = gained.into_iter().take(MAX_COMMITS).map(|commit| {
        let id = commit.id.to_string();
        // A commit that the run fetched is new to the repository too, but its date is older.
        let is_recent = commit.time >= started.as_second() || committed_here.contains(&*id);
        let made = is_recent && !history.had_at_start(commit.id);
        GainedCommit { id, tree: commit.tree.to_string(), made }
    });
    listed.collect()
}
