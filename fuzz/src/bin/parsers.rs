//! The libFuzzer entry point. `INTUTIC_FUZZ` names the target, so that one build serves them all.

#![no_main]

use std::sync::LazyLock;

use intutic_fuzz::{Check, TARGETS};

static CHECK: LazyLock<Check> = LazyLock::new(|| {
    let wanted = std::env::var("INTUTIC_FUZZ").unwrap_or_default();
    let target = TARGETS.iter().find(|(name, _)| *name == wanted);
    target.expect("INTUTIC_FUZZ to name a folder of fuzz/seeds").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| CHECK(input));
