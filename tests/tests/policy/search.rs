//! Cited search.

use std::fs;

use intutic_tests::{TestNet, fake};
use serde_json::{Value, json};

use crate::audit::record;

fn search(net: &TestNet, words: &str) -> Value {
    let found = net.tell(&["search", "--json", words]);
    let results: Value = found.stdout.parse().unwrap_or_else(|_| panic!("{found}"));
    assert_eq!(results["grounded"], found.status.success());
    assert_eq!(results["grounded"], results["passages"] != json!([]));
    results
}

fn citations(net: &TestNet, words: &str) -> Vec<String> {
    let passages = search(net, words)["passages"].take();
    passages
        .as_array()
        .unwrap()
        .iter()
        .map(|own| own["citation"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn passages_come_from_sops_tracked_files_and_logs_and_cite_their_lines() {
    TestNet::run(|net| {
        net.write(
            ".intutic/sops/release.md",
            "\u{feff}# Releases\r\n\r\nA deploy needs two reviewers.\r\n",
        );
        let log = record(net).out.join("events.jsonl");
        let key = fake::private_key();
        net.write(
            "src/retry.rs",
            format!("{key}\n\n\n\n\n\nfn backoff() {{}}\n// Retries are throttled.\n"),
        );
        net.write("untracked.md", "Retries are throttled.");
        let first =
            fs::read_to_string(net.workspace().join("src/retry.rs")).unwrap().lines().count() - 1;
        for setup in [
            "git init -q",
            "git update-index --index-version 4",
            "rm -rf .git; git init -q --object-format=sha256",
        ] {
            net.direct(&["sh", "-ec", &format!("{setup}; git add src .intutic; git add -N ran")])
                .assert_exit(0);
            assert_eq!(
                citations(net, "how is a retry throttled?"),
                [format!("src/retry.rs:{first}-{}", first + 1)]
            );
        }
        assert_eq!(citations(net, "who reviews deploys"), [".intutic/sops/release.md:1-3"]);

        let found = &search(net, "docs.example.com/guide")["passages"][0];
        let line = fs::read_to_string(&log)
            .unwrap()
            .lines()
            .nth(found["start"].as_u64().unwrap() as usize - 1)
            .unwrap()
            .to_owned();
        assert!(found["path"] == log.to_str().unwrap() && line.contains("/guide"), "{found}");
        for nothing in ["zebra", "zebra giraffe deploy", "NEAR(zebra OR text:*) \"; DROP"] {
            assert_eq!(citations(net, nothing), [""; 0]);
        }
        let asked = net.console().call("POST", "/knowledge/query", r#"{"query": "reviewers"}"#);
        assert_eq!(asked, (200, search(net, "reviewers")));
    });
}

#[test]
fn no_secret_is_shown_or_can_be_guessed_at_and_no_link_leads_out() {
    TestNet::run(|net| {
        let secret = fake::aws_access_key();
        net.write("settings.py", format!("walrus = '{secret}'"));
        net.write(".intutic/policy.toml", "[files]\nhide = ['private']");
        for name in [".env", "private/a", "../outside/a", "linked/a"] {
            net.write(name, "walrus");
        }
        let script = "git init -q; ln -s ../outside/a link; git add -A; rm -r linked; ln -s ../outside linked";
        net.direct(&["sh", "-ec", script]).assert_exit(0);
        let found = search(net, "walrus")["passages"].take();
        assert!(
            matches!(&found.as_array().unwrap()[..], [only] if only["text"] == "walrus = '[REDACTED_SECRET]'"),
            "{found}"
        );
        assert_eq!(citations(net, &secret), [""; 0]);
        let console = net.console();
        let file = |name: &str| console.call("GET", &format!("/knowledge/file?path={name}"), "");
        assert_eq!(file("settings.py").1["lines"], json!(["walrus = '[REDACTED_SECRET]'"]));
        for name in [".env", "private/a", "../outside/a", "linked/a", "link", "/etc/hosts"] {
            assert_eq!(file(name).0, 404, "{name}");
        }

        // A policy that cannot be read hides nothing, so no file may be shown.
        net.write(".intutic/policy.toml", "[files]\nhide = ['private'");
        let found = search(net, "walrus");
        assert!(found["grounded"] == false && found["notes"].to_string().contains("policy.toml"));
        assert_eq!(file("private/a").0, 500);
        net.write(".intutic/policy.toml", "");
        net.write(".git/index", "DIRC\0\0\0\x02\x7f\0\0\0cut");
        assert!(
            search(net, "walrus")["notes"][0]
                .as_str()
                .unwrap()
                .contains("git's index cannot be read")
        );
    });
}

#[test]
fn words_are_found_inside_unspaced_text_although_an_sop_has_a_mistake() {
    TestNet::run(|net| {
        net.write(
            ".intutic/sops/a.md",
            "---\ndeny_tool: Bash\n---\n本番環境へのデプロイには承認が必要です。",
        );
        net.write("zh.md", format!("{}部署到生产环境之前使用kubectl检查。", "前言。".repeat(99)));
        net.write("th.md", "ห้ามลบฐานข้อมูลในป่า");
        net.write("ko.md", "배포는 승인이 필요합니다");
        net.on_host("git init -q; git add *.md");
        for (words, cited) in [
            ("デプロイ", ".intutic/sops/a.md:1-4"),
            ("承認", ".intutic/sops/a.md:1-4"),
            ("本番環境にデプロイするには？", ".intutic/sops/a.md:1-4"),
            ("生产环境", "zh.md:1-1"),
            ("kubectl", "zh.md:1-1"),
            ("ฐานข้อมูล", "th.md:1-1"),
            ("승인", "ko.md:1-1"),
        ] {
            assert_eq!(citations(net, words), [cited], "{words}");
        }
        for nothing in ["プロイセン", "環本", "ป้า"] {
            assert_eq!(citations(net, nothing), [""; 0], "{nothing}");
        }
        let found = net.tell(&["search", "生产环境"]);
        assert!(
            found.stdout.contains("部署到生产环境") && found.stderr.contains("a.md:2"),
            "{found}"
        );
    });
}

#[test]
fn a_forged_line_grounds_nothing() {
    TestNet::run(|net| {
        let out = record(net).out;
        assert_eq!(search(net, "docs.example.com/guide")["grounded"], true);
        let (log, attestation) = (out.join("events.jsonl"), out.join("attestation.json"));
        let genuine = fs::read_to_string(&log).unwrap();
        fs::write(&log, genuine.replace("/guide", "/walrus")).unwrap();
        let found = search(net, "walrus");
        assert!(found["grounded"] == false && found["unverified"] == json!([]), "{found}");
        assert!(found["notes"].to_string().contains("was not searched (damaged)"), "{found}");

        // Without its signature and the lines after it, a forged line breaks no chain.
        let lines = genuine.split_inclusive('\n');
        let count = lines.clone().position(|own| own.contains(r#""path":"/guide""#)).unwrap() + 1;
        let mut lines = Vec::from_iter(lines.take(count).map(str::to_owned));
        lines[count - 1] = lines[count - 1].replace("/guide", "/walrus");
        fs::write(&log, lines.concat()).and_then(|()| fs::remove_file(attestation)).unwrap();
        assert_eq!(search(net, "walrus")["grounded"], false);
        let found = net.tell(&["search", "walrus"]);
        assert!(
            found.stdout.contains("NOT verified") && found.stdout.contains("/walrus"),
            "{found}"
        );
    });
}
