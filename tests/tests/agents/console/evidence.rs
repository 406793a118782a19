//! Reading evidence on the page: the list, search, links, and an evidence store.

use std::fs;
use std::path::PathBuf;

use intutic_tests::messages::history;
use intutic_tests::{Browser, Process, Run, S3Server, TestNet, Turn};
use serde_json::json;

use super::photograph;

const SOP: &str = "---\ndeny_tools: Bash\n---\n本番環境へのデプロイには承認が必要です。\n";

pub(super) struct Sessions {
    /// It has one denied call.
    denied: Recorded,
    /// It has one connection that was relayed unread.
    relayed: Recorded,
    /// It has more rows than the page draws at first, and its last request is for `/walrus`.
    long: Recorded,
    /// It ran in another workspace.
    other: Recorded,
}

struct Recorded {
    id: String,
    log: PathBuf,
}

impl Sessions {
    pub(super) fn record(net: &TestNet) -> Self {
        let (_docs, _provider) =
            (net.host("docs.example.com").start(), net.provider([Turn::bash("ls")]));
        net.write(".intutic/sops/release.md", SOP);
        let notes = (1..=900).map(|n| if n == 700 { "A narwhal.\n" } else { "Filler.\n" });
        net.write("notes.txt", String::from_iter(notes));
        net.on_host("git init -q; git add notes.txt; mkdir ../other");
        let shell =
            |flags: &[&str], line: &str| Recorded::of(&net.sandbox(flags, &["sh", "-c", line]));
        let mut elsewhere = net.intutic();
        elsewhere.current_dir(net.scratch().join("other"));
        let many =
            "curl -s 'https://docs.example.com/[1-450]' https://docs.example.com/wal$(echo rus)";
        Self {
            denied: shell(&[], &net.asking(&[], &history("Tidy the build folder", &[]))),
            relayed: shell(
                &["--passthrough", "docs.example.com"],
                "curl -s https://docs.example.com/",
            ),
            long: shell(&["--allow", "docs.example.com"], many),
            other: Recorded::of(&net.start_sandbox(&mut elsewhere, &[], &["true"]).wait()),
        }
    }
}

impl Recorded {
    fn of(run: &Run<'_>) -> Self {
        run.assert_exit(0);
        let id = run.predicate()["session"].as_str().unwrap().to_owned();
        Self { id, log: run.out.join("events.jsonl") }
    }

    fn row(&self, inner: &str) -> String {
        format!("tr:has(a[href*='{}']) {inner}", self.id)
    }

    fn edit(&self, from: &str, to: &str) {
        let text = fs::read_to_string(&self.log).unwrap();
        assert!(text.contains(from));
        fs::write(&self.log, text.replace(from, to)).unwrap();
    }
}

pub(super) fn check(net: &TestNet, sessions: &Sessions, browser: &mut Browser) {
    the_list_counts_filters_and_goes_on(sessions, browser);
    a_link_opens_in_a_new_tab_in_its_workspace(sessions, browser);
    a_result_opens_at_its_line_and_back_keeps_the_search(net, browser);
    tampering_shows_at_once_and_grounds_nothing(sessions, browser);
}

#[track_caller]
fn wait_for_rows(browser: &mut Browser, wanted: &[&Recorded]) {
    let ids = Vec::from_iter(wanted.iter().map(|own| own.id.as_str())).join(",");
    let shown = r"[...document.querySelectorAll('td a')].map(own => own.hash.split(/[\/?]/)[2])";
    browser.wait_for(&format!("{shown}.join() == '{ids}'"));
}

fn search(browser: &mut Browser, words: &str) {
    browser.go_to_tab("search");
    browser.find(".empty", "makes nothing up");
    browser.type_in(".query input", words);
    browser.press_enter(false);
}

fn the_list_counts_filters_and_goes_on(sessions: &Sessions, browser: &mut Browser) {
    let Sessions { denied, relayed, long, other } = sessions;
    browser.go_to_tab("sessions");
    browser.find(&denied.row("a"), "Tidy the build folder");
    let problems = [denied, relayed, long].map(|own| browser.texts(&own.row("td:last-child")));
    assert_eq!(problems, [["1"], ["1"], ["0"]]);
    assert_eq!(browser.texts(&other.row("a")), [""; 0]);
    browser.click(".tools button", "All workspaces");
    browser.find(&other.row(".where"), "/other");
    photograph(browser, "all-sessions", 900);

    browser.type_in("[name=host]", "docs.example.com");
    browser.press_enter(false);
    wait_for_rows(browser, &[long, relayed]);
    browser.click(".tools button", "With problems");
    wait_for_rows(browser, &[relayed]);
    browser.type_in("[name=since]", "soon");
    browser.press_enter(false);
    browser.find(".notice.bad", "`since` is wrong");

    browser.value("location.hash = '/sessions?host=docs.example.com&limit=1'");
    wait_for_rows(browser, &[long]);
    browser.click(".foot button", "Show older");
    wait_for_rows(browser, &[relayed]);
    assert_eq!(browser.texts(".foot button"), ["Back to the newest"]);
}

fn a_link_opens_in_a_new_tab_in_its_workspace(sessions: &Sessions, browser: &mut Browser) {
    browser.value(
        "workspace.value = [...workspace.options].find(own => own.value.endsWith('/other')).value;
        workspace.dispatchEvent(new Event('change'))",
    );
    wait_for_rows(browser, &[&sessions.other]);
    browser.in_new_tab("td a", "true", |tab| {
        tab.find(".evidence.good", "Verified");
        tab.click("nav a", "sessions");
        wait_for_rows(tab, &[&sessions.other]);
    });
    browser.value("location.hash = '/sessions'");
    browser.find(&sessions.long.row("a"), "");
}

fn a_result_opens_at_its_line_and_back_keeps_the_search(net: &TestNet, browser: &mut Browser) {
    net.write(".intutic/sops/typo.md", "---\ndeny_tool: Bash\n---\n");
    search(browser, "デプロイ");
    browser.find(".passage mark", "デプロイ");
    browser.find(".caveat", "typo.md:2");

    for (words, link, cited) in
        [("narwhal", "notes.txt:689-704", "A narwhal."), ("walrus GET", "events.jsonl", "/walrus")]
    {
        search(browser, words);
        browser.click(".passage a", link);
        browser.wait_for(&format!(
            "[...document.querySelectorAll('.cited')].some(own => own.textContent.includes('{cited}')
                && (top => 0 < top && top < innerHeight)(own.getBoundingClientRect().top))"
        ));
        browser.value("history.back()");
        browser.find(".passage a", link);
        assert_eq!(browser.value("document.querySelector('.query input').value"), words);
    }
}

fn tampering_shows_at_once_and_grounds_nothing(sessions: &Sessions, browser: &mut Browser) {
    let Sessions { denied, relayed, long, .. } = sessions;
    browser.click(".passage a", "events.jsonl");
    browser.find(".evidence.good", "Verified");
    long.edit("/walrus", "/forged");
    browser.find(".evidence.bad", "Not verified");
    assert_eq!(browser.texts("h1 .badge"), ["✕ damaged"]);

    search(browser, "forged");
    browser.find(".verdict", "grounded: false");
    browser.find(".caveat", &format!("session {} was not searched (damaged)", long.id));
    assert_eq!(browser.texts(".passage"), [""; 0]);

    browser.go_to_tab("sessions");
    browser.find(&denied.row(".badge.good"), "inspected");
    browser.find(&relayed.row(".badge.good"), "verified");
    denied.edit(r#"/workspace""#, r#"/nowhere""#);
    fs::remove_file(&relayed.log).unwrap();
    for own in [denied, relayed, long] {
        browser.find(&own.row(".badge.bad"), "damaged");
        assert_eq!(browser.texts(&own.row(".badge.good")), [""; 0]);
    }
    photograph(browser, "damaged-sessions", 900);
    browser.click(&relayed.row("a"), "");
    browser.find(".evidence.bad", "events.jsonl");
}

#[test]
fn an_evidence_store_is_listed_searched_and_read_but_takes_no_decision() {
    TestNet::run(|net| {
        let (store, _provider) = (net.seaweedfs(), net.provider([Turn::bash("sudo id")]));
        let policy = net.write("store.toml", store.policy());
        let writer = || {
            let mut intutic = net.intutic();
            intutic.envs(S3Server::writer());
            intutic
        };
        let flags = ["--policy", policy.to_str().unwrap(), "--autonomy", "autopilot"];
        let [kept, changed, lost] = ["Feed the walrus", "Feed the narwhal", "Leave"].map(|task| {
            let line = net.asking(&[], &history(task, &[]));
            Recorded::of(&net.start_sandbox(&mut writer(), &flags, &["sh", "-c", &line]).wait())
        });
        Process::run(writer().arg("upload")).assert_exit(0);
        changed.edit("narwhal", "walrus");
        store.put(&format!("{}.v1.events.jsonl", changed.id), fs::read(&changed.log).unwrap());
        for part in ["events.jsonl", "attestation.json"] {
            store.delete(&format!("{}.v1.{part}", lost.id));
        }
        net.write("signers", net.told(&["key", "--name", "dev-1"]));

        let (location, mut reviewer) = (store.location(), net.intutic());
        reviewer.envs(S3Server::reader()).env("INTUTIC_HOME", net.home().join("reviewer"));
        let console =
            net.console_through(&mut reviewer, &["--from", &location, "--signers", "signers"]);
        let mut browser = net.browser();
        browser.open(&console.url);
        browser.find(&kept.row("td"), "by dev-1");
        browser.find(&changed.row(".badge.bad"), "damaged");
        browser.find(&lost.row(".badge.bad"), "missing");
        assert_eq!(browser.texts("nav a"), ["sessions", "search"]);
        photograph(&mut browser, "store", 900);

        search(&mut browser, "feed walrus");
        browser.find(".caveat", &format!("session {} was not searched", changed.id));
        assert!(browser.texts(".passage a").iter().all(|own| own.starts_with(&kept.id)));
        browser.click(".passage a", "events.jsonl");
        browser.find(".row-prompt.cited", "Feed the walrus");
        browser.find(".evidence.good", "The signature of dev-1");
        assert_eq!(browser.texts(".finding:not(:has(button))").len(), 1);
        assert_eq!(browser.faults, [""; 0]);
        let mode = json!({"autonomy": "autopilot"}).to_string();
        assert_eq!(console.call("PUT", "/policy", &mode).0, 404);

        let mut reviewer = net.intutic();
        reviewer.envs(S3Server::reader()).env("INTUTIC_HOME", net.home().join("reviewer"));
        let found = Process::run(reviewer.args([
            "search",
            "walrus",
            "--from",
            &location,
            "--signers",
            "signers",
        ]));
        assert!(found.stdout.contains(&kept.id) && !found.stdout.contains(&changed.id), "{found}");
    });
}
