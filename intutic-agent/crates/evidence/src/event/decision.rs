//! The records of decisions on tool calls, and of approvals.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The request whose response contains the call.
    pub request: u64,
    /// The number by which `exec` records refer to the call. Only a call that may run has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<u64>,
    pub tool: String,
    /// The call's commands as they were written, or its paths.
    pub summary: String,
    pub effect: Effect,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<String>,
    pub fate: Fate,
    /// The rule that stopped the call, or else the step of the command gate that let it through.
    pub rule: Option<String>,
    pub reason: Option<String>,
    /// The prompt-injection phrasings found in the call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub canary: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// Whether the call's timeout was lowered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub clamped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It runs a command.
    Run,
    /// It writes files.
    Apply,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Allowed,
    Approved,
    /// The call was withheld because it had no approval.
    Held,
    Denied,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub approval_id: String,
    pub state: ApprovalState,
    /// Who approved or denied it.
    pub actor: Option<String>,
    pub summary: String,
    pub rule: String,
    pub reason: String,
    /// Present if the approver signed, because the run's owner may not approve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub countersignature: Option<Countersignature>,
}

/// What it takes, with the rest of an [`Approval`], to check its [`crate::Consent`] again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Countersignature {
    pub owner: String,
    pub request_sha256: String,
    pub signature: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalState {
    Pending,
    Approved,
    Denied,
}
