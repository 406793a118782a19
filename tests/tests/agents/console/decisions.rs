//! What a person decides on the page: approvals, the mode and rulings, and the trail of them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use intutic_tests::{Browser, Process, Shell, TestNet, tools};
use serde_json::{Value, json};

use super::photograph;

const TARGETS: [&str; 4] = ["staging", "production", "archive", "mirror"];

pub(super) fn check(net: &TestNet, browser: &mut Browser) {
    let _host = net.host("deploy.example.com").start();
    let mut shell = net.shell_through(&mut elsewhere(net), &["--ask", "deploy.example.com"]);
    let ids = TARGETS.map(|target| hold(net, &mut shell, target));
    browser.find("td .badge.live", "live");

    browser.go_to_tab("governance");
    a_double_click_approves_one_card(net, browser, &ids);
    a_card_that_slides_takes_no_click_and_no_held_key(net, browser, &ids);
    assert_eq!(browser.texts(".over:not([hidden])"), [""; 0]);
    shell.finish();
    a_late_approval_says_so_and_is_withdrawn(net, browser, &ids[3]);
    the_trail_has_a_denial_with_its_note(browser);
    the_autonomy_card_follows_the_files(net, browser);
    a_failed_save_does_not_look_saved(net, browser);
    the_trail_and_the_findings_go_on_past_a_page(net, browser);
    a_locked_approval_can_only_be_denied(net, browser);
}

/// The product, in another network namespace than the console's.
fn elsewhere(net: &TestNet) -> Command {
    let mut command = net.command("unshare");
    command.args(["--net", &tools::intutic()]);
    command
}

fn hold(net: &TestNet, shell: &mut Shell<'_>, target: &str) -> String {
    shell.run(&format!("probe http https://deploy.example.com/{target} -d x"));
    let all = approvals(net);
    all.last().unwrap()["approval_id"].as_str().unwrap().to_owned()
}

fn approvals(net: &TestNet) -> Vec<Value> {
    serde_json::from_value(net.told_json(&["approvals", "--all"])[0]["approvals"].take()).unwrap()
}

fn states(net: &TestNet) -> Value {
    approvals(net).iter().map(|own| own["state"].clone()).collect()
}

fn card(id: &str) -> String {
    format!("[data-id={id}]")
}

fn answers_sent(browser: &mut Browser) -> usize {
    // The page has made any call before it evaluates this.
    browser.value("fetch('/icon.svg').then(own => own.ok)");
    browser.fetched.iter().filter(|url| url.contains("/resolve")).count()
}

fn a_double_click_approves_one_card(net: &TestNet, browser: &mut Browser, ids: &[String]) {
    let place = browser.find(&format!("{} .approve", card(&ids[0])), "Approve");
    browser.click_at(&place, &json!({}));
    browser.find(".trail tr", "approval_resolved: approved");
    // Whatever is under the pointer now is given time to become ready.
    browser.wait_for("!document.querySelector('[aria-disabled]')");
    browser.click_at(&place, &json!({"clickCount": 2}));
    browser.click_at(&place, &json!({}));
    assert_eq!(answers_sent(browser), 1);
    assert_eq!(states(net), json!(["approved", "pending", "pending", "pending"]));

    // Nor does the second click count on a button that is ready.
    let place = browser.find(&format!("{} .approve", card(&ids[1])), "Approve");
    browser.click_at(&place, &json!({"clickCount": 2}));
    assert_eq!(answers_sent(browser), 1);
}

fn a_card_that_slides_takes_no_click_and_no_held_key(
    net: &TestNet,
    browser: &mut Browser,
    ids: &[String],
) {
    let (first, next) = (card(&ids[1]), format!("{} .approve", card(&ids[2])));
    let place = browser.find(&format!("{first} .approve"), "Approve");
    browser.point_at(&place);
    net.told(&["deny", &ids[1], "--note", "Not on a Friday"]);
    browser.find(&first, "Denied by root");
    browser.wait_for(&format!("!document.querySelector('{next}').ariaDisabled"));
    browser.click_at(&place, &json!({}));
    assert_eq!(answers_sent(browser), 1);

    browser.value(&format!(
        "new MutationObserver(() => window.slid ??= document.querySelector('{first}') ? null : Date.now())
            .observe(document.body, {{subtree: true, childList: true}})"
    ));
    browser.point_at(&(1.into(), 1.into()));
    let slid = browser.wait_for("window.slid").as_f64().unwrap();
    let place = browser.place_of(&next, "Approve");
    browser.value("addEventListener('click', own => window.clicked = own.target)");
    // The click carries its own time, so a slow machine cannot make it a later one.
    browser.click_at(&place, &json!({"timestamp": slid / 1e3 + 0.3}));
    assert_eq!(browser.value(&format!("clicked.matches('{next}')")), true);
    assert_eq!(answers_sent(browser), 1);

    browser.find(&next, "Approve");
    browser.value(&format!("document.querySelector('{next}').focus()"));
    browser.press_enter(true);
    assert_eq!(answers_sent(browser), 1);
    browser.find(&next, "Approve");
    browser.press_enter(false);
    browser.find(&card(&ids[2]), "Approved by root (console)");
    assert_eq!(states(net), json!(["approved", "denied", "approved", "pending"]));
}

fn a_late_approval_says_so_and_is_withdrawn(net: &TestNet, browser: &mut Browser, id: &str) {
    let [card, button] = [card(id), format!("{} button", card(id))];
    browser.find(&format!("{card} .over"), "Its run is over");
    while_read_only(net, &net.state().join("audit"), || {
        browser.click(&button, "Approve");
        browser.find(&format!("{card}.pending .unsaved"), "Not saved: cannot add to the audit");
    });
    browser.click(&button, "Approve");
    browser.find(&button, "Withdraw");
    browser.value("window.isOld = true; location.reload()");
    browser.wait_for("!window.isOld");
    browser.find(&button, "Withdraw");
    photograph(browser, "withdraw", 1500);
    browser.click(&button, "Withdraw");
    browser.wait_for(&format!("!document.querySelector('{card}.approved')"));
    assert_eq!(states(net)[3], "denied");
}

fn the_trail_has_a_denial_with_its_note(browser: &mut Browser) {
    browser.click(".tools button", "Denied");
    browser.wait_for("!document.querySelector('.trail .badge.good')");
    browser.find(".trail tr:has(.badge.bad) .note", "Note: Not on a Friday");
    browser.click(".tools button", "All");
    browser.find(".trail .badge.good", "approved");
}

fn the_autonomy_card_follows_the_files(net: &TestNet, browser: &mut Browser) {
    browser.find(".source", "The command gate is off.");
    net.write(".intutic/policy.toml", "[commands]\nautonomy = 'test_gated'");
    browser.find(".modes [aria-pressed=true]", "test_gated");
}

fn a_failed_save_does_not_look_saved(net: &TestNet, browser: &mut Browser) {
    let modes = net.state().join("autonomy");
    fs::create_dir_all(&modes).unwrap();
    while_read_only(net, &modes, || {
        browser.click(".modes button", "read_only");
        browser.find(".modes + .unsaved", "Not saved: cannot record the autonomy mode");
        browser.find(".trail tr:first-child", "save_failed");
        assert_eq!(browser.texts(".modes [aria-pressed=true] b"), ["test_gated"]);
    });

    browser.go_to_tab("findings");
    let pressed = ".finding:first-child [aria-pressed=true]";
    while_read_only(net, &latest_file(net, "findings"), || {
        browser.click(".finding button", "False");
        browser.find(".finding .unsaved", "Not saved");
        assert_eq!(browser.texts(pressed), ["Open"]);
    });
    photograph(browser, "unsaved", 700);
    browser.click(".finding button", "False");
    browser.find(pressed, "False");
    assert_eq!(browser.texts(".unsaved:not([hidden])"), [""; 0]);
}

fn the_trail_and_the_findings_go_on_past_a_page(net: &TestNet, browser: &mut Browser) {
    for (tab, series, key, shown) in [
        ("findings", "findings", "reason", ".finding > div > p:not(.unsaved)"),
        ("governance", "audit", "summary", ".trail td:nth-child(4)"),
    ] {
        let path = latest_file(net, series);
        let mut text = fs::read_to_string(&path).unwrap();
        let mut records = text.lines().map(|line| line.parse::<Value>().unwrap());
        let mut record = records.find(|own| own[key].is_string()).unwrap();
        for number in 0..250 {
            (record["id"], record[key]) =
                (format!("copy-{number}").into(), format!("{number}").into());
            text += &format!("{record}\n");
        }
        fs::write(path, text).unwrap();

        browser.go_to_tab(tab);
        let starts_with = |browser: &mut Browser, number: u32| {
            browser.wait_for(&format!("document.querySelector('{shown}')?.textContent == {number}"))
        };
        starts_with(browser, 249);
        let newest = browser.texts(shown);
        browser.click(".foot button", "Show older");
        starts_with(browser, 49);
        let all = [newest, browser.texts(shown)].concat();
        assert_eq!(all[..250], Vec::from_iter((0..250).rev().map(|own| own.to_string())));
        assert_eq!(browser.texts(".foot button"), ["Back to the newest"]);
        browser.value("history.back()");
        starts_with(browser, 249);
    }
}

fn a_locked_approval_can_only_be_denied(net: &TestNet, browser: &mut Browser) {
    let mut reviewer = net.intutic();
    reviewer.env("INTUTIC_HOME", net.home().join("reviewer"));
    let key = Process::run(reviewer.args(["key", "--name", "reviewer"])).stdout;
    let managed = format!(
        "egress.ask = ['deploy.example.com']\n[locks]\nself_approval = true\napprovers = ['{}']",
        key.trim()
    );
    net.write_etc("intutic/policy.toml", &managed, 0o644);
    let mut shell = net.shell(&[]);
    let card = card(&hold(net, &mut shell, "locked"));
    browser.find(&card, "Only reviewer may approve it");
    assert_eq!(browser.texts(&format!("{card} button")), ["Deny"]);
    shell.finish();
    net.write_etc("intutic/policy.toml", "", 0o644);
}

/// The latest file of a series, in the trail of the workspace that has findings.
fn latest_file(net: &TestNet, series: &str) -> PathBuf {
    let script = format!(
        r#"set -- "$INTUTIC_HOME"/audit/*/findings-*; ls "${{1%/*}}"/{series}-* | tail -n 1"#
    );
    net.on_host(&script).trim().into()
}

/// File modes do not stop root, so this uses a mount, which only the test network has.
fn while_read_only(net: &TestNet, path: &Path, work: impl FnOnce()) {
    net.on_host(&format!("mount -o bind,ro '{0}' '{0}'", path.display()));
    work();
    net.on_host(&format!("umount --lazy '{}'", path.display()));
}
