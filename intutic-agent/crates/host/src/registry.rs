//! The stored records of which runs are live, and of which `intutic kill` has ended.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use intutic_store::{Key, Records};
use serde::{Deserialize, Serialize};

use crate::folder::StateFolder;

/// This file grows by a byte with each kill. Its size is much cheaper to ask for than a record.
const KILLS: &str = "kills";

/// A run renews its entry well within this many seconds, unless it is dead or suspended.
const FRESH: u64 = 60;
/// An entry is kept this many seconds, so that a suspended run can still be found and ended.
const KEPT: u64 = 7 * 24 * 3600;

/// The entries, by session id.
pub type Runs = BTreeMap<String, Entry>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub graph: Option<String>,
    pub workspace: String,
    pub seen: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Kill {
    pub id: String,
    pub uid: u32,
}

impl Entry {
    pub fn is_fresh(&self, now: u64) -> bool {
        now <= self.seen.saturating_add(FRESH)
    }
}

impl StateFolder {
    /// Tells this machine's runs to read the store again. Call it after [`kill`]. If it fails, they
    /// find the kill within a second.
    pub fn count_kill(&self) {
        let file = File::options().append(true).create(true).mode(0o600).open(self.join(KILLS));
        let _ = file.and_then(|mut file| file.write_all(b"\n"));
    }

    pub(crate) fn kills(&self) -> u64 {
        fs::metadata(self.join(KILLS)).map_or(0, |about| about.len())
    }
}

pub fn runs(records: &dyn Records) -> Result<(Runs, u64), String> {
    records.read_one(runs_key())
}

/// Adds or renews the run's entry, or removes it if `entry` is `None`.
pub fn enter(records: &dyn Records, session: &str, entry: Option<&Entry>) -> Result<(), String> {
    records.change_one(runs_key(), |runs: &mut Runs, now| {
        runs.retain(|name, run| name != session && now < run.seen.saturating_add(KEPT));
        runs.extend(entry.map(|entry| (session.to_owned(), Entry { seen: now, ..entry.clone() })));
    })
}

pub fn kill(records: &dyn Records, kill: &Kill) -> Result<(), String> {
    records
        .change_one(kill_key(&kill.id), |record: &mut Option<Kill>, _| *record = Some(kill.clone()))
}

/// Returns the record of an `intutic kill` that ended this run or its graph.
pub fn kill_of(
    records: &dyn Records,
    session: &str,
    graph: Option<&str>,
) -> Result<Option<Kill>, String> {
    let keys = Vec::from_iter([session].into_iter().chain(graph).map(kill_key));
    Ok(records.read_all::<Option<Kill>>(&keys)?.0.into_iter().flatten().next())
}

fn runs_key() -> Key {
    Key::passing("runs".to_owned())
}

fn kill_key(id: &str) -> Key {
    Key::passing(format!("killed:{id}"))
}
