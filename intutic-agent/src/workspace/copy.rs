//! Copies the workspace for `--isolate`.

use std::fs::{self, File, FileTimes};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::support::disk::TemporaryPermissions;
use crate::support::progress::Progress;

/// Copies a tree with its modes and times, so that build tools see nothing to rebuild. Sockets and
/// pipes are skipped, and the folders in `left_out` are copied empty.
pub(super) fn copy_tree(
    root: &Path,
    copy: &Path,
    left_out: &[PathBuf],
    progress: &Progress,
) -> Result<()> {
    let (mut pending, mut folders) = (vec![(root.to_owned(), copy.to_owned())], Vec::new());
    let permissions = TemporaryPermissions::default();
    while let Some((from, to)) = pending.pop() {
        let mut copy_one = || -> io::Result<()> {
            let about = from.symlink_metadata()?;
            progress.add(1, if about.is_file() { about.len() } else { 0 })?;
            let needed = if about.is_dir() { 0o500 } else { 0o400 };
            if about.mode() & needed != needed {
                permissions.add(&from, needed);
            }
            if about.is_symlink() {
                symlink(fs::read_link(&from)?, &to)?;
            } else if about.is_file() {
                fs::copy(&from, &to)?;
                let file = File::open(&to)?;
                file.set_times(FileTimes::new().set_modified(about.modified()?))?;
                file.set_permissions(about.permissions())?;
            } else if about.is_dir() {
                fs::create_dir(&to)?;
                folders.push((to.clone(), about));
                for entry in (!left_out.contains(&from))
                    .then(|| fs::read_dir(&from))
                    .transpose()?
                    .into_iter()
                    .flatten()
                {
                    let name = entry?.file_name();
                    pending.push((from.join(&name), to.join(name)));
                }
            }
            Ok(())
        };
        match copy_one() {
            // The agent could not have read such a file either.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {}
            copied => {
                copied.with_context(|| format!("--isolate: cannot copy {}", from.display()))?
            }
        }
    }
    for (folder, about) in folders.into_iter().rev() {
        File::open(&folder)?.set_times(FileTimes::new().set_modified(about.modified()?))?;
        fs::set_permissions(folder, about.permissions())?;
    }
    Ok(())
}
