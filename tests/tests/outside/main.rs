//! The tests that need programs from outside this repository: `cargo xtask test --all`.

mod claude;
mod clients;
mod cosign;
mod fixture;
mod sudo;
