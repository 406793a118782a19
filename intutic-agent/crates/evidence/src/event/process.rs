//! The programs that the kernel saw start in the sandbox, and what they did.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fate, Finding};

/// One start of a program. A process that runs a second program with `exec` has a second record,
/// whose parent is the first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exec {
    /// The number by which other records refer to this one.
    pub exec: u64,
    /// The program that started this one. It is absent for the run's own command.
    pub parent: Option<u64>,
    /// The process id in the machine's root pid namespace.
    pub pid: u32,
    /// When the program started, which may be long before its record was written.
    pub started: Timestamp,
    pub executable: String,
    /// Its arguments, quoted as for a shell.
    pub command: String,
    pub folder: String,
    /// The tool call that started it, directly or through its ancestors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<u64>,
    /// The action tokens that its arguments show.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<String>,
}

/// The end of a program that has an [`Exec`] record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exit {
    pub exec: u64,
    pub ended: Timestamp,
    /// The exit status as a shell gives it: 128 + N for signal N.
    pub status: u8,
}

/// A test command that has ended.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestRun {
    pub exec: u64,
    /// The runner and its arguments, without the interpreter: `python -m pytest -q` is `pytest -q`.
    pub command: Vec<String>,
    /// Where it ran: relative to the workspace, which is itself `.`, or else an absolute path or
    /// [`Self::REMOTE`].
    pub folder: String,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub status: u8,
    /// False if `status` is not 0, and also for a script or a target that hid a runner's failure.
    pub passed: bool,
}

impl TestRun {
    pub fn is_in_workspace(&self) -> bool {
        !self.folder.is_empty() && !self.folder.starts_with('/')
    }
}

impl TestRun {
    /// The folder of tests that ran on another machine or in a container. Like any folder outside
    /// the workspace, it starts with a slash.
    pub const REMOTE: &str = "//remote";
}

/// The verdict on a program's actions, given when it or a descendant connected.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessAction {
    /// The program that has the actions.
    pub exec: u64,
    /// The connection that waited for the verdict.
    pub flow: u64,
    pub host: String,
    pub port: u16,
    /// The command, quoted as for a shell.
    pub summary: String,
    pub actions: Vec<String>,
    pub fate: Fate,
    /// The rule that stopped the actions, or that held them until they were approved.
    pub rule: Option<String>,
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}
