//! The state folder: the signing key, and the evidence of runs that name no other place.

use std::fs::{self, DirBuilder};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use intutic_evidence::SigningKey;
use tempfile::NamedTempFile;

const KEY_FILE: &str = "signing-key.pem";

pub(crate) struct State {
    folder: PathBuf,
}

impl State {
    pub(crate) fn open() -> Result<Self> {
        let named = std::env::var_os("INTUTIC_HOME").filter(|folder| !folder.is_empty());
        let folder = named.map(PathBuf::from).or_else(Self::default_folder);
        let folder = folder.context("there is no home folder; set INTUTIC_HOME")?;
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
        let folder = made.and_then(|()| folder.canonicalize()).with_context(|| {
            format!("cannot use the state folder {} (see INTUTIC_HOME)", folder.display())
        })?;
        Ok(Self { folder })
    }

    fn default_folder() -> Option<PathBuf> {
        Some(std::env::home_dir()?.join(".intutic"))
    }

    /// Ours, and the default one if it holds a key too.
    pub(crate) fn folders_to_hide(&self) -> impl Iterator<Item = PathBuf> {
        let default = Self::default_folder().filter(|folder| folder.join(KEY_FILE).exists());
        [self.folder.clone()].into_iter().chain(default)
    }

    pub(crate) fn session_folder(&self, session: &str) -> PathBuf {
        self.folder.join("sessions").join(session)
    }

    /// Makes the key on first use. A damaged one is an error and is never replaced.
    pub(crate) fn signing_key(&self) -> Result<SigningKey> {
        let path = self.folder.join(KEY_FILE);
        let read = || -> Result<_> {
            if !path.try_exists()? {
                self.create_key(&path)?;
            }
            Ok(SigningKey::from_pem(&fs::read(&path)?)?)
        };
        read().with_context(|| format!("cannot use the signing key {}", path.display()))
    }

    /// The file appears whole or not at all, and of two first runs only one key survives.
    fn create_key(&self, path: &Path) -> Result<()> {
        let mut file = NamedTempFile::new_in(&self.folder)?;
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
