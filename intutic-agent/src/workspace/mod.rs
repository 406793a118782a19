//! Snapshots of the workspace, and everything that is computed from them.
//!
//! A run takes a [`Snapshot`](snapshot::Snapshot) before the agent starts and another after it has
//! exited. A git folder is recorded as ordinary files, and git is never run. The attested tree, the
//! patch of `--isolate`, `intutic diff` and `intutic undo` all come from comparing two snapshots.

mod attributes;
mod changes;
mod checkouts;
mod cleaning;
mod commits;
mod committed;
mod contents;
mod copy;
mod diff;
mod gained_commits;
mod history;
mod ignore;
mod isolated_changes;
mod isolation;
mod latest;
mod listing;
mod losses;
mod patch;
mod plan;
mod record;
mod recording;
mod restore;
pub(crate) mod reverts;
mod run_changes;
mod saves;
mod scan;
mod scope;
mod scratch;
mod selection;
mod since_test;
mod snapshot;
mod sole_copies;
mod staging;
mod store;
mod sweep;
mod test_listings;
mod tree;
mod undo;

pub(crate) use self::diff::diff;
pub(crate) use self::isolation::Isolation;
pub(crate) use self::latest::LatestSnapshot;
pub(crate) use self::recording::{Ending, Recording, Work};
pub(crate) use self::run_changes::Detail;
pub(crate) use self::scope::Scope;
pub(crate) use self::scratch::TemporaryFolder;
pub(crate) use self::selection::Selection;
pub(crate) use self::test_listings::TestListings;
pub(crate) use self::undo::undo;
