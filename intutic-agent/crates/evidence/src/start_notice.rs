//! The signed notice that a run has started. It lets a reader tell that evidence is missing.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::event::Start;
use crate::failure::Failure;
use crate::keys::{PublicKey, SigningKey};
use crate::{FORMAT_VERSION, bundle, statement};

/// It differs from an attestation's, so that neither can pass for the other.
const PREDICATE_TYPE: &str = "urn:intutic:attestation:start:v1";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartNotice {
    pub format_version: u32,
    pub time: Timestamp,
    /// The first record of the run's log.
    pub run: Start,
}

impl StartNotice {
    pub fn new(time: Timestamp, run: Start) -> Self {
        Self { format_version: FORMAT_VERSION, time, run }
    }

    /// Returns a bundle of the same form as an attestation. Its subject is the session's id.
    pub fn sign(&self, key: &SigningKey) -> serde_json::Result<Vec<u8>> {
        let subject = ("session", hex::encode(Sha256::digest(&self.run.session)));
        bundle::sign(&statement::write_typed(PREDICATE_TYPE, subject, self)?, key)
    }

    /// Returns the notice and its signer, if that is one of `keys`.
    pub fn open<'k>(
        signed: &[u8],
        keys: &'k [PublicKey],
    ) -> Result<(Self, &'k PublicKey), Failure> {
        let (statement, signer) = bundle::open(signed, keys)?;
        Ok((statement::read_typed(&statement, PREDICATE_TYPE)?, signer))
    }

    /// Returns what the notice claims, without verifying any of it.
    pub fn claimed(signed: &[u8]) -> Result<Self, Failure> {
        statement::read_typed(&bundle::open_unverified(signed)?, PREDICATE_TYPE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new_key() -> SigningKey {
        SigningKey::from_pem(SigningKey::generate_pem().unwrap().as_bytes()).unwrap()
    }

    #[test]
    fn a_start_notice_opens_only_with_its_key_and_is_no_attestation() {
        let (key, run) = (new_key(), Start { session: "one".to_owned(), ..Start::default() });
        let signed = StartNotice::new(Timestamp::UNIX_EPOCH, run).sign(&key).unwrap();
        assert_eq!(StartNotice::open(&signed, &[key.public_key()]).unwrap().0.run.session, "one");
        let other = [new_key().public_key()];
        assert!(matches!(StartNotice::open(&signed, &other), Err(Failure::OtherKey { .. })));
        let statement = bundle::open_unverified(&signed).unwrap();
        assert!(matches!(statement::read(&statement), Err(Failure::Malformed(_))));
    }
}
