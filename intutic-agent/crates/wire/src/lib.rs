//! The model providers' protocols and the other formats that the proxy reads, with no I/O.
//!
//! A request is read into one [`Request`] model and changed only by [`splice`]. A response passes
//! through a [`Gate`], which holds each tool call until the caller has ruled on it.
//!
//! Each module imports only from those before it:
//!
//! 1. `json`, `sse`, `splice`, `coding`, `git`, `container` and the other general formats.
//! 2. `model`: requests and replies, in terms that are the same for every protocol.
//! 3. `framing` and `dialect`: how a response is split into frames, and what they mean.
//! 4. `protocols`: one folder for each provider API.
//! 5. `gate`, `refusal` and `mcp`.

pub mod coding;
pub mod container;
mod dialect;
pub mod dns;
mod error;
mod framing;
mod gate;
pub mod git;
mod inflate;
mod input;
pub mod json;
mod limits;
pub mod mcp;
mod model;
pub mod other_protocols;
mod protocols;
mod refusal;
mod splice;
pub mod sse;
pub mod websocket;
pub mod words;

pub use coding::aws_chunked;
pub use dialect::{Judge, Ruling, STAND_IN_TOOL};
pub use error::GateError;
pub use gate::{Gate, TextFilter};
pub use limits::Limits;
pub use model::billing::{Iteration, Pass, Surcharges, Tier};
pub use model::protocol::Protocol;
pub use model::{
    Additions, LooseResult, Message, PastCall, Purpose, Reply, Request, Role, Sealed, ToolCall,
    ToolDefinition, ToolResult, Usage,
};
pub use protocols::endpoint::{self, Ungated};
pub use protocols::{bedrock, error_body};
pub use refusal::{Refusal, RefusalReply};
pub use splice::{Edit, SpliceError, splice, splice_shared};
