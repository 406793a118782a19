//! The private home: a folder that replaces the user's home in the sandbox, and the caches in it.

use std::collections::BTreeSet;
use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use intutic_sandbox::{Access, real_path};
use nix::unistd::{User, geteuid};

use super::{Planner, places};
use crate::support::files;
use crate::support::locations::{Locations, is_system_folder};

/// `HOME`, and the home folder in the user database, which ssh and Java use. Links are resolved.
pub(super) fn home_folders(locations: &Locations) -> Vec<PathBuf> {
    let listed = User::from_uid(geteuid()).ok().flatten().map(|user| user.dir);
    let named = locations.find("~").into_iter().chain(listed.filter(|home| is_callers(home)));
    let mut homes = Vec::from_iter(named.filter_map(|home| home.canonicalize().ok()));
    homes.dedup();
    homes
}

/// Resolves [`places::MIXED`]. The default locations are included too, since programs may have left
/// files there before a variable moved the folder.
pub(super) fn mixed_folders(locations: &Locations, homes: &[PathBuf]) -> Vec<PathBuf> {
    let every = homes.iter().map(|home| Locations::defaults_in(home)).chain([locations.clone()]);
    let named = BTreeSet::from_iter(every.flat_map(|own| own.find_all(places::MIXED)));
    named.iter().map(|folder| real_path(folder)).collect()
}

pub(super) fn is_callers(path: &Path) -> bool {
    path.metadata().is_ok_and(|about| about.uid() == geteuid().as_raw())
}

impl Planner<'_> {
    /// Replaces each home folder, and each folder that a variable has moved out of it.
    pub(super) fn make_homes_private(&mut self) {
        for home in self.homes.clone() {
            if home.is_dir() && !is_system_folder(&home) && !self.is_granted(&home) {
                self.view.hide_aliases(&home);
                self.view.store(&home, &self.storage.of(&home));
            }
        }
        for folder in self.mixed.clone() {
            let is_home = self.homes.iter().any(|home| home.starts_with(&folder));
            if !is_home && !self.is_granted(&folder) {
                self.store(&folder);
            }
        }
        for path in self.locations.find_all(places::MIXED).iter().chain(&self.locations.find("~")) {
            self.view.resolve(path);
        }
    }

    /// Mounts each cache copy-on-write: the agent finds the host's downloads, and its own stay in
    /// its layer.
    pub(super) fn carry_caches(&mut self) {
        for cache in self.locations.find_all(places::CACHES) {
            self.carry_cache(&cache);
        }
    }

    pub(super) fn carry_cache(&mut self, cache: &Path) {
        let real = real_path(cache);
        if self.is_too_wide(&real) || self.is_granted(&real) || self.has_untrusted_link(cache) {
            return;
        }
        if real.is_dir() && is_callers(&real) {
            self.overlay(cache, true);
        } else if self.view.storage(&real).is_none() && !real.is_file() {
            self.store(&real);
        }
    }

    /// Shows a path that `--read` names, apart from the paths in `except`. A folder that contains a
    /// private one is shown entry by entry, so that programs can still write beside those entries.
    pub(super) fn show(&mut self, path: &Path, except: &[PathBuf]) {
        let Some(real) = self.view.resolve(path) else { return };
        let own = || self.homes.iter().chain(&self.mixed);
        let inside = own().filter(|own| own.starts_with(&real) && self.view.is_stored(own));
        let mut pending = Vec::from_iter(inside.map(|own| own.to_owned()));
        match pending.is_empty() || !self.view.is_stored(&real) {
            true => self.view.carry(path),
            false => pending.push(real),
        }
        let parents = pending.clone();
        let mut done = Vec::new();
        while let Some(folder) = pending.pop() {
            if done.contains(&folder) {
                continue;
            }
            for entry in files::entries(&folder) {
                if !entry.is_symlink() && parents.iter().any(|own| own.starts_with(&entry)) {
                    pending.push(entry);
                } else if !except.contains(&entry) && !self.is_copied(&entry) {
                    self.view.carry(&entry);
                }
            }
            done.push(folder);
        }
    }

    pub(super) fn overlay(&mut self, folder: &Path, is_cache: bool) {
        let storage = self.storage;
        self.view.overlay(folder, is_cache, |view, real| {
            [view.storage(real).unwrap_or_else(|| storage.of(real)), storage.work_for(real)]
        });
    }

    /// Whether carrying this folder in would expose a whole home folder, a mixed folder or a system
    /// folder.
    pub(super) fn is_too_wide(&self, real: &Path) -> bool {
        let mut private = self.homes.iter().chain(&self.mixed);
        private.any(|own| own.starts_with(real)) || is_system_folder(real)
    }

    /// Whether `real` is a folder such as `~/src`, which contains the workspace and is not a
    /// project itself.
    pub(super) fn holds_other_projects(&self, real: &Path) -> bool {
        self.root.starts_with(real) && self.view.is_stored(real) && !real.join(".git").exists()
    }

    /// Whether `path` leads out of the sandbox through a link that an earlier run's agent could
    /// have made.
    pub(super) fn has_untrusted_link(&self, path: &Path) -> bool {
        self.view.has_writable_link(path) && self.view.access(&real_path(path)) == Access::None
    }

    /// Gives the agent an empty folder that lasts between runs, unless it has one there already.
    fn store(&mut self, folder: &Path) {
        let is_in_a_home = self.homes.iter().any(|home| folder.starts_with(home));
        if self.view.is_stored(folder)
            || is_system_folder(folder)
            || is_in_a_home && !folder.is_dir()
        {
            return;
        }
        if self.view.access(folder) == Access::Read {
            self.create_folder(folder);
        }
        if folder.is_dir() || self.view.is_writable(folder) {
            self.view.store(folder, &self.storage.of(folder));
        }
    }

    /// Errors are ignored, because the program that wants the folder could not create it either.
    pub(super) fn create_folder(&self, folder: &Path) {
        if self.may_create {
            let _ = DirBuilder::new().recursive(true).mode(0o700).create(folder);
        }
    }
}
