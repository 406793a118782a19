//! Where each session's evidence is: in the state folder, or wherever `--out` put it.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use intutic_evidence::LOG_FILE;
use intutic_host::read_versioned;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};

use super::State;

const VERSION: u32 = 1;
const ID_TIME: &str = "%Y%m%dT%H%M%SZ";

#[derive(Clone)]
pub(crate) struct Listed {
    pub(crate) id: String,
    pub(crate) folder: PathBuf,
    /// Whether the folder was given with `--out`.
    pub(crate) is_elsewhere: bool,
    /// The workspace that was noted along with an `--out` folder.
    pub(crate) workspace: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Pointer {
    version: u32,
    folder: PathBuf,
    #[serde(default)]
    workspace: Option<String>,
}

impl State {
    pub(crate) fn note_out_folder(
        &self,
        session: &str,
        folder: &Path,
        workspace: &str,
    ) -> Result<()> {
        let (folder, workspace) = (folder.to_owned(), Some(workspace.to_owned()));
        let pointer = serde_json::to_vec(&Pointer { version: VERSION, folder, workspace });
        (pointer.map_err(Into::into))
            .and_then(|pointer| self.folder.replace(&self.pointer_file(session), &pointer))
            .context("`intutic sessions` will not list this run")
    }

    /// Lists the sessions, newest first. A session's folder may no longer exist.
    pub(crate) fn sessions(&self) -> impl Iterator<Item = Listed> {
        let entries = ["sessions", "elsewhere"]
            .into_iter()
            .flat_map(|name| fs::read_dir(self.folder.join(name)).into_iter().flatten().flatten());
        let ids = entries.filter_map(|entry| Some(entry.path().file_stem()?.to_str()?.to_owned()));
        BTreeSet::from_iter(ids).into_iter().rev().map(|id| self.listed(id))
    }

    /// Finds a session by its whole id, which may be any text.
    pub(crate) fn session(&self, id: &str) -> Option<Listed> {
        let is_name = Path::new(id).file_stem().is_some_and(|stem| stem == id);
        let exists = || self.session_folder(id).exists() || self.pointer_file(id).exists();
        (is_name && exists()).then(|| self.listed(id.to_owned()))
    }

    fn listed(&self, id: String) -> Listed {
        match read_versioned(&self.pointer_file(&id), VERSION) {
            Ok(Some(Pointer { folder, workspace, .. })) => {
                Listed { id, folder, is_elsewhere: true, workspace }
            }
            _ => Listed {
                folder: self.session_folder(&id),
                id,
                is_elsewhere: false,
                workspace: None,
            },
        }
    }

    /// Deletes a session from the state folder. An `--out` folder belongs to the user, and stays.
    pub(crate) fn forget(&self, session: &str) -> std::io::Result<()> {
        let folders = [self.copy_folder(session), self.session_folder(session)];
        self.move_to_trash(&Vec::from_iter(folders.iter().filter(|folder| folder.exists())))?;
        for file in [self.patch_file(session), self.pointer_file(session), self.index_file(None)] {
            file.exists().then(|| fs::remove_file(&file)).transpose()?;
        }
        Ok(())
    }

    fn pointer_file(&self, session: &str) -> PathBuf {
        self.folder.join("elsewhere").join(format!("{session}.json"))
    }
}

/// Makes an id that sorts by time and that another user cannot predict.
pub(crate) fn new_session_id() -> String {
    let random = RandomState::new().hash_one(std::process::id()) as u32;
    format!("{}-{random:08x}", Timestamp::now().strftime(ID_TIME))
}

/// The time in an id that [`new_session_id`] made.
pub(crate) fn time_of_session(id: &str) -> Option<Timestamp> {
    Offset::UTC.to_timestamp(DateTime::strptime(ID_TIME, id.split_once('-')?.0).ok()?).ok()
}

/// Whether a run is writing to this evidence folder. A run keeps its log locked, which shows in
/// every namespace that has the file, and ends with the process.
pub(crate) fn is_running(folder: &Path) -> bool {
    let log = File::options()
        .read(true)
        .custom_flags(OFlag::O_NONBLOCK.bits())
        .open(folder.join(LOG_FILE));
    log.is_ok_and(|log| matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
