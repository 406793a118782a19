//! The files of the state folder (`$INTUTIC_HOME`): the signing key, what is remembered between
//! runs, and the evidence of runs without `--out`.

pub(crate) mod audit_secrets;
mod binary;
mod catalog;
mod choice;
mod fitted;
mod homes;
mod root_node;
pub(crate) mod run_socket;
mod signer;
mod stale;
pub(crate) mod trail;
mod trash;
mod trust;
mod trusted_keys;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use intutic_host::{SharedState, StateFolder, ValkeySettings, make_folder, workspace_digest};

pub(crate) use self::audit_secrets::AuditSecrets;
pub(crate) use self::catalog::{Listed, is_running, new_session_id, time_of_session};
pub(crate) use self::choice::Choice;
pub(crate) use self::fitted::Fitted;
pub(crate) use self::root_node::{ROOT_FILE, Root};
pub(crate) use self::signer::{Signer, VARIABLE as KEY_VARIABLE};
pub(crate) use self::stale::{StaleFile, StaleFiles};
pub(crate) use self::trash::Held;
pub(crate) use self::trust::Trust;
pub(crate) use self::trusted_keys::TrustedKeys;

const KEY_FILE: &str = "signing-key.pem";

#[derive(Clone)]
pub(crate) struct State {
    pub(crate) folder: StateFolder,
}

impl State {
    pub(crate) fn open() -> Result<Self> {
        let folder = Self::folder().context("there is no home folder; set INTUTIC_HOME")?;
        let folder =
            make_folder(&folder).and_then(|()| folder.canonicalize()).with_context(|| {
                format!("cannot use the state folder {} (see INTUTIC_HOME)", folder.display())
            })?;
        Ok(Self { folder: StateFolder(folder) })
    }

    /// Opens the state folder for a command that only a person may use. It fails inside a sandbox.
    pub(crate) fn of_a_person() -> Result<Self> {
        let is_inside = Path::new(intutic_sandbox::FILES_FOLDER).join(ROOT_FILE).exists();
        ensure!(!is_inside, "this is a sandbox, which has no approvals or audit; run it outside");
        Self::open()
    }

    /// Opens the state folder only if it exists, for commands that must not create it.
    pub(crate) fn existing() -> Option<Self> {
        let folder = Self::folder()?.canonicalize().ok().filter(|folder| folder.is_dir())?;
        Some(Self { folder: StateFolder(folder) })
    }

    /// The current and the default state folder, with links resolved. They need not exist yet.
    pub(crate) fn private_folders() -> Vec<PathBuf> {
        let real =
            |folder: PathBuf| folder.canonicalize().or_else(|_| std::path::absolute(folder)).ok();
        [Self::folder(), Self::default_folder()].into_iter().flatten().filter_map(real).collect()
    }

    /// Where the user's own policy is, for all projects. It need not exist.
    pub(crate) fn user_policy(&self) -> PathBuf {
        self.folder.join("policy.toml")
    }

    fn folder() -> Option<PathBuf> {
        let named = std::env::var_os("INTUTIC_HOME").filter(|folder| !folder.is_empty());
        named.map(PathBuf::from).or_else(Self::default_folder)
    }

    fn default_folder() -> Option<PathBuf> {
        Some(std::env::home_dir()?.join(".intutic"))
    }

    /// The folders that the sandbox must hide: this state folder, and the default one if that holds
    /// a signing key too.
    pub(crate) fn folders_to_hide(&self) -> impl Iterator<Item = PathBuf> {
        let default = Self::default_folder().filter(|folder| folder.join(KEY_FILE).exists());
        [self.folder.to_path_buf()].into_iter().chain(default)
    }

    /// Opens the records that runs share: this machine's, and those in `valkey` if it is given.
    pub(crate) fn shared(&self, valkey: Option<ValkeySettings>) -> Result<SharedState> {
        SharedState::open(&self.folder, valkey)
    }

    pub(crate) fn session_folder(&self, session: &str) -> PathBuf {
        self.folder.join("sessions").join(session)
    }

    /// The folder that holds an isolated run's copy of the workspace.
    pub(crate) fn copy_folder(&self, session: &str) -> PathBuf {
        self.folder.join("copies").join(session)
    }

    /// The index of an evidence store's sessions, or of this machine's own.
    pub(crate) fn index_file(&self, store: Option<&str>) -> PathBuf {
        let name = store.map_or("local".to_owned(), |own| workspace_digest(own.as_ref()));
        self.folder.join("index").join(format!("{name}.sqlite"))
    }

    pub(crate) fn snapshots_folder(&self) -> PathBuf {
        self.folder.join("snapshots")
    }

    pub(crate) fn snapshot_folder(&self, workspace: &Path) -> PathBuf {
        self.snapshots_folder().join(workspace_digest(workspace))
    }

    pub(crate) fn patch_file(&self, session: &str) -> PathBuf {
        self.folder.join("patches").join(format!("{session}.patch"))
    }
}
