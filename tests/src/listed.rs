//! What `intutic sessions --json` prints.

use std::fmt;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::SystemTime;

use serde_json::Value;

use crate::{Process, wait_until};

pub struct Listed(pub Value);

impl Listed {
    /// Runs `sessions`, which is `intutic sessions` with any flags, and must succeed.
    #[track_caller]
    pub fn by(sessions: &mut Command) -> Self {
        let done = Process::run(sessions.arg("--json"));
        done.assert_exit(0);
        Self(done.stdout.parse().expect("a line of JSON"))
    }

    pub fn rows(&self) -> &[Value] {
        self.0["sessions"].as_array().expect("a list of sessions")
    }

    #[track_caller]
    pub fn row(&self, id: &str) -> &Value {
        let row = self.rows().iter().find(|row| row["id"] == id);
        row.unwrap_or_else(|| panic!("no {id} in {self}"))
    }

    /// Newest first.
    pub fn ids(&self) -> Vec<&str> {
        ids_in(&self.0["sessions"])
    }

    pub fn unsearched(&self) -> Vec<&str> {
        ids_in(&self.0["unsearched"])
    }

    /// Panics unless the session is listed with no grade, as `integrity`, because of `cause`.
    #[track_caller]
    pub fn assert_unverified(&self, id: &str, integrity: &str, cause: &str) {
        let row = self.row(id);
        let has_cause = row["error"].as_str().is_some_and(|error| error.contains(cause));
        assert!(row["integrity"] == integrity && row["grade"].is_null() && has_cause, "{row}");
    }
}

impl fmt::Display for Listed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Waits until the files in `folder` are old enough for the index to rely on their change times.
pub fn wait_until_indexable(folder: &Path) {
    let changed = fs::read_dir(folder).expect("a folder").flatten().flat_map(|own| own.metadata());
    let latest = changed.map(|about| about.ctime()).max().expect("a file").cast_unsigned();
    let now = || SystemTime::UNIX_EPOCH.elapsed().expect("a clock").as_secs();
    wait_until("the files to be two seconds old", || now() >= latest + 2);
}

fn ids_in(rows: &Value) -> Vec<&str> {
    rows.as_array().expect("a list").iter().map(|row| row["id"].as_str().expect("an id")).collect()
}
