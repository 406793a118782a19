//! Pid 1 of the sandbox: it confines itself, starts the agent, reaps, and forwards signals.
//! When it exits, the kernel kills whatever is left.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, getgid, getpgid, getpgrp};
use serde::{Deserialize, Serialize};

use crate::cgroup::Cgroup;
use crate::channel::{Channel, wait_readable};
use crate::error::{Result, Step};
use crate::plan::{Caller, Plan};
use crate::signals::Signals;
use crate::sys::{self, Change};
use crate::{confine, mounts, seccomp};

const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWPID
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWCGROUP);

/// A signal sent to the whole group also comes relayed by each of our processes. Copies within
/// this time count as one, since a second SIGINT often means "quit now".
const ECHO_WINDOW: Duration = Duration::from_millis(250);

const OWN_FAILURE: u8 = 125;
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Start,
    Signal(i32),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    /// Every protection is in force, and init waits for [`Order::Start`].
    Confined,
    /// The agent was stopped by this signal.
    Stopped(i32),
    /// Why the agent is not running. Init exits next.
    Failed(String),
}

pub struct Init {
    pid: Pid,
    pub channel: Channel<Order, Notice>,
}

impl Init {
    /// Starts it in our network namespace. Where `stdio` has no descriptor, the agent gets ours.
    pub fn spawn(
        plan: &Plan,
        caller: &Caller,
        cgroup: &Cgroup,
        stdio: [Option<OwnedFd>; 3],
    ) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair().step("open a channel to init")?;
        let mut keep = vec![0, 1, 2, theirs.as_raw_fd()];
        keep.extend(stdio.iter().flatten().map(AsRawFd::as_raw_fd));
        let pid = sys::spawn(NAMESPACES, Some(cgroup.as_fd()), &keep, || {
            // Its end tells the supervisor that we have exited, so only the exit may close it.
            let channel = ManuallyDrop::new(Channel::new(theirs));
            run(plan, caller, stdio, &channel).unwrap_or_else(|error| {
                let _ = channel.send(&Notice::Failed(error.to_string()));
                OWN_FAILURE
            })
        });
        Ok(Self { pid: pid.step("create the sandbox's namespaces")?, channel: Channel::new(ours) })
    }

    /// The agent's status as a shell gives it. Returns when the pid namespace is empty.
    pub fn wait(self) -> Result<u8> {
        loop {
            let change = sys::wait(self.pid.as_raw(), 0).step("wait for the sandbox")?;
            if let Some((_, Change::Exited(status))) = change {
                return Ok(status);
            }
        }
    }
}

fn run(
    plan: &Plan,
    caller: &Caller,
    stdio: [Option<OwnedFd>; 3],
    channel: &Channel<Notice, Order>,
) -> Result<u8> {
    for (descriptor, install) in stdio.into_iter().zip([dup2_stdin, dup2_stdout, dup2_stderr]) {
        descriptor.map_or(Ok(()), install).step("take the caller's standard streams")?;
    }
    confine::become_caller(caller)?;
    // After the change of user, which clears it.
    prctl::set_pdeathsig(Signal::SIGKILL).step("tie init to its parent")?;
    mounts::build(&plan.view)?;
    confine::drop_capabilities()?;
    let folder = Path::new(&plan.working_folder);
    std::env::set_current_dir(folder).step(format_args!("enter {}", folder.display()))?;
    if plan.use_landlock {
        confine::apply_landlock()?;
    }
    seccomp::apply()?;
    plan.restore_process_settings()?;

    channel.send(&Notice::Confined).step("report to the supervisor")?;
    let Some(Order::Start) = channel.receive().step("hear from the supervisor")? else {
        return Ok(OWN_FAILURE);
    };
    let (program, arguments) = plan.command.split_first().ok_or("no command").step("start")?;
    // The agent inherits the mask. Pid 1 ignores what arrives meanwhile.
    SigSet::empty().thread_set_mask().step("unblock signals")?;
    let environment = plan.environment.iter().map(|(name, value)| (name, value));
    let mut agent = Command::new(program);
    // Naming our own group makes std use `execvp`, which runs a script with no `#!` as shells do.
    agent.args(arguments).env_clear().envs(environment).gid(getgid().as_raw());
    match agent.spawn() {
        Ok(agent) => tend(Pid::from_raw(agent.id() as i32), channel),
        Err(error) => {
            let (status, cause) = explain_exec_failure(&error);
            let _ = channel.send(&Notice::Failed(format!("{}: {cause}", program.display())));
            Ok(status)
        }
    }
}

/// The status that a shell would give, and the cause.
pub fn explain_exec_failure(error: &io::Error) -> (u8, String) {
    match error.kind() {
        ErrorKind::NotFound => (NOT_FOUND, "command not found".to_owned()),
        _ => (NOT_EXECUTABLE, format!("cannot execute: {error}")),
    }
}

fn tend(agent: Pid, channel: &Channel<Notice, Order>) -> Result<u8> {
    let signals = Signals::catch()?;
    let mut delivered = HashMap::new();
    loop {
        while let Some((pid, change)) =
            sys::wait(-1, libc::WNOHANG | libc::WUNTRACED).step("reap")?
        {
            match change {
                _ if pid != agent => {}
                Change::Exited(status) => return Ok(status),
                Change::Stopped(signal) => {
                    channel.send(&Notice::Stopped(signal)).step("report to the supervisor")?;
                }
            }
        }

        let [has_order, _] =
            wait_readable([channel.as_fd(), signals.as_fd()], None).step("wait for events")?;
        while let Some(caught) = signals.next_pending() {
            // It came to our process group, so an agent that is still in it has it already.
            if getpgid(Some(agent)) == Ok(getpgrp()) {
                delivered.insert(caught.signal, Instant::now());
            }
        }
        if has_order {
            let order = channel.receive().step("hear from the supervisor")?;
            let Some(Order::Signal(number)) = order else { return Ok(OWN_FAILURE) };
            let signal = Signal::try_from(number).step("forward a signal")?;
            if delivered.get(&signal).is_none_or(|at| at.elapsed() > ECHO_WINDOW) {
                delivered.insert(signal, Instant::now());
                let _ = kill(agent, signal);
            }
        }
    }
}
