//! What a person does outside the sandbox: the product's other commands, and its console.

use std::process::Command;

use serde_json::Value;

use crate::{Finished, Process, TestNet, wait_until};

/// A running `intutic console`.
pub struct Console<'net> {
    net: &'net TestNet,
    _process: Process,
    /// With the token.
    pub url: String,
    pub origin: String,
    pub token: String,
}

impl TestNet {
    /// Runs `intutic WORDS`.
    pub fn tell(&self, words: &[&str]) -> Finished {
        Process::run(self.intutic().args(words))
    }

    /// The same for what must succeed, and gives what it printed.
    #[track_caller]
    pub fn told(&self, words: &[&str]) -> String {
        let told = self.tell(words);
        told.assert_exit(0);
        told.stdout
    }

    /// Each line of `intutic WORDS --json`.
    #[track_caller]
    pub fn told_json(&self, words: &[&str]) -> Vec<Value> {
        let text = self.told(&[words, &["--json"]].concat());
        text.lines().map(|line| line.parse().expect("a line of JSON")).collect()
    }

    /// Waits until exactly one approval is pending, and gives its id.
    #[track_caller]
    pub fn pending_approval(&self) -> String {
        let mut id = None;
        wait_until("one pending approval", || {
            let listed = self.told_json(&["approvals"]).remove(0);
            if let Some([only]) = listed["approvals"].as_array().map(Vec::as_slice) {
                id = only["approval_id"].as_str().map(str::to_owned);
            }
            id.is_some()
        });
        id.unwrap_or_default()
    }

    /// The trail so far, each entry as `EVENT ACTOR RULE`.
    pub fn trail(&self, flags: &[&str]) -> Vec<String> {
        let entries = self.told_json(&[&["audit"], flags].concat());
        let words = |entry: &Value| {
            ["event", "actor", "rule"].map(|key| entry[key].as_str().unwrap_or("-")).join(" ")
        };
        entries.iter().map(words).collect()
    }

    pub fn console(&self) -> Console<'_> {
        self.console_through(&mut self.intutic(), &[])
    }

    /// Starts `intutic console FLAGS` through `intutic`, which is [`Self::intutic`] with any changes.
    pub fn console_through(&self, intutic: &mut Command, flags: &[&str]) -> Console<'_> {
        let process = Process::spawn(intutic.args(["console", "--json"]).args(flags));
        process.wait_for_stdout("\n");
        let said: Value = process.stdout().parse().expect("a line of JSON");
        let [url, origin, token] =
            ["url", "origin", "token"].map(|key| said[key].as_str().expect("text").to_owned());
        Console { net: self, _process: process, url, origin, token }
    }
}

impl Console<'_> {
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let (status, body) = self.call("GET", path, "");
        assert_eq!(status, 200, "{body}");
        body
    }

    /// With the token.
    pub fn call(&self, method: &str, path: &str, body: &str) -> (u16, Value) {
        self.call_with(&[&format!("authorization: Bearer {}", self.token)], method, path, body)
    }

    pub fn call_with(
        &self,
        headers: &[&str],
        method: &str,
        path: &str,
        body: &str,
    ) -> (u16, Value) {
        let mut probe = self.net.command("probe");
        probe.args(["http", &format!("{}{path}", self.origin), "-X", method, "-d", body]);
        let sent = Process::run(probe.args(headers.iter().flat_map(|header| ["-H", header])));
        let status = sent.stdout.split(' ').nth(1).and_then(|status| status.parse().ok());
        let body = sent.stdout.split_once("\n\n").and_then(|(_, body)| body.parse().ok());
        (status.unwrap_or_else(|| panic!("{sent}")), body.unwrap_or_default())
    }
}
