//! The folder that gets a run's two files.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use intutic_evidence::{ATTESTATION_FILE, LOG_FILE};
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{AccessFlags, faccessat};

const PARTIAL_ATTESTATION: &str = ".attestation.partial";

pub(super) struct EvidenceFolder {
    path: PathBuf,
    /// Files are made through this, so that nothing the agent does to the path can redirect them.
    folder: File,
    log: File,
    is_new: bool,
}

impl EvidenceFolder {
    pub(super) fn create(path: &Path) -> Result<Self> {
        let is_new = !path.exists();
        let create = || {
            fs::create_dir_all(path)?;
            if path.join(ATTESTATION_FILE).exists() {
                return Ok(None);
            }
            let (path, folder) = (path.canonicalize()?, File::open(path)?);
            match create_in(&folder, LOG_FILE) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
                log => io::Result::Ok(Some(Self { path, folder, log: log?, is_new })),
            }
        };
        match create().with_context(|| format!("cannot write evidence to {}", path.display()))? {
            Some(folder) => Ok(folder),
            None => {
                bail!("{} holds another run's evidence; give --out a new folder", path.display())
            }
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn log(&self) -> io::Result<File> {
        self.log.try_clone()
    }

    /// Root can create the log in another user's folder, but has no capabilities left to seal it.
    pub(super) fn check_writable(&self) -> Result<()> {
        faccessat(&self.folder, ".", AccessFlags::W_OK, AtFlags::AT_EACCESS).with_context(|| {
            format!("{} is not this user's; give --out a new folder", self.path.display())
        })
    }

    /// It appears whole or not at all.
    pub(super) fn write_attestation(&self, attestation: &[u8]) -> Result<()> {
        let write = || -> io::Result<()> {
            create_in(&self.folder, PARTIAL_ATTESTATION)?.write_all(attestation)?;
            Ok(renameat(&self.folder, PARTIAL_ATTESTATION, &self.folder, ATTESTATION_FILE)?)
        };
        write().with_context(|| format!("cannot write {ATTESTATION_FILE}"))
    }
}

/// A run that never started leaves nothing.
impl Drop for EvidenceFolder {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.path.join(PARTIAL_ATTESTATION));
        if self.log.metadata().is_ok_and(|log| log.len() == 0) {
            let _ = fs::remove_file(self.path.join(LOG_FILE));
            if self.is_new {
                let _ = fs::remove_dir(&self.path);
            }
        }
    }
}

fn create_in(folder: &File, name: &str) -> io::Result<File> {
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    Ok(openat(folder, name, flags, Mode::from_bits_truncate(0o644))?.into())
}
