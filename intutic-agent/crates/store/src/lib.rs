//! The two stores behind [`intutic_policy::Records`]: SQLite for the runs on one machine, and Valkey
//! for runs on several. SQLite also gives the full-text index of a search.

mod index;
mod sqlite;
mod valkey;

pub use index::TextIndex;
pub use sqlite::Sqlite;
pub use valkey::{Address, Failure, Valkey};
