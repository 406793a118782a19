//! Sorts what an isolated run changed into a patch, branches, and what stays in the copy.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use intutic_wire::git::Id;
use nix::sys::stat::fstat;

use super::changes::{Change, Role};
use super::commits::Importer;
use super::history::{head, logged};
use super::listing::Item;
use super::patch::{self, Side, Style};
use super::snapshot::{Node, Snapshot, Stamp};
use super::staging::{Conversion, FILE, PROGRAM, Staging};
use super::tree::Tree;
use crate::git::Repository;
use crate::support::progress::Progress;
use crate::support::{disk, files};

pub(super) struct Outcome<'a> {
    pub(super) staging: &'a Staging<'a>,
    pub(super) tree: &'a Tree,
    /// The snapshots before and after the run, with their refs unpacked.
    pub(super) snapshots: [&'a Snapshot; 2],
    pub(super) changes: &'a [Change<'a>],
    pub(super) progress: &'a Progress,
}

/// The changes that are in neither the patch nor a branch.
#[derive(Default)]
pub(super) struct Remainder {
    pub(super) names: Vec<String>,
    /// The files and folders of the copy that hold these changes.
    pub(super) paths: Vec<PathBuf>,
    /// The branches, tags and stashes that the agent deleted. Nothing has to be kept for them.
    pub(super) deleted: Vec<String>,
    /// Some change, such as a stash, is useless without the rest of the copy.
    pub(super) needs_whole_copy: bool,
}

impl Outcome<'_> {
    /// Writes the patch, and gives the number of files in it.
    pub(super) fn write_patch(
        &self,
        out: &mut impl Write,
        remainder: &mut Remainder,
    ) -> io::Result<u64> {
        let Staging { scope, store, .. } = self.staging;
        let (mut count, mut patched) = (0, Vec::new());
        for change in self.changes.iter().filter(|own| own.role == Role::Work) {
            let path = scope.relative(&change.path).as_os_str().as_bytes();
            if self.is_sparse_checkout(change, path) {
                continue;
            }
            let style = self.style(change, path);
            if style.is_none() && !is_implied(change) || has_odd_mode(change) {
                remainder.add(change, scope.name(&change.path, change.is_folder()));
            }
            patched.extend(style.map(|style| (change, path, style)));
        }
        let paths = HashSet::from_iter(patched.iter().map(|(change, ..)| &*change.path));
        for (change, path, style) in patched {
            if self.is_blocked(change, &paths) {
                remainder.add(change, scope.name(&change.path, false));
                continue;
            }
            self.progress.add(1, 0)?;
            let mut old = match self.original(change) {
                Some((file, mode)) => {
                    Some(Side { mode, bytes: files::read_opened(file, u64::MAX)? })
                }
                None => Side::of(change.before, store)?,
            };
            let new = Side::of(change.after, store)?;
            // `git apply` compares the patch with the LFS pointer of the user's file, not with its
            // content.
            let pointer = change
                .before
                .filter(|_| style == Style::Whole)
                .and_then(|own| self.staging.lfs_pointer(own));
            old.iter_mut().zip(pointer).for_each(|(side, pointer)| side.bytes = pointer.into());
            let mut text = Vec::new();
            patch::write(
                &mut text,
                path,
                [old.as_ref(), new.as_ref()],
                (style, scope.algorithm()),
            )?;
            out.write_all(&text)?;
            count += u64::from(!text.is_empty());
        }
        Ok(count)
    }

    /// Copies the agent's commits to the real repository, and gives the names of the new branches.
    pub(super) fn import_commits(
        &self,
        session: &str,
        remainder: &mut Remainder,
    ) -> Result<Vec<String>> {
        let (Staging { scope, store, history, .. }, [before, after]) =
            (self.staging, self.snapshots);
        let Some(Repository { git, common, .. }) = scope.repository() else {
            return Ok(Vec::new());
        };
        let mut importer = Importer::new(&common, history, self.progress)?;
        let is_ours = |change: &&Change<'_>| {
            change.git.as_ref().is_some_and(|own| [&git, &common].contains(&own))
        };
        let is_branch = |change: &&Change<'_>| {
            change.role == Role::Ref && change.in_git().starts_with("refs/heads")
        };
        let target = |node| Id::from_hex(store.text(node)?.as_bytes());

        let (first, last) = (head(before, store, &git, &common), head(after, store, &git, &common));
        let branches =
            self.changes.iter().filter(is_ours).filter(is_branch).filter(|own| own.after.is_some());
        let is_moved = |id: &Id| {
            !importer.has(*id)
                || first != last && branches.clone().any(|own| target(own.after) == last)
        };
        let mut wanted =
            Vec::from_iter(last.filter(is_moved).map(|id| (format!("intutic/{session}"), id)));
        let main = wanted.first().map(|(_, id)| *id);
        for change in branches {
            let name = change
                .in_git()
                .strip_prefix("refs/heads")
                .ok()
                .and_then(Path::to_str)
                .filter(|own| is_plain_name(own));
            match name.zip(target(change.after)) {
                Some((_, id)) if Some(id) == main => {}
                Some((name, id)) => wanted.push((format!("intutic/{session}-{name}"), id)),
                None => remainder.add_state(scope.name(&change.path, false)),
            }
        }
        for change in self
            .changes
            .iter()
            .filter(is_ours)
            .filter(|own| own.before.is_none() && !own.is_folder())
        {
            if change.in_git().starts_with("lfs/objects") && !wanted.is_empty() {
                importer.add_lfs_object(change.in_git(), &scope.place(&change.path))?;
            }
        }
        wanted.iter().try_for_each(|(name, id)| importer.add_branch(name, *id))?;

        let [old, new] = [before, after].map(|own| logged(own.get(&git.join("logs/HEAD")), store));
        if new.iter().any(|id| !importer.has(*id) && !old.contains(id)) {
            remainder.add_state("commits that no branch has".to_owned());
        }
        if self.staging.is_last_damaged {
            remainder.add_state("the index, which is damaged".to_owned());
        } else if self.has_staged_more(&importer) {
            remainder.add_state("what is only staged".to_owned());
        }
        let items = Item::all(self.changes, scope).into_iter();
        for (change, item) in items.filter(|(own, _)| own.git.is_some()) {
            if change.after.is_none() {
                remainder
                    .deleted
                    .extend(["ref", "stash"].contains(&item.kind).then_some(item.name));
                continue;
            }
            let is_carried = is_branch(&change)
                || ["HEAD", "index", "refs/remotes"]
                    .iter()
                    .any(|own| change.in_git().starts_with(own));
            match change.in_git() == Path::new("config") {
                _ if is_ours(&change) && is_carried => {}
                true => remainder.add(change, item.name),
                false => remainder.add_state(item.name),
            }
        }
        Ok(wanted.into_iter().map(|(name, _)| name).collect())
    }

    /// The style in which the patch holds a change, or `None` if it cannot hold it. Ignored files
    /// stay out, since a patch may be shared.
    fn style(&self, change: &Change<'_>, path: &[u8]) -> Option<Style> {
        let Staging { first, last, .. } = self.staging;
        let is_seen = match change.after.filter(|node| node.folder().is_none()) {
            Some(node) => !node.is_ignored || last.get(path).or(first.get(path)).is_some(),
            None => change.before.is_some_and(|node| !node.is_ignored) || first.get(path).is_some(),
        };
        let is_refused =
            path.split(|byte| *byte == b'/').any(|name| name.eq_ignore_ascii_case(b".git"));
        let is_readable = change.is_kept()
            || change.after.is_some_and(Node::is_kept) && self.original(change).is_some();
        if !is_seen || is_refused || change.is_folder() || change.is_nested || !is_readable {
            return None;
        }
        // `git apply` converts the user's file by the attributes from before the run.
        match self.staging.conversion_at(self.snapshots[0], path) {
            Conversion::Plain => Some(Style::ForApplying),
            Conversion::Lfs => Some(Style::Whole),
            Conversion::Ident | Conversion::Unknown(_) => None,
        }
    }

    /// Whether the patch would put a file where something stands that it does not remove. `git
    /// apply` would then stop halfway.
    fn is_blocked(&self, change: &Change<'_>, patched: &HashSet<&Path>) -> bool {
        let is_file =
            |path: &&Path| self.snapshots[0].get(path).is_some_and(|own| own.folder().is_none());
        let mut is_blocked =
            change.path.ancestors().skip(1).filter(is_file).any(|own| !patched.contains(own));
        if let Some(folder) = change.before.filter(|node| node.folder().is_some()) {
            folder.each(&mut change.path.clone(), &mut |path, node| {
                is_blocked |= node.children().is_empty() && !patched.contains(path);
            });
        }
        is_blocked
    }

    /// Opens the user's own file if the snapshot has only its stamp and the file is unchanged, and
    /// gives its mode too. This serves for an ignored file that the agent changed and added.
    fn original(&self, change: &Change<'_>) -> Option<(File, u32)> {
        let node = change.before.filter(|node| !node.is_kept())?;
        let (known, file) = (node.file()?.stamp, disk::open_file(&change.path).ok()?);
        let found = Stamp::of(&fstat(&file).ok()?);
        let is_same = (found.size, found.modified) == (known.size, known.modified);
        let mode = if node.mode & 0o100 == 0 { FILE } else { PROGRAM };
        (is_same && known.size <= self.staging.scope.limits.max_file_size).then_some((file, mode))
    }

    /// Whether a file appeared or vanished only because the sparse checkout was widened or
    /// narrowed.
    fn is_sparse_checkout(&self, change: &Change<'_>, path: &[u8]) -> bool {
        let Staging { first, last, .. } = self.staging;
        let Some(entry) = first.get(path) else { return false };
        let is_unchanged =
            self.tree.get(path).is_some_and(|item| (item.id, item.mode) == (entry.id, entry.mode));
        let is_read = |node| {
            self.staging.blob(self.snapshots[1], path, node).is_some_and(|(id, _)| id == entry.id)
        };
        is_unchanged
            && match (change.before, change.after) {
                (None, Some(node)) => entry.is_skipped && is_read(node),
                (Some(_), None) => {
                    !entry.is_skipped && last.get(path).is_some_and(|own| own.is_skipped)
                }
                _ => false,
            }
    }

    /// Whether the index has a version of a file that is in neither the working tree nor a commit.
    fn has_staged_more(&self, importer: &Importer<'_>) -> bool {
        self.staging.last.0.iter().any(|entry| {
            let is_known = |id: Option<Id>| id == Some(entry.id);
            !entry.is_only_intended
                && !is_known(self.tree.get(&entry.path).map(|own| own.id))
                && !is_known(self.staging.first.get(&entry.path).map(|own| own.id))
                && !importer.has(entry.id)
        })
    }
}

impl Remainder {
    fn add(&mut self, change: &Change<'_>, name: String) {
        self.names.push(if change.after.is_none() {
            format!("the deletion of {name}")
        } else {
            name
        });
        self.paths.push(change.path.clone());
        self.needs_whole_copy |= change.is_nested;
    }

    pub(super) fn add_state(&mut self, name: String) {
        self.names.push(name);
        self.needs_whole_copy = true;
    }
}

/// Whether the change is a folder that was added or deleted together with its files.
fn is_implied(change: &Change<'_>) -> bool {
    let is_full = |node: &Node| !node.children().is_empty();
    change.is_folder()
        && change.is_kept()
        && change.sides().count() == 1
        && change.sides().all(is_full)
}

/// Whether a file's mode changed in a way that git does not record. Git records only the executable
/// bit.
fn has_odd_mode(change: &Change<'_>) -> bool {
    let files = change.before.zip(change.after).filter(|(a, b)| a.file().and(b.file()).is_some());
    files.is_some_and(|(old, new)| {
        (old.mode ^ new.mode) & 0o600 != 0
            || old.digest() == new.digest() && (old.mode ^ new.mode) & 0o100 == 0
    })
}

/// Whether `name` is valid in a branch name, and needs no quoting in a shell.
fn is_plain_name(name: &str) -> bool {
    let is_step =
        |step: &str| !step.starts_with('.') && !step.ends_with('.') && !step.ends_with(".lock");
    !name.contains("..")
        && name.split('/').all(is_step)
        && name.chars().all(|own| own.is_alphanumeric() || "-_./+=".contains(own))
}
