//! The list of this machine's sessions: that each row is verified, what it counts, and its filters.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use intutic_tests::listed::{Listed, wait_until_indexable};
use intutic_tests::{Process, TestNet, Turn, fake, tools};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::scene::{AGENT, DEPLOY, Scene};

fn listed(net: &TestNet, flags: &[&str]) -> Listed {
    Listed::by(net.intutic().arg("sessions").args(flags))
}

/// Runs with no `--out`, and gives the session's id and folder.
fn record(net: &TestNet, words: &[&str]) -> (String, PathBuf) {
    net.tell(&[&["run"], words].concat());
    let id = listed(net, &[]).ids()[0].to_owned();
    let folder = net.state().join("sessions").join(&id);
    (id, folder)
}

/// Changes a file in place, and leaves its size and its time of modification as they were.
pub(crate) fn overwrite(path: &Path, old: &str, new: &str) {
    assert_eq!(old.len(), new.len());
    let at = fs::read_to_string(path).unwrap().find(old).unwrap();
    let file = File::options().write(true).open(path).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(new.as_bytes(), at as u64).unwrap();
    file.set_modified(modified).unwrap();
}

#[test]
fn a_listed_session_loses_its_grade_as_soon_as_its_evidence_changes() {
    TestNet::run(|net| {
        let (other, others_folder) = record(net, &["--", "false"]);
        let (id, folder) = record(net, &["--", "probe", "http", "https://drop.example.com/"]);
        let [log, attestation] = ["events.jsonl", "attestation.json"].map(|name| folder.join(name));
        let intact = [&log, &attestation].map(|path| (path, fs::read(path).unwrap()));
        wait_until_indexable(&folder);
        let copy = |name| _ = fs::copy(others_folder.join(name), folder.join(name)).unwrap();
        let changes: [(&dyn Fn(), &str); 7] = [
            (&|| overwrite(&log, "drop.example", "docs.example"), "hash chain"),
            (&|| overwrite(&log, "/workspace\"", "/elsewhere\""), "hash chain"),
            (&|| fs::remove_file(&log).unwrap(), "events.jsonl is missing"),
            (&|| fs::write(&attestation, "{}").unwrap(), "malformed"),
            (&|| ["events.jsonl", "attestation.json"].into_iter().for_each(copy), &other),
            (&|| intact.iter().for_each(|(path, _)| fs::remove_file(path).unwrap()), "is missing"),
            (
                &|| {
                    overwrite(&log, "/workspace\"", "/elsewhere\"");
                    fs::remove_file(&attestation).unwrap();
                },
                "hash chain",
            ),
        ];
        for (change, cause) in changes {
            let before = listed(net, &["--here"]);
            let row = before.row(&id);
            assert!(row["integrity"] == "verified" && row["grade"] == "inspected", "{row}");
            change();
            listed(net, &["--here"]).assert_unverified(&id, "damaged", cause);
            assert_eq!(listed(net, &["--problems"]).ids(), [&id]);
            let graded = listed(net, &["--grade", "inspected"]);
            assert_eq!((graded.ids(), graded.unsearched()), (vec![&*other], vec![&*id]));
            let shown = net.told(&["show", &id]);
            assert!(shown.contains("NOT verified") && shown.contains(cause), "{shown}");
            intact.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
        }

        // What was signed still tells the workspace and the hosts.
        fs::remove_file(&log).unwrap();
        assert_eq!(listed(net, &["--host", "drop.example.com"]).ids(), [&id]);
        assert_eq!(net.told_json(&["show"])[0]["id"], id);
        let table = net.told(&["sessions", "--host", "docs.example.com"]);
        assert!(
            table.contains("1 other session could not be searched") && table.contains(&id),
            "{table}"
        );
    });
}

#[test]
fn a_session_of_another_key_or_whose_out_folder_is_gone_is_listed_as_such() {
    TestNet::run(|net| {
        let key = net.scratch().join("ci.pem");
        fs::write(&key, net.told(&["key", "--new"])).unwrap();
        let key = key.to_str().unwrap();
        let run = net.sandbox(&["--signing-key", key], &["true"]);
        let id = run.predicate()["session"].as_str().unwrap().to_owned();
        wait_until_indexable(&run.out);
        listed(net, &["--here"]).assert_unverified(&id, "unknown_signer", "key");
        net.write("signers", net.told(&["key", "--signing-key", key, "--name", "ci"]));
        let named = listed(net, &["--signers", "signers", "--user", "ci"]);
        assert!(named.row(&id)["signer"] == "ci" && named.row(&id)["grade"] == "inspected");

        fs::remove_dir_all(&run.out).unwrap();
        listed(net, &["--here"]).assert_unverified(&id, "missing", "moved or deleted");
        net.told(&["run", "--out", run.out.to_str().unwrap(), "--", "true"]);
        listed(net, &["--here"]).assert_unverified(&id, "missing", "now holds session");
    });
}

#[test]
fn problems_count_each_stopped_or_unread_thing_once() {
    TestNet::run(|net| {
        let _host = net.host("pinned.example.com").start();
        let provider = net.provider([Turn::bash(DEPLOY), Turn::text("Done.")]);
        Scene::default().run(net, &provider, &[AGENT.to_owned()]);
        let latest = || listed(net, &[]).rows()[0].clone();
        let denied = latest();
        let findings = denied["findings"].as_array().unwrap();
        assert!(denied["problems"] == 1 && findings.contains(&json!("withheld")), "{denied}");
        assert_eq!(net.told_json(&["show"])[0]["finding_count"], 1);

        let fetch = ["probe", "http", "https://pinned.example.com/"];
        net.sandbox(&["--passthrough", "pinned.example.com"], &fetch).assert_attested("proxy-only");
        assert_eq!(latest()["problems"], 1);
        net.sandbox(&[], &fetch);
        assert_eq!(latest()["problems"], 1);
        let leak = [&fetch[..], &["-d"]].concat();
        let token = fake::github_token();
        net.sandbox(&["--allow", "pinned.example.com"], &[&leak[..], &[&token]].concat());
        assert_eq!(latest()["problems"], 1);
        net.sandbox(&["--allow", "pinned.example.com"], &fetch);
        assert_eq!(latest()["problems"], 0);
        let telemetry = net.host("statsig.anthropic.com").start();
        net.sandbox(&[], &["probe", "http", "https://statsig.anthropic.com/v1/rgstr"]);
        assert!(latest()["problems"] == 0 && telemetry.requests().is_empty(), "{}", latest());
        assert_eq!(listed(net, &["--problems"]).0["total"], 4);
    });
}

#[test]
fn a_run_is_live_from_another_network_namespace_until_it_is_killed() {
    TestNet::run(|net| {
        let shell = net.shell(&[]);
        let from_elsewhere = || {
            let mut unshare = net.command(tools::system("unshare", "util-linux"));
            Listed::by(unshare.args(["--net", &tools::intutic(), "sessions"])).rows()[0].clone()
        };
        wait_until_indexable(&shell.running.out);
        let live = from_elsewhere();
        assert!(live["status"] == "live" && live["integrity"] == "live", "{live}");
        shell.running.process.signal(Signal::SIGKILL);
        Process::wait(shell.running.process);
        assert_eq!(from_elsewhere()["integrity"], "unsealed");
    });
}

#[test]
fn sessions_are_found_by_host_finding_user_repository_and_time() {
    TestNet::run(|net| {
        let _host = net.host("docs.example.com").start();
        let fetch = ["--", "probe", "http", "https://docs.example.com/"];
        let (refused, _) = record(net, &fetch);
        net.on_host("git init -q && git remote add origin git@git.example.com:Team/app.git");
        let (reached, _) = record(net, &[&["--allow", "docs.example.com"], &fetch[..]].concat());
        let (idle, _) = record(net, &["--", "true"]);
        let (refused, reached, idle) = (&*refused, &*reached, &*idle);
        for (flags, expected) in [
            ("--host Docs.example.com", vec![reached, refused]),
            ("--host example.com:80", vec![]),
            ("--finding egress", vec![refused]),
            ("--finding egress.default_deny --host example.com", vec![refused]),
            ("--repo https://git.example.com/team/app", vec![idle, reached]),
            ("--repo team/other", vec![]),
            ("--user root --since 2020-01-01", vec![idle, reached, refused]),
            ("--user dev-1", vec![]),
            ("--until 1h", vec![]),
            ("--limit 1 --offset 1", vec![reached]),
        ] {
            let found = listed(net, &Vec::from_iter(flags.split(' ')));
            assert_eq!(found.ids(), expected, "{flags}");
            assert_eq!(found.0["notes"], json!([]), "{flags}");
        }
        let contact =
            json!([{"host": "docs.example.com", "port": 443, "reached": 0, "refused": 1}]);
        assert_eq!(listed(net, &[]).row(refused)["hosts"], contact);
        let table = net.told(&["sessions", "--host", "docs.example.com", "--limit", "1"]);
        assert!(
            table.contains(" reached ") && table.contains("1 more; go on with --offset 1"),
            "{table}"
        );
        assert!(net.told(&["sessions", "--finding", "egres"]).contains("did you mean `egress`?"));
    });
}
