//! `verify --from`: checks copies of sessions that are in an evidence store.

use std::path::PathBuf;

use anyhow::Result;
use intutic_evidence::PublicKey;

use super::outcome::Outcome;
use crate::audit::source::SessionSource;
use crate::evidence_store::Location;
use crate::home::State;

/// Gives `check` the folders with the copies, unless the store shows that one is not whole.
pub(super) fn check(
    store: &Location,
    names: &[PathBuf],
    keys: &[PublicKey],
    check: impl FnOnce(&[PathBuf]) -> Result<Outcome>,
) -> Result<Outcome> {
    let source = SessionSource::of_store(&State::of_a_person()?, store, keys)?;
    let mut copies = Vec::new();
    for name in names {
        match source.copy(name)? {
            Ok(copy) => copies.push(copy),
            Err(cause) => return Ok(Outcome::failed(cause)),
        }
    }
    check(&Vec::from_iter(copies.iter().map(|copy| copy.path().to_owned())))
}
