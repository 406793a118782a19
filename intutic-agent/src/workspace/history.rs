//! The commits and trees of a workspace's repository, readable even if the agent has deleted them.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use intutic_wire::git::{Commit, Id, Object};

use super::scan::joined;
use super::scope::Scope;
use super::snapshot::{Node, Snapshot};
use super::store::Store;
use crate::git::{ObjectFiles, ObjectStore};

pub(super) const MAX_OBJECT_BYTES: usize = 512 << 20;
const MAX_PATH_BYTES: usize = 4096;
/// The memory that listing one tree may take. A few trees that refer to each other repeatedly can
/// expand to any number of paths.
pub(super) const MAX_LISTED_BYTES: usize = 1 << 30;

/// The object stores to search. Every object is checked against its id, so any of them may supply
/// it.
pub(super) struct History(Vec<ObjectStore>);

/// A file, a link or a submodule in a git tree. Its path is relative to the repository's root.
#[derive(Clone)]
pub(super) struct TreeItem {
    pub(super) path: Vec<u8>,
    pub(super) mode: u32,
    pub(super) id: Id,
}

/// A repository's `objects` folder, read from a snapshot.
struct SnapshotObjects {
    place: PathBuf,
    objects: Node,
    store: Store,
}

impl History {
    pub(super) fn open(scope: &Scope, store: &Store, before: &Snapshot) -> Result<Self> {
        Self::at(
            &scope.repository().context("there is no repository")?.common,
            scope,
            store,
            before,
        )
    }

    /// Opens the history of any repository in the workspace. `common` is the git folder that holds
    /// its `objects`.
    pub(super) fn at(
        common: &Path,
        scope: &Scope,
        store: &Store,
        before: &Snapshot,
    ) -> Result<Self> {
        let place = common.join("objects");
        let mut stores = vec![ObjectStore::at(scope.place(&place), MAX_OBJECT_BYTES)?];
        if scope.is_isolated() {
            stores.push(ObjectStore::at(place, MAX_OBJECT_BYTES)?);
        } else if let Some(objects) = before.get(&place).cloned() {
            let files =
                SnapshotObjects { place: place.clone(), objects, store: Store::at(&store.folder)? };
            stores.push(ObjectStore::with_files(Box::new(files), place, MAX_OBJECT_BYTES));
        }
        Ok(Self(stores))
    }

    pub(super) fn read(&self, id: Id) -> Result<Object> {
        let object = self.0.iter().find_map(|store| store.read_checked(id));
        object.with_context(|| format!("git's object {id:.12} is missing or damaged"))
    }

    /// Whether the repository had the object before the run. Under `--isolate`, ask this before the
    /// run's commits are imported.
    pub(super) fn had_at_start(&self, id: Id) -> bool {
        self.0.get(1).is_some_and(|first| first.has(id))
    }

    pub(super) fn commit(&self, id: Id) -> Result<Commit> {
        self.read(id)?.as_commit().with_context(|| format!("{id:.12} is no commit"))
    }

    /// Up to `most` of the commits that are new in this run, from those in `pending` back through
    /// their ancestors. The search stops at a commit in `known`.
    pub(super) fn new_from(
        &self,
        mut pending: Vec<Id>,
        known: &HashSet<Id>,
        most: usize,
    ) -> HashSet<Id> {
        let mut new = HashSet::new();
        while let Some(id) = pending.pop().filter(|_| new.len() < most) {
            if !self.had_at_start(id) && !known.contains(&id) && new.insert(id) {
                pending.extend(self.commit(id).into_iter().flat_map(|commit| commit.parents));
            }
        }
        new
    }

    /// Lists everything in `tree`, which lies at `folder`, sorted by path. Subtrees for which
    /// `enters` returns false are skipped.
    pub(super) fn list(
        &self,
        (tree, folder): (Id, &[u8]),
        enters: &mut impl FnMut(Id) -> bool,
    ) -> Result<Vec<TreeItem>> {
        let (mut items, mut pending) = (Vec::new(), vec![(tree, folder.to_vec())]);
        let mut listed = 0;
        while let Some((tree, folder)) = pending.pop() {
            let object = enters(tree).then(|| self.read(tree)).transpose()?;
            for entry in object.iter().flat_map(|own| own.entries(tree.algorithm)) {
                let path = joined(&folder, entry.name);
                listed += path.len() + size_of::<TreeItem>();
                ensure!(
                    path.len() <= MAX_PATH_BYTES && listed <= MAX_LISTED_BYTES,
                    "a tree is too large"
                );
                match entry.is_tree {
                    true => pending.push((entry.id, path)),
                    false => items.push(TreeItem { path, mode: entry.mode, id: entry.id }),
                }
            }
        }
        items.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        Ok(items)
    }

    /// Lists the files of the commit whose id is given in hex. With no commit the list is empty.
    pub(super) fn files_of(&self, commit: Option<&str>) -> Result<Vec<TreeItem>> {
        match commit.and_then(|id| Id::from_hex(id.as_bytes())) {
            Some(id) => self.list((self.commit(id)?.tree, b""), &mut |_| true),
            None => Ok(Vec::new()),
        }
    }

    /// The ids of all files in `commits`. A commit that cannot be read is skipped.
    pub(super) fn blobs_of(&self, commits: impl IntoIterator<Item = Id>) -> HashSet<Id> {
        let mut seen = HashSet::new();
        let trees = commits.into_iter().filter_map(|id| Some(self.commit(id).ok()?.tree));
        let items = trees.flat_map(|tree| self.list((tree, b""), &mut |id| seen.insert(id)));
        items.flatten().map(|item| item.id).collect()
    }
}

/// The commit that `HEAD` in the git folder `git` resolves to. The snapshot's refs must be
/// unpacked.
pub(super) fn head(snapshot: &Snapshot, store: &Store, git: &Path, common: &Path) -> Option<Id> {
    let head = store.text(snapshot.get(&git.join("HEAD")))?;
    let id = match head.strip_prefix("ref: ") {
        Some(name) => store.text(snapshot.get(&common.join(name)))?,
        None => head,
    };
    Id::from_hex(id.as_bytes())
}

/// The commits that a reflog's ref has pointed to, oldest first.
pub(super) fn logged(log: Option<&Node>, store: &Store) -> Vec<Id> {
    let log = store.text(log).unwrap_or_default();
    let ids = log.lines().filter_map(|line| Id::from_hex(line.split(' ').nth(1)?.as_bytes()));
    ids.filter(|id| !id.is_zero()).collect()
}

impl SnapshotObjects {
    fn node(&self, path: &Path) -> Option<&Node> {
        self.objects.get(path.strip_prefix(&self.place).ok()?)
    }
}

impl ObjectFiles for SnapshotObjects {
    fn file(&self, path: &Path) -> Option<File> {
        File::open(self.store.object_path(&self.node(path)?.digest()?)).ok()
    }

    fn names_in(&self, folder: &Path) -> Vec<OsString> {
        let children = self.node(folder).map_or(&[][..], Node::children);
        children.iter().map(|child| child.name().into()).collect()
    }
}
