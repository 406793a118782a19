//! Requests, and how they ended.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub code: String,
    pub rule: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
}

/// What every finished request records.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exchange {
    pub flow: u64,
    pub request: u64,
    pub host: String,
    pub port: u16,
    pub verdict: Verdict,
    /// The status of the response to the agent. It is absent if the agent disconnected first.
    pub status: Option<u16>,
    /// Whether the server answered or got a part of the body. A later stop does not undo that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sent: bool,
    pub findings: Vec<Finding>,
    /// How many bytes were sent on although the scanner could not decode them.
    pub opaque_bytes: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// From mildest to most severe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    #[default]
    Allowed,
    /// The exchange went ahead with changes: something was redacted or withheld, or advice was
    /// added.
    Hijacked,
    Reasked,
    Killed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub detector_id: String,
    pub kind: String,
    pub disposition: String,
    #[serde(default)]
    pub confidence: f64,
    #[serde(default)]
    pub rule: String,
    pub reason: String,
    /// Whether the finding was only recorded and not enforced, whatever its disposition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shadowed: bool,
    /// The DLP pattern or the injection phrasing that matched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// How many matches a DLP finding stands for.
    #[serde(default = "one", skip_serializing_if = "is_one")]
    pub count: u64,
    /// The fingerprints of the first few different matches. A trusted policy can allow a match by
    /// its fingerprint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fingerprints: Vec<String>,
    /// The matching text, for the console only. It is never written to the log.
    #[serde(skip)]
    pub snippet: Option<String>,
}

fn one() -> u64 {
    1
}

fn is_one(count: &u64) -> bool {
    *count == 1
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Http {
    #[serde(flatten)]
    pub exchange: Exchange,
    /// Whether the request looks like a model exchange, in a protocol that no gate understands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ungated_model: bool,
    /// The name of that API, or its path if we do not know it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ungated_api: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Llm {
    #[serde(flatten)]
    pub exchange: Exchange,
    pub protocol: String,
    #[serde(default)]
    pub harness: String,
    pub model: Option<String>,
    /// Whether this is a side request, such as for a title or a token count, and not a turn of the
    /// conversation.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub side: bool,
    pub tool_calls: Vec<ToolCall>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_creation_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
    /// `None` for a model with no price, in a run with no cap.
    #[serde(default)]
    pub cost_usd: Option<f64>,
    /// Why the cost is not exact. It is absent if the cost is the provider's counts at the model's
    /// price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_basis: Option<CostBasis>,
    /// The agent's place in its graph. It is absent for an agent that works alone.
    #[serde(flatten)]
    pub node: Option<Node>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CostBasis {
    /// The provider's counts were missing or cut short, or a part of them has no price.
    Estimated,
    /// The model has no price.
    Unpriced,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub graph_id: String,
    pub node_id: String,
    pub agent_role: Option<String>,
    pub parent_node_id: Option<String>,
    pub graph_depth: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolCall {
    pub name: String,
    /// The rule that kept the call from the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withheld_by: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mcp {
    #[serde(flatten)]
    pub exchange: Exchange,
    pub messages: Vec<McpMessage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct McpMessage {
    pub method: String,
    /// The tool that a `tools/call` called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The tools that a `tools/list` returned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// Absent if no answer was seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_error: Option<bool>,
}
