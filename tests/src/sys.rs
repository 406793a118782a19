//! The system calls that tests need and nix has no safe form of.

#![expect(unsafe_code, reason = "this is the package's one module of raw system calls")]

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::libc::{self, c_long};

const BPF_LINK_DETACH: c_long = 34;

/// Makes a call whose pointer arguments, if it has any, are all null.
pub fn call(number: c_long, [a, b, c]: [c_long; 3]) -> nix::Result<()> {
    // SAFETY: the callers' arguments are plain numbers or null, so none of our memory is touched.
    Errno::result(unsafe { libc::syscall(number, a, b, c, 0, 0, 0) }).map(drop)
}

/// A copy of a descriptor of a process that the test started.
pub fn copy_descriptor(pid: u32, fd: RawFd) -> nix::Result<OwnedFd> {
    let owned = |result| {
        // SAFETY: both calls below return a new descriptor that nothing else owns.
        Errno::result(result).map(|fd: c_long| unsafe { OwnedFd::from_raw_fd(fd as RawFd) })
    };
    // SAFETY: neither call takes a pointer.
    unsafe {
        let process = owned(libc::syscall(libc::SYS_pidfd_open, pid, 0))?;
        owned(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd, 0))
    }
}

pub fn detach_link(link: BorrowedFd) -> nix::Result<()> {
    let attribute = link.as_raw_fd();
    // SAFETY: this command reads one descriptor number, and is given the size of one.
    let result = unsafe {
        libc::syscall(libc::SYS_bpf, BPF_LINK_DETACH, &raw const attribute, size_of_val(&attribute))
    };
    Errno::result(result).map(drop)
}

pub(crate) fn resize(terminal: BorrowedFd, rows: u16, columns: u16) -> nix::Result<()> {
    let size = libc::winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: TIOCSWINSZ reads one `winsize`, which outlives the call.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCSWINSZ, &size) }).map(drop)
}
