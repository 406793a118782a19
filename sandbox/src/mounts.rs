//! Builds a [`View`] in init's new mount namespace.
//!
//! This runs as the caller, with only the capabilities to mount and to make device nodes, so a
//! path in the view reaches nothing that the caller could not.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::Path;

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, SFlag, makedev, mknod, umask};
use nix::unistd::ttyname;

use crate::error::{Result, Step};
use crate::view::{FILES_FOLDER, View};
use crate::{mountinfo, sys};

const INERT: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);
const READ_ONLY: MsFlags = INERT.union(MsFlags::MS_RDONLY);

/// Filesystems through which uid 0 steers the kernel with no capability.
const KERNEL_FILESYSTEMS: [&str; 13] = [
    "binfmt_misc",
    "bpf",
    "cgroup",
    "cgroup2",
    "configfs",
    "debugfs",
    "efivarfs",
    "fusectl",
    "proc",
    "pstore",
    "securityfs",
    "sysfs",
    "tracefs",
];
const READ_ONLY_IN_PROC: [&str; 9] =
    ["sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi", "asound", "dynamic_debug"];

const DEVICES: [(&str, u64, u64); 6] = [
    ("null", 1, 3),
    ("zero", 1, 5),
    ("full", 1, 7),
    ("random", 1, 8),
    ("urandom", 1, 9),
    ("tty", 5, 0),
];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

pub(crate) fn build(view: &View) -> Result<()> {
    let root = Path::new("/");
    mount(None::<&str>, root, None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)
        .step("make the mounts private")?;
    umask(Mode::empty());
    let terminal = copy_terminal();
    sys::restrict_tree(root, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV).step("disable device files")?;
    replace_kernel_filesystems()?;

    let carried: Vec<_> = view.carried.iter().map(Path::new).collect();
    let trees = carried.iter().map(|path| Ok((copy(path)?, path.is_dir())));
    let trees = trees.collect::<Result<Vec<_>>>()?;
    make_dev(terminal)?;
    mount_new("tmpfs", "/run", INERT, "mode=755")?;
    if !view.shares_tmp {
        mount_new("tmpfs", "/tmp", INERT, "mode=1777")?;
    }
    for folder in view.empty_folders.iter().map(Path::new) {
        make_folder(folder, 0o700).step(format_args!("create {}", folder.display()))?;
    }
    for (link, target) in &view.links {
        let link = Path::new(link);
        make_parent(link)
            .and_then(|()| symlink(target, link))
            .step(format_args!("create {}", link.display()))?;
    }
    for (path, (tree, is_folder)) in carried.into_iter().zip(trees) {
        attach_at_new(&tree, path, is_folder)?;
    }

    add_files(view)?;
    for path in view.pinned.iter().chain(&view.read_only).map(Path::new) {
        if is_reachable(path)? {
            bind(path, path)?;
            if view.read_only.contains(path.as_os_str()) {
                make_read_only(path)?;
            }
        }
    }
    // Deepest first, while each can still be reached.
    view.hidden.iter().rev().try_for_each(|path| hide(Path::new(path)))
}

/// The new `/dev/pts` lacks the caller's terminal, which `ttyname` must still find.
fn copy_terminal() -> Option<OwnedFd> {
    let name = ttyname(io::stdin()).or_else(|_| ttyname(io::stdout()));
    sys::copy_tree(&name.or_else(|_| ttyname(io::stderr())).ok()?).ok()
}

fn replace_kernel_filesystems() -> Result<()> {
    for mount in mountinfo::read()?.iter().rev() {
        if KERNEL_FILESYSTEMS.contains(&mount.filesystem.as_str())
            && !["/proc", "/sys", "/dev"].iter().any(|replaced| mount.point.starts_with(replaced))
        {
            hide(&mount.point)?;
        }
    }
    mount_new("proc", "/proc", INERT | MsFlags::MS_NOEXEC, "")?;
    for path in READ_ONLY_IN_PROC.map(|name| Path::new("/proc").join(name)) {
        if path.exists() {
            bind(&path, &path)?;
            make_read_only(&path)?;
        }
    }
    mount_new("sysfs", "/sys", READ_ONLY, "")?;
    // The cgroup superblock is the host's too, so only this mount of it is made read-only.
    mount_new("cgroup2", "/sys/fs/cgroup", INERT, "")?;
    make_read_only(Path::new("/sys/fs/cgroup"))
}

fn make_dev(terminal: Option<OwnedFd>) -> Result<()> {
    let dev = Path::new("/dev");
    mount_new("tmpfs", dev, MsFlags::MS_NOSUID, "mode=755,size=64k")?;
    for (name, major, minor) in DEVICES {
        let mode = Mode::from_bits_truncate(0o666);
        mknod(&dev.join(name), SFlag::S_IFCHR, mode, makedev(major, minor))
            .step(format_args!("create /dev/{name}"))?;
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target, dev.join(name)).step(format_args!("create /dev/{name}"))?;
    }
    for (name, filesystem, flags, options) in [
        ("pts", "devpts", MsFlags::MS_NOSUID, "newinstance,ptmxmode=666,mode=620"),
        ("shm", "tmpfs", INERT, "mode=1777"),
    ] {
        make_folder(&dev.join(name), 0o755).step(format_args!("create /dev/{name}"))?;
        mount_new(filesystem, dev.join(name), flags, options)?;
    }
    terminal.map_or(Ok(()), |terminal| attach_at_new(&terminal, &dev.join("console"), false))
}

fn add_files(view: &View) -> Result<()> {
    let folder = Path::new(FILES_FOLDER);
    make_folder(folder, 0o755).step(format_args!("create {FILES_FOLDER}"))?;
    mount_new("tmpfs", folder, INERT, "mode=755")?;
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    for (name, file) in &view.files {
        create_file(&folder.join(name), &file.content)?;
    }
    make_read_only(folder)?;
    for (name, file) in &view.files {
        for path in file.covers.iter().map(Path::new) {
            if path.symlink_metadata().is_ok() {
                bind(&folder.join(name), path)?;
            }
        }
    }
    Ok(())
}

fn hide(path: &Path) -> Result<()> {
    if !is_reachable(path)? {
        return Ok(());
    } else if !path.is_dir() {
        return bind(Path::new("/dev/null"), path);
    }
    mount_new("tmpfs", path, INERT, "mode=755,size=4k")?;
    if path.ancestors().any(|folder| folder.join(".git").exists()) {
        // Otherwise `git clean` and `git stash -u` fail on a folder that they cannot remove.
        create_file(&path.join(".gitignore"), "*\n")?;
    }
    make_read_only(path)
}

fn is_reachable(path: &Path) -> Result<bool> {
    match fs::metadata(path) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) if error.kind() == ErrorKind::PermissionDenied && !could_unlock(path) => {
            Ok(false)
        }
        Err(error) => Err(error).step(format_args!("guard {}", path.display())),
    }
}

/// Never opens a file that exists, since a plan could name one that heeds our capabilities.
fn create_file(path: &Path, content: &str) -> Result<()> {
    let created = File::create_new(path).and_then(|mut file| file.write_all(content.as_bytes()));
    created.step(format_args!("write {}", path.display()))
}

/// Whether the folder that bars the way to `path` is ours, so that the agent could `chmod` it.
fn could_unlock(path: &Path) -> bool {
    let barrier = path.ancestors().find_map(|folder| fs::metadata(folder).ok());
    barrier.is_none_or(|folder| folder.uid() == nix::unistd::geteuid().as_raw())
}

fn mount_new(filesystem: &str, at: impl AsRef<Path>, flags: MsFlags, options: &str) -> Result<()> {
    mount(Some(filesystem), at.as_ref(), Some(filesystem), flags, Some(options))
        .step(format_args!("mount {filesystem} on {}", at.as_ref().display()))
}

fn copy(path: &Path) -> Result<OwnedFd> {
    sys::copy_tree(path).step(format_args!("bring {} into the sandbox", path.display()))
}

fn bind(source: &Path, at: &Path) -> Result<()> {
    sys::attach_tree(&copy(source)?, at).step(format_args!("mount on {}", at.display()))
}

fn attach_at_new(tree: &OwnedFd, at: &Path, is_folder: bool) -> Result<()> {
    let made = if is_folder {
        make_folder(at, 0o755)
    } else {
        make_parent(at).and_then(|()| File::create_new(at).map(drop))
    };
    made.and_then(|()| Ok(sys::attach_tree(tree, at)?))
        .step(format_args!("mount on {}", at.display()))
}

fn make_read_only(path: &Path) -> Result<()> {
    sys::restrict_tree(path, MOUNT_ATTR_RDONLY).step(format_args!("protect {}", path.display()))
}

fn make_folder(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(path)
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| make_folder(parent, 0o755))
}
