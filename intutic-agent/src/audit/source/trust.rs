//! The keys that a reader trusts, and which of them each row of the index depends on.

use std::collections::{HashMap, HashSet};

use intutic_evidence::PublicKey;

use crate::audit::brief::Brief;
use crate::audit::integrity::Integrity;
use crate::support::digest;

pub(super) struct Trust {
    pub(super) keys: Vec<PublicKey>,
    /// A digest of each signer's keys.
    of_signer: HashMap<Option<String>, String>,
    of_all: String,
}

impl Trust {
    pub(super) fn new(keys: Vec<PublicKey>) -> Self {
        let (mut seen, mut all) = (HashSet::new(), String::new());
        let mut of_signer = HashMap::<_, String>::new();
        // A key that is given twice has its first name.
        for key in keys.iter().filter(|key| seen.insert(key.fingerprint())) {
            let line = format!("{:?} {}\n", key.name(), key.fingerprint());
            *of_signer.entry(key.name().map(str::to_owned)).or_default() += &line;
            all += &line;
        }
        // Another release may read the same evidence differently.
        let digest = |lines: &str| digest::of([env!("CARGO_PKG_VERSION"), lines].concat());
        of_signer.values_mut().for_each(|lines| *lines = digest(lines));
        Self { keys, of_signer, of_all: digest(&all) }
    }

    /// A digest of the keys on which a row depends. A verified row depends only on its signer's, so
    /// that a new line in the signers file does not make every session be read again.
    pub(super) fn digest_for(&self, brief: &Brief) -> &str {
        match self.of_signer.get(&brief.signer) {
            Some(own) if brief.integrity == Integrity::Verified => own,
            _ => &self.of_all,
        }
    }
}
