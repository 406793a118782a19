//! Egress rules, DLP, SOPs, detectors and verdicts, with no I/O and no clock.
//!
//! One [`Engine`] serves a session. It judges each model request, and a [`ResponseGate`] judges the
//! tool calls of each response.

mod conversation;
mod detectors;
pub mod dlp;
pub mod egress;
mod engine;
mod finding;
mod response;
mod secrets;
mod session;
pub mod sop;
mod verdict;

pub use engine::{Engine, Judgement, Outcome};
pub use finding::{Disposition, Finding, Handling, Refusal};
pub use intutic_wire::GateError;
pub use response::{JudgedCall, ResponseGate, ResponseReport};
pub use sop::{Sop, SopError};
pub use verdict::Verdict;

/// Opens every text that we put in front of a model.
const TAG: &str = "[Intutic Governance]";
