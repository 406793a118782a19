//! Decodes the kernel's records about processes, and keeps the tree of processes up to date.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use intutic_common::kind;
use intutic_common::process::{ProcessEvent, ROOT_NAME};
use intutic_host::{Exec, Image, ProcessTree};
use intutic_proxy::lineage::{self, shares_kernel_pids};
use jiff::Timestamp;
use nix::time::{ClockId, clock_gettime};

pub(super) struct ProcessEvents {
    tree: ProcessTree,
    /// How many events the kernel is known to have lost.
    lost: u64,
}

impl ProcessEvents {
    pub(super) fn new(tree: ProcessTree) -> Self {
        Self { tree, lost: 0 }
    }

    /// Returns `None` if the record is malformed.
    pub(super) fn note(&mut self, record: &[u8]) -> Option<()> {
        let (head, text) = record.split_at_checked(size_of::<ProcessEvent>())?;
        let ProcessEvent { kind, pid, value, lost, time } = bytemuck::pod_read_unaligned(head);
        self.note_lost(lost.into());
        match kind {
            kind::FORK => self.tree.fork(pid, value),
            kind::EXEC => {
                self.tree.exec(exec(pid, wall_time(time)?, text.split_at_checked(value as usize)?))
            }
            kind::EXIT => self.tree.exit(pid, shell_status(value), wall_time(time)?),
            _ => return None,
        }
        Some(())
    }

    /// `lost` is the kernel's count at the time of the record in hand.
    pub(super) fn note_lost(&mut self, lost: u64) {
        if lost > self.lost {
            self.lost = lost;
            self.tree.note_lost_events();
        }
    }

    /// Returns what the process `pid` runs, and sees to it that the log has that.
    pub(super) fn keep(&mut self, pid: u32) -> Option<Arc<Image>> {
        if self.lost > 0 && shares_kernel_pids() {
            self.recover(pid);
        }
        let image = self.tree.image(pid)?;
        self.tree.keep(image);
        Some(image.clone())
    }

    /// The start of the process, or of an ancestor, may have been lost. So this compares each with
    /// `/proc`.
    fn recover(&mut self, pid: u32) {
        let ancestors = Vec::from_iter(lineage::in_sandbox(pid));
        let mut parent = None;
        for (pid, arguments) in ancestors.into_iter().rev() {
            if let Some(parent) = parent.replace(pid) {
                self.tree.adopt(parent, pid);
            }
            if let Some(exec) = running(pid, arguments)
                && self.tree.image(pid).is_none_or(|known| !known.is_of(&exec))
            {
                self.tree.exec(exec);
            }
        }
    }
}

/// The exec that a live process has made, as far as `/proc` shows it.
fn running(pid: u32, arguments: Vec<String>) -> Option<Exec> {
    let path = |name| format!("/proc/{pid}/{name}");
    let link = |name| fs::read_link(path(name)).ok()?.into_os_string().into_string().ok();
    // A process is named after the file that was executed, which for a script is an argument.
    let name = fs::read_to_string(path("comm")).ok()?;
    let is_file = |word: &&String| word.rsplit('/').next() == Some(name.trim_end());
    let file = arguments.iter().take(3).find(is_file).or(arguments.first())?.clone();
    let (executable, folder) = (link("exe")?, link("cwd")?);
    Some(Exec { pid, time: Timestamp::now(), arguments, file, executable, folder })
}

fn exec(pid: u32, time: Timestamp, (arguments, rest): (&[u8], &[u8])) -> Exec {
    let mut strings = strings(rest);
    let file = strings.next().unwrap_or_default();
    let folder = path(&mut strings).unwrap_or_default();
    let executable = path(&mut strings).unwrap_or_else(|| file.clone());
    Exec { pid, time, arguments: self::strings(arguments).collect(), file, executable, folder }
}

/// Each string ends with a NUL, unless it is the last and was cut short.
fn strings(bytes: &[u8]) -> impl Iterator<Item = String> {
    let strings = bytes.split_inclusive(|byte| *byte == 0);
    strings.map(|own| String::from_utf8_lossy(own.strip_suffix(&[0]).unwrap_or(own)).into_owned())
}

/// Joins the next path's names. Returns `None` if the path was too deep to be recorded whole.
fn path(strings: &mut impl Iterator<Item = String>) -> Option<String> {
    let mut names = Vec::new();
    loop {
        match strings.next()? {
            name if name.as_bytes() == [ROOT_NAME] => break,
            name => names.push(name),
        }
    }
    names.reverse();
    Some(format!("/{}", names.join("/")))
}

fn shell_status(wait_status: u32) -> u8 {
    match wait_status & 0x7f {
        0 => (wait_status >> 8) as u8,
        signal => 128 + signal as u8,
    }
}

/// Converts a recent time from the monotonic clock.
fn wall_time(monotonic: u64) -> Option<Timestamp> {
    let now = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).ok()?);
    Timestamp::now().checked_sub(now.saturating_sub(Duration::from_nanos(monotonic))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exec_is_decoded_even_if_its_arguments_and_a_path_were_cut_short() {
        let whole = exec(1, Timestamp::MIN, (b"sh\0\0a b\0", b"./x\0app\0srv\0/\0dash\0bin\0/\0"));
        assert_eq!(whole.arguments, ["sh", "", "a b"]);
        assert_eq!([whole.file, whole.folder, whole.executable], ["./x", "/srv/app", "/bin/dash"]);

        let cut = exec(1, Timestamp::MIN, (b"sh\0lon", b"./x\0/\0dash\0"));
        assert_eq!(cut.arguments, ["sh", "lon"]);
        assert_eq!([cut.folder, cut.executable], ["/", "./x"]);
    }
}
