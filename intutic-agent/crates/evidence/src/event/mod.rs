//! The records of `events.jsonl`. Whoever builds one has removed every secret from its text.

mod decision;
mod exchange;
mod flow;
mod run;

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

pub use self::decision::*;
pub use self::exchange::*;
pub use self::flow::*;
pub use self::run::*;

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
    /// A person set the command gate's mode. Written before it comes into force.
    Autonomy {
        /// What is in force from here on. With none, the gate is off.
        mode: Option<String>,
        actor: String,
        /// It permits more than the policy files do.
        widens: bool,
    },
    /// Written before the agent gets the call, or the notice in its place.
    Call(Box<Call>),
    /// The run asked a person, or learnt their answer. Written before an approval is used.
    Approval(Box<Approval>),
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
        /// For the OTLP export. A header's value is not written to the log.
        #[serde(skip)]
        traceparent: Option<String>,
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

impl Event {
    pub fn exchange(&self) -> Option<&Exchange> {
        match self {
            Self::Http(Http { exchange, .. }) | Self::Mcp(Mcp { exchange, .. }) => Some(exchange),
            Self::Llm(llm) => Some(&llm.exchange),
            _ => None,
        }
    }
}
