//! The tests that need programs from outside this repository: `cargo xtask test --all`.

mod action;
mod asc;
mod browsers;
mod builds;
mod ci_recipe;
mod claude;
mod clients;
mod cosign;
mod delivery;
mod first_policy;
mod fixture;
mod forge;
mod git;
mod guide;
mod lookups;
mod pushes;
mod questions;
mod security_team;
mod signing;
mod ssh;
mod sudo;
mod suites;
mod team;
mod uploads;
mod valkey;
