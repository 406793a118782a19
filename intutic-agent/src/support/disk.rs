//! Reads and writes at absolute paths in folders that an agent controls, following no symbolic
//! link.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag, openat, openat2, renameat};
use nix::sys::stat::{FchmodatFlags, Mode, fchmodat, mkdirat};
use nix::unistd::{UnlinkatFlags, fchownat, geteuid, linkat, symlinkat, unlinkat};

use crate::support::digest;

pub(crate) fn open(path: &Path, flags: OFlag) -> io::Result<File> {
    let how = OpenHow::new().flags(flags | OFlag::O_CLOEXEC);
    Ok(openat2(AT_FDCWD, path, how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS))?.into())
}

/// Opens a regular file for reading. A named pipe is refused without blocking.
pub(crate) fn open_file(path: &Path) -> io::Result<File> {
    let file = open(path, OFlag::O_RDONLY | OFlag::O_NONBLOCK | OFlag::O_NOCTTY)?;
    match file.metadata()?.is_file() {
        true => Ok(file),
        false => Err(io::Error::other("it is not a plain file")),
    }
}

pub(crate) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let (folder, name) = parent(path)?;
    Ok(fchmodat(folder, name, Mode::from_bits_truncate(mode), FchmodatFlags::NoFollowSymlink)?)
}

pub(crate) fn set_owner(path: &Path, (user, group): (u32, u32)) -> io::Result<()> {
    let (folder, name) = parent(path)?;
    Ok(fchownat(folder, name, Some(user.into()), Some(group.into()), AtFlags::AT_SYMLINK_NOFOLLOW)?)
}

/// Makes a hard link to `path` at `second`, which must not exist.
pub(crate) fn link(path: &Path, second: &Path) -> io::Result<()> {
    let ((folder, name), (second_folder, second)) = (parent(path)?, parent(second)?);
    Ok(linkat(folder, name, second_folder, second, AtFlags::empty())?)
}

/// Atomically replaces `path` with a new file that `write` fills. Creates any missing folders.
pub(crate) fn replace(
    path: &Path,
    mode: u32,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    in_one_step(path, |folder, unfinished| {
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let mut file =
            File::from(openat(folder, unfinished, flags, Mode::S_IRUSR | Mode::S_IWUSR)?);
        write(&mut file)?;
        file.set_permissions(Permissions::from_mode(mode))
    })
}

pub(crate) fn replace_with_link(path: &Path, target: &OsStr) -> io::Result<()> {
    in_one_step(path, |folder, unfinished| Ok(symlinkat(target, folder, unfinished)?))
}

fn in_one_step(path: &Path, make: impl FnOnce(&File, &str) -> io::Result<()>) -> io::Result<()> {
    path.parent().map_or(Ok(()), make_folders)?;
    let (folder, name) = parent(path)?;
    // The temporary name is fixed, so the next attempt replaces what an interrupted one left
    // behind.
    let unfinished = &*format!(".intutic-unfinished-{:.32}", digest::of(name.as_bytes()));
    let discard = || _ = unlinkat(&folder, unfinished, UnlinkatFlags::NoRemoveDir);
    discard();
    let made =
        make(&folder, unfinished).and_then(|()| Ok(renameat(&folder, unfinished, &folder, name)?));
    made.inspect_err(|_| discard())
}

pub(crate) fn make_folders(path: &Path) -> io::Result<()> {
    match open(path, OFlag::O_PATH | OFlag::O_DIRECTORY) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            path.parent().map_or(Ok(()), make_folders)?;
            let (folder, name) = parent(path)?;
            Ok(mkdirat(folder, name, Mode::from_bits_truncate(0o777))?)
        }
        opened => opened.map(drop),
    }
}

/// Removes a file, a link or an empty folder. A missing path is not an error.
pub(crate) fn remove(path: &Path) -> io::Result<()> {
    let removed = parent(path).and_then(|(folder, name)| {
        match unlinkat(&folder, name, UnlinkatFlags::NoRemoveDir) {
            Err(Errno::EISDIR) => Ok(unlinkat(&folder, name, UnlinkatFlags::RemoveDir)?),
            removed => Ok(removed?),
        }
    });
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

fn parent(path: &Path) -> io::Result<(File, &OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    Ok((open(folder, OFlag::O_PATH | OFlag::O_DIRECTORY)?, name))
}

/// Adds owner permissions that a mode such as 300 lacks, and restores the modes when dropped.
#[derive(Default)]
pub(crate) struct TemporaryPermissions(Mutex<Vec<(PathBuf, u32)>>);

impl TemporaryPermissions {
    /// Adds `bits` to the mode of `path`, unless it has them already or belongs to another user.
    pub(crate) fn add(&self, path: &Path, bits: u32) {
        let about = open(path, OFlag::O_PATH).and_then(|own| own.metadata()).ok();
        let locked =
            about.filter(|own| own.uid() == geteuid().as_raw() && own.mode() & bits != bits);
        if let Some(mode) = locked.map(|own| own.mode() & 0o7777)
            && set_mode(path, mode | bits).is_ok()
        {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).push((path.to_owned(), mode));
        }
    }

    /// Adds `bits` to each folder from `root` down to the parent of `path`.
    pub(crate) fn add_to_parents(&self, root: &Path, path: &Path, bits: u32) {
        let way = Vec::from_iter(path.ancestors().skip(1).take_while(|own| own.starts_with(root)));
        way.into_iter().rev().for_each(|folder| self.add(folder, bits));
    }
}

impl Drop for TemporaryPermissions {
    fn drop(&mut self) {
        let original_modes = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        original_modes.iter().rev().for_each(|(path, mode)| _ = set_mode(path, *mode));
    }
}
