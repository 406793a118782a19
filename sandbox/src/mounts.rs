//! Builds a [`View`] in init's new mount namespace.
//!
//! This runs as the caller, with only the capabilities to mount and to make device nodes, so a
//! path in the view reaches nothing that the caller could not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::Path;

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, SFlag, fstat, makedev, mknod, umask};
use nix::unistd::ttyname;

use crate::error::{Result, Step};
use crate::overlays::Overlays;
use crate::plan::Plan;
use crate::view::{Access, Added, FILES_FOLDER, Layer, Layers, View, WORK_FOLDER};
use crate::{mountinfo, sys};

const NOSUID_NODEV: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);
const READ_ONLY: MsFlags = NOSUID_NODEV.union(MsFlags::MS_RDONLY);

/// Filesystems through which uid 0 can control the kernel even with no capability.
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

/// Builds the mounts, and returns remarks for the user. Each private folder may hold as much as the
/// plan's memory ceiling, or by default half of the machine's memory.
pub(crate) fn build(plan: &Plan, overlays: &Overlays) -> Result<Vec<String>> {
    let (view, memory) = (&plan.view, plan.ceilings.memory);
    let root = Path::new("/");
    mount(None::<&str>, root, None::<&str>, MsFlags::MS_REC | MsFlags::MS_PRIVATE, None::<&str>)
        .step("make the mounts private")?;
    umask(Mode::empty());
    let terminal = copy_terminal();
    let devices = plan.devices.iter().map(|(node, at)| Ok((copy_device(node.as_ref())?, at)));
    let devices = devices.collect::<Result<Vec<_>>>()?;
    sys::restrict_tree(root, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV).step("disable device files")?;
    hide_stray_kernel_filesystems()?;
    // Copy the storage mounts first, since the storage may lie in a folder that is about to be
    // covered.
    let (mut trees, mut remarks) = (BTreeMap::new(), BTreeSet::new());
    let mut read_only = Vec::new();
    for entry @ (path, layer) in &view.layers {
        let tree = match layer {
            Layer::Stored(storage) => copy(storage.as_ref())?,
            Layer::Overlay(overlay) => {
                let (tree, remark) = overlays.next(path.as_ref())?;
                remarks.extend(remark);
                match tree {
                    Some(tree) => tree,
                    None if overlay.is_cache => copy(overlay.upper.as_ref())?,
                    None => {
                        read_only.push(entry);
                        copy(path.as_ref())?
                    }
                }
            }
            _ => continue,
        };
        trees.insert(entry, (tree, true));
    }
    let copies = view.copies.iter().map(|(source, at)| Ok((copy(source.as_ref())?, Path::new(at))));
    for (tree, at) in copies.collect::<Result<Vec<_>>>()? {
        attach_at_new(&tree, at, true)?;
    }

    let copies = |wanted: Layer| -> Result<Vec<_>> {
        let own = view.layers.iter().filter(|(at, layer)| *layer == wanted && at != "/");
        own.map(|entry| Ok((entry, (copy(entry.0.as_ref())?, Path::new(&entry.0).is_dir()))))
            .collect()
    };
    trees.extend(copies(Layer::Writable)?);
    if view.access(root) != Access::Write {
        make_read_only(root)?;
    }
    trees.extend(copies(Layer::Shown)?);

    let size = memory.map(|bytes| format!(",size={bytes}")).unwrap_or_default();
    replace_kernel_filesystems()?;
    make_dev(terminal, &size)?;
    mount_new("tmpfs", "/run", NOSUID_NODEV, &format!("mode=755{size}"))?;
    add_files(view)?;
    for entry @ (path, layer) in &view.layers {
        let path = Path::new(path);
        let made = match (layer, trees.remove(entry)) {
            (_, Some((tree, _))) if read_only.contains(&entry) => {
                attach_at_new(&tree, path, true).and_then(|()| make_read_only(path)).map(Ok)?
            }
            (_, Some((tree, is_folder))) => attach_at_new(&tree, path, is_folder).map(Ok)?,
            (Layer::Folder, _) => make_folder(path, 0o700),
            (Layer::Link(_), _) if path.is_symlink() => Ok(()),
            (Layer::Link(target), _) => make_parent(path).and_then(|()| symlink(target, path)),
            (Layer::File { content, mode }, _) => create_file(path, content, *mode),
            (Layer::Private, _) => make_private(path, &size).map(Ok)?,
            (guard, _) => apply_guard(path, guard).map(Ok)?,
        };
        made.step(format_args!("create {}", path.display()))?;
    }
    make_hidden_read_only(&view.layers)?;
    for (tree, at) in devices {
        attach_at_new(&tree, at.as_ref(), false)?;
    }
    // Sharing lets a restored guard also reach the mount namespaces that the agent has nested.
    // These mounts were made private above, so they share nothing with the host's.
    mount(None::<&str>, root, None::<&str>, MsFlags::MS_REC | MsFlags::MS_SHARED, None::<&str>)
        .step("share the mounts with nested namespaces")?;
    Ok(Vec::from_iter(remarks))
}

pub(crate) fn restore_guards(layers: &Layers) -> Result<()> {
    layers.iter().try_for_each(|(path, layer)| apply_guard(path.as_ref(), layer))?;
    make_hidden_read_only(layers)
}

/// Tries twice, since the host may replace the file at this very moment, as a shell does with its
/// history file.
fn apply_guard(path: &Path, layer: &Layer) -> Result<()> {
    try_guard(path, layer).or_else(|_| try_guard(path, layer))
}

fn try_guard(path: &Path, layer: &Layer) -> Result<()> {
    match layer {
        _ if !is_reachable(path)? => Ok(()),
        Layer::Pinned => bind(path, path),
        // Make the mount read-only before attaching it, since nested namespaces get it as it is at
        // that moment.
        Layer::ReadOnly => {
            let tree = copy(path)?;
            sys::restrict_detached_tree(&tree, MOUNT_ATTR_RDONLY)
                .and_then(|()| sys::attach_tree(&tree, path))
                .step(format_args!("protect {}", path.display()))
        }
        Layer::Replaced(name) => bind(&Path::new(FILES_FOLDER).join(name), path),
        Layer::Hidden => hide(path),
        _ => Ok(()),
    }
}

/// Makes the hidden folders read-only. This comes last, since anything shown below one needs a
/// mount point created in it.
fn make_hidden_read_only(layers: &Layers) -> Result<()> {
    let hidden = layers.iter().filter(|(_, layer)| *layer == Layer::Hidden);
    for folder in hidden.map(|(path, _)| Path::new(path)).filter(|path| path.is_dir()) {
        sys::restrict_mount(folder, MOUNT_ATTR_RDONLY)
            .step(format_args!("protect {}", folder.display()))?;
    }
    Ok(())
}

fn make_private(folder: &Path, size: &str) -> Result<()> {
    let _ = make_folder(folder, 0o700);
    let mode = fs::metadata(folder).step(format_args!("create {}", folder.display()))?.mode();
    mount_new("tmpfs", folder, NOSUID_NODEV, &format!("mode={:o}{size}", mode & 0o1777))
}

/// Copies the mount of the caller's terminal. The new `/dev/pts` lacks that terminal, but `ttyname`
/// must still find it.
fn copy_terminal() -> Option<OwnedFd> {
    let name = ttyname(io::stdin()).or_else(|_| ttyname(io::stdout()));
    sys::copy_tree(&name.or_else(|_| ttyname(io::stderr())).ok()?).ok()
}

/// Copies the mount of one of the host's device nodes. Making a new node would give the caller any
/// device. The host's own keeps its owner, its permissions and any `nodev`, which the kernel checks
/// when the agent opens it.
fn copy_device(node: &Path) -> Result<OwnedFd> {
    let (tree, step) = (copy(node)?, format!("grant the device {}", node.display()));
    // The copy is checked, and not the path, which the caller could change in between. Below a
    // folder, every device would work.
    let kind = fstat(&tree).step(&step)?.st_mode & libc::S_IFMT;
    if !matches!(kind, libc::S_IFCHR | libc::S_IFBLK) {
        return Err("it is not a device").step(&step);
    }
    // A device can still be written through a read-only mount, but its permissions cannot change.
    sys::restrict_detached_tree(&tree, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID).step(&step)?;
    Ok(tree)
}

fn hide_stray_kernel_filesystems() -> Result<()> {
    for mount in mountinfo::read()?.iter().rev() {
        if KERNEL_FILESYSTEMS.contains(&mount.filesystem.as_str())
            && !["/proc", "/sys", "/dev"].iter().any(|replaced| mount.point.starts_with(replaced))
        {
            restore_guards(&Layers::from([(mount.point.clone().into(), Layer::Hidden)]))?;
        }
    }
    Ok(())
}

fn replace_kernel_filesystems() -> Result<()> {
    mount_new("proc", "/proc", NOSUID_NODEV | MsFlags::MS_NOEXEC, "")?;
    for path in READ_ONLY_IN_PROC.map(|name| Path::new("/proc").join(name)) {
        if path.exists() {
            bind(&path, &path)?;
            make_read_only(&path)?;
        }
    }
    mount_new("sysfs", "/sys", READ_ONLY, "")?;
    // The cgroup superblock is the host's too, so only this mount of it is made read-only.
    mount_new("cgroup2", "/sys/fs/cgroup", NOSUID_NODEV, "")?;
    make_read_only(Path::new("/sys/fs/cgroup"))
}

fn make_dev(terminal: Option<OwnedFd>, size: &str) -> Result<()> {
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
        ("shm", "tmpfs", NOSUID_NODEV, &format!("mode=1777{size}")),
    ] {
        make_folder(&dev.join(name), 0o755).step(format_args!("create /dev/{name}"))?;
        mount_new(filesystem, dev.join(name), flags, options)?;
    }
    terminal.map_or(Ok(()), |terminal| attach_at_new(&terminal, &dev.join("console"), false))
}

fn add_files(view: &View) -> Result<()> {
    let folder = Path::new(FILES_FOLDER);
    make_folder(folder, 0o755).step(format_args!("create {FILES_FOLDER}"))?;
    mount_new("tmpfs", folder, NOSUID_NODEV, "mode=755")?;
    make_folder(WORK_FOLDER.as_ref(), 0o700).step(format_args!("create {WORK_FOLDER}"))?;
    for (name, added) in &view.files {
        let path = folder.join(name);
        match added {
            Added::Text(text) => create_file(&path, text.as_bytes(), 0o644),
            Added::Bytes(bytes) => create_file(&path, bytes, 0o644),
            Added::Link(target) => symlink(target, &path),
        }
        .step(format_args!("write {}", path.display()))?;
    }
    make_read_only(folder)
}

fn hide(path: &Path) -> Result<()> {
    if !path.is_dir() || path.is_symlink() {
        return bind(Path::new("/dev/null"), path);
    }
    mount_new("tmpfs", path, NOSUID_NODEV, "mode=755,size=64k")?;
    if path.ancestors().any(|folder| folder.join(".git").exists()) {
        keep_from_git_clean(path).step(format_args!("hide {}", path.display()))?;
    }
    Ok(())
}

/// Creates a dummy repository in a hidden folder. `git clean` and `git stash -u` fail on a folder
/// that they cannot remove, unless it holds another repository. The dummy lies within a folder
/// named `.git`, where no other git command looks.
fn keep_from_git_clean(folder: &Path) -> io::Result<()> {
    let git = folder.join(".hidden/.git/.git");
    ["objects", "refs"].iter().try_for_each(|name| make_folder(&git.join(name), 0o755))?;
    create_file(&git.join("HEAD"), b"ref: refs/heads/main\n", 0o644)
}

fn is_reachable(path: &Path) -> Result<bool> {
    match fs::symlink_metadata(path).map_err(|error| (error.kind(), error)) {
        Ok(_) => Ok(true),
        Err((ErrorKind::NotFound | ErrorKind::NotADirectory, _)) => Ok(false),
        Err((ErrorKind::PermissionDenied, _)) if !could_unlock(path) => Ok(false),
        Err((_, error)) => Err(error).step(format_args!("guard {}", path.display())),
    }
}

/// Creates a new file. It never opens an existing one, since a plan could name a special file that
/// acts on our capabilities.
fn create_file(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    File::options().write(true).create_new(true).mode(mode & 0o777).open(path)?.write_all(content)
}

/// Whether we own the folder that blocks access to `path`, so that the agent could `chmod` it.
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
    let made = if at.exists() {
        Ok(())
    } else if is_folder {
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
