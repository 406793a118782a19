//! Lists the files that a run changed, with their diffs, for the log.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use intutic_actions::{is_rebuilt, is_secret_path};
use intutic_dlp::Scanner;
use intutic_evidence::event::{ChangeKind, FileChange, RunChanges};

use super::changes::{Change, Role};
use super::losses::is_in_build_folder;
use super::patch::write_hunks;
use super::scope::Scope;
use super::snapshot::{Body, Node, Snapshot};
use super::staging::{FILE, LINK, Staging};
use super::store::Store;
use crate::git::Index;

const MAX_ENTRIES: usize = 5_000;
const MAX_PATH_BYTES: usize = 1024;
/// A generated folder with more changed files than this gets one entry for all of them.
const MAX_FILES_OF_GENERATED_FOLDER: usize = 100;
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_DIFF_BYTES: usize = 64 << 10;
/// The limits for a whole run: on its diffs, and on the files that are read to make them.
const MAX_TOTAL_DIFF_BYTES: usize = 2 << 20;
const MAX_TOTAL_READ_BYTES: u64 = 16 << 20;
/// After this long, the remaining diffs are still correct but may not be the shortest.
const SEARCH_TIME: Duration = Duration::from_secs(3);
const NO_ROOM: &str = "the run's diffs are over their limit";

/// How much of the changed files the log may hold.
#[derive(Clone, Copy)]
pub(crate) struct Detail<'a> {
    pub(crate) scanner: &'a Scanner,
    pub(crate) diffs_off: bool,
}

pub(super) struct Lister<'a> {
    scope: &'a Scope,
    store: &'a Store,
    staging: Option<&'a Staging<'a>>,
    scanner: &'a Scanner,
    diffs_off: bool,
    diff_bytes_left: usize,
    read_bytes_left: u64,
    deadline: Instant,
}

impl<'a> Lister<'a> {
    pub(super) fn new(
        (scope, store): (&'a Scope, &'a Store),
        staging: Option<&'a Staging<'a>>,
        Detail { scanner, diffs_off }: Detail<'a>,
    ) -> Self {
        Self {
            scope,
            store,
            staging,
            scanner,
            diffs_off,
            diff_bytes_left: MAX_TOTAL_DIFF_BYTES,
            read_bytes_left: MAX_TOTAL_READ_BYTES,
            deadline: Instant::now() + SEARCH_TIME,
        }
    }

    /// Files in generated folders come last, so that the limits never favour them over source files.
    pub(super) fn list(mut self, changes: &[Change<'_>], snapshots: [&Snapshot; 2]) -> RunChanges {
        let mut groups = BTreeMap::<Option<&Path>, Vec<&Change<'_>>>::new();
        for change in changes.iter().filter(|own| own.role == Role::Work && !own.is_folder()) {
            let path = self.scope.relative(&change.path);
            let was_tracked = self.is_in(path, |staging| &staging.first);
            if !(self.is_ignored(change) && is_in_build_folder(path)) {
                let folder = (!was_tracked).then(|| generated_folder(path, snapshots)).flatten();
                groups.entry(folder).or_default().push(change);
            }
        }
        let changed_files = groups.values().map(|own| own.len() as u64).sum();
        let mut files = Vec::new();
        for (folder, changes) in groups {
            let room = MAX_ENTRIES - files.len();
            match folder.filter(|_| changes.len() > MAX_FILES_OF_GENERATED_FOLDER) {
                Some(folder) => files.extend((room > 0).then(|| self.folder(folder, &changes))),
                None => files.extend(changes.iter().take(room).map(|change| self.file(change))),
            }
        }
        RunChanges { changed_files, files }
    }

    fn folder(&self, path: &Path, changes: &[&Change<'_>]) -> FileChange {
        let first = kind(changes[0]);
        let is_uniform = changes.iter().all(|change| kind(change) == first);
        FileChange {
            path: self.name(path) + "/",
            change: if is_uniform { first } else { ChangeKind::Changed },
            files: Some(changes.len() as u64),
            old_mode: None,
            new_mode: None,
            diff: None,
            omitted: Some("a generated folder".to_owned()),
        }
    }

    fn file(&mut self, change: &Change<'_>) -> FileChange {
        let [old, new] = sides(change).map(|side| side.map(mode));
        let is_notable = match (old, new) {
            (Some(old), Some(new)) => old != new,
            (None, Some(new)) => new == LINK || new & 0o100 != 0,
            (_, None) => false,
        };
        let [old_mode, new_mode] =
            [old, new].map(|mode| mode.filter(|_| is_notable).map(|mode| format!("{mode:o}")));
        let (diff, omitted) = match self.hunks(change) {
            Ok(hunks) => self.cut(hunks),
            Err(cause) => (None, Some(cause)),
        };
        FileChange {
            path: self.name(self.scope.relative(&change.path)),
            change: kind(change),
            files: None,
            old_mode,
            new_mode,
            diff: diff.filter(|own| !own.is_empty()),
            omitted: omitted.map(str::to_owned),
        }
    }

    /// The scrubbed hunks, or the reason why the log may not have them.
    fn hunks(&mut self, change: &Change<'_>) -> Result<String, &'static str> {
        let sides = sides(change);
        let files = || sides.iter().flatten().filter_map(|node| node.file());
        let size = files().map(|file| file.stamp.size).sum::<u64>();
        let path = self.scope.relative(&change.path);
        let name = path.to_string_lossy();
        // Terraform's state holds every password that it manages, under any name.
        let is_secret = is_secret_path(&name) || name.contains(".tfstate");
        match () {
            () if self.diffs_off => return Err("the policy keeps diffs out"),
            () if is_secret => return Err("a file for secrets"),
            () if self.scope.holds_a_home => return Err("the workspace holds a home folder"),
            () if self.is_ignored(change) => return Err("ignored by git"),
            () if files().any(|file| file.content.as_ref().is_some_and(|own| own.has_nul)) => {
                return Err("a binary file");
            }
            () if files().any(|file| file.stamp.size > MAX_FILE_BYTES) => {
                return Err("the file is over 1 MiB");
            }
            () if self.diff_bytes_left == 0 => return Err(NO_ROOM),
            () => self.read_bytes_left = self.read_bytes_left.checked_sub(size).ok_or(NO_ROOM)?,
        }
        let read = |side: Option<&Node>| {
            let bytes = side.map_or(Ok(Vec::new()), |node| self.store.read(node));
            bytes.map_err(|_| "the snapshot does not have its content")
        };
        let (old, new) = (read(sides[0])?, read(sides[1])?);
        // Whole files are scrubbed, since a hunk may hold too little of a secret to recognise it.
        let [old_text, new_text] =
            [&old, &new].map(|own| self.scanner.scrub_file(&String::from_utf8_lossy(own)));
        if old_text == new_text && old != new {
            return Err("only redacted or unreadable text changed");
        }
        let mut hunks = Vec::new();
        write_hunks(&mut hunks, old_text.as_bytes(), new_text.as_bytes(), self.deadline)
            .map_err(|_| "the diff could not be written")?;
        Ok(String::from_utf8_lossy(&hunks).into_owned())
    }

    /// Keeps as many whole lines of `hunks` as the limits allow.
    fn cut(&mut self, mut hunks: String) -> (Option<String>, Option<&'static str>) {
        let room = self.diff_bytes_left.min(MAX_DIFF_BYTES);
        self.diff_bytes_left -= hunks.len().min(room);
        if hunks.len() <= room {
            return (Some(hunks), None);
        }
        let last_break = hunks.as_bytes()[..room].iter().rposition(|byte| *byte == b'\n');
        hunks.truncate(last_break.map_or(0, |at| at + 1));
        (Some(hunks), Some(if room < MAX_DIFF_BYTES { NO_ROOM } else { "the diff is over 64 KiB" }))
    }

    fn is_ignored(&self, change: &Change<'_>) -> bool {
        let path = self.scope.relative(&change.path);
        change.is_ignored()
            && !self.is_in(path, |staging| &staging.first)
            && !self.is_in(path, |staging| &staging.last)
    }

    fn is_in(&self, path: &Path, index: fn(&'a Staging<'a>) -> &'a Index) -> bool {
        self.staging.is_some_and(|own| index(own).get(path.as_os_str().as_bytes()).is_some())
    }

    fn name(&self, path: &Path) -> String {
        self.scanner.scrub_and_cut(&path.to_string_lossy(), MAX_PATH_BYTES)
    }
}

/// The outermost folder above `path` that is a build folder, is ignored, or is a repository that
/// came or went as a whole.
fn generated_folder<'p>(path: &'p Path, snapshots: [&Snapshot; 2]) -> Option<&'p Path> {
    let folders = path.ancestors().skip(1).filter(|folder| *folder != Path::new(""));
    let is_generated = |folder: &&Path| {
        let nodes = snapshots.map(|own| own.0.first()?.get(folder));
        is_rebuilt(&folder.file_name().unwrap_or_default().to_string_lossy())
            || nodes.iter().flatten().any(|node| node.is_ignored)
            || matches!(nodes, [Some(node), None] | [None, Some(node)] if node.has_repository())
    };
    Vec::from_iter(folders).into_iter().rfind(is_generated)
}

/// The file or link before and after. A folder that stood in its place counts as nothing.
fn sides<'s>(change: &Change<'s>) -> [Option<&'s Node>; 2] {
    [change.before, change.after].map(|side| side.filter(|node| node.folder().is_none()))
}

fn kind(change: &Change<'_>) -> ChangeKind {
    match sides(change) {
        [None, _] => ChangeKind::Added,
        [_, None] => ChangeKind::Deleted,
        _ => ChangeKind::Changed,
    }
}

fn mode(node: &Node) -> u32 {
    if matches!(node.body, Body::Link(_)) { LINK } else { FILE & !0o7777 | node.mode }
}
