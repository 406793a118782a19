//! Builds, runs, tests and measures intutic.

fn main() {}
