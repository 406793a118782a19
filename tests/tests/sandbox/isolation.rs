//! `run --isolate`.

use std::fs;

use intutic_tests::{Run, TestNet};

const REPOSITORY: &str = "git init -q; git config user.name Test; git config user.email test@example.com
    echo one >kept; echo one >changed; echo one >gone; echo built >.gitignore; git add -A; git commit -qm first
    echo mine >>changed; echo mine >untracked; echo cache >built; touch -d 2020-01-01 built";
const WORK: &str = "test $(cat built) = cache; test $(date -r built +%Y) = 2020; echo theirs >>changed
    rm gone; printf '\\0\\377' >'new é'; chmod +x kept; ln -s kept link; echo more >built; echo rules >AGENTS.md";
/// Every name, mode and content below the working folder.
const FINGERPRINT: &str = "find . -printf '%p %m %l\\n' -type f -exec sha256sum {} + | sort";

fn isolated<'net>(net: &'net TestNet, flags: &[&str], script: &str) -> Run<'net> {
    let run = net.sandbox(&[&["--isolate"], flags].concat(), &["sh", "-ec", script]);
    run.assert_exit(0);
    run.assert_attested("inspected");
    run
}

fn copies(net: &TestNet) -> Vec<std::path::PathBuf> {
    fs::read_dir(net.state().join("copies")).unwrap().map(|own| own.unwrap().path()).collect()
}

#[test]
fn the_checkout_is_untouched_and_the_patch_gives_what_the_agent_left() {
    TestNet::run(|net| {
        net.on_host(REPOSITORY);
        let before = net.on_host(FINGERPRINT);
        let script = format!(
            "test $PWD = {}; {WORK}; git add -A; git config user.name Other",
            net.workspace().display()
        );
        let run = isolated(net, &[], &script);
        assert_eq!(net.on_host(FINGERPRINT), before);
        assert!(copies(net).is_empty() && run.stderr.contains("AGENTS.md changed"), "{run}");

        let apply = run.stderr.lines().find_map(|line| line.strip_prefix("  patch     ")).unwrap();
        let changes = &run.predicate()["changes"];
        let digest = net.on_host(&apply.replace("git apply", "sha256sum"));
        assert!(
            changes["patch_sha256"] == digest[..64] && run.predicate()["isolated"] == true,
            "{changes}"
        );
        assert_eq!(
            net.on_host(&format!("{apply}; git add -A; git write-tree")).trim(),
            changes["diff"]["tree"]
        );
        assert_eq!(net.on_host("cat changed built"), "one\nmine\ntheirs\ncache\n");
    });
}

#[test]
fn work_that_the_patch_lacks_stays_in_the_copy() {
    for (script, cause) in [
        ("git commit -qam agent", "it lacks the agent's commits"),
        ("git tag only $(git commit-tree -m agent HEAD^{tree})", "it lacks the agent's commits"),
        ("rm -rf .git/objects", "git could not make it"),
    ] {
        TestNet::run(|net| {
            net.on_host(&format!("{REPOSITORY}; git worktree add -q ../tree"));
            let before = net.on_host(FINGERPRINT);
            let run = isolated(net, &[], &format!("echo theirs >>changed; {script}"));
            assert!(run.stderr.contains(cause) && net.on_host(FINGERPRINT) == before, "{run}");
            assert_eq!(
                fs::read_to_string(copies(net)[0].join("workspace/changed")).unwrap(),
                "one\nmine\ntheirs\n"
            );
        });
    }
}

#[test]
fn a_worktree_s_repository_is_copied_too_and_the_guards_hold_in_the_copy() {
    TestNet::run(|net| {
        net.write(".intutic/policy.toml", "[files]\nhide = ['kept']");
        net.on_host(&format!("{REPOSITORY}; git worktree add -q ../tree"));
        let before = net.on_host(FINGERPRINT);
        let script = "test -z \"$(cat kept)\" && ! echo >.intutic/policy.toml && echo x >new && git add new && git commit -qm agent";
        let mut intutic = net.intutic();
        let flags = ["--isolate", "--patch", "../out.patch"];
        net.start_sandbox(
            intutic.current_dir(net.scratch().join("tree")),
            &flags,
            &["sh", "-c", script],
        )
        .wait()
        .assert_exit(0);
        assert_eq!(net.on_host(FINGERPRINT), before);
        assert_eq!(
            net.on_host("cd ../tree; git status --short; git apply --numstat ../out.patch"),
            "1\t0\tnew\n"
        );
    });
}

#[test]
fn it_does_not_start_where_it_could_yield_no_patch() {
    TestNet::run(|net| {
        let refused = |flags: &[&str], cause: &str| {
            let run = net.sandbox(flags, &["touch", "ran"]);
            assert!(run.status.code() == Some(125) && run.stderr.contains(cause), "{run}");
        };
        refused(&["--isolate"], "this is no git repository");
        net.on_host("git init -q");
        refused(
            &["--isolate", "--patch", "none/a.patch"],
            "not a plain file in a folder that exists",
        );
        assert!(isolated(net, &[], "true").stderr.contains("it changed no file"));
        assert!(!net.workspace().join("ran").exists());
    });
}

#[test]
fn the_patch_follows_no_link_that_the_agent_left() {
    TestNet::run(|net| {
        net.on_host(REPOSITORY);
        let victim = net.write("../home/victim/work.patch", "mine");
        net.on_host("mkdir -p ../out/inner");
        let flags = ["--write", "../out", "--patch", "../out/inner/work.patch"];
        isolated(net, &flags, "echo >new; ln -s ~/victim/work.patch ../out/inner");
        net.on_host("git apply ../out/inner/work.patch");
        let run = isolated(
            net,
            &flags,
            "echo >other; mv ../out/inner ../out/old; ln -s ~/victim ../out/inner",
        );
        assert!(run.stderr.contains("replaced by a link"), "{run}");
        assert_eq!(fs::read_to_string(victim).unwrap(), "mine");
    });
}
