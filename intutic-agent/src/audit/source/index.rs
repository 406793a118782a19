//! A SQLite file that remembers each session's row, and the state of the files that it was
//! verified in. A row is used only while that state is unchanged. For a store, the rows also show
//! which sessions were deleted or replaced.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use intutic_host::make_folder;
use rayon::prelude::*;
use rusqlite::{Connection, ErrorCode, TransactionBehavior, params};

use crate::audit::brief::Brief;

const VERSION: u32 = 1;
const SCHEMA: &str = "CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    stamp TEXT,
    trust TEXT NOT NULL,
    attestation TEXT,
    brief TEXT NOT NULL
) STRICT";
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Index {
    path: PathBuf,
}

pub(super) struct Indexed {
    /// The state of the session's files, unless they were still changing.
    pub(super) stamp: Option<String>,
    /// A digest of the keys on which the row depends.
    pub(super) trust: String,
    /// The digest of the first attestation that was verified for the session.
    pub(super) attestation: Option<String>,
    pub(super) brief: Brief,
}

impl Index {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { path }
    }

    /// Reads every row, or only that of the session `only`. A file that is damaged or of another
    /// version is deleted, and the second value then says so.
    pub(super) fn read(&self, only: Option<&str>) -> Result<(HashMap<String, Indexed>, bool)> {
        match self.select(only) {
            Ok(rows) => Ok((rows, false)),
            Err(error) if is_damage(&error) => {
                fs::remove_file(&self.path)?;
                Ok((self.select(only)?, true))
            }
            Err(error) => Err(error),
        }
    }

    pub(super) fn write<'a>(
        &self,
        changed: impl IntoIterator<Item = &'a Indexed>,
        gone: &[&String],
    ) -> Result<()> {
        let mut changed = changed.into_iter().peekable();
        if changed.peek().is_none() && gone.is_empty() {
            return Ok(());
        }
        let mut connection = connect(&self.path)?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for Indexed { stamp, trust, attestation, brief } in changed {
            transaction
                .prepare_cached("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?)")?
                .execute(params![brief.id, stamp, trust, attestation, serde_json::to_string(brief)?])?;
        }
        for id in gone {
            transaction.prepare_cached("DELETE FROM sessions WHERE id = ?")?.execute([id])?;
        }
        Ok(transaction.commit()?)
    }

    fn select(&self, only: Option<&str>) -> Result<HashMap<String, Indexed>> {
        let connection = connect(&self.path)?;
        let condition = if only.is_some() { "WHERE id = ?" } else { "" };
        let mut query = connection.prepare(&format!(
            "SELECT id, stamp, trust, attestation, brief FROM sessions {condition}"
        ))?;
        let rows = query.query_map(rusqlite::params_from_iter(only), |row| row.try_into())?;
        let rows: Vec<_> = rows.collect::<Result<_, _>>()?;
        let parse = |(id, stamp, trust, attestation, brief): (String, _, _, _, String)| {
            // A row that cannot be read is made again, and its attestation is still remembered.
            let (stamp, brief) = serde_json::from_str(&brief).map_or_else(
                |_| (None, Brief { id: id.clone(), ..Brief::default() }),
                |brief| (stamp, brief),
            );
            (id, Indexed { stamp, trust, attestation, brief })
        };
        Ok(rows.into_par_iter().map(parse).collect())
    }
}

fn connect(path: &Path) -> Result<Connection> {
    path.parent().map_or(Ok(()), make_folder)?;
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(LOCK_TIMEOUT)?;
    let version = |connection: &Connection| {
        connection.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))
    };
    if version(&connection)? == 0 {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if version(&transaction)? == 0 {
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "user_version", VERSION)?;
        }
        transaction.commit()?;
    }
    ensure!(version(&connection)? == VERSION, "it has another version");
    Ok(connection)
}

/// Whether the file's content is at fault, as opposed to a lock, a permission or the disk.
fn is_damage(error: &anyhow::Error) -> bool {
    use ErrorCode::{DatabaseCorrupt, NotADatabase, Unknown};
    let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    !error.is::<std::io::Error>()
        && matches!(code, None | Some(DatabaseCorrupt | NotADatabase | Unknown))
}
