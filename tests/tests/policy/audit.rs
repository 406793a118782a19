//! `sessions`, `show`, `tail` and `audit`, and how long their records are kept.

use std::fs::{self, File};
use std::time::SystemTime;

use intutic_tests::fake::HOSTILE;
use intutic_tests::{Process, Run, TestNet, Turn};
use serde_json::Value;

use crate::scene::{AGENT, Scene};

/// A session with a fetch, a denied host, and a denied call with a hostile name.
pub(crate) fn record(net: &TestNet) -> Run<'_> {
    let _host = net.host("docs.example.com").start();
    let _provider = net.provider([
        Turn::bash("probe http https://docs.example.com/guide"),
        Turn::bash("probe http https://other.example.com/"),
        Turn::call(HOSTILE, serde_json::json!({"command": "sudo id"}))
            .and_call("Bash", serde_json::json!({"command": "sudo id"})),
    ]);
    Scene::default().set_up(net);
    let flags = ["--allow", "docs.example.com", "--autonomy", "autopilot"];
    let run = net.sandbox(&flags, &["sh", "-c", AGENT, HOSTILE]);
    run.assert_attested("inspected");
    run
}

/// Each row as its depth, kind and title.
fn outline(rows: &Value) -> Vec<String> {
    let line = |row: &Value| {
        format!(
            "{} {} {}",
            row["depth"],
            row["kind"].as_str().unwrap(),
            row["title"].as_str().unwrap()
        )
    };
    rows.as_array().unwrap().iter().map(line).collect()
}

fn shown(net: &TestNet, flags: &[&str]) -> Value {
    net.told_json(&[&["show"], flags].concat()).remove(0)
}

#[test]
fn the_timeline_leads_from_turn_to_call_to_process_to_connection() {
    TestNet::run(|net| {
        let id = record(net).predicate()["session"].as_str().unwrap().to_owned();
        let session = shown(net, &[&id[id.len() - 8..], "--host", "docs.example.com"]);
        let rows = outline(&session["timeline"]);
        assert!(
            rows[0] == "0 turn claude-sonnet-4-5" && rows[1].starts_with("1 call probe http"),
            "{rows:#?}"
        );
        assert_eq!(
            rows[2..],
            [
                "2 process probe http https://docs.example.com/guide",
                "3 connection docs.example.com:443",
                "4 request GET docs.example.com/guide"
            ]
        );
        assert!(
            session["verification"]["valid"] == true
                && session["hosts"][0]["host"] == "api.anthropic.com",
            "{session}"
        );

        assert_eq!(
            outline(&shown(net, &["--kind", "call", "--problems", "--grep", "bash"])["timeline"])
                .len(),
            1
        );
        let text = net.told(&["show", "--problems"]);
        for part in [
            "evidence  verified, grade inspected",
            "connection [denied] other.example.com:443",
            "call [denied] sudo id",
        ] {
            assert!(
                text.contains(part) && !text.contains("docs.example.com"),
                "no {part} in {text}"
            );
        }
        let trail = net.trail(&["--event", "denied"]);
        assert_eq!(
            [&trail[0], trail.last().unwrap()],
            ["request_denied agent egress.default_deny", "run_denied agent commands.deny.sudo"]
        );

        net.told(&["run", "--", "true"]);
        let listed = |flags: &[&str]| {
            net.told_json(&[&["sessions"], flags].concat())[0]["sessions"]
                .as_array()
                .unwrap()
                .clone()
        };
        assert!(
            matches!(&listed(&["--here", "--since", "1h"])[..], [_, first] if first["id"] == id && first["grade"] == "inspected")
        );
        assert_eq!(
            [&["--problems"][..], &["--grade", "degraded"], &["--limit", "1"]]
                .map(|flags| listed(flags).len()),
            [1, 0, 1]
        );
        assert!(net.tell(&["show", "none"]).stderr.contains("neither a folder nor a session"));
    });
}

#[test]
fn agent_text_stays_text_in_the_terminal_and_the_step_summary() {
    TestNet::run(|net| {
        let run = record(net);
        let mut shell = net.shell(&["--ask", "deploy.example.com"]);
        net.write("body", HOSTILE);
        shell.run("probe http https://deploy.example.com/ --body-file body");
        let out = run.out.to_str().unwrap();
        let commands: [&[&str]; 6] = [
            &["show", out],
            &["tail", out],
            &["sessions"],
            &["audit"],
            &["approvals"],
            &["search", "onerror"],
        ];
        for command in commands {
            for flag in [&[][..], &["--json"]] {
                let text = net.told(&[command, flag].concat());
                let is_cut = command == ["sessions"] && flag.is_empty();
                assert!(is_cut || text.contains("<h6>"), "{command:?} lacks the text: {text}");
                assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{command:?}: {text:?}");
            }
        }
        run.verify(&["--summary", "summary.md"]).assert_exit(0);
        let summary = fs::read_to_string(net.workspace().join("summary.md")).unwrap();
        assert!(
            summary.contains("&#60;h6&#62;") && !summary.contains(['\x1b', '\u{202e}', '[']),
            "{summary}"
        );
        assert!(!summary.contains("<h6>") && !run.stderr.contains('\x1b'));
    });
}

#[test]
fn a_damaged_log_shows_where_it_breaks_and_all_the_rest() {
    TestNet::run(|net| {
        let run = record(net);
        let (path, out) = (run.out.join("events.jsonl"), run.out.to_str().unwrap());
        let whole = fs::read_to_string(&path).unwrap();
        let lines = Vec::from_iter(whole.split_inclusive('\n'));
        let with_line =
            |at: usize, text: &str| [&lines[..at], &[text], &lines[at + 1..]].concat().concat();
        let last = lines.len();
        for (damaged, line, cause) in [
            (with_line(4, "\0\0garbage\n"), 5, "is not a record"),
            (with_line(4, ""), 5, "a line was dropped"),
            (
                with_line(4, &lines[4].replacen("\"time\":\"2", "\"time\":\"1", 1)),
                6,
                "breaks its hash chain",
            ),
            (with_line(0, "{}\n"), 1, "is not a record"),
            (whole[..whole.len() - 9].to_owned(), last, "was cut in line"),
            (whole.replace('\n', "\r\n"), 1, "CRLF"),
        ] {
            fs::write(&path, damaged).unwrap();
            let session = shown(net, &[]);
            assert_eq!(net.told_json(&["sessions", "--here"])[0]["sessions"][0]["folder"], out);
            assert!(
                session["verification"]["valid"] == false
                    && session["verification"]["grade"].is_null(),
                "{session}"
            );
            assert!(
                matches!(&session["breaks"].as_array().unwrap()[..], [only] if only["line"] == line),
                "{}",
                session["breaks"]
            );
            let text = net.told(&["show", out, "--kind", "call"]);
            assert!(
                text.contains("break [damaged]")
                    && text.contains(cause)
                    && text.contains("[denied] sudo id"),
                "{text}"
            );
        }
        fs::write(&path, lines[..last - 1].concat()).unwrap();
        assert!(net.told(&["show", out]).contains("NOT verified: events.jsonl was cut"));
        fs::write(&path, "").unwrap();
        assert_eq!(shown(net, &[out])["verification"]["valid"], false);
    });
}

#[test]
fn tail_and_the_trail_follow_a_live_run() {
    TestNet::run(|net| {
        let mut shell = net.shell(&[]);
        assert_eq!(net.told_json(&["sessions"])[0]["sessions"][0]["status"], "live");
        let tail = Process::spawn(net.intutic().args(["tail", "--problems"]));
        let trail = Process::spawn(net.intutic().args(["audit", "--follow"]));
        trail.wait_for_stdout("session_started");
        shell.run("probe http https://other.example.com/");
        tail.wait_for_stdout("connection [denied] other.example.com:443");
        net.told(&["allow", "docs.example.com"]);
        trail.wait_for_stdout("allow docs.example.com");
        assert_eq!(trail.stdout().lines().count(), 3, "{}", trail.stdout());
        shell.finish();
        let tail = tail.wait();
        assert!(
            tail.status.success() && tail.stderr.contains("verified, grade inspected"),
            "{tail}"
        );
    });
}

#[test]
fn retention_deletes_only_this_workspace_s_old_records_and_only_when_trusted() {
    TestNet::run(|net| {
        net.told(&["run", "--", "true"]);
        let exported = net.sandbox(&[], &["true"]).out;
        fs::create_dir(net.scratch().join("other")).unwrap();
        Process::run(
            net.intutic().current_dir(net.scratch().join("other")).args(["run", "--", "true"]),
        )
        .assert_exit(0);
        let sessions = || net.told_json(&["sessions"])[0]["sessions"].as_array().unwrap().clone();
        for session in sessions() {
            let log = File::open(format!("{}/events.jsonl", session["folder"].as_str().unwrap()))
                .unwrap();
            log.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        let trails = fs::read_dir(net.state().join("audit")).unwrap();
        let old_days = Vec::from_iter(
            trails.map(|trail| trail.unwrap().path().join("audit-2020-01-01.jsonl")),
        );
        old_days.iter().for_each(|day| fs::write(day, "").unwrap());

        net.write(".intutic/policy.toml", "[audit]\nretention = '30d'");
        assert!(
            net.tell(&["run", "--", "true"])
                .stderr
                .contains("would widen (the retention of evidence)")
        );
        assert_eq!(sessions().len(), 4);
        net.told(&["trust"]);
        net.told(&["run", "--", "true"]);
        assert_eq!((sessions().len(), old_days.iter().filter(|day| day.exists()).count()), (3, 1));
        assert!(exported.join("attestation.json").exists());
        assert!(
            net.told(&["audit", "--event", "deleted"])
                .contains("2 sessions, and 1 day of the trail")
        );
    });
}

#[test]
fn a_managed_policy_s_audit_section_replaces_a_project_s_whole() {
    TestNet::run(|net| {
        let collectors =
            ["team.example.com", "company.example.com"].map(|name| net.host(name).start());
        let own = "[audit]\nretention = '30d'\notlp = 'https://team.example.com'";
        net.write(".intutic/policy.toml", own);
        net.told(&["trust"]);
        let trail = fs::read_dir(net.state().join("audit")).unwrap().next().unwrap().unwrap();
        let old_day = trail.path().join("audit-2020-01-01.jsonl");
        // Whether an old day outlasts a run, and how many exports each collector has had.
        let after_a_run = || {
            fs::write(&old_day, "").unwrap();
            net.told(&["run", "--", "true"]);
            (old_day.exists(), collectors.each_ref().map(|host| host.requests().len()))
        };
        assert_eq!(after_a_run(), (false, [1, 0]));

        let managed = "[audit]\notlp = 'https://company.example.com'";
        net.write_etc("intutic/policy.toml", managed, 0o644);
        assert_eq!(after_a_run(), (true, [1, 1]));
    });
}
