//! Helpers for reading and listing files that an agent or a repository controls.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub(crate) use intutic_host::files::{read, read_opened};
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::{Mode, SFlag, fstat};

/// The most entries that [`below`] visits, and how many levels it descends.
const MAX_FILES: usize = 4096;
const MAX_DEPTH: usize = 8;
/// The coarsest step in which a file system counts time.
const CLOCK_STEP_SECONDS: i64 = 2;

/// Reads up to `most` bytes from the start of a file.
pub(crate) fn read_head(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let file = File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path)?;
    let mut bytes = Vec::with_capacity(most as usize);
    file.take(most).read_to_end(&mut bytes).map(|_| bytes)
}

/// A text that differs once the file has been changed or replaced. It has the inode's change time,
/// which `touch` cannot set back. A file that has only just changed has none, since it could change
/// again within the same step of the clock.
pub(crate) fn stamp(about: &fs::Metadata) -> Option<String> {
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs() as i64;
    (about.ctime() <= now - CLOCK_STEP_SECONDS).then(|| {
        format!("{}-{}-{}.{}", about.ino(), about.len(), about.ctime(), about.ctime_nsec())
    })
}

/// Opens `name` in `folder` for reading. It refuses a link, and never blocks on a named pipe.
pub(crate) fn open_in(folder: &File, name: &str) -> io::Result<File> {
    let flags = OFlag::O_RDONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    Ok(openat(folder, name, flags, Mode::empty())?.into())
}

/// The path as messages show it: relative to the workspace, or else starting with `~`.
pub(crate) fn short_name(path: &Path, workspace: &Path, home: &Path) -> String {
    match path.strip_prefix(workspace) {
        Ok(rest) => rest.display().to_string(),
        Err(_) => name_from_home(path, home),
    }
}

pub(crate) fn name_from_home(path: &Path, home: &Path) -> String {
    match path.strip_prefix(home) {
        Ok(rest) if home.is_absolute() => format!("~/{}", rest.display()),
        _ => path.display().to_string(),
    }
}

/// Lists a folder, sorted by name. A folder that cannot be read gives an empty list.
pub(crate) fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    paths
}

/// Lists the subfolders of `folder`, without links to folders.
pub(crate) fn folders_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|own| own.is_dir()));
    folders.map(|entry| entry.path()).collect()
}

/// Lists the file at `path`, or the files below it if it is a folder.
pub(crate) fn below(path: &Path) -> Vec<PathBuf> {
    let (mut pending, mut files) = (vec![(path.to_owned(), 0)], Vec::new());
    for _ in 0..MAX_FILES {
        let Some((path, depth)) = pending.pop() else { break };
        match fs::metadata(&path) {
            Ok(about) if !about.is_dir() => files.push(path),
            Ok(_) if depth < MAX_DEPTH => {
                pending.extend(entries(&path).into_iter().rev().map(|entry| (entry, depth + 1)));
            }
            _ => {}
        }
    }
    files
}

/// Like [`below`], with each file keyed by its path relative to `path`.
pub(crate) fn below_by_name(path: &Path) -> BTreeMap<PathBuf, PathBuf> {
    let named = |file: PathBuf| Some((file.strip_prefix(path).ok()?.to_owned(), file));
    below(path).into_iter().filter_map(named).collect()
}

/// Finds every file named `program` on the `PATH`, in search order.
pub(crate) fn on_path(program: impl AsRef<Path>) -> impl Iterator<Item = PathBuf> {
    let folders =
        Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
    folders.into_iter().map(move |folder| folder.join(&program)).filter(|path| path.is_file())
}

/// Deletes a folder tree, even if a program has made its folders read-only. No link is followed.
pub(crate) fn remove_tree(root: &Path) -> io::Result<()> {
    fs::remove_dir_all(root).or_else(|_| {
        let mut pending = vec![root.to_owned()];
        while let Some(folder) = pending.pop() {
            fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
            let entries = fs::read_dir(folder)?.flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|own| own.is_dir()));
            pending.extend(folders.map(|entry| entry.path()));
        }
        fs::remove_dir_all(root)
    })
}

/// The type of an open file, such as `S_IFDIR`.
pub(crate) fn kind(file: impl AsFd) -> nix::Result<SFlag> {
    Ok(SFlag::from_bits_truncate(fstat(file)?.st_mode) & SFlag::S_IFMT)
}

/// Whether `stream` leads to another program. Some shells make their pipes from sockets.
pub(crate) fn is_piped(stream: impl AsFd) -> bool {
    matches!(kind(stream), Ok(SFlag::S_IFIFO | SFlag::S_IFSOCK))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Repositories are found by listing folders, so a truncated list would leave hooks unguarded.
    #[test]
    fn a_large_folder_is_listed_whole() {
        let folder = tempfile::tempdir().unwrap();
        (0..=MAX_FILES).for_each(|n| fs::write(folder.path().join(n.to_string()), "").unwrap());
        assert_eq!(entries(folder.path()).len(), MAX_FILES + 1);
    }
}
