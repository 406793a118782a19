//! The system calls for which nix has no safe wrapper.

#![expect(unsafe_code, reason = "this is the crate's one module of raw system calls")]

use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;

use nix::NixPath;
use nix::errno::Errno;
use nix::sched::CloneFlags;
use nix::sys::signal::SigSet;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use nix::unistd::{Gid, Pid};

const CLONE_INTO_CGROUP: u64 = 1 << 33;
const MAX_GROUPS: usize = 65_536;
const MAX_PASSED_DESCRIPTORS: usize = 16;

/// Runs `body` in a new process and exits with its result.
///
/// The child has only the descriptors in `keep`, so `body` must use no other that it captured.
pub(crate) fn spawn(
    namespaces: CloneFlags,
    cgroup: Option<BorrowedFd>,
    keep: &[RawFd],
    body: impl FnOnce() -> u8,
) -> io::Result<Pid> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("the process has threads"));
    }
    // SAFETY: `clone_args` is integers only, and zero means "unused" for each.
    let mut arguments: libc::clone_args = unsafe { std::mem::zeroed() };
    arguments.flags = namespaces.bits() as u64;
    arguments.exit_signal = libc::SIGCHLD as u64;
    if let Some(cgroup) = cgroup {
        arguments.flags |= CLONE_INTO_CGROUP;
        arguments.cgroup = cgroup.as_raw_fd() as u64;
    }
    // SAFETY: with no stack and no CLONE_VM this is a fork, and with one thread (checked above)
    // the child's copy of every lock is free.
    let pid = Errno::result(unsafe {
        libc::syscall(libc::SYS_clone3, &raw const arguments, size_of_val(&arguments))
    })?;
    if pid != 0 {
        return Ok(Pid::from_raw(pid as i32));
    }
    let status = catch_unwind(AssertUnwindSafe(|| close_all_but(keep).map(|()| body())));
    // SAFETY: leaving here keeps the parent's frames, and the closed descriptors that they own,
    // from ever being dropped in the child.
    unsafe { libc::_exit(status.ok().and_then(Result::ok).map_or(libc::EXIT_FAILURE, i32::from)) }
}

/// Makes the child start with no signal blocked. It would otherwise inherit our mask, which we
/// cannot lift without missing a signal.
pub(crate) fn with_no_signal_blocked(command: &mut Command) -> &mut Command {
    // SAFETY: setting the mask takes no lock and allocates nothing, so it may follow a fork.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) }
}

fn close_all_but(keep: &[RawFd]) -> nix::Result<()> {
    let mut keep: Vec<u32> = keep.iter().map(|fd| fd.cast_unsigned()).collect();
    keep.sort_unstable();
    let mut first = 0;
    for kept in keep.into_iter().chain([u32::MAX]) {
        if first < kept {
            // SAFETY: only `spawn`'s child calls this, and it never returns to the code that owns
            // these descriptors.
            Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0) })?;
        }
        first = kept.saturating_add(1);
    }
    Ok(())
}

/// Returns a detached copy of the mounts at and below `path`, which stays usable after `path` is
/// covered. If `path` is a link, the link itself is copied.
pub(crate) fn copy_tree(path: &Path) -> nix::Result<OwnedFd> {
    let lookup = (libc::AT_RECURSIVE | libc::AT_SYMLINK_NOFOLLOW) as u32;
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | lookup;
    let fd = Errno::result(path.with_nix_path(|path| {
        // SAFETY: the one pointer is to a string that outlives the call.
        unsafe { libc::syscall(libc::SYS_open_tree, libc::AT_FDCWD, path.as_ptr(), flags) }
    })?)?;
    // SAFETY: the kernel just made this descriptor, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
}

/// Mounts a tree from [`copy_tree`] at `path`. If `path` is a link, the mount covers the link
/// itself.
pub(crate) fn attach_tree(tree: &OwnedFd, path: &Path) -> nix::Result<()> {
    let (from, flags) = (tree.as_raw_fd(), libc::MOVE_MOUNT_F_EMPTY_PATH);
    let result = path.with_nix_path(|to| {
        // SAFETY: both pointers are to strings that outlive the call.
        unsafe {
            libc::syscall(
                libc::SYS_move_mount,
                from,
                c"".as_ptr(),
                libc::AT_FDCWD,
                to.as_ptr(),
                flags,
            )
        }
    })?;
    Errno::result(result).map(drop)
}

/// Adds `MOUNT_ATTR_*` flags to the mounts at and below `path`. Unlike a remount, it clears none.
pub(crate) fn restrict_tree(path: &Path, attributes: u64) -> nix::Result<()> {
    restrict(libc::AT_FDCWD, path, attributes, libc::AT_RECURSIVE)
}

/// Like [`restrict_tree`], for a tree from [`copy_tree`].
pub(crate) fn restrict_detached_tree(tree: &OwnedFd, attributes: u64) -> nix::Result<()> {
    restrict(tree.as_raw_fd(), Path::new(""), attributes, libc::AT_RECURSIVE | libc::AT_EMPTY_PATH)
}

/// Like [`restrict_tree`], for the mount at `path` alone.
pub(crate) fn restrict_mount(path: &Path, attributes: u64) -> nix::Result<()> {
    restrict(libc::AT_FDCWD, path, attributes, 0)
}

fn restrict(at: RawFd, path: &Path, attributes: u64, flags: i32) -> nix::Result<()> {
    let change =
        libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (change, size) = (&raw const change, size_of_val(&change));
    let result = path.with_nix_path(|path| {
        let flags = flags | libc::AT_SYMLINK_NOFOLLOW;
        // SAFETY: the string and `change` outlive the call, and `size` is that of `change`.
        unsafe { libc::syscall(libc::SYS_mount_setattr, at, path.as_ptr(), flags, change, size) }
    })?;
    Errno::result(result).map(drop)
}

/// Whether this folder of an overlay's upper layer hides all that the lower layer has there.
pub fn is_opaque(folder: &Path) -> bool {
    let mut value = 0_u8;
    let length = folder.with_nix_path(|path| {
        let name = c"user.overlay.opaque";
        // SAFETY: both strings outlive the call, which writes at most the one byte of `value`.
        unsafe { libc::lgetxattr(path.as_ptr(), name.as_ptr(), (&raw mut value).cast(), 1) }
    });
    length == Ok(1) && value == b'y'
}

fn socket_option(socket: BorrowedFd, name: i32, value: &mut [u8]) -> nix::Result<usize> {
    let mut length = value.len() as libc::socklen_t;
    let (fd, value) = (socket.as_raw_fd(), value.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `length` bytes, which is the size of `value`.
    Errno::result(unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, name, value, &raw mut length) })?;
    Ok(length as usize)
}

pub(crate) fn netns_cookie(socket: impl AsFd) -> nix::Result<u64> {
    let mut cookie = [0; 8];
    socket_option(socket.as_fd(), libc::SO_NETNS_COOKIE, &mut cookie)?;
    Ok(u64::from_ne_bytes(cookie))
}

pub(crate) fn peer_groups(socket: impl AsFd) -> nix::Result<Vec<Gid>> {
    let mut groups = vec![0; MAX_GROUPS * size_of::<u32>()];
    let length = socket_option(socket.as_fd(), libc::SO_PEERGROUPS, &mut groups)?;
    let (ids, _) = groups[..length].as_chunks();
    Ok(ids.iter().map(|id| Gid::from_raw(u32::from_ne_bytes(*id))).collect())
}

/// Fills `buffer`, unless the stream ends first, and takes the descriptors sent with it.
pub(crate) fn receive(socket: impl AsFd, buffer: &mut [u8]) -> nix::Result<(usize, Vec<OwnedFd>)> {
    let mut control = nix::cmsg_space!([RawFd; MAX_PASSED_DESCRIPTORS]);
    let mut buffers = [IoSliceMut::new(buffer)];
    let flags = MsgFlags::MSG_CMSG_CLOEXEC | MsgFlags::MSG_WAITALL;
    let message =
        recvmsg::<()>(socket.as_fd().as_raw_fd(), &mut buffers, Some(&mut control), flags)?;
    let mut descriptors = Vec::new();
    for control in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(fds) = control {
            // SAFETY: the kernel installed these for this call, so nothing else owns them.
            descriptors.extend(fds.into_iter().map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }));
        }
    }
    Ok((message.bytes, descriptors))
}

pub(crate) fn window_size(terminal: BorrowedFd) -> nix::Result<libc::winsize> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: this request writes one `winsize`, and `size` outlives the call.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGWINSZ, &raw mut size) })?;
    Ok(size)
}

pub(crate) fn set_window_size(terminal: BorrowedFd, size: &libc::winsize) -> nix::Result<()> {
    // SAFETY: this request reads one `winsize`, and `size` outlives the call.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, size) }).map(drop)
}

pub enum Change {
    /// The status as a shell gives it, which is 128 plus the signal if one ended the process.
    Exited(u8),
    Stopped(i32),
}

/// Calls `waitpid`. The wrapper in nix loses the status of a process that a real-time signal ended.
pub fn wait(pid: i32, options: i32) -> nix::Result<Option<(Pid, Change)>> {
    let mut status = 0;
    // SAFETY: the one pointer is to `status`, which outlives the call.
    let pid = Errno::result(unsafe { libc::waitpid(pid, &raw mut status, options) })?;
    let change = if libc::WIFSTOPPED(status) {
        Change::Stopped(libc::WSTOPSIG(status))
    } else if libc::WIFSIGNALED(status) {
        Change::Exited(128 + libc::WTERMSIG(status) as u8)
    } else {
        Change::Exited(libc::WEXITSTATUS(status) as u8)
    };
    Ok((pid != 0).then_some((Pid::from_raw(pid), change)))
}

/// Returns the heap's free pages to the kernel. The C library would otherwise keep them.
pub fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks each arena as `free` does.
    unsafe {
        libc::malloc_trim(0);
    }
}
