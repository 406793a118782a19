//! Reports the harm that a checkout does when it cannot change a file on a read-only mount.
//!
//! Git cannot replace a single guarded file, or a file in a guarded folder that has no
//! [copy](super::guarded_copies). A checkout then moves `HEAD` and the index but leaves the file,
//! and the next `git commit -a` commits the old content over the change.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashSet};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use intutic_sandbox::{Access, View, real_path};
use intutic_wire::git::{Id, Kind, Object};
use jiff::Timestamp;
use nix::fcntl::OFlag;

use crate::git::{ObjectStore, Repository, Tips, TreeEntry, merge_base};
use crate::home::{StaleFile, StaleFiles};
use crate::support::terminal::shell_word;
use crate::support::{digest, disk, files};
use crate::workspace::Scope;

const MAX_BYTES: u64 = 32 << 20;
/// A run can make any number of commits, so checking them may delay the evidence only this
/// long.
const TIME_LIMIT: Duration = Duration::from_secs(5);

pub(crate) struct ReadOnlyFiles {
    /// The real repository, or its copy under `--isolate`.
    repository: Repository,
    /// The files and folders that git cannot change, relative to the root.
    paths: Vec<PathBuf>,
    /// `HEAD`, the refs and the length of `HEAD`'s reflog when the run started.
    first_head: Id,
    tips: Tips,
    reflog_bytes: u64,
    started: Timestamp,
    /// The files that an earlier run's checkout left out of date, and that are still so.
    stale: BTreeSet<PathBuf>,
    is_isolated: bool,
}

/// Why `HEAD` moved.
#[derive(Clone, Copy, PartialEq)]
enum Move {
    Checkout,
    /// It went to another commit that existed already.
    Jump,
    Commit,
}

impl Move {
    fn of(reflog_message: &str) -> Self {
        let (command, rest) = reflog_message.split_once(": ").unwrap_or((reflog_message, ""));
        let is_jump = command == "reset"
            || ["(start)", "(finish)", "(abort)"].iter().any(|step| command.ends_with(step))
            || rest.eq_ignore_ascii_case("fast-forward");
        match command {
            "checkout" => Self::Checkout,
            _ if is_jump => Self::Jump,
            _ => Self::Commit,
        }
    }
}

impl ReadOnlyFiles {
    /// `reserved` lists the missing paths that the agent may not create, and `stale` is what the
    /// last run left. Gives `None` if git can change every path, or there is no commit yet.
    pub(super) fn new(
        (real, scope): (&Repository, &Scope),
        view: &View,
        reserved: &[PathBuf],
        stale: &StaleFiles,
    ) -> Option<Self> {
        let repository = scope.placed_repository()?;
        let name_in = |Repository { root, common, .. }: &Repository, path: &Path| {
            let name = path.strip_prefix(root).ok()?;
            (!path.starts_with(common) && !name.ends_with(".git")).then(|| name.to_owned())
        };
        let mounts = view.boundaries().into_iter().filter(|(_, access, _)| *access == Access::Read);
        let mounts = mounts.filter_map(|(path, ..)| name_in(real, &path));
        let reserved = reserved.iter().filter_map(|path| name_in(&repository, &real_path(path)));
        let paths = Vec::from_iter(mounts.chain(reserved));
        let first_head = paths.first().and_then(|_| repository.head())?;
        let reflog = repository.git.join("logs/HEAD").metadata();
        let mut files = Self {
            tips: Tips::of(&repository),
            reflog_bytes: reflog.map_or(0, |about| about.len()),
            started: Timestamp::now(),
            stale: BTreeSet::new(),
            is_isolated: repository.root != real.root,
            repository,
            paths,
            first_head,
        };
        let still_stale = stale.iter().filter(|(name, file)| {
            files.paths.iter().any(|path| Path::new(name).starts_with(path))
                && files.digest_on_disk(name.as_ref()) == file.on_host
        });
        files.stale = still_stale.map(|(name, _)| name.into()).collect();
        Some(files)
    }

    /// Gives the summary's lines, and adds the files that are now out of date to `stale`.
    pub(super) fn close(&self, stale: &mut StaleFiles) -> Vec<String> {
        let objects = self.repository.common.join("objects");
        let Ok(objects) = ObjectStore::at(objects, MAX_BYTES as usize) else { return Vec::new() };
        let (mut lines, mut unchecked) = (Vec::new(), 0);
        let (moves, deadline) = (self.moves_of_head(), Instant::now() + TIME_LIMIT);
        let with = |kind| moves.iter().flatten().filter(move |own| own.1 == kind).map(|own| own.0);
        let (checked_out, made) = (Vec::from_iter(with(Move::Checkout)), with(Move::Commit));
        // A fetched commit is somebody else's. Without a reflog, nothing tells the two apart.
        let made = HashSet::<Id>::from_iter(made);
        let commits = self.tips.new_commits(&self.repository, &objects).into_iter();
        for commit in commits.filter(|commit| moves.is_none() || made.contains(commit)) {
            let check = || self.undone_by(commit, &checked_out, &objects);
            let undone = (Instant::now() < deadline).then(check).flatten();
            unchecked += usize::from(undone.is_none());
            for (name, source) in undone.into_iter().flatten() {
                let word = shell_word(&name);
                lines.push(format!(
                    "commit {commit:.10} undoes a change to {word} that a checkout could not apply, \
                     as the file is read-only; to mend that, run \
                     `git restore -SW -s {source:.10} -- {word}` on its branch, and commit"
                ));
            }
        }
        if unchecked > 0 {
            lines.push(format!(
                "{unchecked} of the new commits could not be checked for undoing a change to a \
                 read-only file"
            ));
        }
        // The user's own files and index are not touched by an isolated run.
        for (name, entry) in self.out_of_date(&objects).into_iter().filter(|_| !self.is_isolated) {
            let word = shell_word(&name);
            let command = if entry.is_some() { "git restore -s HEAD" } else { "rm" };
            lines.push(format!(
                "HEAD's version of the read-only {word}, which `git commit -a` would undo; if you \
                 trust it, run `{command} -- {word}`"
            ));
            let file = StaleFile { on_host: self.digest_on_disk(&name), is_gits: false };
            stale.extend(name.to_str().map(|name| (name.to_owned(), file)));
        }
        lines
    }

    /// Finds the files in which `commit` undoes a change, by recording the old content that a
    /// checkout could not replace. Each comes with the parent that has the right version. Gives
    /// `None` if the commits cannot be compared.
    fn undone_by(
        &self,
        commit: Id,
        checked_out: &[Id],
        objects: &ObjectStore,
    ) -> Option<Vec<(PathBuf, Id)>> {
        // A tag has no parents to compare with.
        let parents = objects.read_checked(commit)?.as_commit().map(|commit| commit.parents);
        let (parents, mut undone) = (parents.unwrap_or_default(), Vec::new());
        let base_of_merge = OnceCell::new();
        for &parent in &parents {
            let base_of_start = OnceCell::new();
            for (name, [wanted, found]) in objects.differences([parent, commit], &self.paths)? {
                let has = |commit: Option<Id>, entry| {
                    commit.is_some_and(|commit| objects.entry_at(commit, &name) == Some(entry))
                };
                // With a filter or other line ends, git stores a file differently from the disk.
                let is_old = has(Some(self.first_head), found) || self.is_on_disk(&name, found);
                if !is_old || !self.is_unchanged(&name) {
                    continue;
                }
                // A merge rightly drops a parent's version that only the other parent has changed.
                if let [one, other] = parents[..]
                    && has(Some(if parent == one { other } else { one }), found)
                    && has(*base_of_merge.get_or_init(|| merge_base(objects, one, other)), wanted)
                {
                    continue;
                }
                // Amending or squashing the user's commits also builds on an older version, but
                // that version was never checked out.
                let was_not_applied = if has(Some(self.first_head), wanted) {
                    self.stale.contains(&name)
                } else {
                    let base = || merge_base(objects, self.first_head, parent);
                    checked_out.iter().any(|commit| has(Some(*commit), wanted))
                        || !has(*base_of_start.get_or_init(base), wanted)
                };
                if was_not_applied && undone.iter().all(|(known, _)| *known != name) {
                    undone.push((name, parent));
                }
            }
        }
        Some(undone)
    }

    /// The files whose version in `HEAD` differs from the disk's because `HEAD` moved, in this run
    /// or an earlier one. Each comes with its entry in `HEAD`.
    fn out_of_date(&self, objects: &ObjectStore) -> Vec<(PathBuf, TreeEntry)> {
        let Some(head) = self.repository.head() else { return Vec::new() };
        let moved = objects.differences([self.first_head, head], &self.paths).unwrap_or_default();
        let names = BTreeSet::from_iter(moved.keys().chain(&self.stale));
        let entries = names.into_iter().filter_map(|name| {
            let entry = objects.entry_at(head, name)?;
            (self.is_unchanged(name) && !self.is_on_disk(name, entry))
                .then(|| (name.clone(), entry))
        });
        entries.collect()
    }

    /// Where the reflog says that `HEAD` went during the run. Gives `None` if there is no reflog.
    fn moves_of_head(&self) -> Option<Vec<(Id, Move)>> {
        let mut reflog = disk::open_file(&self.repository.git.join("logs/HEAD")).ok()?;
        let mut added = Vec::new();
        reflog.seek(SeekFrom::Start(self.reflog_bytes)).ok()?;
        reflog.take(MAX_BYTES).read_to_end(&mut added).ok()?;
        let read = |line: &str| {
            let commit = Id::from_hex(line.split(' ').nth(1)?.as_bytes())?;
            Some((commit, Move::of(line.split_once('\t')?.1)))
        };
        Some(String::from_utf8_lossy(&added).lines().filter_map(read).collect())
    }

    /// Whether the user has left the file alone during the run. The agent cannot change it.
    fn is_unchanged(&self, name: &Path) -> bool {
        let file = disk::open(&self.repository.root.join(name), OFlag::O_PATH | OFlag::O_NOFOLLOW);
        let started = (self.started.as_second(), self.started.subsec_nanosecond().into());
        match file.and_then(|file| file.metadata()) {
            Ok(about) => (about.ctime(), about.ctime_nsec()) <= started,
            Err(error) => error.kind() == ErrorKind::NotFound,
        }
    }

    fn is_on_disk(&self, name: &Path, entry: TreeEntry) -> bool {
        match (entry, self.content_on_disk(name)) {
            (Some((_, id)), Some(content)) => Object { kind: Kind::Blob, content }.has_id(id),
            (entry, content) => entry.is_none() && content.is_none(),
        }
    }

    fn digest_on_disk(&self, name: &Path) -> Option<String> {
        self.content_on_disk(name).map(digest::of)
    }

    /// A file's content or a link's target, which is what git stores for each.
    fn content_on_disk(&self, name: &Path) -> Option<Vec<u8>> {
        let path = self.repository.root.join(name);
        match path.read_link() {
            Ok(target) => Some(target.into_os_string().into_vec()),
            Err(_) => files::read_opened(disk::open_file(&path).ok()?, MAX_BYTES).ok(),
        }
    }
}
