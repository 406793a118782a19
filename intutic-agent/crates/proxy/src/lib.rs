//! The data plane: DNS, TLS and HTTP towards the agent, the pipeline that each request goes
//! through, and the connections to the real servers.
//!
//! It needs no privileges. [`start`] is given sockets that are already open, and a [`Witness`] that
//! says which process made each connection.
//!
//! Each module uses only those that are declared above it.

mod limits;
pub mod lineage;
mod sniff;
mod witness;
mod writable;

pub mod aws;
mod dns;
pub mod tls;

mod pipeline;

mod upstream;

mod server;

pub use limits::Limits;
pub use pipeline::{GitParts, Launches, Pipeline, PipelineParts, Tracer};
pub use server::{Inlets, InnerSockets, Parts, Published, Running, SigningKey, SshAgent, start};
pub use upstream::Chain;
pub use witness::{Opened, Witness};
pub use writable::Writable;
