//! The real interfaces of Claude Code and Codex, in tmux.

use intutic_tests::{TestNet, Tmux, fake, tools};
use serde_json::json;

use crate::client::{Client, PROMPT};

/// An agent's interactive command, with the settings of someone who has used it before.
pub(crate) struct Interface {
    pub(crate) variable: (&'static str, String),
    pub(crate) command: String,
    /// It is on the screen once the agent is ready.
    pub(crate) ready: &'static str,
}

impl Interface {
    pub(crate) fn of(net: &TestNet, client: Client) -> Self {
        match client {
            Client::Codex => Self::of_codex(net),
            _ => Self::of_claude_code(net),
        }
    }

    fn of_claude_code(net: &TestNet) -> Self {
        let project = json!({net.workspace().to_str().unwrap(): {"hasTrustDialogAccepted": true}});
        net.write(
            "../home/.claude.json",
            json!({"hasCompletedOnboarding": true, "projects": project}).to_string(),
        );
        Self {
            variable: ("ANTHROPIC_AUTH_TOKEN", fake::anthropic_api_key()),
            command: format!("{} --permission-mode default --allowedTools Bash", tools::claude()),
            ready: "for shortcuts",
        }
    }

    fn of_codex(net: &TestNet) -> Self {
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
        Self { variable: ("TERM", "xterm".into()), command, ready: "GPT-" }
    }
}

/// Types a prompt, resizes, suspends, goes on and quits.
fn use_the_interface(net: &TestNet, client: Client) {
    let Interface { variable, command, ready } = Interface::of(net, client);
    let provider = client.provider(
        net,
        &["curl -si https://denied.example.com/ | head -1; echo $((6 * 7)) >answer"],
    );
    let tmux = Tmux::start(net, &[variable]);
    tmux.enter(&format!("clear; intutic run -- {command}"));
    tmux.expect(ready);
    tmux.enter(PROMPT);
    tmux.question("denied.example.com");
    tmux.press("Escape");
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
    tmux.quit_agent();
    tmux.expect("grade     inspected");
    tmux.enter("echo back-$((1 + 1))");
    tmux.expect("back-2");

    // An interface has more background traffic than a run with no screen.
    // The last request may be one for a title, which gets no notice.
    let notices =
        |turn: &serde_json::Value| turn.to_string().matches("[Intutic Governance]").count();
    assert_eq!(provider.read().iter().map(notices).max(), Some(1));
    let rows = net.told_json(&["show", "--kind", "prompt"]).remove(0)["timeline"].take();
    assert_eq!(Vec::from_iter(rows.as_array().unwrap().iter().map(|row| &row["title"])), [PROMPT]);
    let needed = json!([{"rule": "GET denied.example.com", "refused": true}]);
    assert_eq!(net.told_json(&["suggest"])[0]["allow"], needed);
}

#[test]
fn claude_codes_interface_works() {
    TestNet::run(|net| {
        use_the_interface(net, Client::ClaudeCode);
        let next = format!("grep -c numStartups ~/.claude.json || {}", tools::claude());
        assert_eq!(net.sandbox(&[], &["sh", "-c", &next]).stdout, "1\n");
    });
}

#[test]
fn codexs_interface_works() {
    TestNet::run(|net| use_the_interface(net, Client::Codex));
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
