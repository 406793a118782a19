//! Adds an object to the store, and never replaces one.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode};

use super::{ANSWER_TIMEOUT, EvidenceStore, explain};
use crate::support::files;

/// An upload that is slower than this many bytes a second is given up.
const SLOWEST_RATE: u64 = 32 << 10;

#[derive(PartialEq)]
pub(crate) enum Put {
    Stored,
    /// The store has other bytes under this name, and keeps them.
    Conflict,
}

impl EvidenceStore {
    pub(crate) async fn put(&self, name: &str, bytes: Bytes) -> Result<Put> {
        let limit = ANSWER_TIMEOUT + Duration::from_secs(bytes.len() as u64 / SLOWEST_RATE);
        let put = async {
            match self {
                Self::Bucket { client, prefix } => {
                    put_in_bucket(client, &prefix.clone().join(name), bytes).await
                }
                Self::Folder(folder) => put_in_folder(folder, name, bytes).await,
            }
        };
        tokio::time::timeout(limit, put).await.ok().context("it did not answer in time")?
    }
}

/// Returns false if the name is taken. That is usually by an earlier attempt whose answer was lost.
async fn create(store: &impl ObjectStore, key: &Key, bytes: Bytes) -> Result<bool> {
    match store.put_opts(key, bytes.into(), PutMode::Create.into()).await {
        Ok(_) => Ok(true),
        Err(Error::AlreadyExists { source, .. }) if is_taken(&*source) => Ok(false),
        Err(error) => Err(anyhow!(explain(&error))),
    }
}

/// The library also reports S3's 409 as a name that exists. That is two writers at once, and
/// perhaps neither has stored anything.
fn is_taken(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.is::<std::io::Error>()
        || matches!(
            cause.downcast_ref(),
            Some(Error::Precondition { .. } | Error::NotModified { .. })
        )
}

async fn put_in_bucket(store: &impl ObjectStore, key: &Key, bytes: Bytes) -> Result<Put> {
    if create(store, key, bytes.clone()).await? {
        return Ok(Put::Stored);
    }
    let is_same = async {
        let stored = store.get(key).await?;
        Ok(stored.meta.size == bytes.len() as u64 && stored.bytes().await? == bytes)
    };
    match is_same.await {
        // A key that may only write cannot compare. A reader still checks the signature.
        Ok(true) | Err(Error::PermissionDenied { .. }) => Ok(Put::Stored),
        Ok(false) => Ok(Put::Conflict),
        Err(error) => Err(anyhow!(explain(&error))),
    }
}

async fn put_in_folder(folder: &Path, name: &str, bytes: Bytes) -> Result<Put> {
    let (store, path) = (LocalFileSystem::new_with_prefix(folder)?, folder.join(name));
    let is_new = create(&store, &name.into(), bytes.clone()).await?;
    if !is_new && !files::read(&path, bytes.len() as u64).is_ok_and(|own| own == bytes) {
        return Ok(Put::Conflict);
    }
    // Whoever may list the folder may read the file, whatever the sender's umask. A file system
    // that has no modes refuses this, and has rules of its own.
    let mode = 0o400 | fs::metadata(folder)?.mode() & 0o044;
    let file = File::open(path)?;
    let _ = file.set_permissions(Permissions::from_mode(mode));
    // The library's own syncing opens the folder, which a sender may not be allowed to read.
    file.sync_all()?;
    Ok(Put::Stored)
}
