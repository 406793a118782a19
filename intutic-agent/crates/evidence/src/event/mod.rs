//! The records of `events.jsonl`. The code that builds a record must remove every secret from its
//! text.

mod decision;
mod exchange;
mod files;
mod flow;
mod process;
mod run;

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

pub use self::decision::*;
pub use self::exchange::*;
pub use self::files::*;
pub use self::flow::*;
pub use self::process::*;
pub use self::run::*;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Start(Box<Start>),
    /// Written before the changed policy and SOPs come into force.
    Reload {
        /// Every input, whether or not it changed.
        inputs: Vec<Input>,
        guards_off: Vec<String>,
    },
    /// A changed file could not be used, so the previous version stays in force.
    ReloadFailed {
        cause: String,
    },
    /// The store of the state that runs share has stopped working.
    StateLost {
        store: String,
        cause: String,
    },
    StateRestored {
        store: String,
    },
    /// The run has learnt of `intutic kill`, and sends nothing from here on.
    Killed {
        /// The run or the graph that the command named.
        id: String,
        uid: u32,
    },

    /// A person allowed a host during the run. Written before that comes into force.
    Allowed {
        rule: String,
        uid: u32,
        /// It was allowed for one request or connection, and no rule was added.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        once: bool,
    },
    /// A person set the command gate's mode. Written before it comes into force.
    Autonomy {
        /// The mode from here on. `None` means that the gate is off.
        mode: Option<String>,
        actor: String,
        /// Whether the mode permits more than the policy files do.
        widens: bool,
    },
    /// What a person wrote to the agent. Written before the request that first carries it leaves.
    Prompt {
        request: u64,
        text: String,
    },
    /// A tool call was judged. Written before the agent gets the call, or the notice that replaces
    /// it.
    Call(Box<Call>),
    /// The run asked a person, or learnt their answer. Written before an approval is used.
    Approval(Box<Approval>),
    /// The agent is being ended for passing its limit on `memory`, `processes` or `timeout`.
    LimitPassed {
        limit: String,
    },
    /// Written once the sandbox is empty.
    Changes(Box<Changes>),

    /// Written for a program that connects, tests or takes an action, and before that for each of
    /// its ancestors. Other programs are only counted.
    Exec(Box<Exec>),
    Exit(Exit),
    Test(Box<TestRun>),
    /// Written before any byte of the connection is forwarded.
    Action(Box<ProcessAction>),

    /// The kernel saw a steered connection open.
    Connect(Connect),
    /// The kernel saw a steered connection close.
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
    /// A connection is relayed unread. Written before the first byte is relayed.
    Relay(Relay),
    /// Written before a connection from the host is relayed, unread, to the agent's `port`.
    Published {
        port: u16,
        from: SocketAddr,
    },
    /// The client broke off its handshake when it saw the run's certificate.
    CertificateRefused(Distrust),
    /// A request to the user's ssh-agent. Written before it is passed on, or when it is refused.
    SshAgent {
        /// `list`, `sign`, `bind`, or another request's number.
        request: String,
        allowed: bool,
        /// The key's fingerprint, as `ssh-keygen -l` prints it.
        key: Option<String>,
        /// What is signed: a login and its user, or a signature's namespace.
        purpose: Option<String>,
    },
    /// A request has started. Written before any of it leaves.
    Request {
        flow: u64,
        request: u64,
        process: Process,
        host: String,
        method: String,
        path: String,
        /// The trace context, for the OTLP export only. A header's value is never written to the
        /// log.
        #[serde(skip)]
        traceparent: Option<String>,
    },
    /// How a request ended, unless it was to a model or an MCP server.
    Http(Http),
    Llm(Box<Llm>),
    Mcp(Mcp),
    /// The proxy has finished with a connection.
    Flow(Flow),

    /// Traffic could have bypassed the proxy or the log, so the grade is `degraded`.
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
