//! The event log, reconciliation, signing and verifying. None of it needs root or Linux.
//!
//! A [`Log`] chains each [`event::Event`] to the one before and adds it to a [`Predicate`], which
//! [`Log::seal`] signs. [`verify_with_any`] checks the signature, and then computes the predicate
//! again from the log by the same rules. So a grade is never accepted only because the statement
//! claims it.

mod bundle;
mod consent;
pub mod event;
mod failure;
mod grade;
mod keys;
mod log;
pub mod predicate;
mod reader;
mod reconcile;
mod signers;
mod start_notice;
mod statement;
mod tally;
mod test_commands;
mod verify;

pub use consent::{Consent, is_same_person};
pub use failure::Failure;
pub use grade::Grade;
pub use keys::{KeyError, PublicKey, SigningKey};
pub use log::{Log, Sealed};
pub use predicate::Predicate;
pub use reader::{Line, Reader};
pub use signers::SignerError;
pub use start_notice::StartNotice;
pub use verify::{Expectation, Signed, Verdict, claimed, verify_with_any};

/// The two files of an evidence folder.
pub const LOG_FILE: &str = "events.jsonl";
pub const ATTESTATION_FILE: &str = "attestation.json";

/// The version of the log and the predicate that this release writes.
pub const FORMAT_VERSION: u32 = 3;
