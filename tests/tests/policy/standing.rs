//! `approve --always` and `deny --always`.

use std::fs;

use intutic_tests::{Asked, Shell, TestNet, Turn, fake, git, wait_until};
use serde_json::json;

use crate::scene::{AGENT, Scene, obedient, ran};
use crate::trust::{POLICY, notes};

const ASK: [&str; 2] = ["--ask", "POST deploy.example.com"];
const HELD: &str = "428 policy_held egress.ask";

fn post(shell: &mut Shell<'_>, target: &str, body: &str) -> Asked {
    Asked(shell.run(&format!("probe http 'https://deploy.example.com{target}' -d '{body}'")))
}

fn policy(net: &TestNet) -> String {
    fs::read_to_string(net.workspace().join(POLICY)).unwrap_or_default()
}

#[test]
fn a_command_that_is_always_approved_passes_as_a_call_and_as_a_process_and_no_other_does() {
    TestNet::run(|net| {
        let (_provider, registry) = (obedient(net), net.host("npm.example.com").start());
        let stand_in = fs::read_to_string(net.workspace().join("bin/npm")).unwrap();
        net.write("bin/npm", stand_in + "probe http https://npm.example.com/ -d \"$*\"\n");
        net.write("release.sh", "npm unpublish a");
        let allow = ["--allow", "npm.example.com"];
        let mut shell = net.shell(&[allow, ["--approval-wait", "10m"]].concat());
        let agent = shell.start(&format!("{AGENT} 'npm unpublish a 2>&1 | tail -5'"));
        let id = net.pending_approval();
        assert!(net.told(&["approvals"]).contains("--always npm unpublish a\n"));
        assert!(
            net.told(&["approve", &id, "--always"]).contains("`npm unpublish a` always passes")
        );
        shell.wait(agent);
        shell.run(&format!("{AGENT} 'npm unpublish a'"));
        assert_eq!(registry.requests().len(), 2);
        assert!(policy(net).ends_with("[approvals]\nalways = [\n    \"npm unpublish a\",\n]\n"));
        let uses = shell.finish().events_of("approval");
        assert!(
            uses.len() == 3 && uses[1..].iter().all(|own| own["actor"].is_string()),
            "{uses:?}"
        );

        let attempts = |commands: &[&str]| {
            let lines = Vec::from_iter(commands.iter().map(|own| format!("{AGENT} '{own}'")));
            net.sandbox_lines(&allow, "inspected", &lines).0
        };
        let run = attempts(&["npm unpublish a", "sh release.sh"]);
        assert_eq!(registry.requests().len(), 4, "{run}");
        let actors =
            Vec::from_iter(run.events_of("approval").iter().map(|own| own["actor"].clone()));
        assert_eq!(actors, [json!(POLICY), json!(POLICY)]);
        assert!(run.stderr.contains(&format!("npm unpublish a (by {POLICY})")), "{run}");

        attempts(&[
            "npm unpublish a --force",
            "cd bin && npm unpublish a",
            "npm unpublish a; npm unpublish b",
        ]);
        assert_eq!(ran(net).len(), 4);
        net.told(&["trust", "--revoke"]);
        attempts(&["npm unpublish a"]);
        assert_eq!(ran(net).len(), 4);
    });
}

#[test]
fn a_request_is_answered_for_good_by_its_method_and_url_in_every_live_run() {
    TestNet::run(|net| {
        let host = net.host("deploy.example.com").start();
        let (mut shell, mut other) = (net.shell(&ASK), net.shell(&ASK));
        post(&mut shell, "/go?env=test", "1").assert(HELD);
        net.told(&["approve", &net.pending_approval(), "--always"]);
        post(&mut shell, "/go?env=test", "2").assert("200");
        post(&mut shell, "/go?env=prod", "3").assert(HELD);
        net.told(&["deny", &net.pending_approval(), "--always"]);
        post(&mut shell, "/go?env=prod", "4").assert("403 policy_denied egress.ask");
        assert!(
            policy(net).contains("never = [\n    \"POST https://deploy.example.com/go?env=prod\"")
        );

        let saved = net.on_host(&format!("sha256sum {POLICY}"))[..64].to_owned();
        wait_until("the reload", || json!(other.events_of("reload")).to_string().contains(&saved));
        for shell in [&mut other, &mut net.shell(&ASK)] {
            post(shell, "/go?env=test", "5").assert("200");
            post(shell, "/go?env=prod", "6").assert_says("never approved in this project");
        }
        assert_eq!(Vec::from_iter(host.requests().iter().map(|own| own.text())), ["2", "5", "5"]);
        assert_eq!(notes(net), "");
    });
}

#[test]
fn a_push_is_approved_for_good_by_its_target() {
    TestNet::run(|net| {
        let _host = git::host(net, &net.scratch().join("app.git"));
        net.write(".intutic/sops/push.md", "---\nreview_before: action:deploy\n---\n");
        // A file of this size makes git send a trial request first.
        let push = "head -c 2000000 /dev/urandom >blob; git add blob; git commit -qm more
            git push -q https://git.example.com/app.git $1 && echo pushed";
        net.write("ship.sh", push);
        let _provider = obedient(net);
        let pushes = |refs: &str| {
            let line = format!("probe agent 'sh ship.sh {refs}'");
            let (_, printed) =
                net.sandbox_lines(&["--allow", "git.example.com"], "inspected", &[line]);
            printed[0].stdout.contains("pushed\n")
        };
        assert!(!pushes("HEAD:refs/heads/topic"));
        net.told(&["approve", &net.pending_approval(), "--always"]);
        assert!(policy(net).contains("push refs/heads/topic to https://git.example.com/app.git"));
        let targets = ["HEAD:refs/heads/topic", "HEAD:refs/heads/other", ":refs/heads/topic"];
        assert_eq!(targets.map(pushes), [true, false, false]);
    });
}

#[test]
fn a_bare_push_that_is_approved_on_a_branch_is_not_approved_on_the_default_one() {
    TestNet::run(|net| {
        let _provider = obedient(net);
        net.write(".intutic/sops/push.md", "---\nreview_before: action:deploy\n---\n");
        net.on_host("git init -q -b topic");
        let push = || {
            net.sandbox_lines(&[], "inspected", &[format!("{AGENT} 'git push'")]);
            ran(net).len()
        };
        assert_eq!(push(), 0);
        net.told(&["approve", &net.pending_approval(), "--always"]);
        assert_eq!(push(), 1);
        net.on_host("git checkout -q -b main");
        assert_eq!(push(), 1);
        assert!(net.told(&["approvals"]).contains("--always git push # to the default branch"));
    });
}

#[test]
fn what_no_line_can_name_exactly_is_not_saved_and_can_still_be_approved_once() {
    for target in [format!("--otp {}", fake::aws_access_key()), "a ".repeat(300), "$NAME".into()] {
        TestNet::run(|net| {
            let _provider = net.provider([Turn::bash(&format!("npm unpublish {target}"))]);
            Scene::default().set_up(net);
            net.shell(&[]).run(AGENT);
            let id = net.pending_approval();
            let refused = net.tell(&["approve", &id, "--always"]);
            assert!(refused.stderr.contains("no line of a policy"), "{refused}");
            assert_eq!(policy(net), "");
            net.told(&["approve", &id]);
        });
    }
}

#[test]
fn a_managed_policy_keeps_its_holds() {
    TestNet::run(|net| {
        let _host = net.host("deploy.example.com").start();
        let always =
            |path| format!("approvals.always = 'POST https://deploy.example.com/{path}'\n");
        let managed = always("status") + "egress.ask = 'POST deploy.example.com'";
        net.write_etc("intutic/policy.toml", &managed, 0o644);
        net.write(POLICY, always("go"));
        net.told(&["trust"]);
        assert!(notes(net).contains("so left out always approve `POST"), "{}", notes(net));
        let mut shell = net.shell(&[]);
        post(&mut shell, "/status", "1").assert("200");
        post(&mut shell, "/go", "1").assert(HELD);
        let refused = net.tell(&["approve", &net.pending_approval(), "--always"]);
        assert!(refused.stderr.contains("the managed policy"), "{refused}");
    });
}

#[test]
fn the_summary_offers_to_approve_only_what_is_still_unanswered() {
    TestNet::run(|net| {
        let _host = net.host("deploy.example.com").start();
        let mut shell = net.shell(&ASK);
        for (path, answer) in [("/yes", "approve"), ("/no", "deny")] {
            post(&mut shell, path, "1").assert(HELD);
            net.told(&[answer, &net.pending_approval()]);
        }
        post(&mut shell, "/open", "1").assert(HELD);
        let run = shell.finish();
        assert_eq!(run.stderr.matches("intutic approve").count(), 1, "{run}");
        for line in [
            "deploy.example.com/yes -d 1 (approved by root, but not used; it passes when it is tried again)",
            "denied    POST deploy.example.com/no, from probe http https://deploy.example.com/no -d 1 (by root)",
        ] {
            assert!(run.stderr.contains(line), "{run}");
        }
    });
}
