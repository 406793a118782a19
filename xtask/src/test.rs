//! The `test` task.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path;
use std::process::Command;

use anyhow::{Result, bail};

use crate::{build, cargo, process, root, tools, vm, workspace};

/// The hidden task through which cargo starts each test executable.
pub(crate) const RUNNER: &str = "execute-test";

const COSIGN: &str = "cosign=3.0.4";
const GIT_LFS: &str = "git-lfs=3.7.1";
const ACTIONLINT: &str = "actionlint=1.7.12";
/// The first Python that checks certificates strictly, and the libraries that the test loads.
const STRICT_PYTHON: &str = "python=3.13.16=*_cp313 openssl=3 libzlib";
const GO: &str = "go=1.26.3";
const GH: &str = "gh=2.102.0";
const KUBECTL: &str = "kubernetes-client=1.34.3";
const POSTGRESQL: &str = "postgresql=18.6";
pub(crate) const SEAWEEDFS: &str = "seaweedfs=4.18";
const STANDARD_WEBHOOKS: &str = "standardwebhooks==1.1.0";
const PYTEST: &str = "pytest==9.2.0";
const PYTHON_TOOLS: &[&str] = &["uv==0.14.0", "pre-commit==4.7.0"];
const VALKEY: &str = "valkey-server=9.1.0 openssl=3";
/// The compiler, a JSON parser that rules for other hosts use, and the starter's linter.
const ASSEMBLYSCRIPT: [&str; 3] =
    ["assemblyscript@0.28.20", "assemblyscript-json@1.1.0", "@biomejs/biome@2.6.11"];
/// It checks the types of the console's scripts.
const TYPESCRIPT: &str = "typescript@7.1.2";
/// Each in a folder of its own, so that a new version of one leaves the others in place.
const AGENT_CLIS: [(&str, &str); 3] = [
    ("npm", "@anthropic-ai/claude-code@2.1.358"),
    ("codex", "@openai/codex@0.177.3"),
    ("gemini", "@google/gemini-cli@0.72.0"),
];
/// A version that can drive Debian's Firefox.
const PLAYWRIGHT: &str = "playwright-core@1.64.1";
const VERCEL: [&str; 4] =
    ["ai@6.0.346", "@ai-sdk/openai@3.0.141", "zod@4.6.7", "@types/node@20.19.43"];
const PNPM: [(&str, &str); 2] = [("pnpm", "pnpm@12.31.0"), ("pnpm-10", "pnpm@10.34.10")];
const NODE_CLIENTS: [&str; 3] =
    ["mongodb@7.10.1", "ipaddr.js@2.5.0", "request-filtering-agent@3.3.1"];
const PYTHON_PACKAGES: &[&str] = &[
    "anthropic==2.25.0",
    "openai==3.76.1",
    "google-genai==3.12.0",
    "grpcio==1.86.1",
    "mcp==2.4.1",
    "websockets==17.4",
    "opentelemetry-proto==1.46.2",
    "types-grpcio==1.85.0.20261028",
    "ruff==0.17.8",
    "mypy==2.5.0",
];
const AWS_PYTHON_PACKAGES: &[&str] =
    &["boto3==1.45.10", "types-boto3-lite==1.43.119", "ollama==0.6.5"];
const FROM_THE_MACHINE: &[&str] = &[
    "chromium",
    "curl",
    "firefox-esr",
    "git",
    "java",
    "make",
    "mvn",
    "node",
    "python3",
    "ssh",
    "sudo",
    "tmux",
];

pub(crate) fn run(args: &[OsString]) -> Result<()> {
    let (mut all, mut only_outside) = (false, false);
    let mut suite = None;
    let mut filter = None;
    for arg in args {
        match arg.to_str() {
            Some(flag @ ("--all" | "--outside")) if suite != Some("--load") => {
                (all, only_outside) = (true, flag == "--outside");
            }
            Some(flag @ ("--load" | "--vm")) if (!all || flag == "--vm") && suite.is_none() => {
                suite = Some(flag);
            }
            Some(word) if !word.starts_with('-') && filter.is_none() => filter = Some(word),
            _ => bail!(
                "unexpected `{}`; usage: cargo xtask test [--load|[--all|--outside] [--vm]] [FILTER]",
                arg.display()
            ),
        }
    }
    if suite == Some("--vm") {
        if all {
            install_outside_programs()?;
        }
        if !only_outside {
            vm::run(&vm::KERNEL, filter)?;
        }
        return if all { vm::run(&vm::REAL_CLIENTS, filter) } else { Ok(()) };
    }

    // Read before the build, which may replace this executable.
    let runner = format!("target.'cfg(unix)'.runner = [{:?}, {RUNNER:?}]", env::current_exe()?);
    let mut build = cargo::command("build");
    let mut test = cargo::command("test");
    if suite.is_some() {
        build.arg("--features=intutic-tests/load");
        test.args(["--features=intutic-tests/load", "--test=load"]);
        test.env("INTUTIC_BIN", build::binary_under_test()?);
    } else if all {
        install_outside_programs()?;
        let mut features = vec!["--features", "intutic-tests/outside"];
        let mut targets = vec!["--test=agents", "--test=outside", "--test=store"];
        test.env("INTUTIC_TOOLS", workspace::tools());
        match env::var_os("INTUTIC_CORPORA") {
            Some(corpora) => {
                features.extend(["--features", "intutic-tests/corpus"]);
                targets.extend(["--test=corpus", "--test=trajectories"]);
                // Each test starts in its own package's folder.
                test.env("INTUTIC_CORPORA", path::absolute(corpora)?);
            }
            None => eprintln!("INTUTIC_CORPORA is not set, so the corpus tests are left out."),
        }
        build.args(&features);
        test.args(&features).args(targets.into_iter().filter(|_| only_outside));
    }

    // `cargo test` alone does not promise the `intutic` binary to another package's tests.
    process::run(build.args(["--workspace", "--bins", "--tests"]))?;
    process::exec(test.args(["--workspace", "--no-fail-fast", "--config", &runner]).args(filter))
}

/// Starts one test executable, as root only if it uses the test network.
pub(crate) fn execute(executable: &OsStr, args: &[OsString]) -> Result<()> {
    let mut command = match env::var("CARGO_PKG_NAME").as_deref() {
        Ok("intutic-tests") => root::command(executable)?,
        _ => Command::new(executable),
    };
    process::exec(command.args(args))
}

pub(crate) fn install_assemblyscript() -> Result<()> {
    tools::npm("assemblyscript", &ASSEMBLYSCRIPT).map(drop)
}

fn install_outside_programs() -> Result<()> {
    tools::require(FROM_THE_MACHINE)?;
    tools::conda("cosign", COSIGN)?;
    tools::conda("valkey", VALKEY)?;
    tools::conda("seaweedfs", SEAWEEDFS)?;
    tools::conda("git-lfs", GIT_LFS)?;
    tools::conda("actionlint", ACTIONLINT)?;
    tools::conda("strict-python", STRICT_PYTHON)?;
    tools::conda("go", GO)?;
    tools::conda("gh", GH)?;
    tools::conda("kubectl", KUBECTL)?;
    tools::conda_with_dependencies("postgresql", POSTGRESQL)?;
    tools::venv("webhooks", &[STANDARD_WEBHOOKS])?;
    tools::venv("pytest", &[PYTEST])?;
    tools::venv("python-tools", PYTHON_TOOLS)?;
    install_assemblyscript()?;
    tools::npm("vercel", &VERCEL)?;
    tools::npm("playwright", &[PLAYWRIGHT])?;
    tools::npm("typescript", &[TYPESCRIPT])?;
    tools::npm("node-clients", &NODE_CLIENTS)?;
    for (folder, package) in AGENT_CLIS.into_iter().chain(PNPM) {
        tools::npm(folder, &[package])?;
    }
    tools::venv("aws-python", AWS_PYTHON_PACKAGES)?;
    tools::venv("python", PYTHON_PACKAGES)?;
    Ok(())
}
