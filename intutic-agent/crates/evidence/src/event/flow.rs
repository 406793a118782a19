//! Connections, as the kernel and the proxy each saw them.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    /// The process id in the machine's root pid namespace.
    pub pid: u32,
    /// The calling thread's name, which a process can choose.
    pub name: String,
    /// Absent if the process had already exited, or its pid is not visible in our namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executable: Option<String>,
    /// The `exec` record of the program that it was running. Absent if that was not witnessed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exec: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connect {
    pub flow: u64,
    /// The socket cookie. It is a string because JSON readers round 64-bit numbers.
    pub cookie: String,
    pub process: Process,
    pub source: SocketAddr,
    pub destination: SocketAddr,
}

/// The kernel's counts for the agent's socket. They are in sequence numbers, so a SYN and a FIN
/// count as one each.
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
    /// The bytes that the proxy read from the agent's socket, including TLS framing. `written`
    /// counts the other direction.
    pub read: u64,
    pub written: u64,
    /// Whether the proxy read up to the agent's FIN.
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

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Distrust {
    pub program: String,
    pub host: String,
    pub port: u16,
}
