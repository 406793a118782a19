//! What a [`crate::Host`] needs from outside: the clock, earlier runs, git and a person to ask.

use std::pin::Pin as Pinned;
use std::time::{Duration, Instant};

use intutic_actions::Branches;
use intutic_policy::budget::Day;
use intutic_policy::judge::{ApprovalRequest, ApprovalStatus};
use intutic_policy::{Drift, Memory, Pin};

/// Completes when a held call should be judged again.
pub type Wakeup = Pinned<Box<dyn Future<Output = ()> + Send + Sync>>;

/// The host's view of the outside world. The default methods suit a replay, which has no clock, no
/// earlier runs and nobody to ask.
pub trait Environment: Send + Sync {
    /// The current time, in seconds since 1970.
    fn now(&self) -> u64 {
        0
    }

    /// The current day, for the daily cap.
    fn today(&self) -> Day {
        Day::at(self.now(), 0)
    }

    /// Whether a person has ended this run with `intutic kill`, on any machine.
    fn is_killed(&self) -> bool {
        false
    }

    /// Like [`Self::is_killed`], but asks only this machine, so it is fast enough for any request.
    fn is_killed_here(&self) -> bool {
        self.is_killed()
    }

    /// Whether the records of the kernel and the proxy agree so far that nothing bypassed the
    /// proxy.
    fn is_attested(&self) -> bool {
        true
    }

    /// Gives the engine all that the kernel has reported of processes so far. No lock of the engine
    /// may be held.
    fn catch_up(&self) {}

    /// Loads what an earlier run saved for this conversation. The error says how to fix the file.
    fn recall(&self, _conversation: &str) -> Result<Option<Memory>, String> {
        Ok(None)
    }

    /// The git branches of the repository that `folder` is in, as they are now.
    fn branches(&self, _folder: &str) -> Branches {
        Branches::default()
    }

    /// Pins each of `tools` that has no pin, and returns those that differ from their pins.
    fn pin(&self, _harness: &str, _tools: &[Pin]) -> Vec<Drift> {
        Vec::new()
    }

    /// Uses up the approval for exactly this action, or else asks a person for one.
    fn ask(&self, _: &ApprovalRequest) -> ApprovalStatus {
        ApprovalStatus::nobody()
    }

    /// How long a response stays open while one of its calls waits for a person.
    fn approval_wait(&self) -> Duration {
        Duration::ZERO
    }

    /// Tells the person that a call is waiting for this approval.
    fn notify(&self, _approval: &str) {}

    /// Completes when this approval may have been answered, and at the latest at `until`.
    fn wakeup(&self, _approval: &str, _until: Instant) -> Wakeup {
        Box::pin(std::future::ready(()))
    }
}

/// An environment that uses all the default methods.
pub struct Detached;

impl Environment for Detached {}
