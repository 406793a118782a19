//! The evidence folder, which holds a run's log and its attestation.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use intutic_evidence::{ATTESTATION_FILE, LOG_FILE};
use nix::fcntl::{AtFlags, OFlag, openat, renameat};
use nix::sys::stat::Mode;
use nix::unistd::{AccessFlags, faccessat};

use crate::git::Repository;
use crate::support::disk;

const PARTIAL_ATTESTATION: &str = ".attestation.partial";

pub(crate) struct EvidenceFolder {
    path: PathBuf,
    /// Files are created through this descriptor, so that the agent cannot redirect them by
    /// changing the path.
    folder: File,
    log: File,
    is_new: bool,
}

impl EvidenceFolder {
    pub(crate) fn create(path: &Path) -> Result<Self> {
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
            Some(folder) => {
                // Readers tell a live run by this lock. Where the file system has no locks, the run
                // only looks unsealed until it ends.
                let _ = folder.log.lock();
                Ok(folder)
            }
            None => {
                bail!("{} holds another run's evidence; give --out a new folder", path.display())
            }
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn log(&self) -> io::Result<File> {
        self.log.try_clone()
    }

    /// Keeps the evidence out of the user's next `git add -A`, if it lies in the repository at
    /// `workspace`. This uses `info/exclude`, so that the folder needs no `.gitignore`.
    pub(crate) fn exclude_from_git(&self, workspace: &Path) -> io::Result<()> {
        let (Ok(inner), Some(repository)) =
            (self.path.strip_prefix(workspace), Repository::at(workspace))
        else {
            return Ok(());
        };
        // Whoever can write the workspace can make its `.git` file point to any folder.
        if !repository.common.starts_with(workspace) && !repository.is_claimed_from_outside() {
            return Ok(());
        }
        let (path, mut text) = (repository.common.join("info/exclude"), Vec::new());
        let mut file = disk::open(&path, OFlag::O_RDWR | OFlag::O_APPEND | OFlag::O_NONBLOCK)
            .or_else(|error| match error.kind() {
                ErrorKind::NotFound => disk::replace(&path, 0o644, |_| Ok(()))
                    .and_then(|()| disk::open(&path, OFlag::O_RDWR)),
                _ => Err(error),
            })?;
        file.read_to_end(&mut text)?;
        for name in [LOG_FILE, ATTESTATION_FILE] {
            let mut line = vec![b'/'];
            for byte in inner.join(name).as_os_str().as_bytes() {
                line.extend(b"*?[\\".contains(byte).then_some(b'\\'));
                line.push(if *byte == b'\n' { b'?' } else { *byte });
            }
            if !text.split(|byte| *byte == b'\n').any(|own| own == line) {
                let gap: &[u8] =
                    if text.last().is_none_or(|last| *last == b'\n') { b"" } else { b"\n" };
                text = [&text, gap, &line, b"\n"].concat();
                file.write_all(&[gap, &line, b"\n"].concat())?;
            }
        }
        Ok(())
    }

    /// Call this after dropping capabilities. With them, root could create the log in another
    /// user's folder, but it could not write the attestation there later.
    pub(crate) fn check_writable(&self) -> Result<()> {
        faccessat(&self.folder, ".", AccessFlags::W_OK, AtFlags::AT_EACCESS).with_context(|| {
            format!("{} is not this user's; give --out a new folder", self.path.display())
        })
    }

    /// Writes the attestation atomically.
    pub(crate) fn write_attestation(&self, attestation: &[u8]) -> Result<()> {
        let write = || -> io::Result<()> {
            create_in(&self.folder, PARTIAL_ATTESTATION)?.write_all(attestation)?;
            Ok(renameat(&self.folder, PARTIAL_ATTESTATION, &self.folder, ATTESTATION_FILE)?)
        };
        write().with_context(|| format!("cannot write {ATTESTATION_FILE}"))
    }
}

/// Removes the empty log of a run that never started, and its folder if that was created for it.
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
