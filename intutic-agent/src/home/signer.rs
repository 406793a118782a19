//! The signing key: the state folder's own, or a CI job's, which comes from a file or a secret.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use intutic_evidence::{PublicKey, SigningKey};
use tempfile::NamedTempFile;

use super::{KEY_FILE, State};

pub(crate) const VARIABLE: &str = "INTUTIC_SIGNING_KEY";
const MAX_KEY_BYTES: u64 = 64 << 10;
/// This many leading characters are the same in the base64 of every Ed25519 private key.
const COMMON_START: usize = 24;

pub(crate) struct Signer {
    pub(crate) key: SigningKey,
    /// The file that the key came from, which the sandbox must hide.
    pub(crate) file: Option<PathBuf>,
    /// A part of the key's text that no variable in the sandbox may hold.
    secret: Option<Vec<u8>>,
}

impl Signer {
    pub(crate) fn find(file: Option<&Path>, state: &State) -> Result<Self> {
        let (source, text) = match (file, env::var_os(VARIABLE)) {
            (Some(path), _) => (path.display().to_string(), read_key_file(path)),
            (None, Some(text)) => (format!("${VARIABLE}"), Ok(text.into_vec())),
            (None, None) => {
                return Ok(Self { key: state.signing_key()?, file: None, secret: None });
            }
        };
        let parse = || -> Result<_> {
            let text = text?;
            Ok((SigningKey::from_pem(&text)?, text))
        };
        let (key, text) = parse().with_context(|| {
            format!("cannot use {source} as the signing key (`intutic key --new` prints one)")
        })?;
        let words = text.split(|byte| byte.is_ascii_whitespace() || *byte == b'-');
        let secret = words.max_by_key(|word| word.len()).and_then(|body| body.get(COMMON_START..));
        let file = file.and_then(|path| path.canonicalize().ok()).filter(|path| path.is_file());
        Ok(Self { key, file, secret: secret.filter(|part| !part.is_empty()).map(<[u8]>::to_vec) })
    }

    /// Whether an environment variable holds the key, and so must stay out of the sandbox.
    pub(crate) fn is_in(&self, name: &OsStr, value: &OsStr) -> bool {
        let holds =
            |secret: &Vec<u8>| value.as_bytes().windows(secret.len()).any(|part| part == secret);
        name == VARIABLE || self.secret.as_ref().is_some_and(holds)
    }
}

impl State {
    /// Gives `None` if no run has created the key pair yet.
    pub(crate) fn public_key(&self) -> Result<Option<PublicKey>> {
        self.folder
            .join(KEY_FILE)
            .exists()
            .then(|| Ok(self.signing_key()?.public_key()))
            .transpose()
    }

    /// The key that a run would sign with, if there is one yet.
    pub(crate) fn existing_key(&self) -> Option<SigningKey> {
        let exists = env::var_os(VARIABLE).is_some() || self.folder.join(KEY_FILE).exists();
        exists.then(|| Signer::find(None, self).ok()).flatten().map(|signer| signer.key)
    }

    /// Makes the key on first use. A damaged one is an error and is never replaced.
    fn signing_key(&self) -> Result<SigningKey> {
        let path = self.folder.join(KEY_FILE);
        let read = || -> Result<_> {
            if !path.try_exists()? {
                self.create_key(&path)?;
            }
            Ok(SigningKey::from_pem(&fs::read(&path)?)?)
        };
        read().with_context(|| format!("cannot use the signing key {}", path.display()))
    }

    /// Creates the key file atomically. If two first runs race, both end up with the same key.
    fn create_key(&self, path: &Path) -> Result<()> {
        let mut file = NamedTempFile::new_in(&*self.folder)?;
        file.write_all(SigningKey::generate_pem()?.as_bytes())?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => {
                Err(failure.error.into())
            }
            _ => Ok(()),
        }
    }
}

/// Reads a key from `path`, which may be a pipe.
pub(super) fn read_key_file(path: &Path) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    File::open(path)?.take(MAX_KEY_BYTES).read_to_end(&mut text).map(|_| text)
}
