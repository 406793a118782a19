//! Egress rules, DLP, SOPs, detectors and verdicts, with no I/O and no clock.
//!
//! One [`Engine`] serves a session. It judges each model request, and a [`ResponseGate`] judges the
//! tool calls of each response.

pub mod actions;
mod chain;
mod conversation;
mod detectors;
pub mod dlp;
pub mod egress;
mod engine;
mod finding;
mod mcp;
mod notes;
#[cfg_attr(not(test), expect(dead_code, unused_imports, reason = "no detector calls it yet"))]
mod phrases;
mod refusal;
mod response;
mod secrets;
mod session;
mod shell;
pub mod sop;
mod verdict;
mod write_back;

pub use engine::{Engine, Judgement, Outcome};
pub use finding::{Disposition, Finding, Handling, Refusal};
pub use intutic_wire::GateError;
pub use mcp::{McpJudgement, McpReport, McpWatch};
pub use refusal::RefusalReply;
pub use response::{Context, JudgedCall, OnWithhold, ResponseGate, ResponseReport};
pub use session::RefusedItem;
pub use sop::{Sop, SopError};
pub use verdict::Verdict;

/// Opens every text that we put in front of a model.
const TAG: &str = "[Intutic Governance]";
