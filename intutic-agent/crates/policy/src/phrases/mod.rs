//! The well-known phrasings of prompt injection and tool poisoning.
//!
//! This is a tripwire, which rewording gets past. One match can refuse a request, so each pattern
//! asks for words that honest documents, logs and code do not put together.

mod injection;
mod poison;
mod search;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub(crate) use injection::injections;
pub(crate) use poison::{OVERRIDE, poisons};

/// No injection match is longer than this, so a stream can be scanned in overlapping pieces.
pub(crate) const LONGEST_INJECTION: usize = 512;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Phrase {
    pub(crate) name: &'static str,
    pub(crate) range: Range<usize>,
}
