//! Provider protocols, SSE and splicing, with no I/O.

pub mod coding;
