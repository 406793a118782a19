//! What is reported about sessions: the summary, the timeline, the audit trail, findings,
//! approvals, search and OTLP spans. The commands and the console share this code.

pub(crate) mod approvals;
pub(crate) mod background_traffic;
pub(crate) mod brief;
pub(crate) mod changed_files;
pub(crate) mod fail_on;
pub(crate) mod filter;
pub(crate) mod findings;
mod graph;
pub(crate) mod integrity;
pub(crate) mod listing;
pub(crate) mod note;
pub(crate) mod otlp;
mod problems;
mod rows;
pub(crate) mod search;
pub(crate) mod session;
pub(crate) mod sessions;
pub(crate) mod source;
pub(crate) mod summary;
pub(crate) mod test_results;
pub(crate) mod timeline;
pub(crate) mod title;
pub(crate) mod trail;
mod trail_writer;

use std::time::Duration;

use jiff::Timestamp;

pub(crate) use self::trail_writer::TrailWriter;

/// The format version of each JSON object that the commands print and the console serves.
pub(crate) const REPORT_VERSION: u32 = 1;
/// How often `tail` and `audit --follow` check for new lines.
pub(crate) const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) fn ago(time: Duration) -> Timestamp {
    Timestamp::now().checked_sub(time).unwrap_or(Timestamp::UNIX_EPOCH).max(Timestamp::UNIX_EPOCH)
}
