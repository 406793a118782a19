//! Borrows the terminal from the agent, and gives it back as it was.
//!
//! The agent is frozen meanwhile, so it can neither read a key nor draw. Whatever state it has left
//! the terminal in, no key counts until the terminal has answered a query that follows our drawing.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use intutic_sandbox::{Freezer, Frozen, WindowSize, open_terminal, wait_readable};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{self, FlowArg, FlushArg, LocalFlags, SetArg, Termios};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

use super::keys::{Decoder, Input, Position, Query};
use super::page::fits_notice;
use crate::support::files;

/// How long the terminal may take to accept output or to answer a query, in milliseconds.
const PATIENCE: u16 = 3000;
/// An answer to one of the agent's queries may precede ours, so the last within this time counts.
const SETTLING: u16 = 30;
/// Enough reads to empty a terminal's input buffers.
const MAX_STALE_READS: usize = 64;
/// How long a full-screen agent has to notice that the window is narrower.
const REDRAWING: Duration = Duration::from_secs(1);

/// Ends an unfinished escape sequence, printer mode, VT52 mode and a synchronised update.
const WAKE: &str = "\x18\x1b\\\x1b[4i\x1b<\x1b[?2026l";
/// Resets the colours, the character set, the origin and the side margins, and clears the screen.
const CLEAR: &str = "\x1b[0m\x1b(B\x0f\x1b[?6l\x1b[?69l\x1b[2J";
const ENTER_ALTERNATE: &str = "\x1b[?1049h";
const LEAVE_ALTERNATE: &str = "\x1b[?1049l";
/// A place where no program is likely to have left the cursor.
const PROBE: Position = (3, 37);

pub(super) struct Terminal {
    own: File,
    /// The terminal that sudo has made for the agent, and relays to ours.
    inner: Option<File>,
    freezer: Freezer,
}

pub(super) struct Screen<'a> {
    terminal: &'a Terminal,
    device: &'a File,
    decoder: Decoder,
    /// The queries whose reports we have read. The last `own_queries` about the cursor were ours.
    answered: Vec<Query>,
    own_queries: usize,
    mode: Termios,
    foreground: Pid,
    drawn: Drawn,
    frozen: Option<Frozen<'a>>,
}

enum Drawn {
    Nothing,
    /// The terminal keeps the agent's screen while we use the alternate one.
    BesideAgent,
    /// The agent uses the alternate screen itself, and had its cursor here.
    OverAgent(Position),
}

impl Terminal {
    pub(super) fn open(freezer: Freezer, inner: Option<File>) -> io::Result<Self> {
        Ok(Self { own: open_terminal()?, inner, freezer })
    }

    /// Returns `None` if the keyboard is another program's, as when the run is a background job.
    pub(super) fn borrow(&self) -> io::Result<Option<Screen<'_>>> {
        let is_raw = !termios::tcgetattr(&self.own)?.local_flags.contains(LocalFlags::ICANON);
        // In a pipeline, raw mode may be a pager's.
        if is_raw && files::is_piped(io::stdout()) || self.foreground()?.is_none() {
            return Ok(None);
        }
        let device = self.inner.as_ref().filter(|_| is_raw).unwrap_or(&self.own);
        let frozen = Some(self.freezer.freeze()?);
        let Some(foreground) = self.foreground()? else { return Ok(None) };
        let mut screen = Screen {
            terminal: self,
            device,
            decoder: Decoder::default(),
            answered: Vec::new(),
            own_queries: 0,
            mode: termios::tcgetattr(device)?,
            foreground,
            drawn: Drawn::Nothing,
            frozen,
        };
        if !fits_notice(screen.size()?) {
            return Err(io::Error::other("the window is too small"));
        }
        screen.take().map(|()| Some(screen))
    }

    /// The foreground process group, if it is ours or that of a shell in the sandbox.
    fn foreground(&self) -> io::Result<Option<Pid>> {
        let group = tcgetpgrp(&self.own)?;
        Ok((group == getpgrp() || self.freezer.has_member_of(group)?).then_some(group))
    }
}

impl Screen<'_> {
    fn take(&mut self) -> io::Result<()> {
        tcsetpgrp(&self.terminal.own, getpgrp())?;
        let mut raw = self.mode.clone();
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(self.device, SetArg::TCSANOW, &raw)?;
        termios::tcflow(self.device, FlowArg::TCOON)?;
        // Earlier input is read and not flushed, since it may have reports for the agent.
        for _ in 0..MAX_STALE_READS {
            self.read(0)?;
        }
        let cursor = self.write_and_confirm(WAKE)?;

        // Few terminals will say which screen is in use. But leaving the alternate screen puts the
        // cursor back where it was on entering, and that is our place only if we were the first.
        self.drawn = Drawn::OverAgent(cursor);
        let probe = [&move_to(PROBE), ENTER_ALTERNATE, "\x1b[H", LEAVE_ALTERNATE].concat();
        if self.write_and_confirm(&probe)? == PROBE {
            self.drawn = Drawn::BesideAgent;
            self.write(&move_to(cursor))?;
        }
        self.write(&[ENTER_ALTERNATE, CLEAR].concat())
    }

    pub(super) fn size(&self) -> io::Result<WindowSize> {
        WindowSize::of(self.device)
    }

    pub(super) fn write(&self, text: &str) -> io::Result<()> {
        let (mut device, mut rest) = (self.device, text.as_bytes());
        while !rest.is_empty() {
            if poll(&mut [PollFd::new(device.as_fd(), PollFlags::POLLOUT)], PATIENCE)? == 0 {
                return Err(ErrorKind::TimedOut.into());
            }
            match device.write(rest) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                written => rest = &rest[written?..],
            }
        }
        Ok(())
    }

    /// Returns the cursor's position once the terminal has shown `text`. Keys are discarded.
    pub(super) fn write_and_confirm(&mut self, text: &str) -> io::Result<Position> {
        self.write(&[text, Query::Cursor.text()].concat())?;
        self.own_queries += 1;
        let (deadline, mut cursor) =
            (Instant::now() + Duration::from_millis(PATIENCE.into()), None);
        while Instant::now() < deadline {
            match self.read(SETTLING)?.cursor {
                None if cursor.is_some() => break,
                newer => cursor = newer,
            }
        }
        cursor.ok_or_else(|| io::Error::other("the terminal does not answer"))
    }

    /// Waits for input for at most `milliseconds`.
    pub(super) fn read(&mut self, milliseconds: u16) -> io::Result<Input> {
        if wait_readable([self.device.as_fd()], Some(milliseconds))? == [false] {
            return Ok(Input::default());
        }
        let mut bytes = [0; 4096];
        match self.device.read(&mut bytes) {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Input::default()),
            length => {
                let input = self.decoder.decode(&bytes[..length?]);
                self.answered.extend(&input.answered);
                Ok(input)
            }
        }
    }

    /// Asks the terminal again what the agent had asked just before it was frozen. We have read
    /// those reports, and without them an agent such as Codex waits for ever.
    fn repeat_agents_queries(&mut self) -> io::Result<()> {
        for _ in 0..self.own_queries {
            if let Some(at) = self.answered.iter().rposition(|query| *query == Query::Cursor) {
                self.answered.remove(at);
            }
        }
        self.write(&String::from_iter(self.answered.iter().map(|query| query.text())))
    }

    /// Thaws the agent, and has it draw its screen again. Programs do that when their window
    /// changes, but many ignore a `SIGWINCH` that leaves the size as it was.
    fn thaw_and_redraw(&mut self) -> io::Result<()> {
        let size = WindowSize::of(self.device)?;
        let narrower = WindowSize { columns: size.columns.saturating_sub(1), ..size };
        narrower.apply(self.device)?;
        self.frozen = None;
        std::thread::sleep(REDRAWING);
        if WindowSize::of(self.device)? == narrower { size.apply(self.device) } else { Ok(()) }
    }
}

/// Each step is tried, since a terminal that has failed one may still take the others.
impl Drop for Screen<'_> {
    fn drop(&mut self) {
        let _ = match self.drawn {
            Drawn::Nothing => Ok(()),
            Drawn::BesideAgent => self.write(&[CLEAR, LEAVE_ALTERNATE].concat()),
            Drawn::OverAgent(cursor) => self.write(&[CLEAR, &move_to(cursor)].concat()),
        };
        let _ = termios::tcflush(self.device, FlushArg::TCIFLUSH);
        let _ = termios::tcsetattr(self.device, SetArg::TCSANOW, &self.mode);
        let _ = tcsetpgrp(&self.terminal.own, self.foreground);
        let _ = self.repeat_agents_queries();
        if matches!(self.drawn, Drawn::OverAgent(_)) {
            let _ = self.thaw_and_redraw();
        }
    }
}

fn move_to((row, column): Position) -> String {
    format!("\x1b[{row};{column}H")
}
