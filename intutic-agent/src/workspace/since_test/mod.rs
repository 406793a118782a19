//! Finds the files of the final tree that changed after a test run started.
//!
//! The listing that was taken just after the start is compared with the final snapshot. Change
//! times (ctimes) show what happened between the start and that listing. Where a folder changed in
//! between, the listing from before the start decides, and any doubt counts as a change.

#[cfg(test)]
mod tests;

use std::path::Path;

use intutic_actions::is_rebuilt;
use intutic_evidence::event::{ChangedFiles, SinceTest};

use super::changes::Comparison;
use super::scope::Scope;
use super::snapshot::{Body, Node, Snapshot, Stamp};
use super::store::Store;
use super::test_listings::{AroundStart, TestedTree, TreeListing};
use crate::config::POLICY_FILE;
use crate::git::Index;

/// The most changed files that are named for one test run.
const NAMED: usize = 10;

/// The tree that the run left.
pub(super) struct FinalTree<'a> {
    root: &'a Node,
    /// Git's index at the start of the run and at its end. Outside a repository there is none.
    indexes: Vec<Index>,
    /// The policy has changed only by the answers that a person saved, so it is not compared.
    has_saves: bool,
}

/// What one path was before the test's start, just after it, and at the end of the run.
#[derive(Clone, Copy)]
struct Versions<'a> {
    earlier: Option<&'a Node>,
    later: Option<&'a Node>,
    last: Option<&'a Node>,
}

/// The ways in which the later listing of a folder may differ from the folder at the test's start.
#[derive(Clone, Copy, Default)]
struct Doubts {
    /// Entries may have been added, removed or replaced.
    has_other_entries: bool,
    /// The folder, or one above it, may have been renamed.
    has_moved: bool,
    /// The listing skipped the folder, since git tracked nothing in it at the time.
    is_skipped: bool,
}

struct Walk<'a> {
    tree: &'a FinalTree<'a>,
    later: &'a TreeListing,
    /// The test's start and end, in nanoseconds since the epoch.
    started: i64,
    ended: i64,
    /// The path that is being compared, relative to the root.
    path: Vec<u8>,
    count: u64,
    named: Vec<String>,
}

pub(super) fn changes(
    tests: &[TestedTree],
    tree: &Result<FinalTree<'_>, String>,
) -> Vec<SinceTest> {
    let compare = |TestedTree { run, listings }: &TestedTree| {
        let (tree, AroundStart { earlier, later }) = (tree.as_ref()?, listings.as_ref()?);
        if tree.is_other_checkout(&run.folder) {
            return Err(
                "it ran in a nested clone or worktree, which is not part of the tree".into()
            );
        }
        let [started, ended] = [run.started, run.ended].map(|time| time.as_nanosecond() as i64);
        let (path, count, named) = Default::default();
        let mut walk = Walk { tree, later, started, ended, path, count, named };
        let [earlier, later, last] = [&earlier.root, &later.root, tree.root].map(Some);
        walk.folder(Versions { earlier, later, last }, Doubts::default())?;
        Ok(ChangedFiles { changed_files: Some(walk.count), files: walk.named, error: None })
    };
    let since = |test: &TestedTree| SinceTest {
        exec: test.run.exec,
        changed: compare(test).unwrap_or_else(ChangedFiles::unknown),
    };
    tests.iter().map(since).collect()
}

impl<'a> FinalTree<'a> {
    pub(super) fn of(
        scope: &Scope,
        store: &Store,
        snapshots @ [_, after]: [&'a Snapshot; 2],
    ) -> Result<Self, String> {
        if scope.holds_a_home {
            return Err("the workspace holds a home folder, so it is only partly recorded".into());
        }
        let comparison = Comparison::new(store, scope.algorithm());
        let indexes = scope.repository().into_iter().flat_map(|repository| {
            snapshots.map(|snapshot| comparison.index(snapshot, &repository.git))
        });
        Ok(Self {
            root: after.0.first().ok_or("the snapshot is empty")?,
            indexes: Option::from_iter(indexes)
                .ok_or("git's index cannot be read, so it is not known what is tracked")?,
            has_saves: false,
        })
    }

    pub(super) fn with_saves(self, has_saves: bool) -> Self {
        Self { has_saves, ..self }
    }

    /// Whether `folder` lies in a repository below the root that is not a submodule.
    fn is_other_checkout(&self, folder: &str) -> bool {
        let is_other = |path: &Path| {
            let is_below = !matches!(path.to_str(), Some("" | "."));
            is_below
                && self.root.get(path).is_some_and(Node::has_repository)
                && !self.tracks(path.as_os_str().as_encoded_bytes())
        };
        !self.indexes.is_empty() && Path::new(folder).ancestors().any(is_other)
    }

    /// Whether git tracks `path`, or anything below it.
    fn tracks(&self, path: &[u8]) -> bool {
        self.indexes.iter().any(|index| index.get(path).is_some() || index.has_below(path))
    }
}

/// Whether `node` is left out of the comparison unless git tracks it or something in it.
pub(super) fn is_disposable(node: &Node) -> bool {
    node.is_ignored || node.folder().is_some() && is_rebuilt(&node.name().to_string_lossy())
}

impl<'a> Versions<'a> {
    fn map(self, change: impl Fn(&'a Node) -> Option<&'a Node>) -> Self {
        let [earlier, later, last] =
            [self.earlier, self.later, self.last].map(|node| node.and_then(&change));
        Self { earlier, later, last }
    }

    fn newest(self) -> Option<&'a Node> {
        self.last.or(self.later).or(self.earlier)
    }
}

impl Walk<'_> {
    fn folder(&mut self, mut folder: Versions<'_>, outer: Doubts) -> Result<(), String> {
        let unlisted = folder.later.filter(|own| own.is_partial());
        let is_skipped = outer.is_skipped || unlisted.is_some_and(is_disposable);
        if folder.last.is_some_and(|own| own.is_partial() || unlisted.is_some() && !is_skipped) {
            return Err(format!("the folder {} cannot be listed in full", self.folder_name()));
        }
        let change = self.later.recent_folders.get(&self.path).filter(|own| !self.predates(own));
        // A rename changes the ctimes of both the folder and its parent.
        let is_same_folder = || folder.earlier.zip(folder.later).is_some_and(share_a_file);
        let has_moved =
            outer.has_moved || outer.has_other_entries && change.is_some() && !is_same_folder();
        let has_other_entries = change.is_some()
            || has_moved
            || unlisted.is_some()
            || outer.has_other_entries && folder.later.is_none();
        let doubts = Doubts { has_other_entries, has_moved, is_skipped };
        folder.earlier = folder.earlier.filter(|_| has_other_entries);

        let (count, length) = (self.count, self.path.len());
        // Entries that both scans share with the first snapshot have not changed during the run.
        let is_untouched = !has_other_entries
            && folder
                .later
                .zip(folder.last)
                .is_some_and(|(a, b)| std::ptr::eq(a.children(), b.children()));
        let sides = [folder.last, folder.later, folder.earlier];
        for (side, node) in sides.iter().enumerate() {
            let children = node.map_or(&[][..], Node::children).iter();
            for child in children.filter(|own| !is_untouched || own.folder().is_some()) {
                let entry = folder.map(|own| own.folder()?.child(&child.name));
                // Each name is compared once, on the newest side that has it.
                if [entry.last, entry.later][..side].iter().all(Option::is_none) {
                    self.path.extend((length > 0).then_some(b'/'));
                    self.path.extend(&child.name);
                    self.entry(entry, doubts)?;
                    self.path.truncate(length);
                }
            }
        }
        // A test can end before its listing is taken. A file that was then deleted at once may be
        // in neither listing, and only its folder's ctime shows it.
        if let Some(change) = change.filter(|own| !own.is_settled_at(self.ended))
            && self.count == count
            && !is_skipped
            && !self.gained_disposable_entry(folder, change)
        {
            self.note(self.folder_name());
        }
        Ok(())
    }

    fn entry(&mut self, entry: Versions<'_>, doubts: Doubts) -> Result<(), String> {
        let files = entry.map(|own| own.folder().is_none().then_some(own));
        if self.has_changed(files, doubts) && files.newest().is_some_and(|own| self.counts(own)) {
            self.note(String::from_utf8_lossy(&self.path).into_owned());
        }
        let folders = entry.map(|own| own.folder().map(|_| own));
        match folders.newest().is_some_and(|own| self.counts(own)) {
            true => self.folder(folders, doubts),
            false => Ok(()),
        }
    }

    fn counts(&self, node: &Node) -> bool {
        node.name != b".git"
            && !node.is_git()
            && !(self.tree.has_saves && self.path == POLICY_FILE.as_bytes())
            && (!is_disposable(node) || self.tree.tracks(&self.path))
    }

    /// Whether a file or a link may differ from what it was at the test's start.
    fn has_changed(&self, Versions { earlier, later, last }: Versions<'_>, doubts: Doubts) -> bool {
        let is_old = |node| stamp(node).is_some_and(|own| self.predates(&own));
        match (later, last) {
            (None, None) => earlier.is_some(),
            (None, Some(last)) => !(doubts.is_skipped && is_old(last)),
            // A file that came after the start and is gone again was a temporary one.
            (Some(later), None) => {
                earlier.is_some() || stamp(later).is_none_or(|own| own.changed <= self.started)
            }
            (Some(later), Some(last)) => {
                let is_as_earlier = || earlier.is_some_and(|own| has_same_content(own, later));
                let was_there_at_start = match later.file() {
                    Some(_) => is_old(later) && (!doubts.has_moved || is_as_earlier()),
                    None => !doubts.has_other_entries || is_as_earlier(),
                };
                !(was_there_at_start && has_same_content(later, last))
            }
        }
    }

    /// Whether the last change came before the test's start. A ctime is a little earlier than the
    /// change itself, so after a very short test it could also be that of a later change.
    fn predates(&self, stamp: &Stamp) -> bool {
        stamp.changed <= self.started && stamp.is_settled_at(self.ended)
    }

    /// Whether a new entry that does not count, such as a cache, explains the folder's `change`.
    fn gained_disposable_entry(&self, folder: Versions<'_>, change: &Stamp) -> bool {
        let inode = |node| stamp(node).map(|own| own.inode);
        let children = folder.later.map_or(&[][..], Node::children);
        children.iter().filter(|child| is_disposable(child)).any(|child| {
            let earlier = folder.earlier.and_then(|own| own.get(child.name()));
            let made = stamp(child).or_else(|| child.folder()?.partial);
            earlier.is_none_or(|own| inode(own) != inode(child))
                && made.is_some_and(|own| !own.is_settled_at(change.changed))
        })
    }

    fn folder_name(&self) -> String {
        let path = if self.path.is_empty() { b"." } else { &self.path[..] };
        format!("{}/", String::from_utf8_lossy(path))
    }

    fn note(&mut self, name: String) {
        self.count += 1;
        if self.named.len() < NAMED {
            self.named.push(name);
        }
    }
}

fn stamp(node: &Node) -> Option<Stamp> {
    Some(node.file()?.stamp)
}

/// Whether some path below the two folders leads to the same inode in both.
fn share_a_file((one, other): (&Node, &Node)) -> bool {
    let mut pairs = one.children().iter().filter_map(|own| Some((own, other.get(own.name())?)));
    stamp(one).zip(stamp(other)).is_some_and(|(one, other)| one.inode == other.inode)
        || pairs.any(share_a_file)
}

/// Of the mode, only the owner's execute bit counts, as in git.
fn has_same_content(one: &Node, other: &Node) -> bool {
    match (&one.body, &other.body) {
        (Body::Link(a), Body::Link(b)) => a == b,
        (Body::File(a), Body::File(b)) => match a.content.as_ref().zip(b.content.as_ref()) {
            Some((a, b)) => a.digest == b.digest && (one.mode ^ other.mode) & 0o100 == 0,
            None => a.stamp == b.stamp,
        },
        _ => false,
    }
}
