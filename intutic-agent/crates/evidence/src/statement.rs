//! The in-toto statement, which binds a predicate to the log's digest.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::failure::Failure;
use crate::predicate::Predicate;
use crate::{FORMAT_VERSION, LOG_FILE};

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:intutic:attestation:egress:v1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement<P> {
    #[serde(rename = "_type")]
    statement_type: String,
    subject: Vec<Subject>,
    predicate_type: String,
    predicate: P,
}

#[derive(Serialize, Deserialize)]
struct Subject {
    name: String,
    digest: Digests,
}

#[derive(Serialize, Deserialize)]
struct Digests {
    sha256: String,
}

#[derive(Deserialize)]
struct Versioned {
    format_version: u32,
}

pub(crate) fn write(log_digest: String, predicate: &Predicate) -> serde_json::Result<Vec<u8>> {
    write_typed(PREDICATE_TYPE, (LOG_FILE, log_digest), predicate)
}

pub(crate) fn write_typed(
    predicate_type: &str,
    (name, sha256): (&str, String),
    predicate: &impl Serialize,
) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Statement {
        statement_type: STATEMENT_TYPE.to_owned(),
        subject: vec![Subject { name: name.to_owned(), digest: Digests { sha256 } }],
        predicate_type: predicate_type.to_owned(),
        predicate,
    })
}

/// The log's digest and the predicate, from bytes whose signature has been checked.
pub(crate) fn read(signed: &[u8]) -> Result<(String, Predicate), Failure> {
    let statement = parse(signed, PREDICATE_TYPE)?;
    let log = statement.subject.into_iter().find(|subject| subject.name == LOG_FILE);
    let log = log.ok_or_else(|| Failure::Malformed(format!("{LOG_FILE} is not a subject")))?;
    Ok((log.digest.sha256, serde_json::from_str(statement.predicate.get())?))
}

/// The predicate of a statement of another type.
pub(crate) fn read_typed<P: DeserializeOwned>(
    signed: &[u8],
    predicate_type: &str,
) -> Result<P, Failure> {
    Ok(serde_json::from_str(parse(signed, predicate_type)?.predicate.get())?)
}

fn parse<'a>(signed: &'a [u8], predicate_type: &str) -> Result<Statement<&'a RawValue>, Failure> {
    let statement: Statement<&RawValue> = serde_json::from_slice(signed)?;
    if statement.statement_type != STATEMENT_TYPE || statement.predicate_type != predicate_type {
        return Err(Failure::Malformed(format!("it is not a statement of type {predicate_type}")));
    }
    let Versioned { format_version } = serde_json::from_str(statement.predicate.get())?;
    if format_version > FORMAT_VERSION {
        return Err(Failure::NewerFormat(format_version));
    }
    Ok(statement)
}
