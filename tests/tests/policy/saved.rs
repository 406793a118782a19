//! `intutic allow --save`: what it writes, what it trusts, and what a live run makes of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use intutic_tests::{Asked, Process, TestNet, wait_until};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::trust::{POLICY, REPOSITORY, hosts, notes, reached};

fn policy(net: &TestNet) -> String {
    fs::read_to_string(net.workspace().join(POLICY)).unwrap()
}

#[test]
fn a_saved_host_applies_to_later_runs_and_the_file_keeps_its_layout_and_its_trust() {
    TestNet::run(|net| {
        let _hosts = hosts(net);
        assert!(net.tell(&["allow", "a.example.com"]).stderr.contains("add --save"));
        assert!(net.told(&["allow", "a.example.com", "--save"]).starts_with("saved a.example.com"));
        assert_eq!((reached(net, "."), notes(net)), ("a".to_owned(), String::new()));

        let start = "\u{feff}# Ours.\r\n[egress]\r\nallow = [\r\n  'a.example.com'";
        net.write(POLICY, format!("{start} # the API\r\n]"));
        net.told(&["trust"]);
        for _ in 0..2 {
            net.told(&["allow", "b.example.com", "--save"]);
        }
        assert_eq!(policy(net), format!("{start}, # the API\r\n  \"b.example.com\",\r\n]"));
        assert_eq!((reached(net, "."), notes(net)), ("ab".to_owned(), String::new()));
        assert!(net.trail(&[]).contains(&"policy_update root save".to_owned()));
    });
}

#[test]
fn saving_trusts_nothing_else_in_the_file() {
    TestNet::run(|net| {
        let _hosts = hosts(net);
        // This file was never trusted, and the next has an edit that is not.
        net.write(POLICY, "[egress]\nallow = ['c.example.com']\n");
        let saved = net.tell(&["allow", "a.example.com", "--save"]);
        assert!(saved.stderr.contains("more that is not trusted"), "{saved}");
        assert_eq!(reached(net, "."), "a");
        net.write(POLICY, policy(net) + "[gate]\nopen_actions = ['publish']\n");
        net.told(&["allow", "b.example.com", "--save"]);
        assert_eq!(reached(net, "."), "ab");
        assert!(notes(net).contains("allow c.example.com, open"), "{}", notes(net));
        net.told(&["trust"]);
        assert_eq!(reached(net, "."), "abc");
    });
}

#[test]
fn init_takes_over_a_policy_that_has_only_saved_answers() {
    TestNet::run(|net| {
        let _hosts = hosts(net);
        net.write(".git/config", "[remote \"origin\"]\nurl = https://git.example.com/app.git");
        net.told(&["allow", "a.example.com", "--save"]);
        net.told(&["init"]);
        assert!(policy(net).contains("[resources]") && notes(net).contains("git.example.com"));
        assert_eq!(reached(net, "."), "a");
        net.tell(&["init"]).assert_exit(2);
    });
}

#[test]
fn undoing_a_run_that_was_cut_short_keeps_what_was_saved() {
    TestNet::run(|net| {
        let script = ["sh", "-c", "echo new >made; echo ready; exec sleep 600"];
        let running = net.start_sandbox(&mut net.intutic(), &[], &script);
        running.process.wait_for_stdout("ready");
        net.told(&["allow", "a.example.com", "--save"]);
        running.process.signal(Signal::SIGKILL);
        running.wait();
        wait_until("the undo", || net.tell(&["undo", "--yes"]).status.success());
        assert!(!net.workspace().join("made").exists() && policy(net).contains("a.example.com"));
    });
}

#[test]
fn concurrent_saves_all_arrive() {
    TestNet::run(|net| {
        let names = Vec::from_iter((0..12).map(|n| format!("h{n}.example.com")));
        let save = |name: &String| Process::spawn(net.intutic().args(["allow", name, "--save"]));
        Vec::from_iter(names.iter().map(save))
            .into_iter()
            .for_each(|own| own.wait().assert_exit(0));
        assert!(names.iter().all(|name| policy(net).contains(&format!("\"{name}\""))));
        assert_eq!(notes(net), "");
    });
}

#[test]
fn a_save_that_cannot_be_right_changes_nothing_and_says_why() {
    TestNet::run(|net| {
        for (text, rule, cause) in [
            ("[egress]\nalow = []", "a.example.com", "policy.toml:2"),
            ("[egress]\ndeny = ['a.example.com']", "a.example.com", "under `deny`"),
            ("", "a.example.com/x,b.example.com", "comma"),
        ] {
            net.write(POLICY, text);
            let refused = net.tell(&["allow", rule, "--save"]);
            assert!(!refused.status.success() && refused.stderr.contains(cause), "{refused}");
            assert_eq!(policy(net), text);
        }
        net.on_host("echo '# Mine.' >other.toml; ln -sf ../other.toml .intutic/policy.toml");
        assert!(net.tell(&["allow", "a.example.com", "--save"]).stderr.contains("a link leads to"));
        assert_eq!(policy(net), "# Mine.\n");
        net.sandbox(&[], &["intutic", "allow", "a.example.com", "--save"]).assert_exit(2);

        net.told(&["trust"]);
        net.told(&["allow", "a.example.com", "--save"]);
        assert!(net.on_host("test -L .intutic/policy.toml; cat other.toml").contains("a.example"));
    });
}

#[test]
fn a_save_during_a_run_applies_at_once_and_is_not_the_agents_change() {
    let committed = "intutic init; intutic trust; git add -A; git commit -qm policy";
    for setup in ["true", "intutic init; intutic trust", committed] {
        TestNet::run(|net| {
            let _hosts = hosts(net);
            let runner = net.write("bin/pytest", "#!/bin/sh\nsleep 0.1\n");
            fs::set_permissions(runner, fs::Permissions::from_mode(0o755)).unwrap();
            net.on_host(&format!("echo shell >.gitignore; {REPOSITORY}; {setup}"));
            let mut shell = net.shell(&["--autonomy", "test_gated"]);
            shell.run("echo new >made; sleep 0.1; PATH=$PWD/bin:$PATH; pytest");
            for host in ["a.example.com", "b.example.com"] {
                let said = net.told(&["allow", host, "--save"]);
                assert!(said.contains(&format!("allowed {host} in {}", shell.session())), "{said}");
                Asked(shell.run(&format!("probe http https://{host}/"))).assert("200");
            }
            let seen = format!("test -w {POLICY} || grep -c b.example {POLICY}");
            wait_until("the guard", || shell.run(&seen) == "1\n");

            let run = shell.finish();
            assert!(!run.stderr.contains("policy.toml"), "{run}");
            assert_eq!(run.predicate()["changes"]["ungated"]["files"], json!(["made"]));
            run.verify(&["--tested", "pytest"]).assert_exit(0);
            assert!(!net.told(&["diff", "--names"]).contains(".intutic"));
            net.told(&["undo", "--yes"]);
            assert!(!net.workspace().join("made").exists());
            assert_eq!((reached(net, "."), notes(net)), ("ab".to_owned(), String::new()));
        });
    }
}

#[test]
fn an_agents_own_change_to_the_policy_is_still_the_agents() {
    TestNet::run(|net| {
        let _hosts = hosts(net);
        let mut shell = net.shell(&[]);
        shell
            .run("mkdir .intutic; echo \"egress.allow = ['c.example.com']\" >.intutic/policy.toml");
        net.told(&["allow", "a.example.com", "--save"]);
        assert!(shell.finish().stderr.contains(".intutic/policy.toml changed"));
        assert_eq!(reached(net, "."), "a");
    });
}

#[test]
fn a_rule_that_is_saved_in_one_project_does_not_reach_another_s_run() {
    TestNet::run(|net| {
        let _hosts = hosts(net);
        let mut shell = net.shell(&[]);
        net.on_host("git init -q ../other; cd ../other; intutic allow a.example.com --save");
        Asked(shell.run("probe http https://a.example.com/")).assert_says("egress_denied");
        shell.finish();
        assert_eq!([reached(net, "."), reached(net, "../other")], ["", "a"]);
    });
}
