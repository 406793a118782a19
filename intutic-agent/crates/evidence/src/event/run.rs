//! What a run starts with, and what it leaves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{GainedCommit, RunChanges};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Start {
    pub format_version: u32,
    pub session: String,
    pub intutic_version: String,
    pub command: Vec<String>,
    pub uid: u32,
    pub role: Option<String>,
    /// The graph that the run shares with other runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph: Option<String>,
    /// The run's spending caps, by their keys in a policy file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub budget: BTreeMap<String, f64>,
    pub monitor: bool,
    pub egress_rules: Vec<String>,
    pub kernel: String,
    pub protections: Vec<String>,
    pub guards_off: Vec<String>,
    /// The managed policy's locks that are in force, by their keys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locks: Vec<String>,
    /// The variables whose values the agent never held.
    pub bound_variables: Vec<String>,
    pub git_commit: Option<String>,
    pub inputs: Vec<Input>,
    #[serde(default)]
    pub workspace: String,
    /// The flags that permit more than the policy files do.
    #[serde(default)]
    pub widened_by: Vec<String>,
    /// What flags and policies set about files, ports and resources, by their keys in a policy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub access: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upstream_proxies: Vec<String>,
    /// The command gate's mode, if it is on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autonomy: Option<String>,
    /// Whether the agent worked on a copy of the workspace.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub isolated: bool,
    /// Why the kernel could not witness the run's processes, if it could not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unwitnessed: Option<String>,
    /// Whether a policy keeps prompts out of the record.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prompts_off: bool,
    #[serde(flatten)]
    pub origin: Origin,
}

/// Who started a run, and where. These are the machine's own claims, and only the signing key
/// vouches for them. Evidence before version 3 has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The login name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// The repository's remote as `HOST/PATH`, with no login and no `.git`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git_remote: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git_branch: Option<String>,
    /// The CI job's address, or its name if it has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ci_job: Option<String>,
}

/// The protection that a run lists if the kernel witnessed its processes.
pub const PROCESS_WITNESS: &str = "ebpf-processes";

impl Start {
    pub fn is_locked(&self, lock: &str) -> bool {
        self.locks.iter().any(|own| own == lock)
    }

    pub fn witnesses_processes(&self) -> bool {
        self.protections.iter().any(|protection| protection == PROCESS_WITNESS)
    }
}

/// The changes that the run made to files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    /// Absent outside a git repository, or if there is an `error`.
    pub diff: Option<Diff>,
    /// The same comparison for the workspace as the run found it, which shows what was uncommitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_start: Option<Diff>,
    /// Absent if it is not known, as in older evidence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by_run: Option<RunChanges>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<GainedCommit>,
    pub error: Option<String>,
    /// The files that instruct or configure an agent, by name.
    pub agent_files: BTreeMap<String, Digests>,
    /// The git settings and the files that were kept from the host.
    pub kept_out: Vec<String>,
    /// Under the command gate, the files that changed although no tool call accounts for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ungated: Option<Ungated>,
    /// The digest of the patch that an isolated run produced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch_sha256: Option<String>,
    /// One entry for the latest run of each test command. A predicate has these in its `tests`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub since_tests: Vec<SinceTest>,
}

/// The files of the final tree that changed after a test run started.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SinceTest {
    pub exec: u64,
    #[serde(flatten)]
    pub changed: ChangedFiles,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedFiles {
    /// `None` if it is not known, so that no reader takes that for 0.
    pub changed_files: Option<u64>,
    /// The first few changed files.
    pub files: Vec<String>,
    /// Why the changed files could not be determined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl ChangedFiles {
    pub fn unknown(cause: String) -> Self {
        Self { changed_files: None, files: Vec::new(), error: Some(cause) }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ungated {
    pub changed_files: u64,
    /// The first few changed files.
    pub files: Vec<String>,
    /// Why the changed files could not be determined.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The workspace's changes since the commit at the start of the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diff {
    pub tree: String,
    pub sha256: String,
    pub changed_files: u64,
    /// The first few changed files, each after git's status letter.
    pub files: Vec<String>,
    pub nested_repositories: Vec<String>,
    /// The paths for which git might compute different content than `tree` has, each with the
    /// cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inexact: Vec<String>,
}

/// A file's digests before and after the run. Each is absent if the file did not exist then.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Digests {
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Changes {
    pub fn changed_agent_files(&self) -> impl Iterator<Item = &String> {
        self.agent_files.iter().filter(|(_, own)| own.before != own.after).map(|(name, _)| name)
    }
}

/// Something that decided how the run behaved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    pub kind: InputKind,
    pub name: String,
    pub sha256: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputKind {
    Binary,
    Ebpf,
    Policy,
    /// The policy under `/etc/intutic`.
    Managed,
    /// An SOP there.
    ManagedSop,
    /// A WASM rule there.
    ManagedWasm,
    Sop,
    Wasm,
    /// The transition model that `intutic fit` wrote.
    Transitions,
}

impl InputKind {
    pub fn is_managed(self) -> bool {
        matches!(self, Self::Managed | Self::ManagedSop | Self::ManagedWasm)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct End {
    pub exit_status: u8,
    pub counters: Counters,
}

/// The kernel's own totals, read after the sandbox was empty.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub steered_flows: u64,
    pub loopback_flows: u64,
    pub nested_flows: u64,
    pub refused_datagrams: u64,
    pub refused_sockets: u64,
    pub lost_events: u64,
    /// How many programs were started, whether or not they have an `exec` record.
    #[serde(default)]
    pub execs: u64,
    #[serde(default)]
    pub lost_process_events: u64,
}
