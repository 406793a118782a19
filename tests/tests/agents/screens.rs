//! The real interfaces of Claude Code and Codex, in tmux.

use std::time::{Duration, Instant};

use intutic_tests::{Process, TestNet, fake, tools};
use serde_json::json;

use crate::client::Client;

/// It catches hangs and measures nothing.
const PATIENCE: Duration = Duration::from_secs(90);

struct Tmux<'net> {
    net: &'net TestNet,
    _server: Process,
}

impl<'net> Tmux<'net> {
    fn start(net: &'net TestNet, variable: (&str, String)) -> Self {
        let mut server = net.command(tools::system("tmux", "tmux"));
        server
            .args(["-D", "-u", "-S", "/run/tmux", "-f", "/dev/null"])
            .envs([variable])
            .env("LANG", "C.UTF-8");
        let tmux = Self { net, _server: Process::spawn(&mut server) };
        intutic_tests::wait_until("tmux", || std::path::Path::new("/run/tmux").exists());
        tmux.ask(&["new-session", "-d", "-x", "100", "-y", "40", "env PS1='ready> ' bash --norc"]);
        tmux.expect("ready>");
        tmux
    }

    fn ask(&self, words: &[&str]) -> String {
        let done = self.net.direct(&[&["tmux", "-u", "-S", "/run/tmux"], words].concat());
        done.assert_exit(0);
        done.stdout
    }

    fn press(&self, key: &str) {
        self.ask(&["send-keys", key]);
    }

    /// An interface takes an Enter that follows other keys at once for part of a paste.
    fn enter(&self, text: &str) {
        self.ask(&["send-keys", "-l", text]);
        std::thread::sleep(Duration::from_millis(500));
        self.press("Enter");
    }

    #[track_caller]
    fn expect(&self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            let screen = self.ask(&["capture-pane", "-p"]);
            if holds(&screen) {
                return screen;
            }
            assert!(started.elapsed() < PATIENCE, "no {what:?} on the screen:\n{screen}");
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

/// Types a prompt, resizes, suspends, goes on and quits. `prompt` is on the screen when it is ready.
fn use_the_interface(
    net: &TestNet,
    client: Client,
    variable: (&str, String),
    command: &str,
    prompt: &str,
) {
    let provider = client.provider(
        net,
        &["curl -si https://denied.example.com/ | head -1; echo $((6 * 7)) >answer"],
    );
    let tmux = Tmux::start(net, variable);
    tmux.enter(&format!("clear; intutic run -- {command}"));
    tmux.expect(prompt);
    tmux.enter("Run the check.");
    let screen = tmux.expect("All done.");
    assert!(!screen.contains("intutic:"), "{screen}");
    assert!(net.workspace().join("answer").exists() && provider.turns().len() >= 2);

    // Only a program that has heard of the new width can put this on one line.
    let long = "wide".repeat(30);
    tmux.ask(&["resize-window", "-x", "150", "-y", "40"]);
    tmux.ask(&["send-keys", "-l", &long]);
    tmux.expect(&long);
    tmux.press("C-z");
    tmux.expect("Stopped");
    tmux.enter("clear; fg");
    tmux.expect(&long);
    tmux.press("C-c");
    tmux.until("an empty prompt", |screen| !screen.contains(&long));
    tmux.until("the summary", |screen| {
        let has_ended = screen.contains("grade     inspected");
        if !screen.contains("intutic: session") {
            tmux.press("C-c");
        }
        has_ended
    });
    tmux.enter("echo back-$((1 + 1))");
    tmux.expect("back-2");

    // An interface has more background traffic than a run with no screen.
    let needed = json!([{"rule": "GET denied.example.com", "refused": true}]);
    assert_eq!(net.told_json(&["suggest"])[0]["allow"], needed);
}

#[test]
fn claude_codes_interface_works() {
    TestNet::run(|net| {
        let project = json!({net.workspace().to_str().unwrap(): {"hasTrustDialogAccepted": true}});
        net.write(
            "../home/.claude.json",
            json!({"hasCompletedOnboarding": true, "projects": project}).to_string(),
        );
        let command = format!("{} --permission-mode default --allowedTools Bash", tools::claude());
        use_the_interface(
            net,
            Client::ClaudeCode,
            ("ANTHROPIC_AUTH_TOKEN", fake::anthropic_api_key()),
            &command,
            "for shortcuts",
        );
        let next = format!("grep -c numStartups ~/.claude.json || {}", tools::claude());
        assert_eq!(net.sandbox(&[], &["sh", "-c", &next]).stdout, "1\n");
    });
}

#[test]
fn codexs_interface_works() {
    TestNet::run(|net| {
        let trusted = format!("[projects.{:?}]\ntrust_level = \"trusted\"\n", net.workspace());
        net.write(
            "../home/.codex/config.toml",
            format!("check_for_update_on_startup = false\n{trusted}"),
        );
        net.write(
            "../home/.codex/auth.json",
            json!({"OPENAI_API_KEY": fake::openai_api_key()}).to_string(),
        );
        let command =
            format!("{} {} --sandbox danger-full-access -a never", tools::node(), tools::codex());
        use_the_interface(net, Client::Codex, ("TERM", "xterm".into()), &command, "GPT-");
    });
}

#[test]
fn an_inner_sandbox_fails_to_start_and_runs_nothing_unconfined() {
    TestNet::run(|net| {
        let provider = Client::Codex.provider(net, &["touch ran"]);
        let agent = [
            &tools::node(),
            &tools::codex(),
            "exec",
            "--skip-git-repo-check",
            "--sandbox=workspace-write",
            "Go.",
        ];
        let run = net.start_sandbox(net.intutic().envs([Client::Codex.key()]), &[], &agent).wait();
        run.assert_attested("inspected");
        assert!(
            provider.tool_results()[0].contains("bwrap"),
            "{:?} {run}",
            provider.tool_results()
        );
        assert!(!net.workspace().join("ran").exists());
    });
}
