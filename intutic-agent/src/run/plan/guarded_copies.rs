//! The agent's private copies of the guarded folders that git tracks, such as `.husky` and `.intutic`.
//!
//! On a read-only mount a checkout would leave the old file, and the agent's next `git commit -a`
//! would commit that over a teammate's change. In a copy git can replace a file, although the file
//! has no write permission. No change to the copy reaches the host, and the user's changes on the
//! host reach the copy.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use intutic_sandbox::{Access, View, real_path};

use crate::config::Config;
use crate::git::{Index, ObjectStore, Repository, Tips};
use crate::home::{Held, StaleFile, StaleFiles, State};
use crate::support::terminal::shell_word;
use crate::support::{digest, disk, files};
use crate::workspace::Scope;

/// A folder with more files or bytes than this stays a read-only mount.
const MAX_FILES: usize = 1024;
const MAX_BYTES: u64 = 32 << 20;
/// The most entries that are looked at in one folder, on the host or in its copy.
const MAX_ENTRIES: usize = 8 * MAX_FILES;

/// A file's inode and ctime.
type Stamp = (u64, i64, i64);
/// A file's content, and whether it is executable.
type Version = (Vec<u8>, bool);
/// Files, links and folders, by their paths relative to the workspace's root.
type Entries = BTreeMap<PathBuf, Metadata>;

pub(crate) struct GuardedCopies {
    /// The real repository, or its copy under `--isolate`.
    repository: Repository,
    /// The folder that holds the copies, each at its path relative to the workspace's root.
    copies: Held,
    folders: Vec<PathBuf>,
    /// The stamps that the host's files had when they were last copied.
    copied: BTreeMap<PathBuf, Stamp>,
    /// The refs at the start, whose commits the agent cannot have made.
    tips: Tips,
    /// The versions that an earlier run's agent committed itself.
    of_earlier_agent: BTreeMap<PathBuf, Option<Version>>,
    is_isolated: bool,
}

impl GuardedCopies {
    /// Makes the copies and mounts them in `view`. `stale` lists the files that an earlier run's
    /// checkout left out of date on the host. Gives `None` if no folder needs a copy.
    pub(super) fn new(
        (repository, scope): (&Repository, &Scope),
        config: &Config,
        state: &State,
        stale: &StaleFiles,
        view: &mut View,
    ) -> Result<Option<Self>> {
        let mut folders = guarded_folders(repository, config, view);
        let index = folders.first().and_then(|_| repository.index().ok()).unwrap_or_default();
        folders.retain(|folder| {
            index.has_below(folder.as_os_str().as_bytes())
                && can_be_copied(&repository.root, folder)
        });
        let Some(placed) = scope.placed_repository().filter(|_| !folders.is_empty()) else {
            return Ok(None);
        };
        let copy = || -> io::Result<_> {
            let copies = state.hold_in_trash()?;
            for folder in &folders {
                let entries = entries(&placed.root, folder).into_iter();
                let subfolders = entries.filter(|(_, about)| about.is_dir()).map(|(name, _)| name);
                for name in subfolders.chain([folder.clone()]) {
                    fs::create_dir_all(copies.path.join(name))?;
                }
                view.store(&repository.root.join(folder), &copies.path.join(folder));
            }
            let mut guarded = Self {
                is_isolated: placed.root != repository.root,
                repository: placed,
                copies,
                folders,
                copied: BTreeMap::new(),
                tips: Tips::of(repository),
                of_earlier_agent: BTreeMap::new(),
            };
            guarded.follow_host()?;
            // Until the user updates such a file, the agent gets the version in the index.
            for (name, StaleFile { on_host, is_gits }) in stale {
                let name = Path::new(name);
                if guarded.folders.iter().any(|folder| name.starts_with(folder))
                    && guarded.digest_on_host(name) == *on_host
                {
                    let staged = guarded.staged(&index, name);
                    guarded
                        .of_earlier_agent
                        .extend((!is_gits).then(|| (name.into(), staged.clone())));
                    guarded.put(name, staged, None)?;
                }
            }
            Ok(Some(guarded))
        };
        copy().context("cannot copy a guarded folder")
    }

    /// Copies what has changed on the host since the last call.
    pub(super) fn follow_host(&mut self) -> io::Result<()> {
        let mut on_host = self.entries(&self.repository.root);
        on_host.retain(|_, about| about.is_file());
        for name in self.copied.keys().filter(|name| !on_host.contains_key(*name)) {
            self.put(name, None, None)?;
        }
        let mut copied = BTreeMap::new();
        for (name, about) in on_host {
            let stamp = (about.ino(), about.ctime(), about.ctime_nsec());
            if self.copied.get(&name) == Some(&stamp) {
                // Git gives write permission to a file that it replaces. The agent may have removed
                // the file instead, which is reported at the end.
                let _ = remove_write_permission(&self.copies.path.join(&name));
            } else {
                self.put(&name, read(&self.repository.root.join(&name)), about.modified().ok())?;
            }
            copied.insert(name, stamp);
        }
        self.copied = copied;
        Ok(())
    }

    /// Describes each difference between the copies and the host, and saves the agent's versions in
    /// `scratch`. Adds the host's files that no longer match the index to `stale`.
    pub(super) fn close(&self, scratch: &Path, stale: &mut StaleFiles) -> Vec<String> {
        let sides = [&self.repository.root, &self.copies.path];
        let (mut lines, mut names) = (Vec::new(), BTreeSet::new());
        names.extend(self.entries(&self.repository.root).into_keys());
        for folder in &self.folders {
            let entries = entries(&self.copies.path, folder);
            if entries.len() >= MAX_ENTRIES {
                lines.push(format!("more new files in {} than can be listed", shell_word(folder)));
            }
            names.extend(entries.into_keys());
        }
        let (mut index, mut sources, objects) = (None, None, self.objects());
        for name in names {
            let word = shell_word(&name);
            if let Ok(target) = fs::read_link(self.copies.path.join(&name)) {
                lines.push(format!("the link {word}, to {}", shell_word(&target)));
                continue;
            }
            let [on_host, in_copy] = sides.map(|side| read(&side.join(&name)));
            if on_host == in_copy {
                let is_unread = in_copy.is_none()
                    && self.copies.path.join(&name).is_file()
                    && !self.repository.root.join(&name).exists();
                lines.extend(is_unread.then(|| format!("{word}, which could not be saved")));
                continue;
            }
            let index = index.get_or_insert_with(|| self.repository.index().unwrap_or_default());
            let is_staged = in_copy == self.staged(index, &name);
            let is_gits = is_staged
                && self.of_earlier_agent.get(&name) != Some(&in_copy)
                && objects.as_ref().is_some_and(|objects| {
                    let entry = index.get(name.as_os_str().as_bytes());
                    let sources =
                        sources.get_or_insert_with(|| self.tips.sources(&self.repository, objects));
                    sources.have(&name, entry.map(|entry| (entry.mode, entry.id)))
                });
            if let Some(key) = name.to_str().filter(|_| is_staged) {
                let on_host = self.digest_on_host(&name);
                stale.insert(key.to_owned(), StaleFile { on_host, is_gits });
            }
            if is_gits && self.is_isolated {
                lines.push(format!("git's change to {word}"));
            } else if is_gits {
                let command = if in_copy.is_some() { "git restore" } else { "rm" };
                lines.push(format!(
                    "git's change to {word}; if you trust that, run `{command} -- {word}`"
                ));
            } else {
                let kept = scratch.join("guarded").join(&name);
                let saved = in_copy.and_then(|(content, _)| {
                    disk::replace(&kept, 0o600, |file| file.write_all(&content)).ok()
                });
                let place = saved.map(|()| format!(", now in {}", kept.display()));
                let staged =
                    if is_staged { ", which the agent has staged or committed" } else { "" };
                lines.push(format!("the change to {word}{staged}{}", place.unwrap_or_default()));
            }
        }
        lines
    }

    /// Writes a file of the copy, or removes it. The file has no write permission, which stops a
    /// write in place but not git. With the host's `modified` time, a build sees nothing to redo.
    fn put(
        &self,
        name: &Path,
        version: Option<Version>,
        modified: Option<SystemTime>,
    ) -> io::Result<()> {
        let path = self.copies.path.join(name);
        let Some((content, is_executable)) = version else { return disk::remove(&path) };
        disk::replace(&path, if is_executable { 0o555 } else { 0o444 }, |file| {
            file.write_all(&content)?;
            modified.map_or(Ok(()), |time| file.set_modified(time))
        })
    }

    fn staged(&self, index: &Index, name: &Path) -> Option<Version> {
        let entry = index.get(name.as_os_str().as_bytes())?;
        Some((self.objects()?.read_checked(entry.id)?.content, entry.mode & 0o100 != 0))
    }

    fn objects(&self) -> Option<ObjectStore> {
        ObjectStore::at(self.repository.common.join("objects"), MAX_BYTES as usize).ok()
    }

    fn digest_on_host(&self, name: &Path) -> Option<String> {
        read(&self.repository.root.join(name)).map(|(content, _)| digest::of(content))
    }

    fn entries(&self, root: &Path) -> Entries {
        self.folders.iter().flat_map(|folder| entries(root, folder)).collect()
    }
}

/// The read-only folders that lie in a writable one of the working tree, relative to its root. A
/// folder with a hidden path in it is left out, so that nothing hidden is ever copied. So is what
/// the policy makes `read_only`, because any program can replace a file in a copy.
fn guarded_folders(
    Repository { root, common, .. }: &Repository,
    config: &Config,
    view: &View,
) -> Vec<PathBuf> {
    let declared =
        config.access.read_only.iter().map(|path| real_path(&config.workspace.join(path)));
    let declared = Vec::from_iter(declared.filter(|path| path.starts_with(root)));
    let boundaries = view.boundaries();
    let hidden = boundaries.iter().map(|(path, ..)| path).filter(|path| view.is_hidden(path));
    let hidden = Vec::from_iter(hidden);
    let folders = boundaries.iter().filter_map(|(path, access, _)| {
        let name = path.strip_prefix(root).ok()?;
        let is_guarded = *access == Access::Read
            && path.parent().is_some_and(|parent| view.access(parent) == Access::Write)
            && !path.starts_with(common)
            && !declared
                .iter()
                .any(|declared| declared.starts_with(path) || path.starts_with(declared))
            && !hidden.iter().any(|hidden| hidden.starts_with(path));
        (is_guarded && path.is_dir()).then(|| name.to_owned())
    });
    folders.collect()
}

/// Whether `folder` is small, and holds nothing but folders and readable files.
fn can_be_copied(root: &Path, folder: &Path) -> bool {
    let entries = entries(root, folder);
    let files = Vec::from_iter(entries.iter().filter(|(_, about)| !about.is_dir()));
    entries.len() < MAX_ENTRIES
        && files.len() <= MAX_FILES
        && files.iter().map(|(_, about)| about.len()).fold(0, u64::saturating_add) <= MAX_BYTES
        && files
            .iter()
            .all(|(name, about)| about.is_file() && disk::open_file(&root.join(name)).is_ok())
}

/// Lists up to [`MAX_ENTRIES`] entries below `folder` in `root`, at any depth. No link is followed.
fn entries(root: &Path, folder: &Path) -> Entries {
    let (mut pending, mut found) = (vec![folder.to_owned()], Entries::new());
    while let Some(folder) = pending.pop() {
        let listed = fs::read_dir(root.join(&folder)).into_iter().flatten().flatten();
        for entry in listed.take(MAX_ENTRIES - found.len()) {
            let (name, Ok(about)) = (folder.join(entry.file_name()), entry.metadata()) else {
                continue;
            };
            pending.extend(about.is_dir().then(|| name.clone()));
            found.insert(name, about);
        }
    }
    found
}

fn remove_write_permission(path: &Path) -> io::Result<()> {
    let file = disk::open_file(path)?;
    match file.metadata()?.mode() {
        mode if mode & 0o222 == 0 => Ok(()),
        mode => file.set_permissions(Permissions::from_mode(mode & 0o555)),
    }
}

fn read(path: &Path) -> Option<Version> {
    let file = disk::open_file(path).ok()?;
    let is_executable = file.metadata().ok()?.mode() & 0o100 != 0;
    Some((files::read_opened(file, MAX_BYTES).ok()?, is_executable))
}
