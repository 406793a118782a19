//! The public keys that a reader accepts signatures from: `--key` and `--signers`.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use intutic_evidence::PublicKey;

use super::State;
use super::signer::read_key_file;

const MAX_SIGNERS_BYTES: u64 = 4 << 20;

#[derive(Args, Clone, Default)]
pub(crate) struct TrustedKeys {
    /// Accept a signature by this public key, as `intutic key` prints it
    #[arg(long, value_name = "PUBLIC.pem")]
    pub(crate) key: Vec<PathBuf>,
    /// Accept a signature by anyone in this signers file, whose lines `intutic key --name` prints
    #[arg(long, value_name = "FILE")]
    pub(crate) signers: Vec<PathBuf>,
}

impl TrustedKeys {
    /// Reads the files. Named keys come first, so that a key which is given both ways has its name.
    pub(crate) fn read(&self) -> Result<Vec<PublicKey>> {
        let mut keys = Vec::new();
        for path in &self.signers {
            let failed = || format!("cannot use {} as the signers file", path.display());
            keys.extend(read_signers(path).with_context(failed)?);
        }
        for path in &self.key {
            let read = || -> Result<_> { Ok(PublicKey::all_from_pem(&read_key_file(path)?)?) };
            keys.extend(read().with_context(|| {
                format!(
                    "cannot use {} as the public key (`intutic key` prints one)",
                    path.display()
                )
            })?);
        }
        Ok(keys)
    }

    /// The keys that were given, or else the state folder's own.
    pub(crate) fn or_own(&self, state: &State) -> Result<Vec<PublicKey>> {
        match self.read()? {
            given if given.is_empty() => Ok(Vec::from_iter(state.public_key()?)),
            given => Ok(given),
        }
    }
}

/// `path` may be a pipe, as in `--signers <(git show main:signers)`.
fn read_signers(path: &Path) -> Result<Vec<PublicKey>> {
    let mut text = Vec::new();
    let length = File::open(path)?.take(MAX_SIGNERS_BYTES + 1).read_to_end(&mut text)?;
    ensure!(length as u64 <= MAX_SIGNERS_BYTES, "it is over {} MiB", MAX_SIGNERS_BYTES >> 20);
    Ok(PublicKey::all_from_signers(encoding_rs::UTF_8.decode(&text).0.as_bytes())?)
}
