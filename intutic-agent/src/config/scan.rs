//! Reads the policy, SOP and rule files as they are now. The agent may have made some of them, so no
//! read waits and the whole is bounded.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;

use super::diagnostic::{Diagnostic, Place};
use super::source::{self, Kind, Source};

/// All the files together may be this many times `limits.policy_file_bytes`.
const TOTAL_IN_FILE_LIMITS: usize = 16;
/// What each file or folder counts as at the least, which bounds their number.
pub(super) const ENTRY_BYTES: usize = 4096;

/// Extensions that an editor or a guess gives an SOP.
const NOT_QUITE_MD: [&str; 6] = [".md.txt", ".markdown", ".mdx", ".mdc", ".yaml", ".yml"];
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

#[derive(Clone, Default, PartialEq)]
pub(super) struct Scan {
    pub(super) sources: Vec<Source>,
    pub(super) faults: Vec<ReadFault>,
}

#[derive(Clone, PartialEq)]
pub(super) struct ReadFault {
    pub(super) diagnostic: Diagnostic,
    pub(super) is_guarded: bool,
}

/// A file or folder, as people know it and as we reach it.
pub(super) struct Way {
    pub(super) shown: PathBuf,
    pub(super) through: PathBuf,
    pub(super) is_guarded: bool,
}

impl Way {
    /// What cannot be looked at counts as there, so that reading it reports why.
    pub(super) fn existing(&self, name: impl AsRef<OsStr>) -> Option<Self> {
        let through = self.through.join(name.as_ref());
        // A link may lead out of what is read-only.
        let is_link = match through.symlink_metadata() {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return None,
            file => file.is_ok_and(|file| file.is_symlink()),
        };
        let is_guarded = self.is_guarded && !is_link;
        Some(Self { shown: self.shown.join(name.as_ref()), through, is_guarded })
    }
}

pub(super) fn total_bytes(file_limit: usize) -> usize {
    file_limit.max(1 << 20).saturating_mul(TOTAL_IN_FILE_LIMITS)
}

pub(super) struct Scanning<'a> {
    workspace: &'a Path,
    limit: usize,
    /// For unguarded and for guarded files, so that the agent's cannot crowd out the others.
    bytes_left: [Option<usize>; 2],
    pub(super) scan: Scan,
}

impl<'a> Scanning<'a> {
    pub(super) fn new(workspace: &'a Path, limit: usize) -> Self {
        Self { workspace, limit, bytes_left: [Some(total_bytes(limit)); 2], scan: Scan::default() }
    }

    /// Reads a `--policy` that is no regular file, such as a pipe.
    pub(super) fn stream(&mut self, path: &Path) {
        let way = Way { shown: path.to_owned(), through: path.to_owned(), is_guarded: false };
        match File::open(path) {
            Ok(file) => self.read(Kind::GivenPolicy, &way, file),
            Err(error) => self.fault(&way, source::unreadable(&self.name(&way), &error)),
        }
    }

    pub(super) fn file(&mut self, kind: Kind, way: &Way) {
        let name = self.name(way);
        let flags = OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let open = || File::options().read(true).custom_flags(flags.bits()).open(&way.through);
        let regular = fs::metadata(&way.through).and_then(|f| f.is_file().then(open).transpose());
        match regular {
            Ok(Some(file)) => self.read(kind, way, file),
            Ok(None) => {
                self.fault(way, Place::whole(&name).error(format!("{name} is not a regular file")));
            }
            Err(error) => self.fault(way, source::unreadable(&name, &error)),
        }
    }

    fn read(&mut self, mut kind: Kind, way: &Way, file: File) {
        let (name, metadata) = (self.name(way), file.metadata().ok());
        let length = metadata
            .as_ref()
            .map_or(0, |file| file.len().min(kind.limit(self.limit) as u64) as usize);
        if !self.spend(way, length.saturating_sub(ENTRY_BYTES)) {
            return;
        }
        // Its other name may be where the agent can write.
        let is_guarded = kind == Kind::ManagedPolicy
            || way.is_guarded && metadata.is_some_and(|file| file.nlink() <= 1);
        match source::read(&name, &mut kind, file, self.limit) {
            Ok(text) => {
                let path = way.shown.clone();
                self.scan.sources.push(Source { kind, path, name, text, is_guarded });
            }
            Err(diagnostic) => self.scan.faults.push(ReadFault { diagnostic, is_guarded }),
        }
    }

    /// It holds against every user, so it counts only if no user can change it.
    pub(super) fn managed(&mut self, folder: &Path) {
        let folder = Way { shown: folder.to_owned(), through: folder.to_owned(), is_guarded: true };
        self.misnamed(&folder);
        let Some(way) = folder.existing("policy.toml") else { return };
        let is_open = |path: &&PathBuf| {
            fs::metadata(path).is_ok_and(|file| file.uid() != 0 || file.mode() & 0o022 != 0)
        };
        let way = Way { is_guarded: true, ..way };
        match [&folder.through, &way.through].into_iter().find(is_open) {
            Some(path) => {
                let problem = format!(
                    "others than root can change {0}; run `chown root {0}` and `chmod go-w {0}`",
                    path.display()
                );
                self.fault(&way, Place::whole(&self.name(&way)).error(problem));
            }
            None => self.file(Kind::ManagedPolicy, &way),
        }
    }

    pub(super) fn rules(&mut self, folder: &Way) {
        for (file, way) in self.list(folder) {
            let folded = file.to_ascii_lowercase();
            if folded.ends_with(".wasm") {
                self.file(Kind::Rule { file, module: Vec::new() }, &way);
            } else if NOT_QUITE_WASM.iter().any(|end| folded.ends_with(end)) {
                self.ignore(&way, "a rule is compiled, and its name ends in `.wasm`");
            } else if way.through.is_dir() {
                self.ignore(&way, "a rule lies directly in `wasm`");
            }
        }
    }

    /// In the order of their names, without the hidden ones.
    fn list(&mut self, folder: &Way) -> Vec<(String, Way)> {
        let Some(bytes_left) = self.bytes_left[usize::from(folder.is_guarded)] else {
            return Vec::new();
        };
        let most = bytes_left / ENTRY_BYTES + 1;
        let entries = fs::read_dir(&folder.through).and_then(|all| all.take(most).collect());
        let mut entries: Vec<fs::DirEntry> = entries.unwrap_or_else(|error| {
            self.fault(folder, source::unreadable(&self.name(folder), &error));
            Vec::new()
        });
        if !self.spend(folder, entries.len() * ENTRY_BYTES) {
            return Vec::new();
        }
        entries.sort_by_key(fs::DirEntry::file_name);
        let ways = entries.into_iter().filter_map(|entry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            let way = folder.existing(entry.file_name()).filter(|_| !name.starts_with('.'))?;
            Some((name, way))
        });
        ways.collect()
    }

    /// A loop of links ends at the kernel's limit on links in a path, as an error.
    pub(super) fn sops(&mut self, folder: &Way, prefix: &str) {
        for (name, way) in self.list(folder) {
            let folded = name.to_ascii_lowercase();
            match fs::metadata(&way.through) {
                Err(error) => self.fault(&way, source::unreadable(&self.name(&way), &error)),
                Ok(file) if file.is_dir() => self.sops(&way, &format!("{prefix}{name}/")),
                Ok(_) if let Some(stem) = folded.strip_suffix(".md") => {
                    self.file(
                        Kind::Sop { title: format!("{prefix}{}", &name[..stem.len()]) },
                        &way,
                    );
                }
                Ok(_) if NOT_QUITE_MD.iter().any(|end| folded.ends_with(end)) => {
                    self.ignore(&way, "an SOP's name ends in `.md`");
                }
                Ok(_) => {}
            }
        }
    }

    pub(super) fn misnamed(&mut self, folder: &Way) {
        for (name, meant) in MISNAMED {
            if let Some(way) = folder.existing(name)
                && folder.existing(meant).is_none()
            {
                self.ignore(&way, &format!("did you mean `{meant}`?"));
            }
        }
    }

    fn ignore(&mut self, way: &Way, mend: &str) {
        let name = self.name(way);
        self.fault(way, Place::whole(&name).warning(format!("{name} is not read; {mend}")));
    }

    /// Whether there was room. Running out is reported once.
    fn spend(&mut self, way: &Way, bytes: usize) -> bool {
        let left = &mut self.bytes_left[usize::from(way.is_guarded)];
        let Some(before) = *left else { return false };
        *left = before.checked_sub(bytes);
        if left.is_none() {
            let (name, total) = (self.name(way), total_bytes(self.limit));
            let problem = format!(
                "with {name}, the SOPs and rules are over {total} bytes or {} files in all \
                 (limits.policy_file_bytes)",
                total / ENTRY_BYTES
            );
            self.fault(way, Place::whole(&name).error(problem));
            return false;
        }
        true
    }

    fn fault(&mut self, way: &Way, diagnostic: Diagnostic) {
        self.scan.faults.push(ReadFault { diagnostic, is_guarded: way.is_guarded });
    }

    fn name(&self, way: &Way) -> String {
        way.shown.strip_prefix(self.workspace).unwrap_or(&way.shown).display().to_string()
    }
}
