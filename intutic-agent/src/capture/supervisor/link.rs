//! The caller's connection to the supervisor, which it starts through sudo unless it is root.

use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use intutic_sandbox::{Caller, Channel, wait_readable};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, geteuid};

use super::{Report, Request};
use crate::support::files;

/// How often to check whether sudo has exited, in milliseconds.
const CHILD_CHECK_INTERVAL: u16 = 50;

pub(crate) struct Link {
    /// This field is dropped before `child`, so that the supervisor sees the channel close before
    /// we wait for it to exit.
    pub(crate) channel: Channel<Request, Report>,
    child: WaitOnDrop,
}

/// A child process that is waited for on drop. Sudo restores the terminal as it exits, so nothing
/// should be printed before then.
struct WaitOnDrop(Child);

impl Link {
    /// Starts the supervisor and waits for it to connect. Sudo closes inherited descriptors, so the
    /// connection is made through an abstract socket, which no sandbox can see.
    pub(crate) fn open(session: &str) -> Result<Self> {
        let name = format!("intutic-{session}");
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        let mut child = spawn(&name)?;
        let stream = accept_root(&listener, &mut child)?;
        Ok(Self { channel: Channel::new(stream), child: WaitOnDrop(child) })
    }

    /// The signal that has stopped our child since the last call, if any.
    pub(crate) fn newly_stopped(&self) -> Option<Signal> {
        match waitid(Id::Pid(self.child.pid()), WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG) {
            Ok(WaitStatus::Stopped(_, signal)) => Some(signal),
            _ => None,
        }
    }

    /// Continues our child if it is still stopped. A shell continues the whole job, but
    /// `kill -CONT` may have named only us. A child whose state has changed was continued already
    /// and may have stopped again for a new reason, so it is left alone.
    pub(crate) fn continue_child(&self) {
        let news = WaitPidFlag::WSTOPPED | WaitPidFlag::WCONTINUED;
        let peek = WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        if waitid(Id::Pid(self.child.pid()), news | peek) == Ok(WaitStatus::StillAlive) {
            let _ = kill(self.child.pid(), Signal::SIGCONT);
        }
    }
}

impl WaitOnDrop {
    fn pid(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }
}

impl Drop for WaitOnDrop {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

fn spawn(socket: &str) -> Result<Child> {
    let ours = std::env::current_exe().context("cannot find our own executable")?;
    let is_root = geteuid().is_root();
    let mut command = Command::new(if is_root { ours.as_os_str() } else { "sudo".as_ref() });
    if is_root {
        command.env_clear();
    } else {
        command.arg("--").arg(&ours);
    }
    command
        .args(["supervise", socket])
        .stdin(stream_for_sudo(io::stdin()))
        .stdout(stream_for_sudo(io::stdout()));
    command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound if !is_root => {
            anyhow!("building the sandbox needs root: install sudo, or run intutic as root")
        }
        _ => anyhow!(error).context("cannot start the supervisor"),
    })
}

/// The stream that sudo gets in place of one of ours. Files and pipes go to the agent over the
/// socket, so that sudo cannot read them first. Sudo still gets a dummy pipe in a pipeline, or it
/// would take the terminal from the other commands.
fn stream_for_sudo(stream: impl AsFd + IsTerminal) -> Stdio {
    if stream.is_terminal() {
        Stdio::inherit()
    } else if files::is_piped(stream) {
        Stdio::piped()
    } else {
        Stdio::null()
    }
}

/// Waits for the supervisor to connect. There is no timeout, since sudo may be asking for a
/// password.
fn accept_root(listener: &UnixListener, child: &mut Child) -> Result<UnixStream> {
    loop {
        let has_exited = child.try_wait()?.is_some();
        if wait_readable([listener.as_fd()], Some(CHILD_CHECK_INTERVAL))? == [true] {
            let (stream, _) = listener.accept()?;
            if Caller::of_peer(&stream)?.uid.is_root() {
                return Ok(stream);
            }
        } else if has_exited && geteuid().is_root() {
            bail!("the supervisor exited before it was ready");
        } else if has_exited {
            bail!(
                "building the sandbox needs root, and sudo did not grant it: run from a terminal \
                 or as root, or install intutic where only root can write and add to sudoers \
                 `USER ALL=(root) NOPASSWD: /usr/local/bin/intutic supervise *`"
            );
        }
    }
}
