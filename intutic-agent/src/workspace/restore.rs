//! Carries out the steps of an undo. Each file is replaced atomically.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::fcntl::OFlag;
use nix::sys::stat::fstat;

use super::changes::{Change, PACKED_REFS, Role, packed_ref};
use super::plan::Plan;
use super::scope::Scope;
use super::snapshot::{Body, Node, Stamp};
use super::store::Store;
use crate::support::disk::{self, TemporaryPermissions};
use crate::support::files;
use crate::support::progress::Progress;

const MAX_PACKED_REFS_BYTES: u64 = 1 << 30;
/// The setuid and setgid bits.
const SETUID_AND_SETGID: u32 = 0o6000;

/// Gives each path that could not be restored, with the cause. The plan's steps must list each
/// folder before its contents.
pub(super) fn carry_out(
    Plan { steps, aside, .. }: &Plan<'_>,
    scope: &Scope,
    store: &Store,
    progress: &Progress,
) -> BTreeMap<PathBuf, io::Error> {
    let (mut failures, permissions, roots) =
        (BTreeMap::new(), TemporaryPermissions::default(), scope.roots());
    let mut folders = HashSet::new();
    for step in steps.iter().filter(|step| folders.insert(step.path.parent())) {
        let root = roots.iter().find(|root| step.path.starts_with(root));
        root.iter().for_each(|root| permissions.add_to_parents(root, &step.path, 0o700));
    }
    let is_folder = |node: Option<&Node>| node.is_some_and(|own| own.folder().is_some());
    // A rename can replace a file or a link. Anything else must be removed first.
    let is_in_the_way = |step: &&Change<'_>| {
        step.after.is_some()
            && (step.before.is_none() || is_folder(step.before) != is_folder(step.after))
    };
    for (git, names) in removed_refs(steps) {
        if let Err(error) = drop_packed_refs(git, &names) {
            failures.insert(git.join(PACKED_REFS), error);
        }
    }
    // The second name is made first, so the file survives wherever the undo is interrupted.
    for (path, second) in aside {
        failures.extend(disk::link(path, second).err().map(|error| {
            (
                path.clone(),
                io::Error::other(format!("what is there cannot be moved aside: {error}")),
            )
        }));
    }
    for step in steps.iter().rev().filter(is_in_the_way) {
        if failures.contains_key(&step.path) {
            continue;
        }
        let _ = progress.add(1, 0);
        let removed =
            check_unchanged(&step.path, step.after).and_then(|()| disk::remove(&step.path));
        failures.extend(removed.err().map(|error| (step.path.clone(), error)));
    }
    // Objects are restored first, and refs and the index last, so that those never point to a
    // missing object.
    let mut restored = Vec::from_iter(steps.iter().filter_map(|step| Some((step, step.before?))));
    restored.sort_by_key(|(step, node)| (node.folder().is_none(), step.role));
    let mut lacks_objects = false;
    for (step, node) in &restored {
        let _ = progress.add(1, 0);
        let done = match node.body {
            _ if failures.contains_key(&step.path) => continue,
            Body::Folder(_) => disk::make_folders(&step.path),
            _ if lacks_objects && step.role >= Role::Ref => {
                Err(io::Error::other("git's objects are not all back"))
            }
            _ => check_unchanged(&step.path, step.after.filter(|_| !is_in_the_way(step)))
                .and_then(|()| write(step, node, store)),
        };
        lacks_objects |= done.is_err() && step.role == Role::History;
        failures.extend(done.err().map(|error| (step.path.clone(), error)));
    }
    drop(permissions);
    for step in steps.iter().rev() {
        if let Some(node) = step.before.filter(|node| node.folder().is_some()) {
            let way = TemporaryPermissions::default();
            roots.iter().for_each(|root| way.add_to_parents(root, &step.path, 0o100));
            if failures.contains_key(&step.path) {
                continue;
            } else if !is_folder(step.after) {
                // Only root can change the owner. Any other user becomes the folder's owner.
                let _ = disk::set_owner(&step.path, node.owner);
            }
            if let Err(error) = disk::set_mode(&step.path, node.mode) {
                failures.insert(step.path.clone(), error);
            }
        }
    }
    failures
}

fn write(step: &Change<'_>, node: &Node, store: &Store) -> io::Result<()> {
    if let Body::Link(target) = &node.body {
        let made = disk::replace_with_link(&step.path, OsStr::from_bytes(target));
        return made.map(|()| _ = disk::set_owner(&step.path, node.owner));
    }
    let mut owned = None;
    disk::replace(&step.path, node.mode & !SETUID_AND_SETGID, |file| {
        store.write_out(node, file)?;
        let (user, group) = node.owner;
        if fchown(&*file, Some(user), Some(group)).is_ok() && node.mode & SETUID_AND_SETGID != 0 {
            owned = Some(file.try_clone()?);
        }
        // Git compares the index's time with its entries' times, so the index gets its old time
        // back. Other files get a new time, so that build tools notice them.
        match node.file().filter(|_| step.role == Role::Index) {
            Some(index) => {
                let age = Duration::from_nanos(index.stamp.modified.max(0).cast_unsigned());
                file.set_modified(SystemTime::UNIX_EPOCH + age)
            }
            None => Ok(()),
        }
    })?;
    // Setuid and setgid are restored only with the owner. Otherwise the program would gain rights.
    owned.map_or(Ok(()), |file| file.set_permissions(Permissions::from_mode(node.mode)))
}

/// Fails if `path` holds a file other than the one just recorded, since replacing it would lose it
/// for good.
fn check_unchanged(path: &Path, known: Option<&Node>) -> io::Result<()> {
    let there = match disk::open(path, OFlag::O_PATH | OFlag::O_NOFOLLOW) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        there => there?,
    };
    // The ctime is not compared, because removing another hard link to the file changes it.
    let identity = |own: Stamp| (own.inode, own.size, own.modified);
    let known = known.and_then(Node::file).map(|file| identity(file.stamp));
    match there.metadata()?.is_file() && known != Some(identity(Stamp::of(&fstat(&there)?))) {
        true => Err(io::Error::other("a file is there that no snapshot has")),
        false => Ok(()),
    }
}

/// Lists each git folder in which a ref changes, with the names of the refs that are removed.
fn removed_refs<'a>(steps: &'a [Change<'_>]) -> BTreeMap<&'a Path, HashSet<&'a [u8]>> {
    let mut refs = BTreeMap::<_, HashSet<_>>::new();
    for step in steps.iter().filter(|step| step.role == Role::Ref) {
        if let Some(git) = &step.git {
            let name = step.in_git().as_os_str().as_bytes();
            refs.entry(&**git)
                .or_default()
                .extend(step.before.is_none_or(|own| own.folder().is_some()).then_some(name));
        }
    }
    refs
}

/// Removes `names` from `packed-refs`, since deleting a loose ref would otherwise uncover the
/// packed one. Malformed lines are removed too, because they stop git from reading any ref.
fn drop_packed_refs(git: &Path, names: &HashSet<&[u8]>) -> io::Result<()> {
    let path = git.join(PACKED_REFS);
    let file = match disk::open_file(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    let (mode, text) =
        (file.metadata()?.mode() & 0o777, files::read_opened(file, MAX_PACKED_REFS_BYTES)?);
    let mut is_dropped = false;
    let kept = text.split_inclusive(|byte| *byte == b'\n').filter(|line| {
        // A line that starts with `^` belongs to the tag on the line before it.
        if !line.starts_with(b"^") {
            let name = packed_ref(line.trim_ascii_end()).map(|(_, name)| name);
            is_dropped =
                !line.starts_with(b"# pack-refs") && name.is_none_or(|own| names.contains(own));
        }
        !is_dropped
    });
    let kept = Vec::from_iter(kept.flatten().copied());
    if kept == text { Ok(()) } else { disk::replace(&path, mode, |file| file.write_all(&kept)) }
}
