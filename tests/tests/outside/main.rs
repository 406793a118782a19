//! The tests that need programs from outside this repository: `cargo xtask test --all`.

mod asc;
mod claude;
mod clients;
mod cosign;
mod fixture;
mod sudo;
mod valkey;
