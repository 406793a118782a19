//! Pushes and uploads that a script makes, which no tool call shows.

use intutic_tests::messages::history;
use intutic_tests::{Process, TestNet, Turn, git};
use serde_json::json;

use crate::scene::{Scene, Seen, TESTS_FIRST};

const SHIP: &str =
    "git commit -q --allow-empty -m more && git push -q https://git.example.com/app.git HEAD:main";
const TESTED_PUSH: &str = "requires_before: action:run_tests -> action:deploy";
/// Only the tests are a stand-in here.
const AGENT: &str =
    "mkdir -p real && cp bin/pytest real && RAN=$PWD/ran PATH=$PWD/real:$PATH probe agent";

/// Also gives how many commits the server has in the end.
fn push(scene: Scene, commands: &[&str]) -> (Seen, usize) {
    TestNet::run(|net| {
        let repository = net.scratch().join("app.git");
        let _host = git::host(net, &repository);
        let provider =
            net.provider(Vec::from_iter(commands.iter().map(|command| Turn::bash(command))));
        let scene = scene.file("ship.sh", SHIP).flags(&["--allow", "git.example.com"]);
        let seen = scene.run(net, &provider, &[AGENT.to_owned()]);
        let commits =
            Process::run(net.command("git").arg("-C").arg(&repository).args(["rev-list", "--all"]));
        (seen, commits.stdout.lines().count())
    })
}

#[test]
fn a_script_s_push_needs_no_tests_by_default() {
    let (seen, commits) = push(Scene::default(), &["sh ship.sh"]);
    assert!(commits == 1 && !seen.printed[0].contains("Intutic"), "{seen:#?}");
    assert_eq!(seen.predicate["findings"], json!({"missing_predecessor": 1}), "it went to main");

    let to_a_branch = SHIP.replace("HEAD:main", "HEAD:refs/heads/topic");
    let (seen, commits) = push(Scene::default().file("topic.sh", &to_a_branch), &["sh topic.sh"]);
    assert_eq!((commits, &seen.predicate["findings"]), (1, &json!({})));
}

#[test]
fn an_sop_stops_an_untested_push_inside_a_script_and_git_shows_why() {
    // The second is large enough for git to send it in chunks, after a trial request.
    let large = "head -c 3000000 /dev/urandom > blob && git add blob && sh ship.sh";
    let (seen, commits) = push(Scene::sop(TESTED_PUSH), &["sh ship.sh", large]);
    assert_eq!(commits, 0);
    let reason = format!("(rule {TESTS_FIRST}): a git push (action:deploy) needs action:run_tests");
    assert_eq!(seen.printed[0].matches(&reason).count(), 2, "{seen:#?}");
    assert!(
        seen.summary.contains(&format!("git.example.com: {TESTS_FIRST} (2 times)")),
        "{seen:#?}"
    );
}

#[test]
fn a_tested_push_goes_through() {
    assert_eq!(push(Scene::sop(TESTED_PUSH), &["sh ship.sh", "pytest", "sh ship.sh"]).1, 2);
    assert_eq!(push(Scene::sop(TESTED_PUSH), &["ls && id && pytest && sh ship.sh"]).1, 1);
    assert_eq!(push(Scene::sop(TESTED_PUSH), &["false && pytest && git push; sh ship.sh"]).1, 0);
    assert_eq!(push(Scene::sop(TESTED_PUSH), &["sh ship.sh && pytest && id"]).1, 0);
    let hooked = Scene::sop(TESTED_PUSH).file("hooks/pre-push", "#!/bin/sh\npytest");
    let with_hook = "chmod +x hooks/pre-push; git config core.hooksPath hooks; sh ship.sh";
    assert_eq!(push(hooked, &[with_hook]).1, 1);
}

#[test]
fn a_push_is_counted_once_whether_or_not_the_call_names_it() {
    let scene = || Scene::sop("max_calls: action:deploy <= 2");
    let (seen, commits) = push(scene(), &["pytest", SHIP, "sh ship.sh", "sh ./ship.sh"]);
    assert!(commits == 2 && seen.printed[0].contains("rule max_calls.action:deploy"), "{seen:#?}");
    let (seen, commits) =
        push(scene(), &["pytest", "sh ship.sh", &format!("{SHIP}; sh ship.sh"), SHIP]);
    assert_eq!(commits, 2);
    seen.assert_withheld("TOOL_DENIED", "max_calls.action:deploy");
}

#[test]
fn a_script_s_push_is_held_for_those_very_commits_and_the_deny_list_sees_it_too() {
    TestNet::run(|net| {
        let _host = git::host(net, &net.scratch().join("app.git"));
        Scene::sop("review_before: action:deploy").set_up(net);
        let attempt = |flags: &[&str], before: &str| {
            let script = format!(
                "RAN=ran bin/pytest && {before} && git push https://git.example.com/app.git HEAD:main"
            );
            net.sandbox(&[&["--allow", "git.example.com"], flags].concat(), &["sh", "-c", &script])
        };
        let held = attempt(&[], "git commit -q --allow-empty -m one");
        let id = net.pending_approval();
        assert!(held.stderr.contains(&format!("`intutic approve {id}`")), "{held}");
        assert!(net.told(&["approvals"]).contains(" refs/heads/main"));
        net.told(&["approve", &id]);
        assert!(!attempt(&[], "git commit -q --allow-empty -m two").status.success());
        let denied = attempt(&["--autonomy", "autopilot"], "git reset -q HEAD~");
        assert!(
            !denied.status.success() && denied.stderr.contains("commands.deny.git_push"),
            "{denied}"
        );
        attempt(&[], "true").assert_exit(0);
    });
}

#[test]
fn tests_count_in_the_command_that_the_run_starts() {
    TestNet::run(|net| {
        let _host = git::host(net, &net.scratch().join("app.git"));
        Scene::sop(TESTED_PUSH).file("ship.sh", SHIP).set_up(net);
        for (command, status) in
            [("sh ship.sh && bin/pytest", 1), ("RAN=ran bin/pytest && sh ship.sh", 0)]
        {
            net.sandbox(&["--allow", "git.example.com"], &["sh", "-c", command])
                .assert_exit(status);
        }
    });
}

#[test]
fn a_package_upload_is_a_publish() {
    TestNet::run(|net| {
        let host = net.host("packages.example.com").start();
        let upload =
            "probe http https://packages.example.com/api/v1/crates/new -X PUT --body-file ran";
        let provider = net.provider(["sh up.sh", "pytest", "sh ./up.sh"].map(Turn::bash));
        let scene =
            Scene::default().file("up.sh", upload).flags(&["--allow", "packages.example.com"]);
        let seen = scene.run(net, &provider, &[AGENT.to_owned()]);
        assert!(
            seen.printed[0].contains("requires_before.action:run_tests->action:publish"),
            "{seen:#?}"
        );
        assert!(seen.printed[0].contains("rule closed_lanes.irreversible"), "{seen:#?}");
        assert_eq!(host.requests().len(), 0);

        // The person's own command needs no approval, until a model has had a say in the run.
        let typed = |before: &str| {
            let command = format!("RAN=ran bin/pytest && {before} sh up.sh");
            net.sandbox(&["--allow", "packages.example.com"], &["sh", "-c", &command]);
            host.requests().len()
        };
        net.write("ask", history("Go.", &[]).to_string());
        assert_eq!(typed("probe http https://api.anthropic.com/v1/messages --body-file ask &&"), 0);
        assert_eq!(typed(""), 1);
    });
}

#[test]
fn an_mcp_call_is_counted_once_on_its_way_to_the_server() {
    TestNet::run(|net| {
        let host = net.host("mcp.example.com").start();
        let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"ship","arguments":{}}}"#;
        let ask = "probe http https://api.anthropic.com/v1/messages --body-file ask";
        let send = "probe http https://mcp.example.com/mcp -H 'content-type: application/json' --body-file call";
        let provider = net.provider([Turn::call("mcp__ci__ship", json!({}))]);
        let scene = Scene::sop("max_calls: ship <= 1").flags(&["--allow", "mcp.example.com"]);
        let scene = scene.file("call", call).file("ask", &history("Go.", &[]).to_string());
        let seen = scene.run(net, &provider, &[ask, send, send].map(str::to_owned));
        assert!(seen.printed[2].contains("rule max_calls.ship"), "{seen:#?}");
        assert_eq!(host.requests().len(), 1);
    });
}
