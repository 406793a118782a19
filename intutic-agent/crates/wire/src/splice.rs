//! Changes a body by byte ranges, so that everything else stays as its sender wrote it.

use std::borrow::Cow;
use std::ops::Range;

/// Puts `bytes` in place of `range`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    pub range: Range<usize>,
    pub bytes: Vec<u8>,
}

impl Edit {
    pub fn replace(range: Range<usize>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { range, bytes: bytes.into() }
    }

    pub(crate) fn insert(at: usize, bytes: impl Into<Vec<u8>>) -> Self {
        Self::replace(at..at, bytes)
    }
}

/// An edit overlaps another or lies outside the input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the edit at byte {at} overlaps another or lies outside the body")]
pub struct SpliceError {
    at: usize,
}

/// Applies `edits`, given in any order. Insertions at one place keep the order they were given in.
pub fn splice(input: &[u8], mut edits: Vec<Edit>) -> Result<Cow<'_, [u8]>, SpliceError> {
    if edits.is_empty() {
        return Ok(input.into());
    }
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let added: usize = edits.iter().map(|edit| edit.bytes.len()).sum();
    let mut output = Vec::with_capacity(input.len() + added);
    let mut copied = 0;
    for Edit { range, bytes } in edits {
        let kept = input.get(range.clone()).and(input.get(copied..range.start));
        output.extend_from_slice(kept.ok_or(SpliceError { at: range.start })?);
        output.extend_from_slice(&bytes);
        copied = range.end;
    }
    output.extend_from_slice(&input[copied..]);
    Ok(output.into())
}
