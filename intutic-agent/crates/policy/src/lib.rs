//! Egress rules, DLP, SOPs, detectors and verdicts, with no I/O and no clock.

pub mod dlp;
pub mod egress;
