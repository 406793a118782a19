//! Reads the policy, SOP and rule files as they are now. The agent may have made some of them, so
//! no read may block, and their number and total size are limited.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;

use super::diagnostic::{Diagnostic, Place};
use super::source::{self, Kind, Source};

/// All the files together may be this many times `limits.policy_file_bytes`.
const TOTAL_IN_FILE_LIMITS: usize = 16;
/// Each file or folder counts as at least this many bytes, which limits how many there can be.
pub(super) const ENTRY_BYTES: usize = 4096;

/// Extensions that an SOP is often given by mistake. Such a file gets a warning.
const NOT_QUITE_MD: [&str; 6] = [".md.txt", ".markdown", ".mdx", ".mdc", ".yaml", ".yml"];
/// The same for a WASM rule.
const NOT_QUITE_WASM: [&str; 4] = [".wat", ".ts", ".wasm.gz", ".wasm.txt"];
/// Names in `.intutic` that were meant as `sops`, `wasm` or `policy.toml`.
const MISNAMED: [(&str, &str); 9] = [
    ("sop", "sops"),
    ("SOPs", "sops"),
    ("SOPS", "sops"),
    ("rules", "wasm"),
    ("WASM", "wasm"),
    ("Policy.toml", "policy.toml"),
    ("policy.toml.txt", "policy.toml"),
    ("policy.yaml", "policy.toml"),
    ("policy.yml", "policy.toml"),
];

/// Starts the title of a managed SOP and the id of a managed rule.
pub(super) const MANAGED_PREFIX: &str = "managed:";

/// Which copy of the managed files is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ManagedCopy {
    Installed,
    /// A draft to check, or the files that `verify` demands. Anyone may own them.
    Other,
}

/// The files as they were at one moment.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Scan {
    pub(super) sources: Vec<Source>,
    pub(super) problems: Vec<ReadProblem>,
}

impl Scan {
    pub(super) fn followed_by(mut self, Self { sources, problems }: Self) -> Self {
        self.sources.extend(sources);
        self.problems.extend(problems);
        self
    }
}

/// A file that could not be read, or that was skipped.
#[derive(Clone, PartialEq)]
pub(super) struct ReadProblem {
    pub(super) diagnostic: Diagnostic,
    pub(super) is_read_only: bool,
}

/// Where a file or folder is.
pub(super) struct Location {
    /// The path that the user knows.
    pub(super) shown: PathBuf,
    /// The path that we open, which may lead through a descriptor in `/proc/self/fd`.
    pub(super) opened: PathBuf,
    /// The agent cannot write there.
    pub(super) is_read_only: bool,
}

impl Location {
    /// The entry `name` of this folder, if it exists. One that we may not look at is returned too,
    /// so that the attempt to read it reports the cause.
    pub(super) fn existing(&self, name: impl AsRef<OsStr>) -> Option<Self> {
        let opened = self.opened.join(name.as_ref());
        // A symbolic link may lead to a place where the agent can write.
        let is_link = match opened.symlink_metadata() {
            file if is_absent(&file) => return None,
            file => file.is_ok_and(|file| file.is_symlink()),
        };
        let is_read_only = self.is_read_only && !is_link;
        Some(Self { shown: self.shown.join(name.as_ref()), opened, is_read_only })
    }
}

fn is_absent(file: &io::Result<fs::Metadata>) -> bool {
    file.as_ref().is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}

pub(super) fn total_bytes(file_limit: usize) -> usize {
    file_limit.max(1 << 20).saturating_mul(TOTAL_IN_FILE_LIMITS)
}

pub(super) struct ScanBuilder<'a> {
    workspace: &'a Path,
    limit: usize,
    /// Separate allowances for writable and for read-only files, so that the agent's files cannot
    /// crowd out the user's. An allowance is `None` once it has run out.
    bytes_left: [Option<usize>; 2],
    /// Set while the managed files are read. They are root's, even behind a link.
    managed: Option<ManagedCopy>,
    pub(super) scan: Scan,
}

impl<'a> ScanBuilder<'a> {
    pub(super) fn new(workspace: &'a Path, limit: usize) -> Self {
        let bytes_left = [Some(total_bytes(limit)); 2];
        Self { workspace, limit, bytes_left, managed: None, scan: Scan::default() }
    }

    /// Reads a `--policy` that is not a regular file, such as a pipe.
    pub(super) fn stream(&mut self, path: &Path) {
        let location =
            Location { shown: path.to_owned(), opened: path.to_owned(), is_read_only: false };
        match File::open(path) {
            Ok(file) => self.read(Kind::GivenPolicy, &location, file),
            Err(error) => self.report(&location, source::unreadable(&self.name(&location), &error)),
        }
    }

    pub(super) fn file(&mut self, kind: Kind, location: &Location) {
        if !self.is_safe(location) {
            return;
        }
        let name = self.name(location);
        let flags = OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let open = || File::options().read(true).custom_flags(flags.bits()).open(&location.opened);
        let regular =
            fs::metadata(&location.opened).and_then(|f| f.is_file().then(open).transpose());
        match regular {
            Ok(Some(file)) => self.read(kind, location, file),
            Ok(None) => {
                self.report(
                    location,
                    Place::whole_file(&name).error(format!("{name} is not a regular file")),
                );
            }
            Err(error) => self.report(location, source::unreadable(&name, &error)),
        }
    }

    fn read(&mut self, mut kind: Kind, location: &Location, file: File) {
        let (name, metadata) = (self.name(location), file.metadata().ok());
        let length = metadata
            .as_ref()
            .map_or(0, |file| file.len().min(kind.limit(self.limit) as u64) as usize);
        if !self.count_bytes(location, length.saturating_sub(ENTRY_BYTES)) {
            return;
        }
        // A file with a second hard link may be writable under its other name.
        let is_read_only = kind.is_managed()
            || location.is_read_only && metadata.is_some_and(|file| file.nlink() <= 1);
        match source::read(&name, &mut kind, file, self.limit) {
            Ok(text) => {
                let path = location.shown.clone();
                self.scan.sources.push(Source { kind, path, name, text, is_read_only });
            }
            Err(diagnostic) => self.scan.problems.push(ReadProblem { diagnostic, is_read_only }),
        }
    }

    /// Reads the managed policy, with the SOPs and the rules beside it. `path` is their folder, or
    /// a copy of the policy alone.
    pub(super) fn managed(&mut self, path: &Path, copy: ManagedCopy) {
        let folder =
            Location { shown: path.to_owned(), opened: path.to_owned(), is_read_only: true };
        self.managed = Some(copy);
        if copy == ManagedCopy::Other && !path.is_dir() {
            self.file(Kind::ManagedPolicy, &folder);
        } else if !is_absent(&path.symlink_metadata()) && self.is_safe(&folder) {
            // It may be no folder, or a link that leads nowhere.
            if let Err(error) = fs::metadata(path.join(".")) {
                self.report(&folder, source::unreadable(&self.name(&folder), &error));
            }
            self.misnamed(&folder);
            match folder.existing("policy.toml") {
                Some(policy) => self.file(Kind::ManagedPolicy, &policy),
                None if path.is_dir() => self.stray_policies(&folder),
                None => {}
            }
            folder.existing("sops").iter().for_each(|sops| self.sops(sops, MANAGED_PREFIX));
            folder.existing("wasm").iter().for_each(|rules| self.rules(rules));
        }
        self.managed = None;
    }

    /// The installed files bind every user, so it is an error if anyone but root can change one, or
    /// a folder on the way to it.
    fn is_safe(&mut self, location: &Location) -> bool {
        if self.managed != Some(ManagedCopy::Installed) {
            return true;
        }
        let Ok(real) = location.opened.canonicalize() else { return true };
        let others_can_write = |path: &&Path| {
            // In a sticky folder, nobody can replace what is root's.
            let is_guarded = |mode: u32| mode & 0o022 == 0 || mode & 0o1000 != 0 && *path != real;
            fs::metadata(path).is_ok_and(|file| file.uid() != 0 || !is_guarded(file.mode()))
        };
        let mut below_etc = real.ancestors().filter(|path| !Path::new("/etc").starts_with(path));
        let Some(path) = below_etc.find(others_can_write) else { return true };
        let problem = format!(
            "others than root can change {0}; run `chown root {0}` and `chmod go-w {0}`",
            path.display()
        );
        self.report(location, Place::whole_file(&self.name(location)).error(problem));
        false
    }

    pub(super) fn rules(&mut self, folder: &Location) {
        for (file, location) in self.list(folder) {
            let lower_case = file.to_ascii_lowercase();
            if lower_case.ends_with(".wasm") {
                let is_managed = self.managed.is_some();
                self.file(Kind::Rule { file, module: Vec::new(), is_managed }, &location);
            } else if NOT_QUITE_WASM.iter().any(|end| lower_case.ends_with(end)) {
                self.ignore(&location, "a rule is compiled, and its name ends in `.wasm`");
            } else if location.opened.is_dir() {
                self.ignore(&location, "a rule lies directly in `wasm`");
            }
        }
    }

    /// A folder's entries, sorted by name, without the hidden ones.
    fn list(&mut self, folder: &Location) -> Vec<(String, Location)> {
        if !self.is_safe(folder) {
            return Vec::new();
        }
        let Some(bytes_left) = self.bytes_left[usize::from(folder.is_read_only)] else {
            return Vec::new();
        };
        let most = bytes_left / ENTRY_BYTES + 1;
        let entries = fs::read_dir(&folder.opened).and_then(|all| all.take(most).collect());
        let mut entries: Vec<fs::DirEntry> = entries.unwrap_or_else(|error| {
            self.report(folder, source::unreadable(&self.name(folder), &error));
            Vec::new()
        });
        if !self.count_bytes(folder, entries.len() * ENTRY_BYTES) {
            return Vec::new();
        }
        entries.sort_by_key(fs::DirEntry::file_name);
        let locations = entries.into_iter().filter_map(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            let location = folder.existing(entry.file_name()).filter(|_| !name.starts_with('.'))?;
            Some((name, location))
        });
        locations.collect()
    }

    /// Reads the SOPs in `folder` and below it. A loop of symbolic links ends with an error, at the
    /// kernel's limit on the links in one path.
    pub(super) fn sops(&mut self, folder: &Location, prefix: &str) {
        for (name, location) in self.list(folder) {
            let lower_case = name.to_ascii_lowercase();
            match fs::metadata(&location.opened) {
                Err(error) => {
                    self.report(&location, source::unreadable(&self.name(&location), &error))
                }
                Ok(file) if file.is_dir() => self.sops(&location, &format!("{prefix}{name}/")),
                Ok(_) if let Some(stem) = lower_case.strip_suffix(".md") => {
                    let title = format!("{prefix}{}", &name[..stem.len()]);
                    self.file(Kind::Sop { title, is_managed: self.managed.is_some() }, &location);
                }
                Ok(_) if NOT_QUITE_MD.iter().any(|end| lower_case.ends_with(end)) => {
                    self.ignore(&location, "an SOP's name ends in `.md`");
                }
                Ok(_) => {}
            }
        }
    }

    pub(super) fn misnamed(&mut self, folder: &Location) {
        for (name, meant) in MISNAMED {
            if let Some(location) = folder.existing(name)
                && folder.existing(meant).is_none()
            {
                self.ignore(&location, &format!("did you mean `{meant}`?"));
            }
        }
    }

    /// A managed policy under any other name would leave the machine unmanaged without a word.
    fn stray_policies(&mut self, folder: &Location) {
        for (name, location) in self.list(folder) {
            let is_reported = MISNAMED.iter().any(|(own, _)| *own == name);
            let name = name.to_ascii_lowercase();
            if !is_reported && (name.starts_with("polic") || name.ends_with("ml")) {
                self.ignore(&location, "did you mean `policy.toml`?");
            }
        }
    }

    fn ignore(&mut self, location: &Location, hint: &str) {
        let name = self.name(location);
        self.report(
            location,
            Place::whole_file(&name).warning(format!("{name} is not read; {hint}")),
        );
    }

    /// Takes `bytes` from the allowance, and returns whether they fit. Running out is reported
    /// once.
    fn count_bytes(&mut self, location: &Location, bytes: usize) -> bool {
        let left = &mut self.bytes_left[usize::from(location.is_read_only)];
        let Some(before) = *left else { return false };
        *left = before.checked_sub(bytes);
        if left.is_none() {
            let (name, total) = (self.name(location), total_bytes(self.limit));
            let problem = format!(
                "with {name}, the SOPs and rules are over {total} bytes or {} files in all \
                 (limits.policy_file_bytes)",
                total / ENTRY_BYTES
            );
            self.report(location, Place::whole_file(&name).error(problem));
            return false;
        }
        true
    }

    fn report(&mut self, location: &Location, diagnostic: Diagnostic) {
        let is_read_only = location.is_read_only || self.managed.is_some();
        self.scan.problems.push(ReadProblem { diagnostic, is_read_only });
    }

    fn name(&self, location: &Location) -> String {
        let inner =
            location.shown.strip_prefix(self.workspace).ok().filter(|_| self.managed.is_none());
        inner.unwrap_or(&location.shown).display().to_string()
    }
}
