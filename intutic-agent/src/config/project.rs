//! Finds a run's files: the `--policy` file, the managed policy, the user's own, and each
//! `.intutic` folder from the working folder up to the repository's root.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::fcntl::OFlag;

use super::scan::{Location, ManagedCopy, Scan, ScanBuilder};
use super::source::Kind;
use crate::home::{State, Trust};

pub(super) const MANAGED_FOLDER: &str = "/etc/intutic";

#[derive(Default)]
pub(super) struct Project {
    pub(super) workspace: PathBuf,
    /// Each path where a `.intutic` may be, nearest first, with the folder found there at the
    /// start.
    levels: Vec<(PathBuf, Option<Pinned>)>,
    given: Option<GivenPolicy>,
    /// What the user had trusted when the run started.
    pub(super) trust: Trust,
    pub(super) trust_stamp: Option<(u64, i64, i64)>,
    /// Where the user's own policy may be, if there is a state folder.
    user_policy: Option<PathBuf>,
    /// Files to read in place of the managed ones. Only `intutic check` sets it.
    pub(super) managed_draft: Option<PathBuf>,
}

/// A file or folder that the sandbox makes read-only. We read it through an open descriptor, so
/// that the agent cannot swap it for another by renaming a folder above it.
struct Pinned {
    descriptor: File,
    real_path: PathBuf,
}

/// The `--policy` file.
struct GivenPolicy {
    path: PathBuf,
    /// A path through the pinned folder that holds the file, or else through `pinned`. A pipe has
    /// no such path, and is read only once.
    read_only_path: Option<PathBuf>,
    pinned: Option<Pinned>,
}

impl Pinned {
    fn open(path: &Path, is_wanted: fn(&fs::Metadata) -> bool) -> Option<Self> {
        let real_path = path.canonicalize().ok()?;
        let descriptor = File::options().read(true).custom_flags(OFlag::O_PATH.bits()).open(path);
        let descriptor =
            descriptor.ok().filter(|file| file.metadata().is_ok_and(|m| is_wanted(&m)));
        Some(Self { descriptor: descriptor?, real_path })
    }

    fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.descriptor.as_raw_fd()).into()
    }
}

impl Project {
    /// Also returns the error if what is trusted cannot be read. Nothing is trusted then.
    pub(super) fn find(
        working_folder: &Path,
        policy: Option<&Path>,
        state: Option<&State>,
    ) -> (Self, Option<anyhow::Error>) {
        let workspace = workspace_of(working_folder);
        let trust_stamp = state.and_then(State::trust_stamp);
        let (mut trust, trust_error) = match state.map(State::trust).transpose() {
            Ok(trust) => (trust.unwrap_or_default(), None),
            Err(error) => (Trust::default(), Some(error)),
        };
        trust.enter(workspace);
        let folders = working_folder.ancestors().take_while(|folder| folder.starts_with(workspace));
        let levels = folders.map(|folder| folder.join(".intutic"));
        let mut project = Self {
            workspace: workspace.into(),
            levels: levels
                .map(|path| (path.clone(), Pinned::open(&path, fs::Metadata::is_dir)))
                .collect(),
            given: None,
            trust,
            trust_stamp,
            user_policy: state.map(State::user_policy),
            managed_draft: None,
        };
        project.given = policy.map(|path| project.pin_given(path));
        (project, trust_error)
    }

    /// Prefers to reach the file through a pinned folder. Most editors save by replacing a file,
    /// and the new file is read-only in the sandbox only if its whole folder is.
    fn pin_given(&self, path: &Path) -> GivenPolicy {
        let pinned = Pinned::open(path, fs::Metadata::is_file);
        let within = pinned.as_ref().and_then(|file| {
            self.pinned_folders().find_map(|folder| {
                Some(folder.path().join(file.real_path.strip_prefix(&folder.real_path).ok()?))
            })
        });
        let pinned = pinned.filter(|_| within.is_none());
        GivenPolicy {
            path: path.to_owned(),
            read_only_path: within.or(pinned.as_ref().map(Pinned::path)),
            pinned,
        }
    }

    fn pinned_folders(&self) -> impl Iterator<Item = &Pinned> {
        self.levels.iter().filter_map(|(_, pinned)| pinned.as_ref())
    }

    /// Each path where a `.intutic` may be, nearest first.
    pub(super) fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.levels.iter().map(|(path, _)| path)
    }

    /// What the sandbox must make read-only.
    pub(super) fn guarded_paths(&self) -> Vec<PathBuf> {
        let given = self.given.iter().filter_map(|given| given.pinned.as_ref());
        let pinned = self.pinned_folders().chain(given).map(|pinned| pinned.real_path.clone());
        // The state folder is hidden, but a link in it may lead into the workspace.
        let linked = self.user_policy.iter().filter(|path| path.is_symlink());
        let linked = linked.filter_map(|path| path.canonicalize().ok());
        pinned.chain(linked).chain([MANAGED_FOLDER.into()]).collect()
    }

    /// Reads only the `--policy` file. Call it once, because the file may be a pipe.
    pub(super) fn scan_given(&self, limit: usize) -> Scan {
        let mut builder = ScanBuilder::new(&self.workspace, limit);
        match &self.given {
            Some(GivenPolicy { path, read_only_path: None, .. }) => builder.stream(path),
            _ => self.add_given(&mut builder),
        }
        builder.scan
    }

    pub(super) fn scan_folders(&self, limit: usize) -> Scan {
        let mut builder = ScanBuilder::new(&self.workspace, limit);
        self.add_folders(&mut builder);
        builder.scan
    }

    /// Reads everything again, except a `--policy` that is a pipe.
    pub(super) fn scan_again(&self, limit: usize) -> Scan {
        let mut builder = ScanBuilder::new(&self.workspace, limit);
        self.add_given(&mut builder);
        self.add_folders(&mut builder);
        builder.scan
    }

    fn add_given(&self, builder: &mut ScanBuilder<'_>) {
        if let Some(GivenPolicy { path, read_only_path: Some(read_only), pinned }) = &self.given {
            let is_link = pinned.is_none() && read_only.is_symlink();
            for location in locations(path, Some(read_only.clone())) {
                let is_read_only = location.is_read_only && !is_link;
                builder.file(Kind::GivenPolicy, &Location { is_read_only, ..location });
            }
        }
    }

    /// Reads every level, so that starting in a subfolder does not escape the root's rules.
    fn add_folders(&self, builder: &mut ScanBuilder<'_>) {
        match &self.managed_draft {
            Some(draft) => builder.managed(draft, ManagedCopy::Other),
            None => builder.managed(MANAGED_FOLDER.as_ref(), ManagedCopy::Installed),
        }
        let state_folder = self.user_policy.as_ref().and_then(|path| path.parent());
        let hidden = |folder: &Path| Location {
            shown: folder.to_owned(),
            opened: folder.to_owned(),
            is_read_only: true,
        };
        if let Some(location) = state_folder.and_then(|own| hidden(own).existing("policy.toml")) {
            builder.file(Kind::UserPolicy, &location);
        }
        // In the home folder, `.intutic` may be the state folder.
        let is_projects = |folder: &&Location| {
            state_folder.is_none_or(|own| folder.opened.canonicalize().ok().as_deref() != Some(own))
        };
        let folders = self
            .levels
            .iter()
            .flat_map(|(path, pinned)| locations(path, pinned.as_ref().map(Pinned::path)));
        let folders = Vec::from_iter(folders);
        for location in
            folders.iter().filter(is_projects).filter_map(|own| own.existing("policy.toml"))
        {
            builder.file(Kind::ProjectPolicy, &location);
        }
        for folder in folders.iter().rev() {
            if let Some(sops) = folder.existing("sops") {
                builder.sops(&sops, "");
            }
            if let Some(rules) = folder.existing("wasm") {
                builder.rules(&rules);
            }
            builder.misnamed(folder);
        }
    }
}

/// The repository's root, or the working folder outside one.
fn workspace_of(working_folder: &Path) -> &Path {
    let root = working_folder.ancestors().find(|folder| folder.join(".git").exists());
    root.unwrap_or(working_folder)
}

pub(crate) fn this_workspace() -> Result<PathBuf> {
    Ok(workspace_of(&std::env::current_dir().context("there is no working folder")?).to_owned())
}

/// The location of what was at `path` when the run started, followed by that of whatever has taken
/// its place since. The agent may have written the second.
fn locations(path: &Path, read_only: Option<PathBuf>) -> impl Iterator<Item = Location> {
    let identity = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    let is_replaced = read_only
        .as_ref()
        .is_none_or(|read_only| identity(path).is_some_and(|now| Some(now) != identity(read_only)));
    let location = |opened, is_read_only| Location { shown: path.to_owned(), opened, is_read_only };
    let other = is_replaced.then(|| location(path.to_owned(), false));
    read_only.map(|read_only| location(read_only, true)).into_iter().chain(other)
}
