//! Why evidence does not verify.

use std::io;

use crate::grade::Grade;
use crate::{ATTESTATION_FILE, LOG_FILE};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the run is unsealed: there is no {ATTESTATION_FILE}, so it is running or was killed")]
    Unsealed,
    #[error("{LOG_FILE} is missing")]
    NoLog,
    #[error("the evidence cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("{ATTESTATION_FILE} is malformed: {0}")]
    Malformed(String),
    #[error("the evidence has format version {0}, which needs a newer intutic")]
    NewerFormat(u32),
    #[error("the signature is not by this key: the attestation names {named}, and this is {given}")]
    OtherKey { named: String, given: String },
    #[error("the signature is by none of the given keys: the attestation names {named}")]
    UnknownSigner { named: String },
    #[error("there is no public key to check the signature with; give --key or --signers")]
    NoKey,
    #[error("the signature does not match: the statement was changed after it was signed")]
    StatementChanged,
    #[error("{LOG_FILE} has CRLF line endings: it was converted after it was signed")]
    LineEndingsChanged,
    #[error("{LOG_FILE} line {line} was changed: it is not a record ({cause})")]
    UnreadableLine { line: u64, cause: String },
    #[error(
        "{LOG_FILE} line {line} has seq {found} where {expected} is due: a line was dropped, \
         added or reordered"
    )]
    OutOfOrder { line: u64, expected: u64, found: u64 },
    #[error(
        "{LOG_FILE} breaks its hash chain at line {line}: that line or the one before was changed"
    )]
    BrokenLink { line: u64 },
    #[error("{LOG_FILE} was cut in line {line}")]
    CutInLine { line: u64 },
    #[error("{LOG_FILE} was cut: it has {found} of the {signed} records that were signed")]
    Cut { found: u64, signed: u64 },
    #[error("{LOG_FILE} was changed: its digest is not the one that was signed")]
    LogChanged,
    #[error("the statement claims more than its log shows")]
    Overclaims,
    #[error("the grade is {grade}, and {required} is required: {}", reasons.join("; "))]
    Grade { grade: Grade, required: Grade, reasons: Vec<String> },
    #[error("this was a --monitor run, which let any public host through; see --accept-monitor")]
    Monitor,
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}
