//! Takes a snapshot. A file or a folder whose [`Stamp`] is the same as in the last snapshot is not
//! read again.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use intutic_actions::is_rebuilt;
use jiff::Timestamp;
use nix::dir::Dir;
use nix::fcntl::{AtFlags, OFlag, readlinkat};
use nix::libc::{S_IFDIR, S_IFLNK, S_IFMT, S_IFREG};
use nix::sys::stat::{FileStat, fstat, fstatat};
use nix::sys::statfs::{BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, TMPFS_MAGIC, XFS_SUPER_MAGIC, statfs};
use rayon::prelude::*;

use super::contents::Reader;
use super::ignore::Patterns;
use super::scope::Scope;
use super::since_test::is_disposable;
use super::snapshot::{Body, FileState, Folder, Node, Snapshot, Stamp};
use super::store::Store;
use crate::git::Index;
use crate::support::disk::{self, TemporaryPermissions};
use crate::support::files;
use crate::support::progress::Progress;

/// The most entries that an ignored folder may have and still be recorded. The first limit is for
/// build and cache folders. A file counts once more for each [`BYTES_PER_ENTRY`] of its size.
const MAX_BUILD_FOLDER_ENTRIES: i64 = 1_000;
const MAX_IGNORED_FOLDER_ENTRIES: i64 = 10_000;
const BYTES_PER_ENTRY: u64 = 16 << 10;
/// The limit for each top-level folder of a workspace that is no repository. File sizes do not
/// count towards it.
const MAX_PLAIN_FOLDER_ENTRIES: i64 = 200_000;
/// An ignored file is stored if it is at most `max_file_size` divided by this.
const IGNORED_SIZE_DIVISOR: u64 = 10;

const MAX_DEPTH: usize = 128;
const MAX_THREADS: usize = 8;
const MAX_PATTERN_BYTES: u64 = 4 << 20;
/// The fewest `stat` calls that are worth handing to another thread.
const STATS_PER_TASK: usize = 512;

pub(super) struct Scan<'a> {
    pub(super) scope: &'a Scope,
    pub(super) progress: &'a Progress,
    pub(super) permissions: TemporaryPermissions,
    hidden: HashSet<PathBuf>,
    /// The parent folders of the paths in `hidden`.
    hiding: HashSet<PathBuf>,
    common: Option<PathBuf>,
    index: OnceLock<Index>,
    /// The workspace's device, if its file system is known to update a folder's times reliably.
    local_device: Option<u64>,
    /// When the scan started, in nanoseconds since the epoch.
    started: i64,
    /// Set if only the working tree is listed, while the agent runs.
    live: Option<Live>,
}

struct Live {
    /// In nanoseconds since the epoch.
    since: i64,
    /// The folders that may have changed between `since` and the reading of their entries.
    recent_folders: Mutex<HashMap<Vec<u8>, Stamp>>,
}

/// A folder to list, with the state that its contents inherit.
#[derive(Clone)]
struct Position<'a> {
    place: PathBuf,
    /// The path relative to the workspace's root.
    path: Vec<u8>,
    depth: usize,
    patterns: Arc<Patterns>,
    is_ignored: bool,
    is_in_git: bool,
    is_in_build: bool,
    /// How many more entries the enclosing size-limited folder may have.
    entries_left: Option<&'a AtomicI64>,
    /// The folder is too large, so only the entries that the last snapshot had are looked at.
    is_partial: bool,
}

/// One entry of a folder that is being scanned.
struct Entry<'a> {
    /// Borrowed from the last snapshot if the entry is a file that has not changed.
    node: Cow<'a, Node>,
    /// The metadata of a folder, whose own entries are scanned afterwards.
    folder: Option<Box<FileStat>>,
}

enum Stop {
    TooManyEntries,
    Failed(io::Error),
}

/// Gives the new snapshot, and the number of its files that did not fit in the store.
pub(super) fn take(
    scope: &Scope,
    store: &Store,
    last: &Snapshot,
    progress: &Progress,
) -> io::Result<(Snapshot, u64)> {
    let scan = Scan::new(scope, progress, None);
    thread_pool()?.install(|| {
        let roots = scope.roots().into_iter().map(|root| scan.root(&root, last.get(&root)));
        let mut snapshot = Snapshot(roots.collect::<io::Result<_>>()?);
        let unkept = Reader::new(scope, progress).keep_all(&mut snapshot, &scan, store)?;
        Ok((snapshot, unkept))
    })
}

/// Lists the working tree while the agent runs. It stores nothing, changes no permissions, and
/// enters neither git folders nor ignored and build folders in which nothing is tracked. Also gives
/// the stamps of the folders that may have changed between `since` and their listing.
pub(super) fn list_working_tree(
    scope: &Scope,
    last: &Node,
    since: Timestamp,
) -> io::Result<(Node, HashMap<Vec<u8>, Stamp>)> {
    let live = Live { since: since.as_nanosecond() as i64, recent_folders: Mutex::default() };
    let progress = Progress::default();
    let scan = Scan::new(scope, &progress, Some(live));
    let mut root = thread_pool()?.install(|| scan.root(scope.root(), Some(last)))?;
    Reader::new(scope, &progress).hash_changed(&mut root);
    let recent = scan.live.map(|live| live.recent_folders).unwrap_or_default();
    Ok((root, recent.into_inner().unwrap_or_else(PoisonError::into_inner)))
}

fn thread_pool() -> io::Result<rayon::ThreadPool> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(8 << 20).build();
    pool.map_err(io::Error::other)
}

impl<'a> Scan<'a> {
    fn new(scope: &'a Scope, progress: &'a Progress, live: Option<Live>) -> Self {
        let hidden = HashSet::from_iter(scope.hidden.iter().map(|path| scope.place(path.as_ref())));
        Self {
            hiding: hidden
                .iter()
                .filter_map(|path: &PathBuf| Some(path.parent()?.into()))
                .collect(),
            common: scope.placed_repository().map(|own| own.common),
            permissions: TemporaryPermissions::default(),
            index: OnceLock::new(),
            local_device: local_device(&scope.place(scope.root())),
            started: Timestamp::now().as_nanosecond() as i64,
            scope,
            progress,
            hidden,
            live,
        }
    }

    /// The size up to which a file of the working tree is stored, or `None` if it is never stored.
    pub(super) fn max_stored_size(&self, path: &[u8], is_ignored: bool) -> Option<u64> {
        let most = self.scope.limits.max_file_size;
        match is_ignored && self.index().get(path).is_none() {
            // Under `--isolate`, a changed ignored file is kept in the copy instead.
            true => (!self.scope.is_isolated()).then_some(most / IGNORED_SIZE_DIVISOR),
            false => Some(most),
        }
    }

    fn index(&self) -> &Index {
        let read = || self.scope.placed_repository()?.index().ok();
        self.index.get_or_init(|| read().unwrap_or_default())
    }

    fn root(&self, root: &Path, last: Option<&Node>) -> io::Result<Node> {
        let place = self.scope.place(root);
        let stat = fstat(disk::open(&place, OFlag::O_PATH | OFlag::O_DIRECTORY)?)?;
        let excludes = self.scope.git.as_ref().map_or(&[][..], |git| &git.settings.excludes);
        let is_git = root != self.scope.root();
        let position = Position {
            place,
            path: Vec::new(),
            depth: 0,
            patterns: Arc::<Patterns>::default().with(b"", excludes),
            is_ignored: false,
            is_in_git: is_git,
            is_in_build: false,
            entries_left: None,
            is_partial: false,
        };
        let folder = match self.list(position, &stat, last) {
            Ok(folder) => Folder { is_git, ..folder },
            Err(Stop::Failed(error)) => return Err(error),
            Err(Stop::TooManyEntries) => unreachable!("a root has no limit on its entries"),
        };
        let (name, mode) = (root.as_os_str().as_bytes().to_vec(), stat.st_mode & 0o7777);
        let owner = (stat.st_uid, stat.st_gid);
        Ok(Node { name, mode, owner, is_ignored: false, body: Body::Folder(folder) })
    }

    /// Lists a folder. If a limit on entries starts at this folder and is exceeded, the folder is
    /// recorded as partial.
    fn enter(
        &self,
        at: Position<'_>,
        stat: &FileStat,
        last: Option<&Node>,
    ) -> Result<Folder, Stop> {
        let most = match () {
            () if at.entries_left.is_some() || at.is_partial || at.is_in_git => None,
            // No limit applies under `--isolate`, where a change that is missed would be deleted.
            () if self.scope.is_isolated() => None,
            () if at.is_ignored && self.index().has_below(&at.path) => None,
            () if at.is_ignored && at.is_in_build => Some(MAX_BUILD_FOLDER_ENTRIES),
            () if at.is_ignored => Some(MAX_IGNORED_FOLDER_ENTRIES),
            () => (self.scope.git.is_none() && at.depth == 1).then_some(MAX_PLAIN_FOLDER_ENTRIES),
        };
        let Some(most) = most else { return self.list(at, stat, last) };
        let was_too_large = last.and_then(|own| own.folder()?.partial) == Some(Stamp::of(stat));
        if !was_too_large {
            let entries_left = AtomicI64::new(most);
            match self.list(
                Position { entries_left: Some(&entries_left), ..at.clone() },
                stat,
                last,
            ) {
                Err(Stop::TooManyEntries) => {}
                listed => return listed,
            }
        }
        self.list(Position { is_partial: true, ..at }, stat, last)
    }

    fn list(
        &self,
        mut at: Position<'_>,
        stat: &FileStat,
        last: Option<&Node>,
    ) -> Result<Folder, Stop> {
        if stat.st_mode & 0o500 != 0o500 && self.live.is_none() {
            self.permissions.add(&at.place, 0o500);
        }
        let partial = Some(Stamp::of(stat));
        let dir = match disk::open(&at.place, OFlag::O_RDONLY | OFlag::O_DIRECTORY) {
            Ok(dir) if at.depth < MAX_DEPTH => dir,
            Err(error) if !is_out_of_reach(&error) => return Err(error.into()),
            _ => return Ok(Folder { partial, ..Folder::default() }),
        };
        let known = last.map_or(&[][..], Node::children);
        let listed = self.reliable_stamp(&at, stat);
        let is_known = listed.is_some() && listed == last.and_then(|own| own.folder()?.listed);
        let on_disk = (!at.is_partial && !is_known).then(|| self.names(&dir, &at)).transpose()?;
        let names: Vec<&[u8]> = match &on_disk {
            Some(names) => names.iter().map(Vec::as_slice).collect(),
            None => known.iter().map(|node| &node.name[..]).collect(),
        };
        let count = names.len();
        count_entries(&at, if is_known { count as u64 } else { 0 })?;
        self.progress.add(count as u64, 0)?;
        let has = |name: &[u8]| names.binary_search(&name).is_ok();
        let is_nested = at.depth > 0 && !at.is_in_git && !at.is_in_build && has(b".git");
        if is_nested && !at.is_partial && !self.index().has_below(&at.path) {
            // A nested clone or worktree holds work of its own, even if the outer repository
            // ignores it.
            (at.patterns, at.is_ignored, at.entries_left) = (Arc::default(), false, None);
        }
        if has(b".gitignore") && !at.is_ignored && !at.is_in_git {
            let text = disk::open_file(&at.place.join(".gitignore"))
                .and_then(|file| files::read_opened(file, MAX_PATTERN_BYTES));
            at.patterns = at.patterns.with(&at.path, &text.unwrap_or_default());
        }
        let patterns = if at.is_ignored { u64::MAX } else { at.patterns.identity };
        let last = last.and_then(Node::folder);
        let has_same_patterns = last.is_some_and(|own| own.patterns == patterns);

        let numbered = names.par_iter().enumerate().with_min_len(STATS_PER_TASK);
        let entries = numbered.filter_map(|(number, name)| {
            let same_place = known.get(number).filter(|node| node.name == *name);
            let last = same_place.or_else(|| last?.child(name));
            self.entry((&dir, &at), name, last, has_same_patterns)
        });
        let mut entries: Vec<_> = entries.collect();
        self.live.as_ref().map_or(Ok(()), |live| live.note_folder(&at.path, &dir))?;
        drop(dir);
        if at.is_ignored {
            let sizes = entries.iter().filter_map(|entry| Some(entry.node.file()?.stamp.size));
            let kept = sizes
                .filter(|size| *size <= self.scope.limits.max_file_size / IGNORED_SIZE_DIVISOR);
            count_entries(&at, kept.sum::<u64>() / BYTES_PER_ENTRY)?;
        }

        let folders = entries
            .iter_mut()
            .filter_map(|Entry { node, folder }| folder.take().map(|stat| (node.to_mut(), stat)));
        Vec::from_iter(folders).into_par_iter().try_for_each(|(node, stat)| {
            let place = at.place.join(node.name());
            let is_git = node.name == b".git" || self.common.as_ref() == Some(&place);
            let is_build = || self.scope.holds_a_home || is_rebuilt(&node.name().to_string_lossy());
            let inner = Position {
                path: joined(&at.path, &node.name),
                depth: at.depth + 1,
                is_ignored: node.is_ignored,
                is_in_git: at.is_in_git || is_git,
                is_in_build: at.is_in_build || node.is_ignored && is_build(),
                place,
                ..at.clone()
            };
            let folder = match self.skips(node, &inner) {
                true => Folder { partial: Some(Stamp::of(&stat)), ..Folder::default() },
                false => self.enter(inner, &stat, last.and_then(|own| own.child(&node.name)))?,
            };
            node.body = Body::Folder(Folder { is_git, ..folder });
            Ok::<_, Stop>(())
        })?;
        let listed = listed.filter(|_| entries.len() == count);
        let partial = partial.filter(|_| at.is_partial);
        let is_unchanged = entries.len() == known.len()
            && entries
                .iter()
                .zip(known)
                .all(|(Entry { node, .. }, last)| std::ptr::eq(&**node, last) || **node == *last);
        let children = match last.filter(|_| is_unchanged) {
            Some(last) => last.children.clone(),
            None => Vec::from_iter(entries.into_iter().map(|entry| entry.node.into_owned())).into(),
        };
        Ok(Folder { children, partial, listed, is_git: false, patterns })
    }

    fn skips(&self, folder: &Node, at: &Position<'_>) -> bool {
        let is_tracked =
            || self.index().has_below(&at.path) || self.index().get(&at.path).is_some();
        self.live.is_some() && (at.is_in_git || is_disposable(folder) && !is_tracked())
    }

    /// Looks at `name` in the open folder `dir`. Gives `None` if it is gone, or is a special file.
    fn entry<'n>(
        &self,
        (dir, at): (&File, &Position<'_>),
        name: &[u8],
        last: Option<&'n Node>,
        has_same_patterns: bool,
    ) -> Option<Entry<'n>> {
        let stat = fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW).ok()?;
        let (kind, mode) = (stat.st_mode & S_IFMT, stat.st_mode & 0o7777);
        let (owner, stamp, is_folder) =
            ((stat.st_uid, stat.st_gid), Stamp::of(&stat), kind == S_IFDIR);
        let is_ignored = match last.filter(|node| node.folder().is_some() == is_folder) {
            Some(last) if has_same_patterns => last.is_ignored,
            _ => self.is_ignored(at, name, is_folder),
        };
        let unchanged =
            last.and_then(Node::file).filter(|file| file.is_settled && file.stamp == stamp);
        let body = match (kind, last.zip(unchanged)) {
            (S_IFREG, Some((last, _)))
                if (last.mode, last.owner, last.is_ignored) == (mode, owner, is_ignored) =>
            {
                return Some(Entry { node: Cow::Borrowed(last), folder: None });
            }
            (S_IFREG, Some((_, file))) => Body::File(file.clone()),
            (S_IFREG, None) => {
                Body::File(FileState { stamp, is_settled: false, content: None, is_kept: false })
            }
            (S_IFLNK, _) => Body::Link(readlinkat(dir, name).ok()?.into_vec()),
            (S_IFDIR, _) => Body::Folder(Folder::default()),
            _ => return None,
        };
        let node = Cow::Owned(Node { name: name.to_vec(), mode, owner, is_ignored, body });
        Some(Entry { node, folder: is_folder.then(|| Box::new(stat)) })
    }

    /// The folder's stamp, if any later change to its entries is sure to change the stamp.
    fn reliable_stamp(&self, at: &Position<'_>, stat: &FileStat) -> Option<Stamp> {
        // Even `git status` changes the stamp of the git folder, and recording it would make every
        // snapshot differ from the last.
        let changes_often = at.is_in_git && !at.place.iter().any(|name| name == "objects");
        let is_whole = !at.is_partial && !self.hiding.contains(&at.place);
        let is_reliable = is_whole && !changes_often && self.local_device == Some(stat.st_dev);
        Some(Stamp::of(stat)).filter(|own| is_reliable && own.is_settled_at(self.started))
    }

    /// Reads the folder's names from the disk, sorted and without the hidden ones.
    fn names(&self, dir: &File, at: &Position<'_>) -> Result<Vec<Vec<u8>>, Stop> {
        let (mut names, hides) = (Vec::new(), self.hiding.contains(&at.place));
        let mut dir = Dir::from_fd(dir.try_clone()?.into()).map_err(io::Error::from)?;
        for entry in dir.iter() {
            let entry = entry.map_err(io::Error::from)?;
            let name = entry.file_name().to_bytes();
            let is_hidden = hides && self.hidden.contains(&at.place.join(OsStr::from_bytes(name)));
            if !is_hidden && ![&b"."[..], b".."].contains(&name) {
                count_entries(at, 1)?;
                names.push(name.to_vec());
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    fn is_ignored(&self, at: &Position<'_>, name: &[u8], is_folder: bool) -> bool {
        let is_build = || self.scope.git.is_none() && is_rebuilt(&String::from_utf8_lossy(name));
        at.is_ignored
            || !at.is_in_git
                && name != b".git"
                && (is_folder && (self.scope.holds_a_home || is_build())
                    || at.patterns.cover(&joined(&at.path, name), is_folder))
    }
}

impl Live {
    /// Call this after the folder's entries have been read, so that its stamp covers that time too.
    fn note_folder(&self, path: &[u8], folder: &File) -> io::Result<()> {
        let stamp = Stamp::of(&fstat(folder)?);
        if !stamp.is_settled_at(self.since) {
            let mut recent = self.recent_folders.lock().unwrap_or_else(PoisonError::into_inner);
            recent.insert(path.to_vec(), stamp);
        }
        Ok(())
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

/// Whether the error concerns only one file, such as one that is another user's or was just
/// deleted.
pub(super) fn is_out_of_reach(error: &io::Error) -> bool {
    use ErrorKind::{InvalidFilename, NotADirectory, NotFound, Other, PermissionDenied};
    matches!(error.kind(), NotFound | PermissionDenied | NotADirectory | InvalidFilename | Other)
        || matches!(error.raw_os_error(), Some(nix::libc::ELOOP | nix::libc::ENOTCONN))
}

pub(super) fn joined(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.to_vec() } else { [folder, b"/", name].concat() }
}

fn local_device(folder: &Path) -> Option<u64> {
    let local = [EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC];
    let is_local = local.contains(&statfs(folder).ok()?.filesystem_type());
    Some(std::fs::metadata(folder).ok()?.dev()).filter(|_| is_local)
}

fn count_entries(at: &Position<'_>, entries: u64) -> Result<(), Stop> {
    let entries = entries.cast_signed();
    match at.entries_left.is_some_and(|left| left.fetch_sub(entries, Ordering::Relaxed) < entries) {
        true => Err(Stop::TooManyEntries),
        false => Ok(()),
    }
}
