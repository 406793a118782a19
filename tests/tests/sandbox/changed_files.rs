//! The log's list of the files that a run changed, and their diffs.

use std::fs;

use intutic_tests::{Run, TestNet, fake};
use serde_json::{Value, json};

use crate::undo::{REPOSITORY, agent, row};

fn by_run(run: &Run<'_>) -> Value {
    run.events_of("changes")[0]["by_run"].take()
}

/// What `show` prints after the timeline, on a machine that has only the evidence.
fn shown(net: &TestNet, run: &Run<'_>, flags: &[&str]) -> String {
    let mut show = net.intutic();
    show.arg("show").arg(&run.out).args(flags).arg("--key").arg(net.public_key());
    let shown = intutic_tests::Process::run(show.env("INTUTIC_HOME", net.scratch().join("other")));
    shown.assert_exit(0);
    shown.stdout.splitn(3, "\n\n").nth(2).unwrap_or_default().to_owned()
}

#[test]
fn every_file_is_listed_with_its_diff_apart_from_what_was_uncommitted() {
    TestNet::run(|net| {
        net.on_host(REPOSITORY);
        let run = agent(
            net,
            "for n in $(seq 10 29); do echo $n >new$n; done; echo theirs >>src/a; rm src/b; chmod +x c
            ln -s c link; printf 'a\\033[2Jb\\n' >odd; git add -A; git commit -qm agent",
        );
        assert_eq!(row(&run, "changed"), ["25 files"]);
        assert_eq!(run.predicate()["changes"]["by_run"], json!({"changed_files": 25}));
        let new = String::from_iter((10..30).map(|n| format!("  added   new{n} (+1 -0)\n")));
        let list = format!(
            "25 files changed\n  changed c (mode 100644 to 100755)\n  added   link (+1 -0; mode 120000)\n\
            {new}  added   odd (+1 -0)\n  changed src/a (+1 -0)\n  deleted src/b (+0 -1)\n"
        );
        assert_eq!(shown(net, &run, &[]), list);
        let diffs = shown(net, &run, &["--diff"]);
        let hunk =
            "src/a (+1 -0)\n    @@ -19,3 +19,4 @@\n     19\n     20\n     mine\n    +theirs\n";
        assert!(diffs.contains(hunk) && diffs.contains(r"+a\u{1b}[2Jb"), "{diffs}");
    });
}

#[test]
fn a_run_that_changes_nothing_says_so_whatever_was_uncommitted() {
    TestNet::run(|net| {
        net.on_host(REPOSITORY);
        for script in ["true", "true", "mkdir build; echo a >build/a; touch c; git status"] {
            let run = agent(net, script);
            assert_eq!(by_run(&run), json!({"changed_files": 0}));
            assert_eq!(
                run.predicate()["changes"]["at_start"]["files"],
                json!(["M c", "A notes", "M src/a"])
            );
            let all = net.on_host("intutic show");
            assert!(row(&run, "changed").is_empty() && !all.contains("changed"), "{run}{all}");
        }
    });
}

#[test]
fn no_secret_and_no_binary_content_reaches_the_log() {
    TestNet::run(|net| {
        let (key, token) = (fake::private_key(), fake::github_token());
        net.on_host(REPOSITORY);
        net.write("key.txt", format!("{}\nend\n", key.trim()));
        net.write("token.txt", format!("{token}\n"));
        let run = agent(
            net,
            "echo more >>key.txt; (echo copy; cat token.txt) >copy.txt; printf 'private\\0' >image
            echo WORD=private | tee -a .env >prod.env; echo private >a.log; yes private | head -c 2M >large",
        );
        let list = "7 files changed
  changed .env (no diff: a file for secrets)
  added   a.log (no diff: ignored by git)
  added   copy.txt (+2 -0)
  added   image (no diff: a binary file)
  changed key.txt (+1 -0)
  added   large (no diff: the file is over 1 MiB)
  added   prod.env (no diff: a file for secrets)\n";
        assert_eq!(shown(net, &run, &[]), list);
        let logged = by_run(&run).to_string();
        let body = key.lines().filter(|line| !line.starts_with('-'));
        for secret in body.chain([&*token, "private"]) {
            assert!(!logged.contains(secret), "{secret} is in {logged}");
        }
    });
}

#[test]
fn only_a_trusted_policy_keeps_diffs_out() {
    TestNet::run(|net| {
        net.write(".intutic/policy.toml", "[audit]\ndiffs = false\n");
        for (flags, line) in [
            (&[][..], "added   a (+1 -0)"),
            (
                &["--policy", ".intutic/policy.toml"],
                "changed a (no diff: the policy keeps diffs out)",
            ),
        ] {
            let run = net.sandbox(flags, &["sh", "-c", "echo more >>a"]);
            assert_eq!(shown(net, &run, &[]), format!("1 file changed\n  {line}\n"));
        }
    });
}

#[test]
fn a_large_change_keeps_the_log_small_and_the_source_files_in_it() {
    TestNet::run(|net| {
        net.on_host(REPOSITORY);
        let run = agent(
            net,
            "mkdir -p node_modules/a dist zz; (cd node_modules/a; seq 3000 | split -l1 -a4)
            for n in $(seq 40); do seq 12000 >dist/$n; done; echo source >zz/main",
        );
        let changes = by_run(&run);
        let files = changes["files"].as_array().unwrap();
        assert_eq!((&changes["changed_files"], files.len()), (&json!(3041), 42));
        assert_eq!(
            files[0],
            json!({"path": "zz/main", "change": "added", "diff": "@@ -0,0 +1 @@\n+source\n"})
        );
        assert_eq!(files[1]["omitted"], "the diff is over 64 KiB");
        assert_eq!(files[40]["omitted"], "the run's diffs are over their limit");
        assert_eq!(
            (&files[41]["path"], &files[41]["files"]),
            (&json!("node_modules/"), &json!(3000))
        );
        let size = |name| fs::metadata(run.out.join(name)).unwrap().len();
        assert!(size("events.jsonl") < 3 << 20 && size("attestation.json") < 32 << 10);
    });
}
