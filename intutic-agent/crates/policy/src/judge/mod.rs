//! The engine's entry points: a model request, its reply, an MCP request, a process and an
//! outbound action.
//!
//! Nothing here does I/O. A step that needs something from outside returns a [`Lookup`] or a
//! [`Question`]. The host finds the answer and runs the step again.

mod approval;
mod briefing;
mod broadcast;
mod call;
mod commit;
mod custom;
mod decision;
mod history;
mod mcp;
mod needs;
mod notes;
mod outbound;
mod process;
mod prompts;
mod refused;
mod reply;
mod reply_text;
mod request;
mod scan;
mod secrets;
mod standing;
mod symptoms;
mod tools;
mod ungated;
mod verdict;
mod weighing;
mod write_back;

pub use approval::{
    ApprovalRequest, ApprovalStatus, ApprovalSubject, Approver, RequestDetails, RequestHold,
    request_hold,
};
pub use call::{CallJudge, CallVerdict, JudgedCall, ReadCall, terminated};
pub use commit::{DecidedRequest, Judgement, Outcome};
pub use decision::{Decision, Fate};
pub use history::{History, HistoryReader};
pub use mcp::{McpBatch, McpCall, McpJudgement, McpReport, McpWatch};
pub use needs::{Answers, Lookup, Lookups, Question, RuleCase};
pub use outbound::{ActionJudge, WireJudgement, WirePass};
pub use process::{
    Parent, ProcessJudge, ProcessJudgement, Program, Surroundings, Tests, Traffic,
    note_lost_processes,
};
pub use refused::RefusedTraffic;
pub use reply::{Context, ReplyJudge, ResponseReport};
pub use request::{Gathered, InspectedRequest, RequestJudge};
pub use scan::{RequestBody, RequestHead, ScannedRequest};
pub use symptoms::{PathError, Symptom, Symptoms};
pub use tools::OfferedTools;
pub use ungated::judge_ungated;
pub use verdict::Verdict;
