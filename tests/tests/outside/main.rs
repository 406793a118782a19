//! The tests that need programs from outside this repository: `cargo xtask test --all`.

mod fixture;
