//! The tree that `git add -A && git write-tree` would give for a snapshot, and how it differs from
//! the commit at the start.
//!
//! The agent could write the index, so the index only says which ignored files are tracked. Each id
//! comes from the file itself, or from the user's index if the file has not changed.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use intutic_evidence::event::Diff;
use intutic_wire::git::{Algorithm, Id, Kind};

use super::committed::repository_in;
use super::contents::Reader;
use super::history::{TreeItem, head};
use super::patch::quoted;
use super::scan::joined;
use super::snapshot::{Body, FileState, Node, Snapshot};
use super::staging::{FILE, PROGRAM, SUBMODULE, Staging, TREE, id_of};
use crate::git::{IndexEntry, Repository};
use crate::support::digest;
use crate::support::progress::Progress;

/// The most entries in each list of the evidence.
const LISTED: usize = 200;
/// The most bytes read from files that are too large to store. An agent can make a sparse file of
/// any size.
const MAX_READ_BYTES: u64 = 64 << 30;

pub(super) struct Tree {
    /// Sorted by path.
    pub(super) items: Vec<TreeItem>,
    /// The large files that had to be hashed. The snapshot keeps their hashes for the next run.
    pub(super) read: Vec<(PathBuf, FileState)>,
    nested: Vec<String>,
    inexact: Vec<String>,
}

struct Builder<'a> {
    staging: &'a Staging<'a>,
    after: &'a Snapshot,
    progress: &'a Progress,
    /// `after` is the workspace as it is now, so the disk can supply what the snapshot lacks.
    is_current: bool,
    read_budget: u64,
    tree: Tree,
}

impl Tree {
    pub(super) fn of(
        staging: &Staging<'_>,
        snapshots: [&Snapshot; 2],
        progress: &Progress,
    ) -> Result<Self> {
        Self::build(staging, snapshots, true, progress)
    }

    /// The tree that the run found. `staging` is that of `start` alone, whose refs must be unpacked,
    /// and `last` is the tree that the run left.
    pub(super) fn at_start(
        staging: &Staging<'_>,
        start: &Snapshot,
        last: &Self,
        progress: &Progress,
    ) -> Result<Self> {
        let mut tree = Self::build(staging, [start; 2], false, progress)?;
        // What git overlooked at the start was uncommitted work too, if it is in the last tree. That
        // is an edit to a file that is marked as unchanged, or an ignored file.
        let node = |path: &[u8]| start.0.first()?.get(OsStr::from_bytes(path));
        for TreeItem { path, id, .. } in &mut tree.items {
            let is_marked = staging
                .first
                .get(path)
                .is_some_and(|own| own.is_skipped || own.is_assumed_unchanged);
            if is_marked
                && let Some(left) = last.get(path).filter(|left| left.id != *id)
                && let Some(found) = node(path)
            {
                *id = staging.blob(start, path, found).map_or(left.id, |(id, _)| id);
            }
        }
        let was_ignored = |item: &&TreeItem| {
            tree.get(&item.path).is_none()
                && node(&item.path).is_some_and(|own| own.is_ignored && own.folder().is_none())
        };
        let added = Vec::from_iter(last.items.iter().filter(was_ignored).cloned());
        tree.items.extend(added);
        tree.items.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(tree)
    }

    fn build(
        staging: &Staging<'_>,
        [before, after]: [&Snapshot; 2],
        is_current: bool,
        progress: &Progress,
    ) -> Result<Self> {
        let (items, read, nested, inexact) = Default::default();
        let mut builder = Builder {
            staging,
            after,
            progress,
            is_current,
            read_budget: if is_current { MAX_READ_BYTES } else { 0 },
            tree: Self { items, read, nested, inexact },
        };
        if let Some(root) = after.0.first() {
            builder.add_folder(b"", root, before.0.first())?;
        }
        builder.add_unseen();
        let mut tree = builder.tree;
        tree.items.sort_by(|one, other| one.path.cmp(&other.path));
        tree.items.dedup_by(|one, other| one.path == other.path);
        Ok(tree)
    }

    pub(super) fn get(&self, path: &[u8]) -> Option<&TreeItem> {
        self.items.binary_search_by(|item| item.path[..].cmp(path)).ok().map(|at| &self.items[at])
    }

    /// Compares the tree with `committed`, the files of the commit at the start.
    pub(super) fn diff(&self, committed: &[TreeItem], algorithm: Algorithm) -> Diff {
        let mut sides = BTreeMap::<&[u8], [Option<(u32, Id)>; 2]>::new();
        for (side, items) in [committed, &self.items].into_iter().enumerate() {
            for TreeItem { path, mode, id } in items {
                // Very old commits have modes such as 664.
                let plain = if mode & 0o100 == 0 { FILE } else { PROGRAM };
                let mode = if mode >> 12 == FILE >> 12 { plain } else { *mode };
                sides.entry(path).or_default()[side] = Some((mode, *id));
            }
        }
        sides.retain(|_, [old, new]| old != new);
        let (mut raw, mut files) = (String::new(), Vec::new());
        for (path, [old, new]) in &sides {
            let letter = match (old, new) {
                (None, _) => 'A',
                (_, None) => 'D',
                (Some(old), Some(new)) if old.0 >> 12 != new.0 >> 12 => 'T',
                _ => 'M',
            };
            let none = || (0, "00".repeat(algorithm.id_bytes()));
            let [old, new] =
                [old, new].map(|side| side.map_or_else(none, |(mode, id)| (mode, id.to_string())));
            let path = quoted(path);
            raw += &format!(":{:06o} {:06o} {} {} {letter}\t{path}\n", old.0, new.0, old.1, new.1);
            files.extend((files.len() < LISTED).then(|| format!("{letter} {path}")));
        }
        let first = |names: &[String]| names.iter().take(LISTED).cloned().collect();
        Diff {
            tree: tree_id(&self.items, 0, algorithm).to_string(),
            sha256: digest::of(raw),
            changed_files: sides.len() as u64,
            files,
            nested_repositories: first(&self.nested),
            inexact: first(&self.inexact),
        }
    }
}

impl Builder<'_> {
    fn add_folder(&mut self, folder: &[u8], node: &Node, before: Option<&Node>) -> Result<()> {
        let index = &self.staging.last;
        if node.is_partial() && !node.is_ignored {
            self.mark_inexact(folder, "it cannot be listed");
        }
        for child in node.children().iter().filter(|own| own.name != b".git" && !own.is_git()) {
            let path = joined(folder, &child.name);
            let (entry, before) = (index.get(&path), before.and_then(|own| own.get(child.name())));
            let submodule = entry.filter(|own| own.mode == SUBMODULE);
            match child.body {
                Body::Folder(_) if submodule.is_some() => {
                    let id = self.submodule_commit(&path).or(entry.map(|own| own.id));
                    self.tree.items.extend(id.map(|id| TreeItem { path, mode: SUBMODULE, id }));
                }
                Body::Folder(_) if index.has_below(&path) => {
                    self.add_folder(&path, child, before)?
                }
                Body::Folder(_) if child.is_ignored => {}
                Body::Folder(_) if child.has_repository() => {
                    self.tree.nested.push(format!("{}/", String::from_utf8_lossy(&path)));
                }
                Body::Folder(_) => self.add_folder(&path, child, before)?,
                _ if child.is_ignored && entry.is_none() => {}
                _ => self.add_file(path, child, before, entry)?,
            }
        }
        Ok(())
    }

    fn submodule_commit(&self, path: &[u8]) -> Option<Id> {
        let (Staging { scope, store, .. }, root) = (self.staging, self.absolute(path));
        if self.is_current {
            return Repository::at(&scope.place(&root))?.head();
        }
        let Repository { git, common, .. } = repository_in(self.after, &root, store)?;
        head(self.after, store, &git, &common)
    }

    fn add_file(
        &mut self,
        path: Vec<u8>,
        node: &Node,
        before: Option<&Node>,
        entry: Option<&IndexEntry>,
    ) -> Result<()> {
        let staging = self.staging;
        self.progress.add(0, 0)?;
        // A `skip-worktree` or `assume-unchanged` mark counts only if the user set it, not the
        // agent.
        let is_marked_unchanged = |own: &&IndexEntry| own.is_skipped || own.is_assumed_unchanged;
        let first = entry.filter(is_marked_unchanged).and_then(|_| staging.first.get(&path));
        if let Some(own) =
            first.filter(is_marked_unchanged).filter(|own| Some(own.id) == entry.map(|own| own.id))
        {
            self.tree.items.push(TreeItem { path, mode: own.mode, id: own.id });
            return Ok(());
        }
        let stamp = |node: &Node| Some(node.file()?.stamp);
        let untouched = node.file().filter(|_| before.and_then(stamp) == stamp(node));
        let cached_id = untouched.and_then(|file| staging.cached_id(&path, file));
        let blob = match cached_id.filter(|id| Some(*id) == entry.map(|own| own.id)) {
            Some(id) => Some((id, None)),
            None => {
                let read = self.read_if_large(&path, node)?;
                staging.blob(self.after, &path, read.as_ref().unwrap_or(node))
            }
        };
        if let Some(cause) = blob.map_or(Some("it cannot be read"), |(_, cause)| cause) {
            self.mark_inexact(&path, cause);
        }
        if let Some(id) = blob.map(|(id, _)| id).or(entry.map(|own| own.id)) {
            self.tree.items.push(TreeItem { mode: staging.mode(&path, node), path, id });
        }
        Ok(())
    }

    /// Hashes a file that was too large for the snapshot, and gives its node with the hashes filled
    /// in.
    fn read_if_large(&mut self, path: &[u8], node: &Node) -> Result<Option<Node>> {
        let unread = node.file().filter(|file| file.content.is_none());
        let Some(left) = unread.and_then(|file| self.read_budget.checked_sub(file.stamp.size))
        else {
            return Ok(None);
        };
        self.read_budget = left;
        let path = self.absolute(path);
        let scope = self.staging.scope;
        let file = Reader::new(scope, self.progress).read(&scope.place(&path), None)?;
        let same = file.clone().filter(|file| Some(file.stamp) == unread.map(|own| own.stamp));
        self.tree.read.extend(same.map(|file| (path, file)));
        Ok(file.map(|file| Node { body: Body::File(file), ..node.clone() }))
    }

    /// Adds the tracked files that the snapshot lacks although they are not deleted: those outside
    /// a sparse checkout, those that the policy hides, and those in a folder that cannot be listed.
    fn add_unseen(&mut self) {
        let staging @ Staging { scope, first, last, .. } = self.staging;
        let Some(root) = self.after.0.first() else { return };
        let hidden =
            HashSet::<_>::from_iter(scope.hidden.iter().map(|own| scope.relative(own.as_ref())));
        let path_of = |entry: &'_ IndexEntry| PathBuf::from(OsStr::from_bytes(&entry.path));
        let is_hidden = |entry: &IndexEntry| {
            !hidden.is_empty() && path_of(entry).ancestors().any(|own| hidden.contains(own))
        };
        let is_unseen = |entry: &&IndexEntry| {
            let path = path_of(entry);
            let nearest =
                path.ancestors().enumerate().find_map(|(up, own)| Some((up, root.get(own)?)));
            nearest.is_some_and(|(up, node)| {
                up > 0
                    && node.folder().is_some()
                    && (node.is_partial() || staging.is_left_out(entry))
            })
        };
        // A hidden file looks empty or deleted to the agent's git, so its entry comes from the
        // user's index.
        let of_user = first.0.iter().filter(|entry| is_hidden(entry));
        let unseen =
            last.0.iter().filter(|entry| !is_hidden(entry)).filter(is_unseen).chain(of_user);
        let items =
            unseen.map(|own| TreeItem { path: own.path.clone(), mode: own.mode, id: own.id });
        self.tree.items.extend(items);
        for entry in last.0.iter().filter(|own| own.is_skipped && !is_hidden(own)) {
            if !staging.is_left_out(entry) && root.get(path_of(entry)).is_none() {
                self.mark_inexact(
                    &entry.path,
                    "it is gone, and the agent has had git overlook that",
                );
            }
        }
    }

    fn mark_inexact(&mut self, path: &[u8], cause: &str) {
        self.tree.inexact.push(format!("{}: {cause}", quoted(path)));
    }

    fn absolute(&self, path: &[u8]) -> PathBuf {
        self.staging.scope.root().join(OsStr::from_bytes(path))
    }
}

/// The id of the git tree of `items`, whose paths share their first `start` bytes. Sorting by full
/// path is also git's order for tree entries.
fn tree_id(mut items: &[TreeItem], start: usize, algorithm: Algorithm) -> Id {
    let mut content = Vec::new();
    while let Some(TreeItem { path, mode, id }) = items.first() {
        let (mode, name, id, count) = match path[start..].iter().position(|byte| *byte == b'/') {
            None => (*mode, &path[start..], *id, 1),
            Some(length) => {
                let folder = &path[..=start + length];
                let count = items.partition_point(|item| item.path.starts_with(folder));
                let id = tree_id(&items[..count], folder.len(), algorithm);
                (TREE, &path[start..start + length], id, count)
            }
        };
        content.extend([format!("{mode:o} ").as_bytes(), name, b"\0", id.as_bytes()].concat());
        items = &items[count..];
    }
    id_of(algorithm, Kind::Tree, &content)
}
