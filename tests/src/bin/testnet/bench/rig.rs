//! One client and one provider, with each path between them.

use std::time::Duration;

use anyhow::{Result, ensure};
use intutic_tests::{Finished, Process, Run, Running, TestNet, fake};

use super::conversation::{Plan, Sources};
use super::peers;
use super::upstream::{SOP_PROSE, Upstream};

pub(super) const PLAN_FILE: &str = "plan.jsonl";
pub(super) const BLOCK_FILE: &str = "block";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Path {
    Direct,
    Nginx,
    Mitmproxy,
    Intutic,
}

pub(super) const PATHS: [Path; 4] = [Path::Direct, Path::Nginx, Path::Mitmproxy, Path::Intutic];

pub(super) struct Rig<'net> {
    pub(super) net: &'net TestNet,
    pub(super) upstream: Upstream,
}

impl<'net> Rig<'net> {
    pub(super) fn new(net: &'net TestNet, sources: &Sources) -> Self {
        net.write(
            ".intutic/sops/deploys.md",
            format!("---\ndeny_tools: kubectl\n---\n{SOP_PROSE}\n"),
        );
        net.write(BLOCK_FILE, sources.code());
        Self { net, upstream: Upstream::start(net, sources.code().into()) }
    }

    pub(super) fn load(&self, plan: &Plan) {
        self.net.write(PLAN_FILE, plan.lines.join("\n"));
    }

    /// Runs `probe WORDS`, and gives the times that it prints.
    pub(super) fn time(&self, path: Path, words: &[&str]) -> Result<Vec<Duration>> {
        let address = match path {
            Path::Direct => &format!("{}:443", self.upstream.host.ipv4()),
            Path::Nginx => peers::NGINX,
            Path::Mitmproxy => peers::MITMPROXY,
            Path::Intutic => return times(&self.sandboxed(words)),
        };
        let mut probe = self.net.command("probe");
        times(&Process::run(probe.args(words).args(["--connect", address]).envs([key()])))
    }

    pub(super) fn sandboxed(&self, words: &[&str]) -> Run<'net> {
        self.start(&[&["probe"], words].concat()).wait()
    }

    /// As a user runs it, so with a key that the agent never holds.
    pub(super) fn start(&self, command: &[&str]) -> Running<'net> {
        // Or it would know the conversations from the round before.
        let _ = std::fs::remove_dir_all(self.net.state().join("conversations"));
        let mut intutic = self.net.intutic();
        intutic.envs([key()]).stdin(std::process::Stdio::piped());
        self.net.start_sandbox(&mut intutic, &["--require", "inspected"], command)
    }
}

fn key() -> (&'static str, String) {
    ("ANTHROPIC_API_KEY", fake::anthropic_api_key())
}

pub(super) fn times(probe: &Finished) -> Result<Vec<Duration>> {
    ensure!(probe.status.success(), "the client ended with {}: {}", probe.status, probe.stderr);
    probe.stdout.lines().map(|line| Ok(Duration::from_nanos(line.parse()?))).collect()
}
