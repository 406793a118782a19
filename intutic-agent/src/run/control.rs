//! Exchanges requests and reports with the supervisor while the agent runs.

use std::fs::File;
use std::io::PipeReader;
use std::net::{TcpListener, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use intutic_evidence::event::{Counters, Event};
use intutic_host::Journal;
use intutic_sandbox::signals::{self, Signals};
use intutic_sandbox::{Appearance, Ceiling, Freezer, HostSockets, wait_readable};
use nix::sys::signal::Signal;
use nix::sys::termios::tcgetsid;

use super::line_ends;
use super::plan::FileWatcher;
use super::prompt::{Handles, Prompt};
use crate::capture::supervisor::{Link, Report, Request, SocketSource};
use crate::support::{RUN_FAILED, files};
use crate::workspace::TemporaryFolder;

/// How often to look for lost guards and new host sockets, in milliseconds.
const WATCH_INTERVAL: u16 = 250;

/// What the supervisor has opened in the sandbox for the proxy.
pub(super) struct Sockets {
    pub(super) listener: TcpListener,
    pub(super) dns: UdpSocket,
    /// The ring buffer of the eBPF programs.
    pub(super) events: OwnedFd,
    pub(super) sockets: SocketSource,
    pub(super) ssh_agent: Option<UnixListener>,
}

pub(super) struct Control<'a> {
    link: &'a Link,
    journal: &'a Journal,
    host_sockets: Option<HostSockets>,
    /// New files that the file watcher has not been told of yet.
    appearances: Vec<Appearance>,
    /// Sudo relays between our terminal and one that it has made for the agent.
    has_sudos_terminal: bool,
    pub(super) complaints: Vec<String>,
    /// The agent was ended because a protection was lost.
    pub(super) is_breached: bool,
    /// Why the kernel cannot witness the sandbox's processes, if it cannot.
    pub(super) unwitnessed: Option<String>,
    pub(super) prompt_handles: Option<Handles>,
}

impl<'a> Control<'a> {
    pub(super) fn new(
        link: &'a Link,
        journal: &'a Journal,
        host_sockets: Option<HostSockets>,
    ) -> Self {
        Self {
            link,
            journal,
            host_sockets,
            appearances: Vec::new(),
            has_sudos_terminal: false,
            complaints: Vec::new(),
            is_breached: false,
            unwitnessed: None,
            prompt_handles: None,
        }
    }

    /// Waits until the sandbox is built. Gives its sockets, and open descriptors for its work
    /// folder and for each of its `temporary` folders.
    pub(super) fn await_sandbox(
        &mut self,
        temporary: Vec<PathBuf>,
    ) -> Result<(Sockets, File, Vec<TemporaryFolder>)> {
        match self.link.channel.receive_with()? {
            Some((Report::Built { has_terminal, remarks, unwitnessed }, descriptors)) => {
                self.unwitnessed = unwitnessed;
                self.complaints.extend(remarks);
                let mut descriptors = descriptors.into_iter();
                let mut next = || descriptors.next().context("the sandbox came incomplete");
                let (listener, dns, events) = (next()?.into(), next()?.into(), next()?);
                let sockets = SocketSource::new(next()?);
                let freezer = Freezer::new([next()?, next()?, next()?]);
                let terminal = has_terminal.then(&mut next).transpose()?.map(File::from);
                // Only a terminal that is not our own refuses to name its session.
                let terminal = terminal.filter(|terminal| tcgetsid(terminal).is_err());
                self.has_sudos_terminal = terminal.is_some();
                self.prompt_handles = Some(Handles { freezer, terminal });
                let work_folder = next()?.into();
                let temporary = temporary.into_iter().map(|path| Ok((path, next()?.into())));
                let temporary = temporary.collect::<Result<_>>()?;
                let ssh_agent = next().ok().map(Into::into);
                Ok((Sockets { listener, dns, events, sockets, ssh_agent }, work_folder, temporary))
            }
            Some((Report::Failed(cause), _)) => bail!(cause),
            _ => bail!("the supervisor died while it was building the sandbox"),
        }
    }

    /// Starts the agent, and returns its status once the sandbox is empty.
    pub(super) fn run_agent(
        &mut self,
        signals: &Signals,
        log_failure: &PipeReader,
        (file_watcher, work_folder): (&mut FileWatcher, &File),
        prompt: Option<Prompt>,
    ) -> Result<u8> {
        if wait_readable([log_failure.as_fd()], Some(0))? == [true] {
            return self.abort();
        }
        self.request(&Request::Start);
        loop {
            let sources = [self.link.channel.as_fd(), log_failure.as_fd(), signals.as_fd()];
            let [has_report, has_log_failed, _] = wait_readable(sources, Some(WATCH_INTERVAL))?;
            if has_log_failed {
                return self.abort();
            }
            self.relay(signals, prompt.as_ref());
            self.watch_host_sockets();
            if has_report && let Some(Report::Exited(status)) = self.next_report()? {
                return Ok(status);
            }
            let has_news = !self.appearances.is_empty();
            self.appearances.drain(..).for_each(|own| file_watcher.record_creator(&own));
            if (has_news || !has_report)
                && let Some(repair) = file_watcher.poll(work_folder)
            {
                self.request(&Request::Guard(repair));
            }
        }
    }

    /// Asks for the kernel's totals. The programs stay attached until then.
    pub(super) fn finish(&mut self) -> Result<Counters> {
        self.request(&Request::Finish);
        loop {
            if let Some(Report::Finished(counters)) = self.next_report()? {
                return Ok(counters);
            }
        }
    }

    fn abort(&mut self) -> Result<u8> {
        self.request(&Request::Abort);
        while !matches!(self.next_report()?, Some(Report::Exited(_))) {}
        Ok(RUN_FAILED)
    }

    /// A failure to send is ignored, because [`Self::next_report`] notices that the supervisor is
    /// gone.
    fn request(&self, request: &Request) {
        let _ = self.link.channel.send(request);
    }

    /// Receives one report. It handles those that can arrive at any time, and returns any other.
    fn next_report(&mut self) -> Result<Option<Report>> {
        match self.link.channel.receive()? {
            Some(Report::Diagnostic(message)) => {
                self.journal.record(&Event::Diagnostic { message })
            }
            Some(Report::EventsLost) => {
                self.journal.record_hole("the kernel's event buffer overflowed")
            }
            Some(Report::Passed(ceiling)) => {
                let limit = match ceiling {
                    Ceiling::Memory => "memory",
                    Ceiling::Processes => "processes",
                    Ceiling::Time => "timeout",
                };
                self.journal.record(&Event::LimitPassed { limit: limit.to_owned() });
            }
            Some(Report::Appeared(file)) => self.appearances.push(file),
            Some(Report::Continued) => {
                if self.has_sudos_terminal && files::is_piped(std::io::stdout()) {
                    // A terminal that is gone has no lines to mend.
                    let _ = line_ends::restore();
                }
            }
            Some(Report::Failed(cause)) => self.complaints.push(cause),
            Some(Report::Breach(reason)) => {
                self.complaints.push(format!("{reason}, so the agent was stopped"));
                self.is_breached = true;
                self.journal.record_hole(reason);
            }
            Some(report) => return Ok(Some(report)),
            None => {
                let cause = self.complaints.pop();
                let cause = cause.unwrap_or_else(|| "the supervisor was killed".to_owned());
                self.journal.record_hole(&cause);
                bail!("{cause}, and the agent was stopped");
            }
        }
        Ok(None)
    }

    fn relay(&self, signals: &Signals, prompt: Option<&Prompt>) {
        while let Some(caught) = signals.next_pending() {
            if !matches!(caught.signal, Signal::SIGCHLD | Signal::SIGWINCH | Signal::SIGCONT) {
                prompt.into_iter().for_each(Prompt::interrupt);
            }
            if caught.should_relay() {
                self.request(&Request::Signal(caught.signal as i32));
            }
        }
        if let Some(signal) = self.link.newly_stopped()
            && signals::stop_like_child(signal)
        {
            self.link.continue_child();
        }
    }

    fn watch_host_sockets(&mut self) {
        match self.host_sockets.as_mut().map(HostSockets::newly_exposed) {
            Some(Ok(sockets)) => {
                for socket in sockets {
                    let socket = socket.display();
                    self.journal.record_hole(format!(
                        "the host socket {socket} came within reach; keep it under /run or /tmp, \
                         or use a kernel with Landlock ABI 9"
                    ));
                }
            }
            Some(Err(error)) => {
                self.journal.record_hole(error.to_string());
                self.host_sockets = None;
            }
            None => {}
        }
    }
}
