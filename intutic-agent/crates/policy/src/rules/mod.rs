//! What users write for the engine to enforce: SOPs, the command gate and custom rules.

pub(crate) mod commands;
mod custom;
pub mod sop;
mod standing;
mod transitions;

pub use custom::{Answer, Case, CustomRule, RULE_FIELDS};
pub use standing::{ManagedHolds, StandingAnswer, StandingAnswers};
pub use transitions::Transitions;
