//! Walks through `docs/guide.md` as an ordinary user, with the real Claude Code, git and `gh`.
//!
//! It types each command of the guide, and looks for each line that the guide shows on the screen.
//! `cargo xtask dist --check` covers the command that installs.

use std::fs;

use intutic_tests::{FORGE_HOST, TestNet, Tmux, Turn, fake, tools};
use serde_json::json;

use crate::sudo;

const GUIDE: &str = include_str!("../../../docs/guide.md");
const PREVIEWS: &str = "preview.example.com";
const REMOVE: &str = "curl -sX DELETE https://preview.example.com/previews/old";
/// The commands that the model has the agent run.
const WORK: [&str; 5] = [
    "curl -s https://preview.example.com/greeting",
    "git switch -qc agent/greeting && echo 'GREETING = \"hello\"' >app.py",
    REMOVE,
    "python3 -m unittest",
    "git commit -qam 'Add a greeting' && git push -qu origin HEAD && gh pr create -f -t Greet",
];

#[test]
fn the_guide_leads_to_a_verified_pull_request() {
    TestNet::run(|net| {
        let (forge, previews) = (net.forge(FORGE_HOST), net.host(PREVIEWS).start());
        forge.log_in_with_store();
        let calls = WORK.iter().map(|command| Turn::call("Bash", json!({ "command": command })));
        let provider = net.provider(Vec::from_iter(calls.chain([Turn::text("All done.")])));
        let tmux = log_in(net);

        let mut blocks = GUIDE.split("```").skip(1).step_by(2);
        while let Some(block) = blocks.next() {
            let commands = block.strip_prefix("console").unwrap_or_default().split("\n$ ").skip(1);
            for (command, output) in commands.map(|own| own.split_once('\n').unwrap_or((own, ""))) {
                if command.ends_with("-- claude") {
                    tmux.enter(&format!("clear; {command}"));
                    work(net, &tmux, [(); 3].map(|()| &blocks.next().unwrap()["text".len()..]));
                } else {
                    tmux.enter(&format!("clear; {command}; echo status=$?"));
                    let screen = tmux.until("its end", |screen| {
                        screen.contains("status=") && is_at_prompt(screen)
                    });
                    assert!(screen.contains("status=0"), "{screen}");
                    assert_shows(net, &tmux, output);
                }
            }
        }

        assert_eq!(forge.pull_requests()[0]["title"], "Greet");
        assert!(provider.tool_results()[4].contains("/team/app/pull/1"));
        let methods = previews.requests().into_iter().map(|request| request.method);
        assert!(methods.eq(["GET", "DELETE"]));
        let policy = fs::read_to_string(net.workspace().join(".intutic/policy.toml")).unwrap();
        assert!(policy.contains(PREVIEWS), "{policy}");
    });
}

/// Gives the user a project with a history and a home that has been used, and opens their shell.
fn log_in(net: &TestNet) -> Tmux<'_> {
    let test = "import unittest, app\n\n\nclass Test(unittest.TestCase):\n    def test(self):\n        \
        assert app.GREETING == 'hello'\n";
    net.write("test_app.py", test);
    net.write("app.py", "");
    net.write(".gitignore", "__pycache__\n");
    let project = json!({net.workspace().to_str().unwrap(): {"hasTrustDialogAccepted": true}});
    let state = json!({"hasCompletedOnboarding": true, "numStartups": 40, "projects": project});
    net.write("../home/.claude.json", state.to_string());
    let settings = json!({"permissions": {"disableAutoMode": "disable", "allow": ["Bash"]}});
    net.write("../home/.claude/settings.json", settings.to_string());
    net.write("../home/.bash_history", "git status\n");
    net.write("../home/other-project/notes.txt", "private\n");
    net.on_host(&format!(
        "git add -A; git commit -qm 'Test the app'; git push -q ../forge/team/app.git main
        git update-ref refs/remotes/origin/main main
        mkdir -p ~/.local/bin; cp -L {} {} ~/.local/bin
        chown -R {uid}:{uid} . ~; chown {uid} ..",
        tools::claude(),
        tools::gh(),
        uid = sudo::UID,
    ));
    sudo::add_user(net, sudo::ONLY_THE_SUPERVISOR);
    let bin = net.home().join(".local/bin").display().to_string();
    sudo::tmux(net, &bin, &[("ANTHROPIC_AUTH_TOKEN", fake::anthropic_api_key())])
}

/// Gives the agent the guide's task, and answers as the guide does.
fn work(net: &TestNet, tmux: &Tmux<'_>, [new_host, held, summary]: [&str; 3]) {
    tmux.expect("for shortcuts");
    tmux.enter(GUIDE.lines().find_map(|line| line.strip_prefix("> ")).unwrap());
    for (subject, shown) in [(PREVIEWS, new_host), (REMOVE, held)] {
        let selected = shown.lines().find_map(|line| line.strip_prefix(" > ")).unwrap();
        tmux.question(subject);
        tmux.press(&selected[..1]);
        tmux.expect(&format!(" > {selected}"));
        assert_shows(net, tmux, shown);
        tmux.press("Enter");
    }
    tmux.expect("All done.");
    tmux.quit_agent();
    tmux.until("the prompt", is_at_prompt);
    assert_shows(net, tmux, summary);
}

fn is_at_prompt(screen: &str) -> bool {
    screen.trim_end().ends_with("ready>")
}

#[track_caller]
fn assert_shows(net: &TestNet, tmux: &Tmux<'_>, shown: &str) {
    let screen = tmux.ask(&["capture-pane", "-pJ"]);
    let screen = screen.replace(net.workspace().to_str().unwrap(), "/home/you/app");
    let screen = screen.replace(net.home().to_str().unwrap(), "/home/you");
    let screen = screen.replace(net.scratch().to_str().unwrap(), "/home/you");
    assert_has_lines(&screen.replace("(by tester)", "(by you)"), shown);
}

/// Each line of `shown` must be on the screen, in order. A line of `…` stands for others.
#[track_caller]
pub(crate) fn assert_has_lines(screen: &str, shown: &str) {
    let mut lines = screen.lines().map(steady_words);
    for line in shown.lines().filter(|line| !["", "…"].contains(&line.trim())) {
        assert!(lines.any(|own| own == steady_words(line)), "no line {line:?} in:\n{screen}");
    }
}

/// The line's words, without those that hold a number: ids, sizes and times differ between runs.
fn steady_words(line: &str) -> Vec<&str> {
    line.split_whitespace().filter(|word| !word.contains(char::is_numeric)).collect()
}
