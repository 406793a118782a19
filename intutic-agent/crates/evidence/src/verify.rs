//! Verifies an evidence folder against what its reader requires.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

use crate::failure::Failure;
use crate::grade::Grade;
use crate::keys::PublicKey;
use crate::log::Chain;
use crate::predicate::Predicate;
use crate::reader::Reader;
use crate::{ATTESTATION_FILE, LOG_FILE, bundle, statement};

const MAX_ATTESTATION_BYTES: u64 = 256 << 20;

pub struct Expectation {
    pub grade: Grade,
    pub accept_monitor: bool,
}

pub struct Verdict {
    /// Present if the signature and the log are valid, even if the run does not meet the
    /// expectation.
    pub predicate: Option<Predicate>,
    /// The name of the key that signed the predicate, if the key is from a signers file.
    pub signer: Option<String>,
    pub failure: Option<Failure>,
}

/// Evidence whose signature and log are valid.
pub struct Signed {
    pub predicate: Predicate,
    /// The name of the key that signed, if the key is from a signers file.
    pub signer: Option<String>,
    /// The fingerprint of that key.
    pub key: String,
}

/// Checks that one of `keys` signed the evidence in `folder`, and that the run meets `expectation`.
pub fn verify_with_any(folder: &Path, keys: &[PublicKey], expectation: &Expectation) -> Verdict {
    match authenticate(folder, keys) {
        Ok(Signed { predicate, signer, .. }) => Verdict {
            failure: expectation.shortfall(&predicate),
            predicate: Some(predicate),
            signer,
        },
        Err(failure) => Verdict { predicate: None, signer: None, failure: Some(failure) },
    }
}

impl<R> Reader<R> {
    /// Returns the predicate, if one of `keys` signed it for this log. The log must have been read
    /// to its end with no fault.
    pub fn authenticate(self, folder: &Path, keys: &[PublicKey]) -> Result<Signed, Failure> {
        compare(self.chain, signed(folder, keys)?)
    }
}

impl Expectation {
    fn shortfall(&self, predicate: &Predicate) -> Option<Failure> {
        if predicate.grade < self.grade {
            let reasons = predicate.reasons.clone();
            return Some(Failure::Grade { grade: predicate.grade, required: self.grade, reasons });
        }
        (predicate.run.monitor && !self.accept_monitor).then_some(Failure::Monitor)
    }
}

/// Returns what the attestation claims, without verifying any of it.
pub fn claimed(folder: &Path) -> Result<Predicate, Failure> {
    Ok(statement::read(&bundle::open_unverified(&read_attestation(folder)?)?)?.1)
}

fn authenticate(folder: &Path, keys: &[PublicKey]) -> Result<Signed, Failure> {
    let signed = signed(folder, keys)?;
    let mut reader = Reader::new(BufReader::new(open(&folder.join(LOG_FILE), Failure::NoLog)?));
    while let Some(line) = reader.next_line()?.or_else(|| reader.cut()) {
        line.fault.map_or(Ok(()), Err)?;
    }
    compare(reader.chain, signed)
}

/// The log's digest and the predicate, if one of `keys` signed them.
fn signed(folder: &Path, keys: &[PublicKey]) -> Result<(String, Signed), Failure> {
    let (statement, key) = bundle::open(&read_attestation(folder)?, keys)?;
    let (log_digest, predicate) = statement::read(&statement)?;
    Ok((log_digest, Signed { predicate, signer: key.name.clone(), key: key.fingerprint() }))
}

fn read_attestation(folder: &Path) -> Result<Vec<u8>, Failure> {
    let mut attestation = Vec::new();
    let file = open(&folder.join(ATTESTATION_FILE), Failure::Unsealed)?;
    if file.take(MAX_ATTESTATION_BYTES).read_to_end(&mut attestation)? as u64
        == MAX_ATTESTATION_BYTES
    {
        return Err(Failure::Malformed(format!("it is over {MAX_ATTESTATION_BYTES} bytes")));
    }
    Ok(attestation)
}

fn compare(chain: Chain, (log_digest, signed): (String, Signed)) -> Result<Signed, Failure> {
    let claimed = &signed.predicate;
    if chain.tally.records() < claimed.records {
        return Err(Failure::Cut { found: chain.tally.records(), signed: claimed.records });
    }
    if chain.file_digest() != log_digest {
        return Err(Failure::LogChanged);
    }
    match chain.tally.finish() {
        Some(shown) if bears_out(&shown, claimed) => Ok(signed),
        _ => Err(Failure::Overclaims),
    }
}

fn bears_out(shown: &Predicate, claimed: &Predicate) -> bool {
    let witness =
        |own: &Predicate| (own.run.witnesses_processes(), own.ledgers.counters.lost_process_events);
    let has_same_tests = shown.tests == claimed.tests && witness(shown) == witness(claimed);
    shown.grade >= claimed.grade
        && shown.run.monitor == claimed.run.monitor
        && (claimed.tests.listed.is_empty() || has_same_tests)
}

fn open(path: &Path, if_missing: Failure) -> Result<File, Failure> {
    File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => if_missing,
        _ => error.into(),
    })
}
