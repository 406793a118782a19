//! The process that sends one outbox's items for a run. It is a process of its own, so that the
//! run need not wait for it, and so that it can tell of a run that was killed.
//!
//! The two share a socket. The run writes a byte for each new item, and closes its half when it
//! ends. The sender then makes a last round, writes a byte, and retries for a short while.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use nix::sys::signal::SigSet;
use nix::sys::stat::{Mode, umask};

use super::courier::Courier;
use super::outbox::{IfBusy, Outbox, lock, name_of};
use crate::support::files;

/// The pause after a failed round doubles from the first of these to the second.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
const PAUSES_AFTER_THE_RUN: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(3), Duration::from_secs(9)];

#[derive(Args)]
pub(crate) struct SenderArguments {
    outbox: PathBuf,
    session: String,
}

/// The run's side.
pub(super) struct Sender(UnixStream);

impl Sender {
    pub(super) fn start(outbox: &Outbox, session: &str) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("send").arg(&outbox.folder).arg(session);
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it gets no Ctrl-C or Ctrl-Z from the terminal.
        command.process_group(0).spawn()?;
        Ok(Self(ours))
    }

    /// A full socket is no loss, since the sender has yet to read the earlier bytes.
    pub(super) fn wake(&self) {
        let _ = (&self.0).write(&[0]);
    }

    pub(super) fn release(&self) {
        let _ = self.0.shutdown(Shutdown::Write);
    }

    /// Waits for the end of the last round, for at most `patience`.
    pub(super) fn wait(&self, patience: Duration) {
        // A timeout of zero is an error, so there is then no wait.
        let _ = (self.0.set_read_timeout(Some(patience)))
            .and_then(|()| self.0.set_nonblocking(false))
            .and_then(|()| (&self.0).read(&mut [0]));
    }
}

pub(crate) fn send(SenderArguments { outbox, session }: SenderArguments) -> Result<u8> {
    detach()?;
    let mut run = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let outbox = Outbox::open(outbox)?.context("there is no such outbox")?;
    let marker = outbox.marker(&session);
    let mut courier = Courier::new(outbox, Some(session), IfBusy::Skip)?;
    let mut pause = None;
    loop {
        let round = courier.round();
        let longer = pause.filter(|_| round.sent == 0).map(|last| LONGEST_PAUSE.min(last * 2));
        pause = (!round.is_complete()).then_some(longer.unwrap_or(SHORTEST_PAUSE));
        run.set_read_timeout(pause)?;
        match run.read(&mut [0; 4096]) {
            Ok(1..) => {}
            Err(own) if matches!(own.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            _ => break,
        }
    }
    // A killed run's socket may close a moment before its marker does.
    drop(lock(&marker, IfBusy::Wait));
    let last = courier.round();
    let _ = run.write(&[0]);
    Ok((!courier.retry(last, &PAUSES_AFTER_THE_RUN).is_complete()).into())
}

/// Gives up what was inherited from the run: its blocked signals, and its caller's descriptors,
/// which could be a pipe or a lock that somebody waits on.
fn detach() -> Result<()> {
    SigSet::all().thread_unblock()?;
    keep_new_files_private();
    let open = files::entries("/proc/self/fd".as_ref());
    let numbers = open.iter().filter_map(|entry| name_of(entry).parse::<RawFd>().ok());
    numbers.filter(|number| *number > 2).for_each(|number| _ = nix::unistd::close(number));
    Ok(())
}

/// A file in a shared folder is then opened up only as far as the folder's own mode says.
pub(crate) fn keep_new_files_private() {
    umask(Mode::S_IRWXG | Mode::S_IRWXO);
}
