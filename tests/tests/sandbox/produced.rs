//! `verify --produced`: which commits a run's evidence covers.

use intutic_tests::{Finished, TestNet};
use serde_json::Value;

/// A packed history on `main`, with the branch `pr` checked out.
const HISTORY: &str =
    "git config --global user.name Test; git config --global user.email test@example.com
    git config --global protocol.file.allow always; git init -qb main; echo '*.log' >.gitignore
    for name in a b c; do echo $name >$name; git add -A; git commit -qm $name; done; git gc -q
    git switch -qc pr; intutic key --name dev-1 >../signers";
/// `agent SCRIPT` makes a run with evidence in `../evidence`, and `commit SUBJECT` commits all.
const FUNCTIONS: &str = r#"agent() { intutic run $FLAGS --out "$(mkdir -p ../evidence; mktemp -d ../evidence/XXXXXX)" -- sh -ec "$1"; }
    commit() { git add -A; git commit -qm "$1" --allow-empty; }"#;

fn work(net: &TestNet, script: &str) -> String {
    net.on_host(&format!("{FUNCTIONS}\n{script}"))
}

fn verify(net: &TestNet, arguments: &str) -> Finished {
    net.direct(&["sh", "-c", &format!("intutic verify --signers ../signers {arguments}")])
}

/// Each case is what happens on the branch, then a part of the failure, or nothing if it passes.
fn assert_cases(revisions: &str, cases: &[(&str, &str)]) {
    for (script, cause) in cases {
        TestNet::run(|net| {
            work(net, &format!("{HISTORY}\n{script}"));
            let verdict = verify(net, &format!("../evidence/* --produced {revisions}"));
            let is_right = verdict.status.code() == Some((!cause.is_empty()).into());
            assert!(is_right && verdict.stderr.contains(cause), "{script}\n{verdict}");
        });
    }
}

#[test]
fn honest_work_passes_whoever_commits_it() {
    assert_cases("main..pr", &[
        ("agent 'echo 1 >a; git commit -qam one; echo 2 >a; git commit -qam two; echo 3 >a'; commit rest
        git rebase -q --exec 'git commit -q --amend -m reworded' main", ""),
        ("echo mine >my.log; agent 'chmod +x a; ln -s a link; rm b; echo 1 >new; echo 1 >new.log'
        git add a; git commit -qm part; commit rest", ""),
        ("git switch -q main; echo '* text eol=crlf' >.gitattributes; commit crlf; rm a; git checkout -q a
        git switch -qC pr; agent \"printf '1\\r\\n' >>a\"; commit agent", ""),
        ("agent 'echo 1 >a'; agent 'echo 2 >b'; commit both; agent 'echo 3 >c; git commit -qam third'", ""),
        ("git switch -q main; echo 1 >c; commit upstream; git switch -q pr
        agent 'echo 1 >a; git commit -qam own; git merge -q --no-edit main'", ""),
        ("agent 'echo 1 >a; git commit -qam own'; git switch -q main; echo 1 >c; commit upstream
        git switch -q pr; agent 'git rebase -q main'", ""),
        ("export GIT_COMMITTER_DATE='2001-01-01 00:00Z'; agent 'echo 1 >a; git commit -qam dated'", ""),
    ]);
}

#[test]
fn what_was_there_before_the_run_is_not_its_work() {
    assert_cases(
        "HEAD",
        &[
            ("echo hand >a; agent true; commit all", "started with uncommitted changes: M a"),
            (
                "echo hand >new; chmod +x b; ln -sf a c; agent 'echo 1 >a'; commit all",
                "changes: M b, T c, A new",
            ),
            ("echo hand >my.log; agent 'git add -f my.log'; commit all", "changes: A my.log"),
            (
                "git update-index --skip-worktree a; echo hand >a
                agent 'git update-index --no-skip-worktree a'; commit all",
                "changes: M a",
            ),
            ("echo hand >a; commit hand; agent true", "the run changed nothing"),
            (
                "echo hand >a; commit hand; git switch -q main; agent 'git switch -q pr'",
                "only fetched it or checked it out",
            ),
            (
                "agent 'echo 1 >a'; echo hand >b; agent 'echo 2 >a'; commit all",
                "uncommitted changes: M a, M b",
            ),
        ],
    );
}

#[test]
fn what_happens_after_the_run_is_not_its_work() {
    assert_cases("HEAD", &[
        ("agent 'echo 1 >a'; echo hand >>a; commit all", "the run left the tree"),
        ("agent 'echo 1 >a; git commit -qam own'; echo hand >b; commit hand; git revert --no-edit HEAD", "which lies between"),
        // The commit has the run's tree, and so takes back what `main` gained meanwhile.
        ("agent 'echo 1 >a; git commit -qam own'; git switch -q main; echo 1 >c; commit upstream
        git checkout -q pr .; commit stale", "which lies between"),
        ("agent 'echo 1 >a'; git switch -q --detach; git checkout -q --orphan other; commit all", "which is not an ancestor"),
        ("git config filter.same.clean cat; agent 'echo \"a filter=same\" >.gitattributes; echo 1 >a'; commit all", "not known at a: its filter"),
    ]);
}

#[test]
fn what_others_push_while_the_run_lasts_is_not_its_work() {
    // The date of the other person's commit is after the start of the run.
    let remote = "git clone -q . .git/other; git remote add origin .git/other; (cd .git/other
        echo hand >c; GIT_COMMITTER_DATE='2099-01-01 00:00Z' commit 'By hand')";
    let [pulled, merged] = [
        "git pull -q origin pr; echo 1 >a; git commit -qam own",
        "echo 1 >a; git commit -qam own; git pull -q --no-rebase --no-edit origin pr",
    ]
    .map(|script| format!("{remote}; agent '{script}'"));
    assert_cases("main..pr", &[(&pulled, "(By hand)"), (&merged, "(By hand)")]);
    let built_on = format!(
        "{remote}; agent 'echo 1 >a; git commit -qam own; git pull -q --no-rebase --no-edit origin pr
        git -C .git/other pull -q; git fetch -q origin'"
    );
    assert_cases("pr", &[(&pulled, ""), (&built_on, "")]);
}

#[test]
fn a_tag_with_the_name_of_the_base_hides_no_commit() {
    TestNet::run(|net| {
        let script = "echo hand >a; commit hand; git tag main; agent 'echo 1 >b'; commit own";
        work(net, &format!("{HISTORY}\n{script}"));
        let verdict = verify(net, "../evidence/* --produced main..pr");
        verdict.assert_exit(2);
        assert!(verdict.stderr.contains("refs/tags/main or refs/heads/main"), "{verdict}");
        verify(net, "../evidence/* --produced refs/heads/main..pr").assert_exit(1);
        net.on_host("git tag -fam same main refs/heads/main");
        verify(net, "../evidence/* --produced main..pr").assert_exit(1);
    });
}

#[test]
fn a_submodule_counts_by_its_commit() {
    let with_submodule = |script| {
        format!(
            "git clone -q . ../lib; git submodule -q add $PWD/../lib lib; commit lib; {script}; commit all"
        )
    };
    let [by_run, by_hand] =
        ["agent 'git -C lib checkout -q HEAD~'", "git -C lib checkout -q HEAD~; agent 'echo 1 >a'"]
            .map(with_submodule);
    assert_cases("HEAD", &[(&by_run, ""), (&by_hand, "uncommitted changes: M lib")]);
}

#[test]
fn each_commit_of_a_range_that_no_session_covers_is_named() {
    TestNet::run(|net| {
        work(
            net,
            &format!(
                "{HISTORY}
            echo hand >a; commit 'First by hand'; git switch -q main
            agent 'git switch -q pr; echo 1 >b; git commit -qam one'
            echo hand >c; commit 'Second by hand'; agent 'echo 2 >b'; commit two"
            ),
        );
        verify(net, "../evidence/* --produced pr").assert_exit(0);
        let verdict = verify(net, "../evidence/* --produced main..pr");
        verdict.assert_exit(1);
        let report = verify(net, "../evidence/* --produced main..pr --json").stdout;
        let report: Value = serde_json::from_str(&report).unwrap();
        let uncovered = report["uncovered"].as_array().unwrap().iter();
        let ids = net.on_host("git rev-parse pr~3 pr~1");
        assert!(uncovered.map(|own| own["commit"].as_str().unwrap()).eq(ids.lines()), "{report}");
        for (id, subject) in ids.lines().zip(["First by hand", "Second by hand"]) {
            assert!(
                verdict.stderr.contains(&format!("no session covers {id:.12} ({subject})")),
                "{verdict}"
            );
        }
    });
}

#[test]
fn an_isolated_run_leaves_out_what_is_edited_on_the_host_meanwhile() {
    TestNet::run(|net| {
        work(net, HISTORY);
        let mut shell = net.intutic();
        let script = "echo started; read go; echo 1 >a; git commit -qam agent";
        let mut run = net.start_sandbox(
            shell.stdin(std::process::Stdio::piped()),
            &["--isolate"],
            &["sh", "-c", script],
        );
        run.process.wait_for_stdout("started");
        net.write("b", "hand\n");
        drop(run.process.stdin());
        let run = run.wait();
        let branch = format!("intutic/{}", run.predicate()["session"].as_str().unwrap());
        run.verify(&["--isolated", "--produced", &format!("main..{branch}")]).assert_exit(0);
        work(net, "echo 1 >a; commit both");
        run.verify(&["--produced", "HEAD"]).assert_exit(1);

        work(net, "agent 'echo 2 >a'; commit agent");
        let verdict = verify(net, "../evidence/* --produced HEAD --isolated");
        assert!(verdict.stderr.contains("made without --isolate"), "{verdict}");
    });
}

#[test]
fn notes_carry_the_evidence_of_several_sessions_to_another_clone() {
    TestNet::run(|net| {
        net.write("Makefile", "test:\n\tsleep 0.1\n");
        work(net, &format!("{HISTORY}
            note() {{ intutic note | git notes --ref intutic append -F -; }}
            FLAGS=--monitor agent 'echo 1 >a; git commit -qam one'; note
            agent 'echo 2 >b; sleep 0.1; make test'; commit two; note
            git notes --ref intutic append -m 'Looks good.' -m 'intutic-evidence-v1 not evidence'
            git tag -am tag v1; git clone -q --no-local . ../clone; mv .git ../first; mv ../clone/.git ."));
        let range = "--produced origin/main..v1";
        let fails = |arguments: &str, status, cause: &str| {
            let verdict = verify(net, arguments);
            verdict.assert_exit(status);
            assert!(verdict.stderr.contains(cause), "{verdict}");
        };
        fails(range, 1, "run `git fetch origin refs/notes/intutic:refs/notes/intutic`");
        net.on_host(
            "git fetch -q ../first refs/notes/intutic:refs/notes/intutic; rm -r ../evidence",
        );
        fails(range, 1, "(one): in session");
        let verdict = verify(net, &format!("{range} --accept-monitor --tested 'make test'"));
        assert!(verdict.stdout.starts_with("verified: 2 sessions produced 2 commits"), "{verdict}");
        for name in
            ["@", "pr^0", "$(git rev-parse --short HEAD)", "HEAD~2..", "HEAD^^..refs/heads/pr"]
        {
            verify(net, &format!("--accept-monitor --produced {name}")).assert_exit(0);
        }
        fails("--produced HEAD --tested pytest", 1, "no test command starts with `pytest`");
        fails("--produced HEAD..HEAD", 2, "there is no commit in it");
        fails("--produced nothing", 2, "no branch, tag or commit is named");

        // With many notes, git moves each into a folder named by its commit's first digits.
        net.on_host(
            "id=$(git rev-parse HEAD); export GIT_INDEX_FILE=../index
            git update-index --add --cacheinfo 100644,$(git notes --ref intutic list HEAD),$(echo $id | sed 's,..,&/,')
            git update-ref refs/notes/intutic $(git commit-tree -m moved $(git write-tree))",
        );
        verify(net, "--produced HEAD").assert_exit(0);
        net.on_host("intutic key --new >../other; intutic key --signing-key ../other --name dev-2 >../signers");
        fails("--produced HEAD", 1, "left out: the signature is by none of the given keys");
    });
}

#[test]
fn a_shallow_clone_passes_only_if_it_has_the_whole_range() {
    TestNet::run(|net| {
        work(
            net,
            &format!(
                "{HISTORY}
            agent 'echo 1 >a; git commit -qam one; echo 2 >a; git commit -qam two'"
            ),
        );
        let base = net.on_host("git rev-parse main");
        for (depth, revisions, status) in
            [(1, "HEAD", 1), (2, "HEAD", 0), (3, &*format!("{}..HEAD", base.trim()), 0)]
        {
            let script = format!(
                "git clone -q --depth {depth} file://$PWD ../{depth}; cd ../{depth}
                intutic verify ../evidence/* --signers ../signers --produced {revisions}"
            );
            let verdict = net.direct(&["sh", "-ec", &script]);
            verdict.assert_exit(status);
            assert_eq!(verdict.stderr.contains("git fetch --unshallow"), status == 1, "{verdict}");
        }
    });
}
