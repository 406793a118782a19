//! The content that a repository has committed or stashed. A run cannot have destroyed that.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use intutic_wire::git::Id;

use super::changes::{Comparison, STASH_LIST};
use super::history::{History, TreeItem, head, logged};
use super::scope::Scope;
use super::snapshot::{Node, Snapshot};
use super::store::Store;
use crate::git::{Index, Repository};

/// How many of the newest stashes are searched, since the agent may have stashed the user's work.
const STASHES: usize = 16;
/// How many of the run's commits are searched, since it may have committed the user's work.
const NEW_COMMITS: usize = 256;

pub(super) struct Committed<'a> {
    pub(super) repository: Repository,
    pub(super) history: &'a History,
    /// The index at the start of the run, and at its end.
    pub(super) indexes: [&'a Index; 2],
    /// The files of the commit at the start.
    first: &'a [TreeItem],
    /// The blobs of the commits at the start and at the end, of the branches' new commits, and of
    /// the stashes.
    pub(super) blobs: HashSet<Id>,
}

/// A clone, a worktree or a submodule within the workspace.
pub(super) struct Nested {
    repository: Repository,
    history: History,
    indexes: [Index; 2],
    first: Vec<TreeItem>,
}

impl<'a> Committed<'a> {
    pub(super) fn new(
        repository: Repository,
        (history, indexes, first): (&'a History, [&'a Index; 2], &'a [TreeItem]),
        after: &Snapshot,
        store: &Store,
    ) -> Self {
        let stashes = logged(after.get(&repository.common.join(STASH_LIST)), store);
        let stashes = stashes.into_iter().rev().take(STASHES);
        // A stash's further parents hold the index and the untracked files.
        let parents = |id| history.commit(id).map(|own| own.parents).unwrap_or_default();
        let commits = stashes.flat_map(|id| parents(id).into_iter().skip(1).chain([id]));
        let last = head(after, store, &repository.git, &repository.common);
        let new = new_commits(history, after.get(&repository.common.join("refs/heads")), store);
        let mut blobs = history.blobs_of(commits.chain(last).chain(new));
        blobs.extend(first.iter().map(|item| item.id));
        Self { repository, history, indexes, first, blobs }
    }

    /// The content of `path` in the commit at the start. It is empty if that commit lacks the file.
    pub(super) fn content(&self, path: &[u8]) -> Vec<u8> {
        let at = self.first.binary_search_by(|item| item.path[..].cmp(path)).ok();
        let blob = at.and_then(|at| self.history.read(self.first[at].id).ok());
        blob.map(|own| own.content).unwrap_or_default()
    }
}

impl Nested {
    /// Gives `None` if the first snapshot lacks the repository's git folder, or that cannot be
    /// read.
    pub(super) fn at(
        root: &Path,
        (scope, store): (&Scope, &Store),
        snapshots @ [before, _]: [&Snapshot; 2],
    ) -> Option<Self> {
        let Repository { git, common, .. } = repository_in(before, root, store)?;
        let history = History::at(&common, scope, store, before).ok()?;
        let commit = head(before, store, &git, &common).map(|id| id.to_string());
        let first = history.files_of(commit.as_deref()).ok()?;
        let comparison = Comparison::new(store, scope.algorithm());
        let indexes = snapshots.map(|own| comparison.index(own, &git).unwrap_or_default());
        Some(Self {
            repository: Repository { root: root.into(), git, common },
            history,
            indexes,
            first,
        })
    }

    pub(super) fn committed(&self, after: &Snapshot, store: &Store) -> Committed<'_> {
        let parts = (&self.history, self.indexes.each_ref(), &self.first[..]);
        Committed::new(self.repository.clone(), parts, after, store)
    }
}

/// The commits that the run added and that one of the `branches` still has.
fn new_commits(history: &History, branches: Option<&Node>, store: &Store) -> HashSet<Id> {
    let mut tips = Vec::new();
    if let Some(branches) = branches {
        branches.each(&mut PathBuf::new(), &mut |_, branch| {
            tips.extend(store.text(Some(branch)).and_then(|id| Id::from_hex(id.as_bytes())));
        });
    }
    history.new_from(tips, &HashSet::new(), NEW_COMMITS)
}

/// The repository at `root`, if the snapshot has its git folder.
pub(super) fn repository_in(snapshot: &Snapshot, root: &Path, store: &Store) -> Option<Repository> {
    let text = |path: PathBuf| store.text(snapshot.get(&path));
    let git = match text(root.join(".git")) {
        Some(pointer) => resolved(root, pointer.strip_prefix("gitdir: ")?),
        None => root.join(".git"),
    };
    snapshot.get(&git.join("HEAD"))?;
    let common = resolved(&git, &text(git.join("commondir")).unwrap_or_default());
    Some(Repository { root: root.into(), git, common })
}

/// Resolves `pointer` relative to `folder` without using the disk, where the folders may be gone.
fn resolved(folder: &Path, pointer: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for step in folder.join(pointer).components() {
        match step {
            Component::ParentDir => _ = path.pop(),
            step => path.push(step),
        }
    }
    path
}
