//! Keeps the lines of a pipeline from running down the screen like stairs.
//!
//! When the agent first uses its terminal, sudo puts ours in raw mode. Before 1.9.14 that includes
//! output processing, so a newline from `intutic run … | tee log` would not return the cursor.

use intutic_sandbox::open_terminal;
use nix::sys::termios::{OutputFlags, SetArg, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, tcgetpgrp};

/// Turns our terminal's output processing back on, unless the terminal is another job's.
pub(super) fn restore() -> anyhow::Result<()> {
    let terminal = open_terminal()?;
    let mut mode = tcgetattr(&terminal)?;
    if tcgetpgrp(&terminal)? == getpgrp() && !mode.output_flags.contains(OutputFlags::OPOST) {
        mode.output_flags.insert(OutputFlags::OPOST);
        tcsetattr(&terminal, SetArg::TCSANOW, &mode)?;
    }
    Ok(())
}
