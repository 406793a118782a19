//! The supervisor, which is the only part of a run that is root. It builds the sandbox, watches it,
//! and takes it down.
//!
//! It must be safe behind a password-free sudoers line. So its only argument is a socket's name,
//! it learns who is calling from the kernel and from sudo, and it parses none of the agent's
//! traffic. The paths and the command that the caller sends are used only by processes that have
//! switched to the caller's user.

mod link;
mod sockets;

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use anyhow::{Context, Result, bail, ensure};
use intutic_evidence::event::Counters;
use intutic_sandbox::signals::{self, Signals};
use intutic_sandbox::{
    Appearance, Caller, Ceiling, Cgroup, Channel, Freezer, Init, Network, Notice, Order, Plan,
    Repair, open_terminal, wait_readable,
};
pub(crate) use link::Link;
use nix::sys::signal::Signal;
use nix::sys::termios::tcgetsid;
use nix::unistd::{fchown, getppid, getsid, getuid, ttyname};
use serde::{Deserialize, Serialize};

use self::sockets::SocketMaker;
pub(crate) use self::sockets::SocketSource;
use crate::capture::Programs;
use crate::support::RUN_FAILED;

/// How long a detached program can go unnoticed, in milliseconds.
const WATCH_INTERVAL: u16 = 25;

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Build the sandbox. The message carries the caller's three standard streams.
    Build(Box<Plan>),
    Start,
    Signal(i32),
    Guard(Repair),
    /// End the agent at once.
    Abort,
    /// The proxy has finished every connection, so read the counters and take everything down.
    Finish,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// The sandbox is ready. The message carries the listener, the DNS socket, the kernel's event
    /// buffer, the channel for [`SocketSource`], the freezer's files, our controlling terminal if
    /// we have one, and the descriptors of [`Notice::Confined`].
    Built {
        has_terminal: bool,
        /// Remarks for the user.
        remarks: Vec<String>,
        /// Why processes are not witnessed, if they are not.
        unwitnessed: Option<String>,
    },
    Passed(Ceiling),
    Appeared(Appearance),
    /// The agent was stopped, and has been continued.
    Continued,
    Diagnostic(String),
    /// The kernel's event buffer has overflowed. This is reported only once.
    EventsLost,
    /// A protection was lost, so the agent is being ended.
    Breach(String),
    /// The reason why the agent is not running, or why the supervisor cannot go on.
    Failed(String),
    /// The agent has exited with this status, and the cgroup is empty.
    Exited(u8),
    Finished(Counters),
}

type Session = Channel<Report, Request>;

pub(crate) fn supervise(socket: &str) -> Result<u8> {
    let signals = Signals::catch()?;
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket)?)
        .context("`supervise` is for `intutic run` to call")?;
    let caller = Caller::of_peer(&stream)?;
    let invoker = std::env::var("SUDO_UID").unwrap_or_else(|_| getuid().to_string());
    ensure!(caller.uid.to_string() == invoker, "that socket is another user's");

    let session = Session::new(stream);
    match serve(&session, &caller, &signals) {
        Ok(()) => Ok(0),
        Err(error) => {
            // If this cannot be sent, the caller is gone and nobody is left to tell.
            let _ = session.send(&Report::Failed(format!("{error:#}")));
            Ok(RUN_FAILED)
        }
    }
}

fn serve(session: &Session, caller: &Caller, signals: &Signals) -> Result<()> {
    let Some((Request::Build(plan), stdio)) = session.receive_with()? else { return Ok(()) };
    intutic_sandbox::check_host()?;
    give_sudos_terminal_to(caller)?;
    // This is declared before the cgroup so that it is dropped after it. However this function
    // returns, the programs stay attached until the agent is dead.
    let mut programs;
    let cgroup = Cgroup::create()?;
    let network = Network::enter()?;
    let init = Init::spawn(&plan, caller, &cgroup, agent_stdio(stdio)?)?;
    programs = Programs::attach(&network, &cgroup, &plan.host_ports)?;
    let (remarks, from_init) = match init.await_set_up()? {
        Some((Notice::Confined(remarks), descriptors)) => (remarks, descriptors),
        Some((Notice::Failed(cause), _)) => bail!(cause),
        _ => bail!("the sandbox's init died while it was being set up"),
    };
    let (maker, asker) = SocketMaker::new()?;
    let own = [network.listener.as_fd(), network.dns.as_fd(), programs.events()?, asker.as_fd()];
    // The terminal is the agent's too, so the caller gains nothing by it.
    let (freezer, terminal) = (Freezer::open(&cgroup)?, open_terminal().ok().map(OwnedFd::from));
    let others = freezer.iter().chain(&terminal).chain(&from_init).map(AsFd::as_fd);
    let descriptors = Vec::from_iter(own.into_iter().chain(others));
    let unwitnessed = programs.unwitnessed.clone();
    let has_terminal = terminal.is_some();
    session.send_with(&Report::Built { has_terminal, remarks, unwitnessed }, &descriptors)?;
    // Close our copies, so that the listeners close as soon as the proxy exits.
    drop((network, from_init));

    let is_breached = Watch { session, caller, init: &init, maker }.run(&mut programs, signals)?;
    cgroup.empty()?;
    let status = init.wait()?;
    session.send(&Report::Exited(status))?;
    while !matches!(next_request(session)?, Request::Finish) {}
    if !is_breached {
        report_programs(session, &mut programs)?;
    }
    Ok(session.send(&Report::Finished(programs.counters()?))?)
}

/// Chooses the agent's standard streams. Files and pipes are passed on directly. A terminal becomes
/// `None`, so that the agent inherits ours, which sudo has made if `use_pty` is on.
fn agent_stdio(callers: Vec<OwnedFd>) -> Result<[Option<OwnedFd>; 3]> {
    let callers = <[OwnedFd; 3]>::try_from(callers).ok().context("the caller sent no streams")?;
    Ok(callers.map(|stream| (!stream.is_terminal()).then_some(stream)))
}

/// Makes the caller the owner of the terminal that sudo's `use_pty` made. It would be root's, and
/// the agent could not open `/dev/stderr`. Such a terminal is recognised by sudo being our
/// session's leader. Any other terminal keeps its owner.
fn give_sudos_terminal_to(caller: &Caller) -> Result<()> {
    let session = getsid(None)?;
    if caller.uid.is_root() || session != getppid() {
        return Ok(());
    }
    for stream in [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()] {
        if tcgetsid(stream) == Ok(session) && ttyname(stream)?.starts_with("/dev/pts") {
            fchown(stream, Some(caller.uid), None).context("cannot hand over the terminal")?;
        }
    }
    Ok(())
}

struct Watch<'a> {
    session: &'a Session,
    caller: &'a Caller,
    init: &'a Init,
    maker: SocketMaker,
}

impl Watch<'_> {
    /// Returns when init has exited or must be ended. The result is true if an eBPF program was
    /// detached.
    fn run(&mut self, programs: &mut Programs, signals: &Signals) -> Result<bool> {
        let Self { session, init, .. } = *self;
        let mut has_lost_events = false;
        loop {
            let sources =
                [session.as_fd(), init.channel.as_fd(), self.maker.as_fd(), signals.as_fd()];
            let [from_session, from_init, wants_socket, _] =
                wait_readable(sources, Some(WATCH_INTERVAL))?;
            if report_programs(session, programs)? {
                return Ok(true);
            }
            let Counters { lost_events, lost_process_events, .. } = programs.counters()?;
            if !has_lost_events && lost_events + lost_process_events > 0 {
                has_lost_events = true;
                session.send(&Report::EventsLost)?;
            }
            while let Some(caught) = signals.next_pending() {
                if caught.should_relay() {
                    self.order(&Order::Signal(caught.signal as i32));
                }
            }
            if wants_socket {
                self.maker.answer()?;
            }
            if from_session && !self.handle_request(next_request(session)?)?
                || from_init && !self.handle_notice()?
            {
                return Ok(false);
            }
        }
    }

    /// Returns false if the sandbox must now be taken down.
    fn handle_request(&self, request: Request) -> Result<bool> {
        match request {
            Request::Start => self.order(&Order::Start),
            Request::Signal(signal) => self.order(&Order::Signal(signal)),
            Request::Guard(repair) => {
                if let Err(error) = self.init.repair(&repair, self.caller)
                    && wait_readable([self.init.channel.as_fd()], Some(WATCH_INTERVAL))? == [false]
                {
                    // A repair also fails if init has just exited, but then init's channel is
                    // readable. It is not, so a guard was really lost.
                    self.session.send(&Report::Breach(error.to_string()))?;
                    return Ok(false);
                }
            }
            Request::Abort | Request::Finish | Request::Build(_) => return Ok(false),
        }
        Ok(true)
    }

    /// Handles init's next notice. Returns false if the sandbox must now be taken down.
    fn handle_notice(&self) -> Result<bool> {
        match self.init.channel.receive()? {
            Some(Notice::Stopped(signal)) => {
                return self.stop_like_agent(Signal::try_from(signal)?);
            }
            Some(Notice::Passed(ceiling)) => self.session.send(&Report::Passed(ceiling))?,
            Some(Notice::Appeared(file)) => self.session.send(&Report::Appeared(file))?,
            Some(Notice::Failed(cause)) => self.session.send(&Report::Failed(cause))?,
            Some(Notice::Confined(_)) | None => return Ok(false),
        }
        Ok(true)
    }

    /// Stops this process as the agent was stopped. Returns false if the sandbox must now be taken
    /// down.
    ///
    /// If the agent stopped its whole process group, the caller relays that signal to us. That copy
    /// is dropped once we are continued, or it would stop the agent a second time.
    fn stop_like_agent(&self, signal: Signal) -> Result<bool> {
        let has_stopped = signals::stop_like_child(signal);
        if has_stopped {
            self.session.send(&Report::Continued)?;
        }
        while has_stopped && wait_readable([self.session.as_fd()], Some(0))? == [true] {
            let request = next_request(self.session)?;
            let is_duplicate =
                matches!(request, Request::Signal(relayed) if relayed == signal as i32);
            if !is_duplicate && !self.handle_request(request)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A failure to send is ignored, because the main loop notices when init's channel closes.
    fn order(&self, order: &Order) {
        let _ = self.init.channel.send(order);
    }
}

fn next_request(session: &Session) -> Result<Request> {
    session.receive()?.context("the proxy is gone")
}

/// Forwards the programs' diagnostics to the caller. Returns true if a program has been detached.
fn report_programs(session: &Session, programs: &mut Programs) -> Result<bool> {
    for message in programs.take_diagnostics() {
        session.send(&Report::Diagnostic(message))?;
    }
    let Some(name) = programs.first_detached() else { return Ok(false) };
    session.send(&Report::Breach(format!("the eBPF program {name} was detached")))?;
    Ok(true)
}
