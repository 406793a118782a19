//! The two stores behind [`intutic_policy::Records`]: SQLite for the runs on one machine, and Valkey
//! for runs on several.

mod sqlite;
mod valkey;

pub use sqlite::Sqlite;
pub use valkey::{Address, Failure, Valkey};
