//! What a run itself did to the workspace: its changed files and its commits.

use serde::{Deserialize, Serialize};

/// The files that differ between the start and the end of the run. What was uncommitted before the
/// run is not among them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunChanges {
    pub changed_files: u64,
    /// Only the log has these. They may be fewer than `changed_files`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileChange {
    /// Relative to the workspace. It ends with a slash if the entry stands for a whole folder.
    pub path: String,
    pub change: ChangeKind,
    /// How many changed files a folder's entry stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<u64>,
    /// The old and the new mode in octal, if the mode changed or a new file is not a plain one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_mode: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new_mode: Option<String>,
    /// The hunks of a unified diff, from the first `@@` on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// Why the diff is missing, or is only the start of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Changed,
    Deleted,
}

/// A commit that `HEAD` has at the end of the run and did not have at its start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GainedCommit {
    pub id: String,
    pub tree: String,
    /// False if the run only fetched the commit, merged it or checked it out.
    pub made: bool,
}
