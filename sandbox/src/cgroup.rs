//! The sandbox's cgroup. The eBPF programs attach to it, and emptying it ends every process in the
//! sandbox.

use std::fs::{self, File};
use std::io::{self, PipeWriter, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::CloneFlags;
use nix::sys::signal::SigSet;
use nix::sys::wait::waitpid;
use nix::unistd::{Pid, setsid};

use crate::error::{Error, Result, Step};
use crate::{mountinfo, sys};

const PREFIX: &str = "intutic-";
const EMPTYING_TIMEOUT_MS: u16 = 10_000;

pub struct Cgroup {
    pub(crate) path: PathBuf,
    /// The cgroup's folder. It is locked while the run lives, so that other runs do not remove it
    /// as stale.
    folder: File,
    _janitor: Janitor,
}

impl Cgroup {
    /// Creates the cgroup below our own, so that the caller's limits still apply.
    pub fn create() -> Result<Self> {
        let parent = own_cgroup()?;
        remove_stale(&parent);
        let nanoseconds = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let name = format!("{PREFIX}{}-{:x}", std::process::id(), nanoseconds.subsec_nanos());
        let path = parent.join(name);
        let janitor = Janitor::spawn(&path).step("start the janitor")?;
        let folder = create_locked(&path).step(format_args!("create {}", path.display()))?;
        Ok(Self { path, folder, _janitor: janitor })
    }

    /// Ends every process in the cgroup with SIGKILL, and returns once none is left.
    pub fn empty(&self) -> Result<()> {
        empty(&self.path).step("end the sandbox's processes")
    }
}

impl AsFd for Cgroup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.folder.as_fd()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        destroy(&self.path);
    }
}

/// A process in a session of its own that removes the cgroup when we exit, even if we die by
/// SIGKILL.
struct Janitor {
    pid: Pid,
    exit_pipe: Option<PipeWriter>,
}

impl Janitor {
    fn spawn(cgroup: &Path) -> io::Result<Self> {
        let (watched, exit_pipe) = io::pipe()?;
        let pid = sys::spawn(CloneFlags::empty(), None, &[watched.as_raw_fd()], || {
            let _ = (SigSet::all().thread_block(), setsid(), std::env::set_current_dir("/"));
            let _ = (&watched).read_to_end(&mut Vec::new());
            destroy(cgroup);
            0
        })?;
        Ok(Self { pid, exit_pipe: Some(exit_pipe) })
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        self.exit_pipe = None;
        let _ = waitpid(self.pid, None);
    }
}

pub(crate) fn own_cgroup() -> Result<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup").step("find our cgroup")?;
    let own = memberships.lines().find_map(|line| line.strip_prefix("0::"));
    let own = Path::new(own.ok_or(Error::NoCgroup2)?);
    mountinfo::read()?
        .into_iter()
        .filter(|mount| mount.filesystem == "cgroup2")
        .filter_map(|mount| Some(mount.point.join(own.strip_prefix(&mount.root).ok()?)))
        .find(|path| path.join("cgroup.procs").exists())
        .ok_or(Error::NoCgroup2)
}

fn create_locked(path: &Path) -> io::Result<File> {
    loop {
        fs::create_dir(path)?;
        // Until we hold the lock, another run may take the new folder for a stale one and remove
        // it.
        match File::open(path).and_then(|folder| folder.lock().map(|()| folder)) {
            Ok(folder) if path.exists() => return Ok(folder),
            Err(error) if path.exists() => return Err(error),
            _ => {}
        }
    }
}

/// Removes the empty cgroups that earlier runs left behind because their janitor died too.
fn remove_stale(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && let Ok(folder) = File::open(entry.path())
            && folder.try_lock().is_ok()
        {
            let _ = remove(&entry.path());
        }
    }
}

/// Empties and removes a cgroup. If that fails, a later run removes it.
fn destroy(path: &Path) {
    let _ = empty(path).and_then(|()| remove(path));
}

fn empty(path: &Path) -> io::Result<()> {
    fs::write(path.join("cgroup.kill"), "1")?;
    await_event(&File::open(path.join("cgroup.events"))?, "populated 0", EMPTYING_TIMEOUT_MS)
}

/// Waits until the file `cgroup.events` has `line`.
pub(crate) fn await_event(mut events: &File, line: &str, milliseconds: u16) -> io::Result<()> {
    loop {
        events.rewind()?;
        if io::read_to_string(events)?.contains(line) {
            return Ok(());
        }
        if poll(&mut [PollFd::new(events.as_fd(), PollFlags::POLLPRI)], milliseconds)? == 0 {
            return Err(io::ErrorKind::TimedOut.into());
        }
    }
}

/// Removes a cgroup and those below it, which an agent that nests namespaces can create.
fn remove(path: &Path) -> io::Result<()> {
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove(&entry.path())?;
        }
    }
    fs::remove_dir(path)
}
