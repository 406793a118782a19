//! Identifies a secret by a digest, so that a policy can allow one value without containing it.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use super::{Category, Pattern};
use crate::text::randomness::is_random;
use crate::text::{Match, Text};

const BYTES: usize = 10;

/// The start of a digest of one secret, which is the same however the secret is encoded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint([u8; BYTES]);

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for Fingerprint {
    type Err = String;

    /// The error does not quote `text`, which may be the secret itself.
    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; BYTES];
        hex::decode_to_slice(text.trim(), &mut bytes).map(|()| Self(bytes)).map_err(|_| {
            format!(
                "a fingerprint is {} hexadecimal digits; copy it from the refusal or the summary",
                2 * BYTES
            )
        })
    }
}

impl Fingerprint {
    fn of(key: &[u8], digest: &[u8]) -> Self {
        let digest = Sha256::new().chain_update(key).chain_update(digest).finalize();
        Self(std::array::from_fn(|index| digest[index]))
    }
}

/// The digest of a match's value.
#[derive(Clone, Copy)]
pub(crate) struct Digest {
    bytes: [u8; 32],
    /// Whether someone could find the value from its digest by trying every possibility, as with a
    /// card number.
    is_guessable: bool,
}

impl Digest {
    pub(crate) fn of_match(pattern: &Pattern, text: &Text<'_>, answer: &Match) -> Option<Self> {
        let Match::Found(range) = answer else { return None };
        Some(Self::of(pattern, &text.bytes[range.clone()]))
    }

    pub(crate) fn of(pattern: &Pattern, matched: &[u8]) -> Self {
        let value = pattern.value_in(matched);
        let is_guessable = match pattern.category {
            Category::Pii => true,
            Category::Secret if !pattern.prefixes.is_empty() => false,
            _ => value.len() < 24 || !is_random(&value),
        };
        Self { bytes: Sha256::digest(value).into(), is_guessable }
    }
}

/// Computes fingerprints, and holds those that a policy allows.
#[derive(Default)]
pub(crate) struct Fingerprints {
    /// A secret key that is mixed into the fingerprints of guessable values, so that a log does not
    /// reveal them.
    pub(crate) key: Vec<u8>,
    pub(crate) allowed: HashSet<Fingerprint>,
    pub(crate) allowed_by_managed: HashSet<Fingerprint>,
}

impl Fingerprints {
    pub(crate) fn of(&self, digest: Digest) -> Fingerprint {
        Fingerprint::of(if digest.is_guessable { &self.key } else { &[] }, &digest.bytes)
    }

    /// Whether a policy allows this value. Two patterns may disagree on whether it is guessable, so
    /// both forms of its fingerprint count.
    pub(crate) fn allows(&self, digest: Digest, pattern: &Pattern) -> bool {
        let allowed = if pattern.is_managed { &self.allowed_by_managed } else { &self.allowed };
        let is_listed = |key| allowed.contains(&Fingerprint::of(key, &digest.bytes));
        !allowed.is_empty() && (is_listed(&[]) || is_listed(&self.key))
    }
}
