//! Keeps an undo from deleting a file that no snapshot stored and that the session only moved.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::fcntl::OFlag;

use super::changes::{Change, Role};
use super::losses::is_build_output;
use super::selection::Selected;
use super::snapshot::{Node, Stamp};
use crate::support::disk;

/// A new file or folder of this size may be a copy or an archive of something that is gone. Each
/// file counts as at least one block.
const LARGE_BYTES: u64 = 1 << 20;
const BLOCK_BYTES: u64 = 4 << 10;
/// A file's times lag the clock by up to the kernel's tick.
const TICK: Duration = Duration::from_millis(10);

/// The files and folders that the first snapshot could not store, and that the session then
/// changed.
pub(super) struct Unkept {
    /// Their old paths and stamps, by inode.
    nodes: HashMap<u64, (PathBuf, Stamp)>,
    /// The paths among them that are gone or may have lost entries, apart from build output.
    pub(super) missed: HashSet<PathBuf>,
    /// The inodes of all recorded files. It is set only if a partly recorded folder has changed.
    recorded: Option<HashSet<u64>>,
    started: SystemTime,
}

impl Unkept {
    pub(super) fn of(selected: &Selected) -> Self {
        let Selected { before, after, record, .. } = selected;
        let (mut nodes, mut missed, mut has_folder) = (HashMap::new(), HashSet::new(), false);
        for change in selected.comparison().changes(before, after) {
            let Some(node) = change.before.filter(|own| !own.is_kept()) else { continue };
            let stamp = node.file().map(|file| file.stamp).or_else(|| node.folder()?.partial);
            nodes.extend(stamp.map(|own| (own.inode, (change.path.clone(), own))));
            has_folder |= node.is_partial();
            let is_gone = node.is_partial() || change.after.is_none_or(Node::is_kept);
            if is_gone && change.role == Role::Work && !is_build_output(&change, &record.scope) {
                missed.insert(change.path);
            }
        }
        let recorded = has_folder.then(|| {
            let mut inodes = HashSet::new();
            before.each(|_, node| inodes.extend(node.file().map(|file| file.stamp.inode)));
            inodes
        });
        let started = SystemTime::UNIX_EPOCH + record.started.as_duration().unsigned_abs() - TICK;
        Self { nodes, missed, recorded, started }
    }

    /// Whether the file at `path` was moved there from a place where the snapshot did not store it.
    pub(super) fn is_moved_to(&mut self, path: &Path) -> bool {
        if self.nodes.is_empty() {
            return false;
        }
        let opened = disk::open(path, OFlag::O_PATH | OFlag::O_NOFOLLOW);
        let Ok(about) = opened.and_then(|own| own.metadata()) else { return false };
        let born = about.created().ok();
        // A new file can reuse the inode of a deleted one, but it then has a later creation time.
        let is_same = |stamp: &Stamp| {
            let changed = Duration::from_nanos(stamp.changed.max(0).cast_unsigned());
            born.is_none_or(|own| own <= SystemTime::UNIX_EPOCH + changed)
        };
        match self.nodes.get(&about.ino()).filter(|(_, stamp)| is_same(stamp)) {
            Some((origin, _)) if origin == path => false,
            Some((origin, _)) => {
                self.missed.remove(origin);
                true
            }
            None => {
                about.is_file()
                    && born.is_some_and(|own| own < self.started)
                    && self.recorded.as_ref().is_some_and(|own| !own.contains(&about.ino()))
            }
        }
    }
}

/// Whether `step` removes a large file, or a folder whose contents are large in total.
pub(super) fn removes_something_large(step: &Change<'_>) -> bool {
    fn size(node: &Node) -> u64 {
        let own = node.file().map_or(0, |file| file.stamp.size).max(BLOCK_BYTES);
        node.children().iter().map(size).fold(own, u64::saturating_add)
    }
    step.role == Role::Work
        && step.before.is_none()
        && step.after.is_some_and(|node| size(node) >= LARGE_BYTES)
}
