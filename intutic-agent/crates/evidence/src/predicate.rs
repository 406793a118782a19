//! What an attestation claims. All of it is derived from the log.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{Approval, Changes, Counters, Distrust, Relay, Start, Verdict};
use crate::grade::Grade;
pub use crate::test_commands::{TestCommand, TestCommands};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Predicate {
    pub grade: Grade,
    /// Why the grade is not `inspected`.
    pub reasons: Vec<String>,
    #[serde(flatten)]
    pub run: Start,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub exit_status: u8,
    pub records: u64,
    pub ledgers: Ledgers,
    #[serde(default)]
    pub changes: Option<Changes>,
    #[serde(flatten)]
    pub tests: TestCommands,
    #[serde(flatten)]
    pub traffic: Traffic,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledgers {
    pub kernel: Totals,
    pub proxy: Totals,
    /// How many flows the agent closed normally, with byte counts that match exactly.
    pub clean_flows: u64,
    /// How many flows were reset, with the proxy having read no more than the kernel sent.
    pub aborted_flows: u64,
    /// Connections that ended before the proxy could take them. Neither total includes them.
    pub never_accepted_flows: u64,
    pub counters: Counters,
}

/// Counts of flows and payload bytes, as seen from the agent's side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub flows: u64,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    /// The start of the first prompt that a person gave, which titles the session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    pub destinations: Vec<Destination>,
    pub unread_flows: Vec<Relay>,
    pub opaque_bytes: u64,
    pub model_exchanges: u64,
    pub ungated_model_exchanges: u64,
    /// Counts of ungated exchanges for the first few APIs, each named as `API at HOST`.
    #[serde(default)]
    pub ungated_apis: BTreeMap<String, u64>,
    /// Counts of redactions, by DLP pattern.
    pub redactions: BTreeMap<String, u64>,
    /// For each DLP pattern, the fingerprints of the first few matches that were redacted or
    /// refused.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fingerprints: BTreeMap<String, BTreeSet<String>>,
    /// Counts of withheld calls, by tool name.
    pub withheld_calls: BTreeMap<String, u64>,
    /// Counts of findings by detector, without those of DLP.
    #[serde(default)]
    pub findings: BTreeMap<String, u64>,
    /// Counts of findings that were recorded but not enforced, by rule.
    #[serde(default)]
    pub shadowed_findings: BTreeMap<String, u64>,
    #[serde(default)]
    pub cost_usd: f64,
    /// How many model exchanges have an estimated cost.
    #[serde(default)]
    pub estimated_costs: u64,
    #[serde(default)]
    pub unpriced_models: BTreeSet<String>,
    /// How often a store of shared state failed.
    #[serde(default)]
    pub state_outages: u64,
    #[serde(default)]
    pub killed: bool,
    /// Whether a managed file was added, changed or removed during the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub managed_changed: bool,
    /// Counts of findings by category, without those of DLP.
    #[serde(default)]
    pub finding_kinds: BTreeMap<String, u64>,
    /// How many DLP findings there were, whether redacted, refused or only reported.
    #[serde(default)]
    pub dlp_findings: u64,
    /// The rules that `intutic allow` added during the run.
    #[serde(default)]
    pub allowed_later: Vec<String>,
    /// Connections from the host, by the agent's port.
    #[serde(default)]
    pub published_connections: BTreeMap<String, u64>,
    #[serde(default)]
    pub refused_certificates: BTreeSet<Distrust>,
    #[serde(default)]
    pub ssh_signatures: u64,
    #[serde(default)]
    pub limit_passed: Option<String>,
    /// The latest state of each of the first 256 approvals.
    #[serde(default)]
    pub approvals: Vec<Approval>,
    /// The first few different commands that were stopped when they connected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stopped_actions: Vec<StoppedAction>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoppedAction {
    pub command: String,
    pub host: String,
    pub port: u16,
    pub rule: String,
    pub reason: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Destination {
    pub host: String,
    pub port: u16,
    #[serde(flatten)]
    pub totals: Totals,
    /// How many requests and unread flows were not refused.
    pub forwarded: u64,
    /// Requests, by verdict.
    pub verdicts: BTreeMap<Verdict, u64>,
    /// Refused connections and requests, by rule.
    pub refusals: BTreeMap<String, u64>,
}

/// The rule that refuses a WebSocket to a model.
pub const MODEL_WEBSOCKET: &str = "model.websocket";

impl Destination {
    /// The refusals that a person should hear of. A client that is refused a model's WebSocket falls
    /// back to HTTP, so that refusal is left out.
    pub fn notable_refusals(&self) -> impl Iterator<Item = (&String, &u64)> {
        self.refusals.iter().filter(|(rule, _)| *rule != MODEL_WEBSOCKET)
    }
}

impl Totals {
    pub(crate) fn add_flow(&mut self, sent: u64, received: u64) {
        self.flows += 1;
        self.bytes_sent = self.bytes_sent.saturating_add(sent);
        self.bytes_received = self.bytes_received.saturating_add(received);
    }
}
