//! The `fuzz` task.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cargo, process, tools, workspace};

const CARGO_FUZZ: &str = "cargo-fuzz@0.13.2";
const LIBFUZZER: [&str; 3] = ["-max_total_time=600", "-timeout=10", "-max_len=16384"];

/// `args` are targets, and options for libFuzzer.
pub(crate) fn run(args: &[OsString]) -> Result<()> {
    let (options, mut targets): (Vec<_>, Vec<_>) =
        args.iter().cloned().partition(|arg| arg.as_encoded_bytes().starts_with(b"-"));
    let (seeds, found) = (workspace::root().join("fuzz/seeds"), workspace::target()?.join("fuzz"));
    if targets.is_empty() {
        targets = fs::read_dir(&seeds)?.map(|own| Ok(own?.file_name())).collect::<Result<_>>()?;
    }
    let program = tools::cargo("cargo-fuzz", CARGO_FUZZ)?.join("bin/cargo-fuzz");
    for target in targets {
        ensure!(seeds.join(&target).is_dir(), "fuzz/seeds has no folder {}", target.display());
        let corpus = found.join(&target);
        fs::create_dir_all(&corpus)?;
        let mut fuzz = Command::new(&program);
        cargo::restore_callers_environment(&mut fuzz)?;
        fuzz.current_dir(workspace::root()).env("INTUTIC_FUZZ", &target);
        fuzz.envs(["LTO", "STRIP"].map(|key| (format!("CARGO_PROFILE_RELEASE_{key}"), "false")));
        // The sanitizers need a nightly compiler.
        fuzz.args(["run", "--sanitizer=none", "--features=libfuzzer", "--codegen-units=16"]);
        fuzz.arg("parsers").arg(&corpus).arg(seeds.join(&target)).arg("--").args(LIBFUZZER);
        process::run(fuzz.arg(format!("-artifact_prefix={}-", corpus.display())).args(&options))?;
    }
    Ok(())
}
