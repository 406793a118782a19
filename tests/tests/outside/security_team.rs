//! Walks through `docs/security-team.md` with the real Claude Code, git and an S3 server.
//!
//! It runs each command as the user that its prompt names, and looks for each line that follows it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use intutic_tests::{
    FORGE_HOST, Process, S3Server, TestNet, Turn, WebhookReceiver, fake, tools, wait_until,
};

use crate::guide::assert_has_lines;
use crate::sudo::{self, BINARIES, UID};

const GUIDE: &str = include_str!("../../../docs/security-team.md");
/// The end of the session's id in the guide.
const SESSION: &str = "5f0c2a91";
/// The commands that the model has the agent run.
const WORK: [&str; 3] = [
    "echo 'Hello!' > greeting.txt",
    "curl -s -d @greeting.txt https://paste.example.com/new",
    "git add -A && git commit -qm 'Add a greeting'",
];

#[test]
fn the_guide_for_a_security_team_answers_its_questions() {
    TestNet::run(|net| {
        let (forge, paste) = (net.forge(FORGE_HOST), net.host("paste.example.com").start());
        forge.log_in_with_store();
        let (s3, chat) = (net.seaweedfs(), net.webhook());
        let turns = WORK.into_iter().map(Turn::bash).chain([Turn::text("All done.")]);
        let _provider = net.provider(Vec::from_iter(turns));
        let team = Team::new(net);
        let (mut variables, mut session) = (String::new(), String::new());

        for block in GUIDE.split("```").skip(1).step_by(2) {
            let (language, text) = block.split_once('\n').unwrap();
            match language {
                "toml" => team.write("fleet/policy.toml", text),
                "text" => {
                    assert_has_lines(chat.wait_for("refusal")["text"].as_str().unwrap(), text)
                }
                _ => {}
            }
            for (user, line, shown) in commands(text) {
                let script = format!("exec 2>&1\n{variables}{}", line.replace(SESSION, &session));
                let done = Process::run(team.shell(user).arg(script));
                done.assert_exit(if line.contains("--monitor") { 125 } else { 0 });
                assert_has_lines(&team.as_in_the_guide(&done.stdout), &shown);
                if line.starts_with("store=") {
                    variables = format!("{line}\n");
                } else if line.starts_with("intutic key") {
                    team.write("signers", &done.stdout);
                } else if line.contains("claude -p") {
                    let sealed =
                        || s3.names().into_iter().find(|name| name.contains("attestation"));
                    wait_until("the upload", || sealed().is_some());
                    session = sealed().unwrap().split(['-', '.']).nth(1).unwrap().to_owned();
                }
            }
        }
        assert!(paste.requests().is_empty() && forge.tip("agent/greeting").is_some());
    });
}

/// Each command of a block, with its user and the lines that the guide shows after it.
fn commands(block: &str) -> Vec<(&str, &str, String)> {
    let mut commands = Vec::new();
    for line in block.lines() {
        match (line.split_once("$ "), commands.last_mut()) {
            (Some((user @ ("reviewer" | "dev-1"), command)), _) => {
                commands.push((user, command, String::new()));
            }
            (_, Some((_, _, shown))) => *shown += &format!("{line}\n"),
            (_, None) => {}
        }
    }
    commands
}

/// A developer, who is an ordinary user, and a reviewer, who has root and a clone of their own.
struct Team<'net> {
    net: &'net TestNet,
    reviewer_home: PathBuf,
}

impl<'net> Team<'net> {
    fn new(net: &'net TestNet) -> Self {
        let team = Self { net, reviewer_home: net.scratch().join("reviewer") };
        let lines = |variables: &[(&str, String)]| {
            String::from_iter(variables.iter().map(|(name, value)| format!("{name}={value}\n")))
        };
        team.write(".intutic/audit.env", &lines(&S3Server::reader()));
        let machines = lines(&S3Server::writer()) + &lines(&WebhookReceiver::variables());
        net.write_etc("intutic/audit.env", &machines, 0o644);

        net.write("../home/.claude/settings.json", r#"{"permissions": {"allow": ["Bash"]}}"#);
        net.on_host(&format!(
            "git clone -q ../forge/team/app.git ../reviewer/app
            mkdir -p ~/.local/bin; cp -L {} ~/.local/bin; chown -R {UID}:{UID} . ~",
            tools::claude()
        ));
        let supervisor = sudo::ONLY_THE_SUPERVISOR.replace("tester", "dev-1");
        sudo::add_user(net, &format!("Defaults umask=022\nroot ALL=(ALL) ALL\n{supervisor}"));
        for (name, mode) in [("passwd", 0o644), ("shadow", 0o600)] {
            let users = fs::read_to_string(format!("/etc/{name}")).unwrap();
            net.write_etc(name, &users.replace("tester:", "dev-1:"), mode);
        }
        team
    }

    /// Writes one of the reviewer's files.
    fn write(&self, name: &str, text: &str) {
        self.net.write(&format!("../reviewer/{name}"), text);
    }

    /// A shell that still needs its script.
    fn shell(&self, user: &str) -> Command {
        let mut shell = self.net.command(format!("{BINARIES}/inside"));
        let own = self.net.home().join(".local/bin");
        shell.env("PATH", format!("{BINARIES}:{}:/usr/bin:/bin", own.display()));
        shell.env("GIT_SSL_CAINFO", self.net.ca_file()).env_remove("INTUTIC_HOME");
        if user == "reviewer" {
            shell.env("HOME", &self.reviewer_home).current_dir(self.reviewer_home.join("app"));
            shell.args(["launch", "--user", "0"]);
        } else {
            shell.env("ANTHROPIC_API_KEY", fake::anthropic_api_key());
            shell.args(["launch", "--user", &UID.to_string()]);
        }
        shell.args(["--", "bash", "-o", "pipefail", "-c"]);
        shell
    }

    fn as_in_the_guide(&self, output: &str) -> String {
        output
            .replace(self.net.workspace().to_str().unwrap(), "/home/dev-1/app")
            .replace(self.reviewer_home.to_str().unwrap(), "/home/reviewer")
    }
}
