//! One type for each section of `policy.toml`.
//!
//! To add a key, add it to its section's list of keys. The compiler then asks for it wherever the
//! section is read, merged and used, because each of those places takes the list or the type apart
//! with no `..`. A test in `layers/tests.rs` asks for a case.

pub(super) mod access;
pub(super) mod budget;
pub(super) mod commands;
pub(super) mod credentials;
pub(super) mod declarations;
pub(super) mod detectors;
pub(super) mod dlp;
pub(super) mod gate;
pub(super) mod git;
pub(super) mod limits;
pub(super) mod locks;
pub(super) mod oversight;
pub(super) mod state;

use super::merge::Merge;
use super::reader::{Field, Reader};

/// A value of this type is either what one file says, or what several files add up to. The default
/// stands for a file that lacks the section.
pub(super) trait Section: Default {
    /// The keys that have fixed names. A section such as `[prices]` lets the user name its keys.
    const KEYS: &[&str];

    /// Reports each mistake to `reader`, and returns what could be read.
    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self;

    /// Adds what `file` says, as far as its layer permits.
    fn merge(&mut self, file: &Self, merge: &mut Merge);
}
