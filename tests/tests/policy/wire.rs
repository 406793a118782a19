//! Pushes and uploads that a script makes, which only the proxy sees.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use http::{Request, Response};
use http_body_util::BodyExt;
use intutic_tests::body::{self, Body};
use intutic_tests::messages::history;
use intutic_tests::{Host, Process, TestNet, Turn, tools};

use crate::scene::{Scene, Seen, TESTS_FIRST};

const SHIP: &str =
    "git commit -q --allow-empty -m more && git push -q https://git.example.com/app.git HEAD:main";
/// Only the tests are a stand-in here.
const AGENT: &str =
    "mkdir -p real && cp bin/pytest real && RAN=$PWD/ran PATH=$PWD/real:$PATH probe agent";

async fn receive_pack(repository: PathBuf, request: Request<Body>) -> Response<Body> {
    let is_advertising = request.method() == "GET";
    let sent = request.into_body().collect().await.unwrap().to_bytes();
    let mut git = Command::new(tools::system("git", "git"));
    git.args(["receive-pack", "--stateless-rpc"])
        .args(is_advertising.then_some("--advertise-refs"));
    let mut git = git.arg(repository).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(&sent).unwrap();
    let (kind, opening) = match is_advertising {
        true => ("advertisement", &b"001f# service=git-receive-pack\n0000"[..]),
        false => ("result", &b""[..]),
    };
    let response = Response::builder()
        .header("content-type", format!("application/x-git-receive-pack-{kind}"));
    response.body(body::full([opening, &git.wait_with_output().unwrap().stdout].concat())).unwrap()
}

fn git_host(net: &TestNet, repository: &Path) -> Host {
    let script = "git init -q --bare \"$0\" && git init -q && git config user.name Test \
        && git config user.email test@example.com";
    Process::run(net.command("sh").args(["-c", script]).arg(repository)).assert_exit(0);
    let repository = repository.to_owned();
    net.host("git.example.com").serve(move |request| receive_pack(repository.clone(), request))
}

/// Also gives how many commits the server has in the end.
fn push(scene: Scene, commands: &[&str]) -> (Seen, usize) {
    TestNet::run(|net| {
        let repository = net.scratch().join("app.git");
        let _host = git_host(net, &repository);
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
fn an_untested_push_is_stopped_inside_a_script_and_git_shows_why() {
    // The second is large enough for git to send it in chunks, after a trial request.
    let large = "head -c 3000000 /dev/urandom > blob && git add blob && sh ship.sh";
    let (seen, commits) = push(Scene::default(), &["sh ship.sh", large]);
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
    assert_eq!(push(Scene::default(), &["sh ship.sh", "pytest", "sh ship.sh"]).1, 2);
    assert_eq!(push(Scene::default(), &["ls && id && pytest && sh ship.sh"]).1, 1);
    assert_eq!(push(Scene::default(), &["false && pytest && git push; sh ship.sh"]).1, 0);
    assert_eq!(push(Scene::default(), &["sh ship.sh && pytest && id"]).1, 0);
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
        let _host = git_host(net, &net.scratch().join("app.git"));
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
        let _host = git_host(net, &net.scratch().join("app.git"));
        Scene::default().file("ship.sh", SHIP).set_up(net);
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
        assert_eq!(host.requests().len(), 1);
    });
}

#[test]
fn an_mcp_call_is_counted_once_on_its_way_to_the_server() {
    TestNet::run(|net| {
        let host = net.host("mcp.example.com").start();
        let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"ship","arguments":{}}}"#;
        let ask = "probe http https://api.anthropic.com/v1/messages --body-file ask";
        let send = "probe http https://mcp.example.com/mcp -H 'content-type: application/json' --body-file call";
        let provider = net.provider([Turn::call("mcp__ci__ship", serde_json::json!({}))]);
        let scene = Scene::sop("max_calls: ship <= 1").flags(&["--allow", "mcp.example.com"]);
        let scene = scene.file("call", call).file("ask", &history("Go.", &[]).to_string());
        let seen = scene.run(net, &provider, &[ask, send, send].map(str::to_owned));
        assert!(seen.printed[2].contains("rule max_calls.ship"), "{seen:#?}");
        assert_eq!(host.requests().len(), 1);
    });
}
