//! What became of tool calls, and of what a person was asked.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    /// The request whose response holds it.
    pub request: u64,
    pub tool: String,
    /// The plain words of its first commands, or its paths.
    pub summary: String,
    pub effect: Effect,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub actions: Vec<String>,
    pub fate: Fate,
    /// What stopped it, or else the step of the command gate that let it through.
    pub rule: Option<String>,
    pub reason: Option<String>,
    /// The injection phrasings in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub canary: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// Its timeout was lowered.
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
    /// It was withheld for want of an approval.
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalState {
    Pending,
    Approved,
    Denied,
}
