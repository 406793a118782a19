//! Pauses every process of the sandbox, with no signal that one could catch or notice.
//!
//! The supervisor opens the cgroup's files and passes them to the caller, who then needs no
//! privilege to use them.

use std::fs::File;
use std::io::{self, ErrorKind, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use nix::unistd::{Pid, getpgid};

use crate::cgroup::{Cgroup, await_event};
use crate::error::{Result, Step};

/// A process that waits for a slow disk cannot be frozen until that wait ends.
const FREEZING_TIMEOUT_MS: u16 = 5000;

pub struct Freezer {
    switch: File,
    events: File,
    processes: File,
}

/// The sandbox is thawed when this is dropped.
pub struct Frozen<'a>(&'a Freezer);

impl Freezer {
    /// Opens the files that [`Self::new`] takes, which needs privilege.
    pub fn open(cgroup: &Cgroup) -> Result<[OwnedFd; 3]> {
        let open = || -> io::Result<_> {
            let switch = File::options().write(true).open(cgroup.path.join("cgroup.freeze"))?;
            let read = |name| File::open(cgroup.path.join(name));
            Ok([switch, read("cgroup.events")?, read("cgroup.procs")?].map(OwnedFd::from))
        };
        open().step("open the cgroup's freezer")
    }

    pub fn new(descriptors: [OwnedFd; 3]) -> Self {
        let [switch, events, processes] = descriptors.map(File::from);
        Self { switch, events, processes }
    }

    /// Returns once the kernel says that no process of the sandbox is running.
    pub fn freeze(&self) -> io::Result<Frozen<'_>> {
        let frozen = Frozen(self);
        self.switch.write_at(b"1", 0)?;
        await_event(&self.events, "frozen 1", FREEZING_TIMEOUT_MS).map(|()| frozen)
    }

    /// Whether a process of the sandbox is in the process group `group`.
    pub fn has_member_of(&self, group: Pid) -> io::Result<bool> {
        (&self.processes).rewind()?;
        for pid in io::read_to_string(&self.processes)?.lines() {
            let pid = Pid::from_raw(pid.parse().map_err(|_| ErrorKind::InvalidData)?);
            if getpgid(Some(pid)) == Ok(group) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        // This fails only if the cgroup is gone.
        let _ = self.0.switch.write_at(b"0", 0);
    }
}
