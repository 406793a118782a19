//! Where a run's files are: the `--policy` file, and each `.intutic` from the working folder up to
//! the repository's root.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::fcntl::OFlag;

use super::scan::{Scan, Scanning, Way};
use super::source::Kind;
use crate::state::Trust;

const MANAGED_FOLDER: &str = "/etc/intutic";

#[derive(Default)]
pub(super) struct Project {
    pub(super) workspace: PathBuf,
    /// Each place for a `.intutic`, nearest first, and the folder that was there at the start.
    levels: Vec<(PathBuf, Option<Held>)>,
    given: Option<Given>,
    /// As it was at the start.
    pub(super) trust: Trust,
}

/// What the sandbox makes read-only. It is read through this descriptor, so that renaming a folder
/// above it cannot put another in its place.
struct Held {
    descriptor: File,
    real_path: PathBuf,
}

struct Given {
    path: PathBuf,
    /// Within a held folder, or its own descriptor. A pipe has none, and is read only once.
    guarded_path: Option<PathBuf>,
    held: Option<Held>,
}

impl Held {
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
    pub(super) fn find(working_folder: &Path, policy: Option<&Path>, trust: Trust) -> Self {
        let workspace = workspace_of(working_folder);
        let folders = working_folder.ancestors().take_while(|folder| folder.starts_with(workspace));
        let levels = folders.map(|folder| folder.join(".intutic"));
        let mut project = Self {
            workspace: workspace.into(),
            levels: levels
                .map(|path| (path.clone(), Held::open(&path, fs::Metadata::is_dir)))
                .collect(),
            given: None,
            trust,
        };
        project.given = policy.map(|path| project.hold_given(path));
        project
    }

    /// Most editors save by replacing a file, and only a folder's guard outlasts that.
    fn hold_given(&self, path: &Path) -> Given {
        let held = Held::open(path, fs::Metadata::is_file);
        let within = held.as_ref().and_then(|file| {
            self.held_folders().find_map(|folder| {
                Some(folder.path().join(file.real_path.strip_prefix(&folder.real_path).ok()?))
            })
        });
        let held = held.filter(|_| within.is_none());
        Given {
            path: path.to_owned(),
            guarded_path: within.or(held.as_ref().map(Held::path)),
            held,
        }
    }

    fn held_folders(&self) -> impl Iterator<Item = &Held> {
        self.levels.iter().filter_map(|(_, held)| held.as_ref())
    }

    /// Each place for a `.intutic`, nearest first.
    pub(super) fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.levels.iter().map(|(path, _)| path)
    }

    /// What the sandbox must make read-only.
    pub(super) fn guarded_paths(&self) -> Vec<PathBuf> {
        let given = self.given.iter().filter_map(|given| given.held.as_ref());
        let held = self.held_folders().chain(given).map(|held| held.real_path.clone());
        held.chain([MANAGED_FOLDER.into()]).collect()
    }

    /// Reads the `--policy` file alone, for the first time.
    pub(super) fn scan_given(&self, limit: usize) -> Scan {
        let mut scanning = Scanning::new(&self.workspace, limit);
        match &self.given {
            Some(Given { path, guarded_path: None, .. }) => scanning.stream(path),
            _ => self.add_given(&mut scanning),
        }
        scanning.scan
    }

    pub(super) fn scan_folders(&self, limit: usize) -> Scan {
        let mut scanning = Scanning::new(&self.workspace, limit);
        self.add_folders(&mut scanning);
        scanning.scan
    }

    /// Reads all that can be read twice.
    pub(super) fn scan_again(&self, limit: usize) -> Scan {
        let mut scanning = Scanning::new(&self.workspace, limit);
        self.add_given(&mut scanning);
        self.add_folders(&mut scanning);
        scanning.scan
    }

    fn add_given(&self, scanning: &mut Scanning<'_>) {
        if let Some(Given { path, guarded_path: Some(guarded), held }) = &self.given {
            let is_link = held.is_none() && guarded.is_symlink();
            for way in ways(path, Some(guarded.clone())) {
                let is_guarded = way.is_guarded && !is_link;
                scanning.file(Kind::GivenPolicy, &Way { is_guarded, ..way });
            }
        }
    }

    /// Every level counts, so that a subfolder cannot shed the root's rules.
    fn add_folders(&self, scanning: &mut Scanning<'_>) {
        scanning.managed(MANAGED_FOLDER.as_ref());
        let folders =
            self.levels.iter().flat_map(|(path, held)| ways(path, held.as_ref().map(Held::path)));
        let folders = Vec::from_iter(folders);
        for way in folders.iter().filter_map(|folder| folder.existing("policy.toml")) {
            scanning.file(Kind::ProjectPolicy, &way);
        }
        for folder in folders.iter().rev() {
            if let Some(sops) = folder.existing("sops") {
                scanning.sops(&sops, "");
            }
            if let Some(rules) = folder.existing("wasm") {
                scanning.rules(&rules);
            }
            scanning.misnamed(folder);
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

/// The way to what was at `path` at the start, and to anything else that is there now.
fn ways(path: &Path, guarded: Option<PathBuf>) -> impl Iterator<Item = Way> {
    let identity = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
    let is_other = guarded
        .as_ref()
        .is_none_or(|guarded| identity(path).is_some_and(|now| Some(now) != identity(guarded)));
    let way = |through, is_guarded| Way { shown: path.to_owned(), through, is_guarded };
    let other = is_other.then(|| way(path.to_owned(), false));
    guarded.map(|guarded| way(guarded, true)).into_iter().chain(other)
}
