//! The engine, which judges model requests, tool calls and outbound actions. It has no I/O and no
//! clock.
//!
//! An [`Engine`] holds one run's policy and memory. The types in [`judge`] decide on traffic. When
//! they need something from outside, they return a [`judge::Lookup`] or a [`judge::Question`], and
//! the `intutic-host` crate answers it.
//!
//! Each module uses only those that are declared above it.

mod finding;
pub mod harness;
mod id;
mod phrases;
mod recent;

mod conversation;

pub mod budget;
pub mod graph;

mod rules;

mod calls;

mod detectors;

mod policy;

mod session;

mod engine;

pub mod judge;

pub use calls::{Activity, Call, Drift, Pin, Tally, UnscrubbedActivity};
pub use detectors::{Explanation, Setting, Suite, Tuning, explain_detectors};
pub use engine::Engine;
pub use finding::{Disposition, Finding, Handling, Severity};
pub use graph::{Caller, Claim, Kind, Launch, Membership, Placement, Prefix};
pub use policy::{OnWithhold, Policy};
pub use rules::commands::{Accounted, Autonomy, CommandGate, PathPattern, WriteCaps};
pub use rules::sop::{self, Sop, SopError};
pub use rules::{
    Answer, Case, CustomRule, ManagedHolds, RULE_FIELDS, StandingAnswer, StandingAnswers,
    Transitions,
};
pub use session::{Memory, RefusedItem, StartedCall};
