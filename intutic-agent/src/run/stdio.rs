//! The three descriptors that the agent inherits, which no namespace confines.

use std::io::{self, Stderr, Stdin, Stdout};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use nix::sys::socket::{SockType, UnixAddr, getpeername, getsockopt, sockopt};
use nix::sys::stat::SFlag;

use crate::support::files;

static STREAMS: LazyLock<(Stdin, Stdout, Stderr)> =
    LazyLock::new(|| (io::stdin(), io::stdout(), io::stderr()));

pub(super) fn descriptors() -> [BorrowedFd<'static>; 3] {
    [STREAMS.0.as_fd(), STREAMS.1.as_fd(), STREAMS.2.as_fd()]
}

/// Describes each stream that is a socket through which traffic could bypass the proxy. A connected
/// Unix stream does not count, since many programs use one as a pipe.
pub(super) fn holes() -> Result<Vec<String>> {
    let mut holes = Vec::new();
    for (name, stream) in ["input", "output", "error"].into_iter().zip(descriptors()) {
        let kind = files::kind(stream)?;
        ensure!(
            kind != SFlag::S_IFDIR,
            "standard {name} is a folder, through which the agent could leave the sandbox"
        );
        let is_pipe = getsockopt(&stream, sockopt::SockType) == Ok(SockType::Stream)
            && getpeername::<UnixAddr>(stream.as_raw_fd()).is_ok();
        if kind == SFlag::S_IFSOCK && !is_pipe {
            holes.push(format!("standard {name} is a network socket of the host's"));
        }
    }
    Ok(holes)
}
