//! Small helpers that know nothing of runs or policies.

pub(crate) mod digest;
pub(crate) mod disk;
pub(crate) mod files;
pub(crate) mod heap;
pub(crate) mod locations;
pub(crate) mod logging;
pub(crate) mod progress;
pub(crate) mod terminal;
pub(crate) mod units;
pub(crate) mod web;
pub(crate) mod wildcard;

/// The exit status of `run` and `exec` when intutic itself fails, as opposed to the command.
pub(crate) const RUN_FAILED: u8 = 125;
