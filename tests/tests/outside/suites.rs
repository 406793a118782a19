//! Real test suites drop their own databases and force-push to their own remotes, undisturbed.

use std::path::Path;
use std::process::Command;

use intutic_tests::{Finished, TestNet, tools};
use serde_json::json;

/// PostgreSQL refuses to run as root. In a user namespace with no map, root is `nobody`.
const START_DATABASE: &str = "unshare --user sh -ec 'initdb --no-sync -U postgres /tmp/data
    pg_ctl start -D /tmp/data -l /tmp/log -o \"-F -h 127.0.0.1 -k /tmp\"'";

/// The commands of each suite's tests. Only the environment says where the database is.
fn cases() -> serde_json::Value {
    json!({
        "database": [
            ["createdb", "shop"],
            ["psql", "shop", "-c", "CREATE TABLE orders (id int); INSERT INTO orders VALUES (1)"],
            ["psql", "shop", "-c", "DROP TABLE orders"],
            ["dropdb", "shop"],
        ],
        "remote": [
            ["git", "init", "--bare", "remote.git"],
            ["git", "commit", "--allow-empty", "-m", "first"],
            ["git", "push", "origin", "HEAD:main"],
            ["git", "commit", "--allow-empty", "--amend", "-m", "second"],
            ["git", "push", "--force", "origin", "HEAD:main"],
        ],
    })
}

/// Runs `lines`, of which the last is a test command, and gives what that printed.
#[track_caller]
fn undisturbed(net: &TestNet, intutic: &mut Command, flags: &[&str], lines: &[&str]) -> Finished {
    let (run, mut results) = net.sandbox_lines_through(intutic, flags, "inspected", lines);
    results.iter().for_each(|result| result.assert_exit(0));
    for kind in ["action", "approval", "denied"] {
        assert_eq!(json!(run.events_of(kind)), json!([]));
    }
    assert_eq!(run.predicate()["findings"], json!({}), "{run}");
    let counters = &run.events_of("end")[0]["counters"];
    assert!(counters["lost_events"] == 0 && counters["lost_process_events"] == 0, "{counters}");
    let tests = run.events_of("test");
    assert!(!tests.is_empty() && tests.iter().all(|test| test["passed"] == true), "{tests:#?}");
    results.pop().unwrap()
}

#[track_caller]
fn with_database_and_remote(net: &TestNet, runner: String, test: &str) -> Finished {
    net.write("cases.json", cases().to_string());
    net.on_host(
        "git init -q; git remote add origin remote.git
        git config user.name Test; git config user.email test@example.com",
    );
    let mut intutic = net.intutic_with(&[runner, tools::postgresql("psql")]);
    intutic.envs([("PGHOST", "127.0.0.1"), ("PGUSER", "postgres")]);
    let printed = undisturbed(net, &mut intutic, &[], &[START_DATABASE, test]);
    assert_eq!(net.on_host("git -C remote.git log --format=%s main"), "second\n");
    printed
}

#[test]
fn an_npm_project_s_suite() {
    TestNet::run(|net| {
        let scripts = json!({"scripts": {"test": "node --test --test-reporter=tap"}});
        net.write("package.json", scripts.to_string());
        net.write(".npmrc", "update-notifier=false");
        net.write(
            "app.test.js",
            "const { execFileSync } = require('node:child_process');
            for (const [name, commands] of Object.entries(require('./cases.json')))
              require('node:test')(name, () => {
                for (const [program, ...words] of commands) execFileSync(program, words);
              });",
        );
        let printed = with_database_and_remote(net, tools::node(), "npm test");
        assert!(printed.stdout.contains("# pass 2"), "{printed}");
    });
}

#[test]
fn a_pytest_project_s_suite() {
    TestNet::run(|net| {
        let lines = [
            "import json, subprocess, pytest",
            "@pytest.mark.parametrize('commands', json.load(open('cases.json')).values())",
            "def test_commands(commands):",
            "    for command in commands:",
            "        subprocess.check_call(command)",
        ];
        net.write("test_app.py", lines.join("\n"));
        let printed = with_database_and_remote(net, tools::pytest(), "pytest -q");
        assert!(printed.stdout.contains("2 passed"), "{printed}");
    });
}

#[test]
fn this_repository_s_sandbox_crate_is_built_and_tested() {
    TestNet::run(|net| {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().display().to_string();
        let downloads = format!("{}/registry", env!("CARGO_HOME"));
        net.on_host(&format!("mkdir cargo; ln -s {downloads} cargo/registry"));
        let toolchain = env!("CARGO").trim_end_matches("/bin/cargo");
        let mut intutic = net.intutic_with(&[env!("CARGO").to_owned()]);
        let test = format!(
            "CARGO_HOME=$PWD/cargo cargo test --frozen --lib --target-dir /tmp/target \
             --manifest-path {root}/sandbox/Cargo.toml --config profile.dev.package.memchr.opt-level=0"
        );
        let flags = ["--read", &root, "--read", &downloads, "--read", toolchain];
        let printed = undisturbed(net, &mut intutic, &flags, &[&test]);
        assert!(
            printed.stdout.contains("test result: ok") && !printed.stdout.contains(" 0 passed"),
            "{printed}"
        );
    });
}
