//! The queue on disk. Each destination has an outbox, which is a folder in the state folder:
//!
//! - `destination.json` says where its items go, and holds no credential.
//! - `waiting/` has one file for each item. An item's name starts with its session's id and a dot.
//! - `runs/` has one marker for each run that may still have something to queue. The run keeps its
//!   marker locked, so any process can tell that it was killed and queue what it left.
//! - `error` says why the last attempt failed.
//!
//! Every file appears whole, by a rename, and an item is removed only after it has been accepted.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use intutic_host::{make_folder, read_versioned};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::config::{Oversight, Webhook};
use crate::evidence_store::Location;
use crate::home::State;
use crate::support::terminal::counted;
use crate::support::{digest, files};

pub(super) const VERSION: u32 = 1;
const OUTBOXES: &str = "outbox";
const DESTINATION: &str = "destination.json";
const WAITING: &str = "waiting";
const RUNS: &str = "runs";
const ERROR: &str = "error";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Destination {
    Store(Location),
    Webhook(Webhook),
}

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    destination: Destination,
}

#[derive(Clone)]
pub(crate) struct Outbox {
    pub(super) folder: PathBuf,
    pub(crate) destination: Destination,
}

/// What to do about a file that another process has locked.
#[derive(Clone, Copy)]
pub(crate) enum IfBusy {
    Wait,
    Skip,
}

impl Destination {
    pub(crate) fn all(Oversight { upload, webhook, .. }: &Oversight) -> Vec<Self> {
        let store = upload.clone().map(Self::Store);
        store.into_iter().chain(webhook.clone().map(Self::Webhook)).collect()
    }

    /// The key of `[audit]` that names it.
    pub(crate) fn key(&self) -> &'static str {
        match self {
            Self::Store(_) => "upload",
            Self::Webhook(_) => "webhook",
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Store(location) => location.fmt(f),
            Self::Webhook(webhook) => webhook.fmt(f),
        }
    }
}

impl Outbox {
    pub(crate) fn create(state: &State, destination: Destination) -> Result<Self> {
        let name = digest::of(serde_json::to_string(&destination)?);
        let outbox = Self { folder: state.folder.join(OUTBOXES).join(&name[..16]), destination };
        let saved = Saved { version: VERSION, destination: outbox.destination.clone() };
        let saved = serde_json::to_vec(&saved)?;
        let create = || {
            let file = outbox.folder.join(DESTINATION);
            if !fs::read(&file).is_ok_and(|own| own == saved) {
                outbox.write(&file, &*saved)?;
            }
            [WAITING, RUNS].iter().try_for_each(|name| make_folder(&outbox.folder.join(name)))
        };
        create().with_context(|| format!("cannot write to {}", outbox.folder.display()))?;
        Ok(outbox)
    }

    pub(super) fn open(folder: PathBuf) -> Result<Option<Self>> {
        let file = folder.join(DESTINATION);
        let saved = read_versioned::<Saved>(&file, VERSION);
        let saved = saved.with_context(|| format!("cannot read {}", file.display()))?;
        Ok(saved.map(|Saved { destination, .. }| Self { folder, destination }))
    }

    pub(crate) fn all(state: &State) -> impl Iterator<Item = Result<Self>> {
        folders(state).filter_map(|folder| Self::open(folder).transpose())
    }

    /// Whether some of a session's evidence may not have been queued yet.
    pub(crate) fn awaits(state: &State, session: &str) -> bool {
        folders(state).any(|folder| folder.join(RUNS).join(session).exists())
    }

    pub(super) fn add(&self, name: &str, contents: impl Read) -> io::Result<()> {
        self.write(&self.folder.join(WAITING).join(name), contents).map(drop)
    }

    /// Writes a run's marker, which stays locked until the returned file is closed.
    pub(super) fn mark(&self, session: &str, contents: &[u8]) -> io::Result<File> {
        self.write(&self.marker(session), contents)
    }

    pub(super) fn marker(&self, session: &str) -> PathBuf {
        self.folder.join(RUNS).join(session)
    }

    pub(super) fn markers(&self) -> Vec<PathBuf> {
        files::entries(&self.folder.join(RUNS))
    }

    /// The items, by name. An outbox that cannot be listed must not pass for an empty one.
    pub(super) fn items(&self) -> Result<Vec<PathBuf>> {
        let folder = self.folder.join(WAITING);
        let listed = fs::read_dir(&folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut items: Vec<_> = match listed {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listed => listed.with_context(|| format!("cannot list {}", folder.display()))?,
        };
        items.sort();
        Ok(items)
    }

    /// When the item that has waited longest was queued.
    pub(super) fn oldest(&self) -> Option<SystemTime> {
        self.items().ok()?.iter().filter_map(|item| item.metadata().ok()?.modified().ok()).min()
    }

    /// Gives everything that waits here to `other`.
    pub(crate) fn move_to(&self, other: &Self) -> Result<()> {
        for item in self.items()? {
            // An item is moved under its lock, so that it is not also sent from here.
            if let Some(_held) = lock(&item, IfBusy::Wait)? {
                fs::rename(&item, other.folder.join(WAITING).join(name_of(&item)))?;
            }
        }
        Ok(())
    }

    pub(super) fn note_error(&self, error: Option<&str>) {
        let file = self.folder.join(ERROR);
        let _ = match error {
            Some(error) => self.write(&file, error.as_bytes()).map(drop),
            None => fs::remove_file(file),
        };
    }

    /// Says how much waits and why. Gives `None` if nothing does.
    pub(crate) fn backlog(&self) -> Option<String> {
        let items = match self.items() {
            Ok(items) if items.is_empty() => return None,
            Ok(items) => items,
            Err(error) => return Some(format!("{error:#}")),
        };
        let (count, noun) = match self.destination {
            Destination::Store(_) => {
                (BTreeSet::from_iter(items.iter().map(|item| session_of(item))).len(), "session")
            }
            Destination::Webhook(_) => (items.len(), "message"),
        };
        let cause = fs::read_to_string(self.folder.join(ERROR));
        let cause = cause.as_deref().unwrap_or("no answer has come yet");
        Some(format!("{} waiting for {}: {cause}", counted(count as u64, noun), self.destination))
    }

    /// The file is locked before it appears.
    fn write(&self, path: &Path, mut contents: impl Read) -> io::Result<File> {
        path.parent().map_or(Ok(()), make_folder)?;
        let mut file = NamedTempFile::new_in(&self.folder)?;
        io::copy(&mut contents, file.as_file_mut())?;
        file.as_file().lock()?;
        Ok(file.persist(path)?)
    }
}

fn folders(state: &State) -> impl Iterator<Item = PathBuf> {
    files::entries(&state.folder.join(OUTBOXES)).into_iter().filter(|folder| folder.is_dir())
}

/// Opens and locks a file of an outbox. Gives `None` if it is gone. A file that is skipped gives
/// [`ErrorKind::WouldBlock`].
pub(super) fn lock(path: &Path, if_busy: IfBusy) -> io::Result<Option<File>> {
    loop {
        // Over NFS, only a file that is open for writing can be locked.
        let file = match File::options().read(true).write(true).open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        match (file.try_lock(), if_busy) {
            (Err(TryLockError::WouldBlock), IfBusy::Wait) => file.lock()?,
            (locked, _) => locked?,
        }
        // The previous holder may have removed, moved or replaced it.
        let inode = file.metadata()?.ino();
        if path.metadata().is_ok_and(|now| now.ino() == inode) {
            return Ok(Some(file));
        }
    }
}

pub(super) fn name_of(item: &Path) -> &str {
    item.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(super) fn session_of(item: &Path) -> &str {
    name_of(item).split('.').next().unwrap_or_default()
}
