//! The controlling terminal, and the size of its window.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;

use crate::sys;

/// Opens the controlling terminal anew, so that the agent shares none of the descriptor's flags.
/// Neither reads nor writes block.
pub fn open_terminal() -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open("/dev/tty")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowSize {
    pub rows: u16,
    pub columns: u16,
}

impl WindowSize {
    pub fn of(terminal: impl AsFd) -> io::Result<Self> {
        let size = sys::window_size(terminal.as_fd())?;
        Ok(Self { rows: size.ws_row, columns: size.ws_col })
    }

    /// The terminal's foreground group gets `SIGWINCH` if this changes the size.
    pub fn apply(self, terminal: impl AsFd) -> io::Result<()> {
        let old = sys::window_size(terminal.as_fd())?;
        let new = libc::winsize { ws_row: self.rows, ws_col: self.columns, ..old };
        Ok(sys::set_window_size(terminal.as_fd(), &new)?)
    }
}
