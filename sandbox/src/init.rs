//! Pid 1 of the sandbox. It confines itself, starts the agent, reaps orphans and forwards signals.
//! When it exits, the kernel ends every process that is left.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sched::CloneFlags;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, getpgid, getpgrp};
use serde::{Deserialize, Serialize};

use crate::caller::Caller;
use crate::ceilings::{Ceiling, Ceilings, Enforcer};
use crate::cgroup::Cgroup;
use crate::channel::{Channel, wait_readable};
use crate::error::{Result, Step};
use crate::guards::Repair;
use crate::overlays::Overlays;
use crate::plan::Plan;
use crate::reserved::{Appearance, Reservations};
use crate::signals::Signals;
use crate::sys::{self, Change};
use crate::view::WORK_FOLDER;
use crate::{confine, mounts, seccomp};

const NAMESPACES: CloneFlags = CloneFlags::CLONE_NEWPID
    .union(CloneFlags::CLONE_NEWNS)
    .union(CloneFlags::CLONE_NEWIPC)
    .union(CloneFlags::CLONE_NEWCGROUP);

/// A signal that is sent to the whole process group is also relayed by each of our processes.
/// Copies within this time count as one, since a second SIGINT often means "quit now".
const DUPLICATE_WINDOW: Duration = Duration::from_millis(250);

/// How often the resource limits are checked, in milliseconds.
const SAMPLING: u16 = 50;

pub const SSH_AGENT_SOCKET: &str = "/run/intutic/work/ssh-agent";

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
    /// Every protection is in force, and init waits for [`Order::Start`]. The strings are remarks
    /// for the user. The message carries descriptors for [`WORK_FOLDER`], the view's temporary
    /// folders and any listener at [`SSH_AGENT_SOCKET`].
    Confined(Vec<String>),
    /// The agent is being ended for exceeding this limit.
    Passed(Ceiling),
    Appeared(Appearance),
    /// The agent was stopped by this signal.
    Stopped(i32),
    /// The reason why the agent is not running. Init exits next.
    Failed(String),
}

pub struct Init {
    pid: Pid,
    overlay_helper: Option<Pid>,
    pub channel: Channel<Order, Notice>,
}

impl Init {
    /// Starts init in our network namespace. For each `None` in `stdio`, the agent inherits our own
    /// stream.
    pub fn spawn(
        plan: &Plan,
        caller: &Caller,
        cgroup: &Cgroup,
        stdio: [Option<OwnedFd>; 3],
    ) -> Result<Self> {
        let (overlays, overlay_helper) =
            Overlays::start(&plan.view, plan.ceilings.memory, caller, cgroup)?;
        let (ours, theirs) = UnixStream::pair().step("open a channel to init")?;
        let mut keep = vec![0, 1, 2, theirs.as_raw_fd(), overlays.descriptor()];
        keep.extend(stdio.iter().flatten().map(AsRawFd::as_raw_fd));
        let pid = sys::spawn(NAMESPACES, Some(cgroup.as_fd()), &keep, || {
            // The supervisor takes the channel's closing to mean that init has exited, so it must
            // not close earlier.
            let channel = ManuallyDrop::new(Channel::new(theirs));
            run(plan, caller, stdio, overlays, &channel).unwrap_or_else(|error| {
                let _ = channel.send(&Notice::Failed(error.to_string()));
                OWN_FAILURE
            })
        });
        let pid = pid.step("create the sandbox's namespaces")?;
        Ok(Self { pid, overlay_helper, channel: Channel::new(ours) })
    }

    /// Waits for init's first notice. After that, init is the only process in the cgroup.
    pub fn await_set_up(&self) -> Result<Option<(Notice, Vec<OwnedFd>)>> {
        let notice = self.channel.receive_with().step("hear from the sandbox's init")?;
        if let Some(helper) = self.overlay_helper {
            sys::wait(helper.as_raw(), 0).step("wait for the helper that mounts overlays")?;
        }
        Ok(notice)
    }

    pub fn repair(&self, repair: &Repair, caller: &Caller) -> Result<()> {
        repair.apply(self.pid, caller)
    }

    /// Waits until the pid namespace is empty, and returns the agent's status as a shell would give
    /// it.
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
    overlays: Overlays,
    channel: &Channel<Notice, Order>,
) -> Result<u8> {
    for (descriptor, install) in stdio.into_iter().zip([dup2_stdin, dup2_stdout, dup2_stderr]) {
        descriptor.map_or(Ok(()), install).step("take the caller's standard streams")?;
    }
    confine::become_caller(caller)?;
    // This must follow the change of user, which clears the setting.
    prctl::set_pdeathsig(Signal::SIGKILL).step("tie init to its parent")?;
    let remarks = mounts::build(plan, &overlays)?;
    drop(overlays);
    let reservations = Reservations::watch(&plan.reserved);
    confine::drop_capabilities()?;
    let folder = Path::new(&plan.working_folder);
    std::env::set_current_dir(folder).step(format_args!("enter {}", folder.display()))?;
    plan.landlock.apply(&plan.view, &plan.devices)?;
    seccomp::apply()?;
    plan.restore_process_settings()?;

    report_confined(plan, remarks, channel).step("report to the supervisor")?;
    let Some(Order::Start) = channel.receive().step("hear from the supervisor")? else {
        return Ok(OWN_FAILURE);
    };
    let (program, arguments) = plan.command.split_first().ok_or("no command").step("start")?;
    let signals = Signals::catch()?;
    // Discard pending signals. They came before the agent started, so they must not count as
    // delivered to it.
    while signals.next_pending().is_some() {}
    let environment = plan.environment.iter().map(|(name, value)| (name, value));
    let mut agent = Command::new(program);
    agent.args(arguments).env_clear().envs(environment);
    // This also makes std use `execvp`, which runs a script with no `#!` as shells do.
    match sys::with_no_signal_blocked(&mut agent).spawn() {
        Ok(agent) => {
            let agent = Pid::from_raw(agent.id() as i32);
            supervise(agent, plan.ceilings, (&signals, reservations), channel)
        }
        Err(error) => {
            let (status, cause) = explain_exec_failure(&error);
            let _ = channel.send(&Notice::Failed(format!("{}: {cause}", program.display())));
            Ok(status)
        }
    }
}

/// Sends [`Notice::Confined`]. The listener is bound only now, so that Landlock treats it as the
/// sandbox's own.
fn report_confined(
    plan: &Plan,
    remarks: Vec<String>,
    channel: &Channel<Notice, Order>,
) -> io::Result<()> {
    let folders = [WORK_FOLDER.into()].into_iter().chain(plan.view.temporary_folders());
    let folders = folders.map(File::open).collect::<io::Result<Vec<_>>>()?;
    let listener = plan.has_ssh_agent.then(|| UnixListener::bind(SSH_AGENT_SOCKET)).transpose()?;
    let descriptors = folders.iter().map(AsFd::as_fd).chain(listener.as_ref().map(AsFd::as_fd));
    channel.send_with(&Notice::Confined(remarks), &Vec::from_iter(descriptors))
}

/// Returns the status that a shell would give for a failed `exec`, and a message with the cause.
pub fn explain_exec_failure(error: &io::Error) -> (u8, String) {
    match error.kind() {
        ErrorKind::NotFound => {
            (NOT_FOUND, "command not found; install it, or give its path".to_owned())
        }
        _ => (NOT_EXECUTABLE, format!("cannot execute: {error}")),
    }
}

fn supervise(
    agent: Pid,
    ceilings: Ceilings,
    (signals, mut reservations): (&Signals, Option<Reservations>),
    channel: &Channel<Notice, Order>,
) -> Result<u8> {
    let (started, mut delivered) = (Instant::now(), HashMap::new());
    let sampling = (ceilings != Ceilings::default()).then_some(SAMPLING);
    let (mut sampled, mut enforcer) = (started, Enforcer::new(ceilings));
    loop {
        for appearance in reservations.iter_mut().flat_map(Reservations::appearances) {
            channel.send(&Notice::Appeared(appearance)).step("report to the supervisor")?;
        }
        while let Some((pid, change)) =
            sys::wait(-1, libc::WNOHANG | libc::WUNTRACED).step("reap")?
        {
            match change {
                _ if pid != agent => {}
                // An agent that was ended for a limit has not succeeded, even if it exits with 0.
                Change::Exited(0) => {
                    return Ok(enforcer.sent.map_or(0, |signal| 128 + signal as u8));
                }
                Change::Exited(status) => return Ok(status),
                Change::Stopped(signal) => {
                    channel.send(&Notice::Stopped(signal)).step("report to the supervisor")?;
                }
            }
        }

        if sampled.elapsed().as_millis() >= SAMPLING.into() {
            sampled = Instant::now();
            let is_first = enforcer.sent.is_none();
            if let Some((ceiling, signal)) = enforcer.check(started.elapsed()) {
                if is_first {
                    channel.send(&Notice::Passed(ceiling)).step("report to the supervisor")?;
                }
                let _ = kill(Pid::from_raw(-1), signal);
            }
        }

        let files = reservations.as_ref().map_or(signals.as_fd(), AsFd::as_fd);
        let [has_order, ..] = wait_readable([channel.as_fd(), signals.as_fd(), files], sampling)
            .step("wait for events")?;
        while let Some(caught) = signals.next_pending() {
            // The signal was sent to our process group, so an agent that is still in the group
            // already has it.
            if getpgid(Some(agent)) == Ok(getpgrp()) {
                delivered.insert(caught.signal, Instant::now());
            }
        }
        if has_order {
            let order = channel.receive().step("hear from the supervisor")?;
            let Some(Order::Signal(number)) = order else { return Ok(OWN_FAILURE) };
            let signal = Signal::try_from(number).step("forward a signal")?;
            if delivered.get(&signal).is_none_or(|at| at.elapsed() > DUPLICATE_WINDOW) {
                delivered.insert(signal, Instant::now());
                let _ = kill(agent, signal);
            }
        }
    }
}
