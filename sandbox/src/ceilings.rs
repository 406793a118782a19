//! Limits on the sandbox's memory, processes and time, which init checks by sampling.
//!
//! A cgroup cannot enforce them. One below the caller's cgroup cannot have the memory controller
//! while the caller's has processes, and one elsewhere would escape the caller's own limits.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

/// How long an agent that is out of time gets between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ceilings {
    /// The memory limit in bytes. Each private folder may also hold this much.
    pub memory: Option<u64>,
    /// The limit on processes, which counts threads too.
    pub processes: Option<u64>,
    pub time: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ceiling {
    Memory,
    Processes,
    Time,
}

impl Ceilings {
    /// Keeps the lower value of each limit.
    pub fn tighten(&mut self, other: Self) {
        self.memory = self.memory.into_iter().chain(other.memory).min();
        self.processes = self.processes.into_iter().chain(other.processes).min();
        self.time = self.time.into_iter().chain(other.time).min();
    }

    /// Returns the limit that is exceeded, if any. A limit that cannot be measured counts as
    /// exceeded, since the agent can make init's reads fail by lowering its resource limits.
    fn passed(&self, elapsed: Duration) -> Option<Ceiling> {
        let is_over = |most: u64, file: &str, fields: &[&str], unit: u64| {
            total(file, fields).ok().is_none_or(|total| total.saturating_mul(unit) > most)
        };
        // `status` is quick to read but counts shared pages in every process. `smaps_rollup` is
        // exact but slow, so it only confirms.
        let has_too_much = |most| {
            is_over(most, "status", &["RssAnon:", "RssShmem:"], 1024)
                && is_over(most, "smaps_rollup", &["Pss_Anon:", "Pss_Shmem:"], 1024)
        };
        if self.processes.is_some_and(|most| is_over(most, "status", &["Threads:"], 1)) {
            Some(Ceiling::Processes)
        } else if self.memory.is_some_and(has_too_much) {
            Some(Ceiling::Memory)
        } else {
            self.time.filter(|most| elapsed > *most).map(|_| Ceiling::Time)
        }
    }
}

/// Decides which signal ends an agent that has passed a limit.
pub(crate) struct Enforcer {
    ceilings: Ceilings,
    /// The latest signal that [`Self::check`] gave.
    pub(crate) sent: Option<Signal>,
}

impl Enforcer {
    pub(crate) fn new(ceilings: Ceilings) -> Self {
        Self { ceilings, sent: None }
    }

    /// Returns the limit that is exceeded, if any, and the signal to send to every process now.
    pub(crate) fn check(&mut self, elapsed: Duration) -> Option<(Ceiling, Signal)> {
        let ceiling = self.ceilings.passed(elapsed)?;
        let is_first_warning = ceiling == Ceiling::Time && self.sent.is_none();
        let signal = if is_first_warning { Signal::SIGTERM } else { Signal::SIGKILL };
        (self.ceilings.time, self.sent) = (Some(elapsed + GRACE), Some(signal));
        Some((ceiling, signal))
    }
}

/// The sum of `fields` in each process's `file`.
fn total(file: &str, fields: &[&str]) -> io::Result<u64> {
    let mut total = 0;
    for process in processes()? {
        let process = live_thread(&process).unwrap_or(process);
        let text = match fs::read(process.join(file)) {
            Ok(text) => text,
            Err(_) if has_exited(&process) => continue,
            Err(error) => return Err(error),
        };
        let text = String::from_utf8_lossy(&text);
        let values = text.lines().filter_map(|line| {
            let value = fields.iter().find_map(|field| line.strip_prefix(field))?;
            value.split_whitespace().next()?.parse::<u64>().ok()
        });
        total += values.sum::<u64>();
    }
    Ok(total)
}

/// If a process's main thread has exited, returns another thread, since only a live thread shows
/// the process's memory.
fn live_thread(process: &Path) -> Option<PathBuf> {
    let threads = has_exited(process).then(|| fs::read_dir(process.join("task")))?.ok()?;
    threads.flatten().map(|thread| thread.path()).find(|thread| !has_exited(thread))
}

/// Whether a process or thread has exited. A zombie still has a status file, but with no memory
/// fields.
fn has_exited(process: &Path) -> bool {
    match fs::read(process.join("status")) {
        Ok(status) => !String::from_utf8_lossy(&status).contains("\nRssAnon:"),
        Err(_) => !process.exists(),
    }
}

/// Returns the `/proc` folder of every process except init.
fn processes() -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir("/proc")?.collect::<io::Result<Vec<_>>>()?;
    let is_agents = |entry: &&fs::DirEntry| {
        entry.file_name().to_string_lossy().parse::<u32>().is_ok_and(|pid| pid > 1)
    };
    Ok(entries.iter().filter(is_agents).map(fs::DirEntry::path).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_that_ignores_sigterm_is_killed_five_seconds_later() {
        let time = Some(Duration::from_secs(1));
        let mut enforcer = Enforcer::new(Ceilings { time, ..Ceilings::default() });
        let checks = [900, 1100, 6000, 6200].map(|now| enforcer.check(Duration::from_millis(now)));
        let [term, kill] = [Signal::SIGTERM, Signal::SIGKILL].map(|own| Some((Ceiling::Time, own)));
        assert_eq!(checks, [None, term, None, kill]);
    }
}
