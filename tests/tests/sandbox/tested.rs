//! The attestation's test commands, and `verify --tested`.

use std::fs;

use intutic_tests::{Process, Run, TestNet, fake};
use serde_json::json;

use crate::gate::assert_verdicts;
use crate::undo::{REPOSITORY, row};

/// Makes two test runners. They fail if `FAIL` is set, write a cache, and outlast a clock tick.
const RUNNERS: &str = r#"mkdir bin
    printf '#!/bin/sh\nsleep 0.1; mkdir -p .pytest_cache; echo "*" >.pytest_cache/.gitignore\necho 3 passed; exit ${FAIL:-0}\n' >bin/pytest
    cp bin/pytest run_tests.sh; chmod +x bin/pytest run_tests.sh
    printf 'test:\n\t-pytest -x\n' >Makefile"#;

fn agent<'net>(net: &'net TestNet, flags: &[&str], script: &str) -> Run<'net> {
    let run = net.sandbox(flags, &["sh", "-ec", &format!("PATH=$PWD/bin:$PATH; {script}")]);
    run.assert_exit(0);
    run
}

#[track_caller]
fn assert_tested(run: &Run, command: &str, cause: &str) {
    let verified = run.verify(&["--tested", command]);
    let is_as_due = verified.status.code() == Some((!cause.is_empty()).into());
    assert!(is_as_due && verified.stderr.contains(cause), "{command}: {verified}\n{run}");
}

#[test]
fn tests_that_passed_on_the_final_tree_are_attested_and_shown() {
    TestNet::run(|net| {
        net.on_host(&format!("{RUNNERS}; {REPOSITORY}"));
        let work =
            "FAIL=1 pytest -q || true; rm src/b; sed -i s/1/one/ src/a && pytest -q | tail -1
            git add -A; git commit -qm fixed";
        let run = agent(net, &[], work);
        let mut tests = run.predicate()["tests"].take();
        let test = tests[0].as_object_mut().unwrap();
        assert!(["exec", "started", "ended"].iter().all(|key| test.remove(*key).is_some()));
        assert_eq!(
            tests,
            json!([{
                "command": ["pytest", "-q"], "folder": ".", "runs": 2, "status": 0, "passed": true,
                "changed_files": 0, "files": [],
            }])
        );
        for command in ["pytest", "pytest -q", "python -m pytest", "uv run pytest"] {
            assert_tested(&run, command, "");
        }
        assert_verdicts(
            &run,
            &[
                ("--tested", 0, ""),
                ("--tested pytest --tested jest", 1, "no test command starts with `jest`"),
                ("--tested=", 2, "name a test command"),
            ],
        );

        let line = "`pytest -q` passed (the last of 2 runs); no file changed since";
        assert_eq!(row(&run, "tests"), [line], "{run}");
        assert!(run.verify(&["--summary", "../summary.md"]).stdout.contains(line));
        let summary = fs::read_to_string(net.workspace().join("../summary.md")).unwrap();
        assert!(summary.contains("| tests | <code>&#96;pytest -q&#96; passed"), "{summary}");
    });
}

#[test]
fn tests_of_another_checkout_say_nothing_of_the_tree() {
    TestNet::run(|net| {
        net.on_host(&format!("{RUNNERS}; {REPOSITORY}; echo copy >>.git/info/exclude"));
        let nested = agent(net, &[], "git clone -q . copy; cd copy/src; pytest");
        assert_tested(&nested, "pytest", "it ran in a nested clone or worktree");
        net.write("docker", "");
        let remote = agent(net, &[], "sh docker run app pytest");
        assert_tested(&remote, "pytest", "on another machine or in a container ran outside");
        assert_tested(&agent(net, &[], "cd src; pytest"), "pytest", "");
    });
}

#[test]
fn a_change_after_the_tests_is_named_in_every_kind_of_workspace() {
    for (set_up, flags) in
        [(REPOSITORY, &[][..]), (REPOSITORY, &["--isolate"]), ("mkdir src; touch src/a src/b", &[])]
    {
        TestNet::run(|net| {
            net.on_host(&format!("{RUNNERS}; {set_up}"));
            assert_tested(&agent(net, flags, "echo x >>src/a; pytest"), "pytest", "");
            let run = agent(net, flags, "pytest; echo y >>src/a; rm src/b");
            assert_tested(
                &run,
                "pytest",
                "2 files changed after `pytest` last started: src/a, src/b",
            );
            // The run as a whole changes nothing.
            let run = agent(net, flags, "touch src/helper; pytest; rm src/helper");
            assert_tested(&run, "pytest", "1 file changed after `pytest` last started: src/");
        });
    }
}

#[test]
fn only_a_real_pass_in_the_workspace_counts() {
    TestNet::run(|net| {
        net.on_host(&format!("{RUNNERS}; {REPOSITORY}"));
        for (work, command, cause) in [
            ("echo pytest: 3 passed", "pytest", "no test command ran"),
            ("FAIL=2 pytest | tail -1", "pytest", "`pytest` failed with exit 2"),
            ("FAIL=1 make test", "make test", "`make test` hid a test runner's failure"),
            ("make test", "make test", ""),
            ("make test", "pytest -x", ""),
            ("cd /tmp; pytest", "pytest", "`pytest` in /tmp ran outside the workspace"),
            ("FAIL=1 pytest || pytest one", "pytest", "and only `pytest one` passed later"),
            ("sh run_tests.sh", "./run_tests.sh", ""),
            ("$PWD/run_tests.sh", "./run_tests.sh", ""),
            ("cd src; ../run_tests.sh", "./run_tests.sh", ""),
        ] {
            assert_tested(&agent(net, &[], work), command, cause);
        }
    });
}

#[test]
fn a_secret_in_a_changed_files_name_is_not_recorded() {
    TestNet::run(|net| {
        net.on_host(RUNNERS);
        let secret = fake::aws_access_key();
        let run = agent(net, &[], &format!("pytest; touch {secret}"));
        assert_tested(&run, "pytest", "1 file changed");
        assert!(!json!([run.events(), run.predicate()]).to_string().contains(&secret));
    });
}

#[test]
fn the_flag_does_not_swallow_the_evidence_folder() {
    TestNet::run(|net| {
        net.on_host(&format!("{RUNNERS}; intutic run --out evidence -- bin/pytest"));
        for (words, status, said) in [
            ("--tested evidence", 0, ""),
            ("--tested pytest evidence", 0, ""),
            ("--tested jest --tested evidence", 1, "starts with `jest`"),
            ("--tested pytest", 2, "the evidence folder is missing"),
        ] {
            let mut verify = net.intutic();
            verify.arg("verify").args(words.split(' ')).arg("--key").arg(net.public_key());
            let verified = Process::run(&mut verify);
            verified.assert_exit(status);
            assert!(verified.stderr.contains(said), "{verified}");
        }
    });
}
