//! The records of `events.jsonl`. Whoever builds one has removed every secret from its text.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Start(Box<Start>),
    /// Written before the changed policy and SOPs come into force.
    Reload {
        /// All of them, changed or not.
        inputs: Vec<Input>,
        guards_off: Vec<String>,
    },
    /// A changed file could not be used, so what was in force stays.
    ReloadFailed {
        cause: String,
    },
    /// The store of what runs share has failed, and was working before.
    StateLost {
        store: String,
        cause: String,
    },
    StateRestored {
        store: String,
    },
    /// The run has learnt of `intutic kill`, and sends nothing from here on.
    Killed {
        /// The run or the graph that was named.
        id: String,
        uid: u32,
    },

    /// `intutic allow` added an egress rule. Written before it comes into force.
    Allowed {
        rule: String,
        uid: u32,
    },
    /// The agent is being ended for passing its limit on `memory`, `processes` or `timeout`.
    LimitPassed {
        limit: String,
    },
    /// Written once the sandbox is empty.
    Changes(Box<Changes>),

    /// The kernel saw a steered connection open.
    Connect(Connect),
    /// The kernel saw it close.
    Close(Close),
    /// The kernel dropped a socket's datagrams to an outside address.
    RefusedDatagram {
        process: Process,
        destination: SocketAddr,
    },
    /// The kernel refused an IP socket that is neither TCP nor UDP.
    RefusedSocket {
        process: Process,
        socket_type: u32,
        protocol: u32,
    },
    /// A message from an eBPF program.
    Diagnostic {
        message: String,
    },

    /// A process asked for a name. Nothing left the machine.
    Lookup {
        process: Option<Process>,
        name: String,
        allowed: bool,
    },
    /// The proxy will forward nothing from this connection.
    Denied {
        flow: u64,
        process: Process,
        host: String,
        port: u16,
        refusal: Refusal,
    },
    /// Written before the first unread byte is relayed.
    Relay(Relay),
    /// Written before a connection from the host is relayed, unread, to the agent's `port`.
    Published {
        port: u16,
        from: SocketAddr,
    },
    /// The client broke off its handshake when it saw the run's certificate.
    CertificateRefused(Distrust),
    /// Written before the user's ssh-agent is asked, or in place of that.
    SshAgent {
        /// `list`, `sign`, `bind`, or another request's number.
        request: String,
        allowed: bool,
        /// As `ssh-keygen -l` prints it.
        key: Option<String>,
        /// What is signed: a login and its user, or a signature's namespace.
        purpose: Option<String>,
    },
    /// Written before any of the request leaves.
    Request {
        flow: u64,
        request: u64,
        process: Process,
        host: String,
        method: String,
        path: String,
    },
    /// How a request ended, unless it was to a model or an MCP server.
    Http(Http),
    Llm(Box<Llm>),
    Mcp(Mcp),
    /// The proxy has finished with a connection.
    Flow(Flow),

    /// Something that the claim "nothing got past" cannot survive.
    Hole {
        reason: String,
    },
    End(End),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Start {
    pub format_version: u32,
    pub session: String,
    pub intutic_version: String,
    pub command: Vec<String>,
    pub uid: u32,
    pub role: Option<String>,
    /// The graph that it shares with other runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph: Option<String>,
    /// Its own caps, by their keys in a policy file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub budget: BTreeMap<String, f64>,
    pub monitor: bool,
    pub egress_rules: Vec<String>,
    pub kernel: String,
    pub protections: Vec<String>,
    pub guards_off: Vec<String>,
    /// The variables whose values the agent never held.
    pub bound_variables: Vec<String>,
    pub git_commit: Option<String>,
    pub inputs: Vec<Input>,
    #[serde(default)]
    pub workspace: String,
    /// The flags that permit more than its policy files do.
    #[serde(default)]
    pub widened_by: Vec<String>,
    /// What flags and policies set about files, ports and resources, by their keys in a policy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub access: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upstream_proxies: Vec<String>,
}

/// What the run left behind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    /// Absent outside a git repository, or with an `error`.
    pub diff: Option<Diff>,
    pub error: Option<String>,
    /// The files that instruct or configure an agent, by name.
    pub agent_files: BTreeMap<String, Digests>,
    /// The git settings and the files that were kept from the host.
    pub kept_out: Vec<String>,
}

/// Against the commit at the start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diff {
    pub tree: String,
    pub sha256: String,
    pub changed_files: u64,
    /// The first of them, each after git's letter for its change.
    pub files: Vec<String>,
    pub nested_repositories: Vec<String>,
}

/// Each is absent where the file was.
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Distrust {
    pub program: String,
    pub host: String,
    pub port: u16,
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
    Sop,
    Wasm,
    /// What `intutic fit` made.
    Transitions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    /// In the machine's root pid namespace.
    pub pid: u32,
    /// The calling thread's name, which a process can choose.
    pub name: String,
    /// Absent if the process had gone, or its pid means nothing in our namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executable: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connect {
    pub flow: u64,
    /// Text, because JSON readers round 64-bit numbers.
    pub cookie: String,
    pub process: Process,
    pub source: SocketAddr,
    pub destination: SocketAddr,
}

/// The counts are the agent's socket's, in sequence numbers: a SYN and a FIN count as one each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Close {
    pub flow: u64,
    pub state: TcpState,
    pub sent: u64,
    pub acked: u64,
    pub received: u64,
}

/// The state that the agent's socket closed from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TcpState {
    SynSent,
    Established,
    FinWait1,
    FinWait2,
    Closing,
    CloseWait,
    LastAck,
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Flow {
    pub flow: u64,
    pub source: SocketAddr,
    pub destination: SocketAddr,
    pub host: String,
    pub handling: Handling,
    /// Bytes from and to the agent's socket, TLS framing included.
    pub read: u64,
    pub written: u64,
    /// The proxy read up to the agent's FIN.
    pub read_to_end: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Handling {
    Inspected,
    Unread,
    Denied,
    /// DNS over TCP, answered by the proxy itself.
    Dns,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relay {
    pub flow: u64,
    pub process: Process,
    pub host: String,
    pub port: u16,
    pub rule: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Refusal {
    pub code: String,
    pub rule: String,
    pub message: String,
}

/// What every finished request records.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exchange {
    pub flow: u64,
    pub request: u64,
    pub host: String,
    pub port: u16,
    pub verdict: Verdict,
    /// What the agent was answered; absent if it left first.
    pub status: Option<u16>,
    pub findings: Vec<Finding>,
    /// Bytes that were sent on although the scanner could not make sense of them.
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
    /// It went on, changed: something was redacted or withheld, or the agent is advised.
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
    /// It was only recorded, whatever its disposition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shadowed: bool,
    /// The DLP pattern or the injection phrasing that matched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Http {
    #[serde(flatten)]
    pub exchange: Exchange,
    /// It looks like a model exchange, in a protocol that no gate understands.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ungated_model: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Llm {
    #[serde(flatten)]
    pub exchange: Exchange,
    pub protocol: String,
    #[serde(default)]
    pub harness: String,
    pub model: Option<String>,
    pub tool_calls: Vec<ToolCall>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_creation_tokens: Option<u64>,
    pub reasoning_tokens: Option<u64>,
    /// `None` for a model with no price, in a run with no cap.
    #[serde(default)]
    pub cost_usd: Option<f64>,
    /// Absent where the cost is the provider's counts at the model's price.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost_basis: Option<CostBasis>,
    /// Absent for an agent that is alone.
    #[serde(flatten)]
    pub node: Option<Node>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CostBasis {
    /// The provider's counts were missing or cut short.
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
    /// What a `tools/call` called.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// What a `tools/list` gave.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<String>,
    /// Absent if no answer was seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_error: Option<bool>,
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
}
