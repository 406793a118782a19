//! Gives the workspace its own copy of each installed file that is a hard link to one outside.
//!
//! pnpm, Bun and uv install packages by linking them from a store. A write to such a file would change
//! the store, and every other project that has the package, whatever the sandbox's mounts say.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use intutic_sandbox::signals::Signals;
use intutic_sandbox::{Access, View, existing_path};
use nix::unistd::{AccessFlags, access, geteuid};

use super::home_layer::Storage;
use crate::support::disk;
use crate::support::progress::Progress;
use crate::support::{digest, files, terminal, wildcard};

/// How many folders below the workspace's root a project is looked for.
const PROJECT_DEPTH: usize = 2;
/// The folder in the home layer, out of the agent's reach, that has a file for each package folder
/// that was searched, with its [`last_install`].
const SEARCHED: &str = "searched-for-links";

type Linked = HashMap<(u64, u64), (Metadata, Vec<PathBuf>)>;

/// A package folder whose files cannot be copied, as on a full disk, is made read-only instead.
pub(super) fn separate(
    (root, working_folder): (&Path, &Path),
    view: &mut View,
    storage: &Storage,
    signals: &Signals,
) -> Result<()> {
    for folder in package_folders(root, working_folder) {
        let name = digest::of(folder.as_os_str().as_encoded_bytes());
        let record = storage.folder().join(SEARCHED).join(name);
        let is_searched = fs::read_to_string(&record).is_ok_and(|own| own == last_install(&folder));
        if is_searched || view.access(&folder) != Access::Write {
            continue;
        }
        let task = format!("separating {} from the package store", folder.display());
        let copied = Progress::show(&task, Some(signals), |progress| {
            let copied = copy_shared_files((root, &folder), progress);
            progress.add(0, 0).map(|()| copied)
        });
        match copied.with_context(|| task.clone())? {
            // Without the record, the next run only searches again.
            Ok(()) => drop(disk::replace(&record, 0o600, |file| {
                io::Write::write_all(file, last_install(&folder).as_bytes())
            })),
            Err(error) => {
                view.protect(&folder);
                terminal::say(format_args!("{task} failed, so it is read-only: {error}"));
            }
        }
    }
    Ok(())
}

/// Each `node_modules` and Python environment near the root, or on the way to the working folder.
fn package_folders(root: &Path, working_folder: &Path) -> Vec<PathBuf> {
    let is_for_packages =
        |own: &PathBuf| own.ends_with("node_modules") || own.join("pyvenv.cfg").is_file();
    let (mut found, mut projects, mut level) = (Vec::new(), Vec::new(), vec![root.to_owned()]);
    for _ in 0..PROJECT_DEPTH {
        let below = level.iter().flat_map(|folder| files::folders_in(folder)).collect();
        projects.append(&mut level);
        level = below;
        found.extend(level.extract_if(.., |own| is_for_packages(own)));
        level.retain(|own| !own.ends_with(".git"));
    }
    // The last level can be wide, so only the usual names are tried there. They may be links.
    let on_the_way = working_folder.ancestors().take_while(|own| own.starts_with(root));
    let projects = projects.iter().chain(&level).map(PathBuf::as_path).chain(on_the_way);
    let usual = projects.flat_map(|own| ["node_modules", ".venv"].map(|name| own.join(name)));
    let real = usual.filter(|own| own.is_dir()).filter_map(|own| existing_path(&own));
    found.extend(real.filter(|own| own.starts_with(root)));
    found.sort();
    found.dedup();
    found
}

/// The latest ctime of the places that any install changes. No program can set a ctime back.
fn last_install(folder: &Path) -> String {
    let places = ["*", "lib/*/site-packages"].into_iter();
    let places = places.flat_map(|own| wildcard::expand(folder, own.as_ref(), |_| true));
    let found = places.chain([folder.to_owned()]).filter_map(|own| own.symlink_metadata().ok());
    let (seconds, nanoseconds) =
        found.map(|about| (about.ctime(), about.ctime_nsec())).max().unwrap_or_default();
    format!("{seconds}.{nanoseconds:09}")
}

/// The files below `folder` that have several names, by device and inode, with the names found.
fn linked_files(folder: &Path, progress: &Progress) -> io::Result<Linked> {
    let mut linked = Linked::new();
    let mut pending = vec![folder.to_owned()];
    while let Some(folder) = pending.pop() {
        progress.add(0, 0)?;
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(about) if about.is_dir() => pending.push(entry.path()),
                Ok(about) if about.is_file() && about.nlink() > 1 => {
                    let key = (about.dev(), about.ino());
                    linked.entry(key).or_insert((about, Vec::new())).1.push(entry.path());
                }
                _ => {}
            }
        }
    }
    Ok(linked)
}

fn copy_shared_files((root, folder): (&Path, &Path), progress: &Progress) -> io::Result<()> {
    let has_more_names = |(about, names): &(Metadata, Vec<_>)| about.nlink() > names.len() as u64;
    let mut linked = linked_files(folder, progress)?;
    linked.retain(|_, own| has_more_names(own));
    if !linked.is_empty() {
        // pnpm also links the project's own sources here, so that edits to them take effect.
        let in_workspace = linked_files(root, progress)?;
        linked.retain(|key, _| in_workspace.get(key).is_none_or(has_more_names));
    }
    for (about, paths) in linked.values() {
        let is_ours = about.uid() == geteuid().as_raw();
        for path in paths.iter().filter(|own| is_ours || access(*own, AccessFlags::W_OK).is_ok()) {
            progress.add(1, about.len())?;
            match replace_with_copy(path, about) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                replaced => replaced?,
            }
        }
    }
    Ok(())
}

/// The copy keeps the file's time, so that build tools see nothing to rebuild.
fn replace_with_copy(path: &Path, about: &Metadata) -> io::Result<()> {
    let mut original = disk::open_file(path)?;
    disk::replace(path, about.mode() & 0o777, |copy| {
        io::copy(&mut original, copy)?;
        // Only root can give a file away, and for anyone else the copy may as well be their own.
        let _ = fchown(&*copy, Some(about.uid()), Some(about.gid()));
        copy.set_modified(about.modified()?)
    })
}
