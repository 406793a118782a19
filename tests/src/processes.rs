//! Finds the processes and the cgroup of a run that the test started.

use std::fs;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use crate::{Running, sys, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::Pid;

pub struct Processes {
    pub proxy: u32,
    pub supervisor: u32,
    pub janitor: u32,
    pub init: u32,
    pub agent: u32,
    pub cgroup: PathBuf,
}

impl Processes {
    /// Call once the agent has started.
    pub fn of(run: &Running) -> Self {
        let proxy = run.process.id();
        let [supervisor] = children(proxy)[..] else { panic!("one supervisor") };
        let [janitor, init] = children(supervisor)[..] else { panic!("a janitor and an init") };
        let agent = children(init)[0];

        Self { proxy, supervisor, janitor, init, agent, cgroup: cgroup_of(init) }
    }

    /// A copy of the proxy's own.
    pub fn listener(&self) -> TcpListener {
        let mut descriptors = descriptors(self.proxy).map(|(fd, _)| fd);
        descriptors.find(|fd| getsockopt(fd, sockopt::AcceptConn) == Ok(true)).unwrap().into()
    }

    pub fn wait_until_gone(&self) {
        wait_until("the run's processes to end", || {
            [self.proxy, self.supervisor, self.janitor, self.init, self.agent]
                .iter()
                .all(|pid| matches!(state(*pid), None | Some('Z')))
        });
    }
}

pub fn cgroup_of(pid: u32) -> PathBuf {
    let memberships = fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
    let name = memberships.lines().find_map(|line| line.strip_prefix("0::/")).unwrap();
    let roots = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
    let mut paths = roots.iter().map(|root| root.join(name));
    paths.find(|path| path.join("cgroup.stat").exists()).unwrap()
}

/// A size in `/proc/PID/status`, such as `VmRSS`.
pub fn megabytes(pid: u32, name: &str) -> f64 {
    let size = status_field(pid, name).unwrap();
    size.trim_end_matches(" kB").parse::<f64>().unwrap() * 1024.0 / 1e6
}

pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

pub fn freeze(pid: u32) {
    signal(pid, Signal::SIGSTOP);
    let threads = || fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    wait_until("the process to stop", || {
        threads()
            .all(|thread| state(thread.file_name().to_str().unwrap().parse().unwrap()) == Some('T'))
    });
}

/// Copies of a process's descriptors, each with its `fdinfo`.
pub fn descriptors(pid: u32) -> impl Iterator<Item = (OwnedFd, String)> {
    fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap().flatten().filter_map(move |entry| {
        let copy = sys::copy_descriptor(pid, entry.file_name().to_str()?.parse().ok()?).ok()?;
        Some((copy, fs::read_to_string(entry.path()).ok()?))
    })
}

pub fn status_field(pid: u32, name: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim().to_owned())
}

fn state(pid: u32) -> Option<char> {
    status_field(pid, "State")?.chars().next()
}

/// Oldest first.
pub fn children(parent: u32) -> Vec<u32> {
    let pids = fs::read_dir("/proc").unwrap().flatten();
    let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut children: Vec<u32> =
        pids.filter(|pid| status_field(*pid, "PPid") == Some(parent.to_string())).collect();
    children.sort_by_key(|pid| pid.wrapping_sub(parent));
    children
}
