//! Real browsers trust the run's CA, and the user's own trust stores stay as they are.

use intutic_tests::{TestNet, tools};

use crate::sudo;

/// It prints each page's text, or why the page did not open.
const SCRIPT: &str = "
const [library, kind, executablePath, ...urls] = process.argv.slice(2);
(async () => {
  const channel = kind === 'firefox' ? 'moz-firefox' : undefined;
  const browser = await require(library)[kind].launch({ channel, executablePath, timeout: 0 });
  for (const url of urls) {
    const page = await browser.newPage();
    const opened = page.goto(url, { timeout: 0 }).then(() => page.content());
    console.log(await opened.catch((error) => error.message));
  }
  await browser.close();
})();";
/// The digest of all that a browser could change on the host to trust a CA.
const STORES: &str = "find ~/.pki ~/.config/mozilla /usr/lib/firefox-esr/distribution/ /etc/firefox* \
    -printf '%p %s %T@\\n' | sort | cksum";

fn playwright(net: &TestNet, kind: &str, program: &str) -> String {
    net.write("open.cjs", SCRIPT);
    let (node, library) = (tools::node(), tools::playwright());
    let urls = "https://a.example.com/page https://b.example.com/";
    format!("{node} open.cjs {library} {kind} {program} {urls}")
}

/// Runs `line` twice in a used home, since each run has a CA of its own.
fn opens_only_the_allowed_page(net: &TestNet, line: &str) {
    let [allowed, denied] = ["a.example.com", "b.example.com"].map(|name| net.host(name).start());
    net.write("../home/.pki/nssdb/cert9.db", "the user's own");
    net.write("../home/.config/mozilla/firefox/own/cert9.db", "the user's own");
    let before = net.on_host(STORES);
    for _ in 0..2 {
        let (run, results) = net.sandbox_lines(&["--allow", "a.example.com"], "inspected", &[line]);
        let shown = &results[0];
        assert!(shown.stdout.contains("hello from a.example.com"), "{shown} {run}");
        assert!(shown.stdout.contains("no rule allows b.example.com"), "{shown}");
        assert!(run.events_of("request").iter().any(|request| request["path"] == "/page"));
        assert!(!run.stderr.contains("refused the run's certificate"), "{run}");
    }
    assert!(!allowed.requests().is_empty() && denied.trace().is_empty());
    assert_eq!(net.on_host(STORES), before);
}

#[test]
fn playwright_opens_an_allowed_page_in_chromium() {
    TestNet::run(|net| {
        let chromium = tools::system("chromium", "chromium");
        opens_only_the_allowed_page(net, &playwright(net, "chromium", &chromium));
    });
}

#[test]
fn playwright_opens_an_allowed_page_in_firefox() {
    TestNet::run(|net| {
        let firefox = tools::system("firefox-esr", "firefox-esr");
        opens_only_the_allowed_page(net, &playwright(net, "firefox", &firefox));
    });
}

#[test]
fn chromium_trusts_the_ca_and_leaves_the_users_store_alone_in_a_home_that_is_writable() {
    TestNet::run(|net| {
        let _host = net.host("a.example.com").start();
        net.write("../home/.pki/nssdb/cert9.db", "the user's own");
        let before = net.on_host(STORES);
        let line = playwright(net, "chromium", &tools::system("chromium", "chromium"));
        let home = net.home().display().to_string();
        let run = net.sandbox(&["--allow", "GET *", "--write", &home], &["sh", "-c", &line]);
        assert!(run.stdout.contains("hello from a.example.com"), "{run}");
        assert_eq!(net.on_host(STORES), before);
    });
}

/// Firefox confines its pages in another way than it does for root.
#[test]
fn playwright_works_for_an_ordinary_user() {
    TestNet::run(|net| {
        let _host = net.host("a.example.com").start();
        net.write("open.cjs", SCRIPT);
        // The user may have no way into the folders of the tools.
        net.on_host(&format!(
            "cp -RL {} library; cp -L {} node",
            tools::playwright(),
            tools::node()
        ));
        sudo::add_user(net, sudo::ONLY_THE_SUPERVISOR);
        for (kind, package) in [("chromium", "chromium"), ("firefox", "firefox-esr")] {
            let program = tools::system(package, package);
            let line =
                ["./node", "open.cjs", "./library", kind, &program, "https://a.example.com/"];
            let run =
                net.start_sandbox(&mut sudo::intutic(net), &["--allow", "GET *"], &line).wait();
            assert!(run.stdout.contains("hello from a.example.com"), "{run}");
            run.verify(&["--require", "inspected"]).assert_exit(0);
        }
    });
}

/// Mozilla's own archive has no `distribution` folder.
#[test]
fn a_firefox_from_an_archive_trusts_the_ca_on_its_first_page() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").start();
        net.on_host(
            "cp -RLl /usr/lib/firefox-esr ~/firefox || { rm -rf ~/firefox; cp -RL /usr/lib/firefox-esr ~/firefox; }
            rm -r ~/firefox/distribution",
        );
        let mut intutic =
            net.intutic_with(&[format!("{}/firefox/firefox-esr", net.home().display())]);
        let line = "firefox-esr --headless --screenshot page.png https://a.example.com/first";
        let (run, _) = net.sandbox_lines_through(
            &mut intutic,
            &["--allow", "a.example.com"],
            "inspected",
            &[line],
        );
        assert!(host.requests().iter().any(|request| request.target == "/first"), "{run}");
        assert!(!net.home().join("firefox/distribution").exists());
    });
}

#[test]
fn playwrights_own_firefox_gets_the_users_policies_and_the_ca() {
    TestNet::run(|net| {
        let own =
            r#"{"policies": {"DisableTelemetry": true, "Certificates": {"Install": ["own.pem"]}}}"#;
        let mut intutic = net.intutic();
        intutic.env(
            "PLAYWRIGHT_FIREFOX_POLICIES_JSON",
            net.write("own.json", format!("\u{feff}{own}")),
        );
        let lines = ["cat $PLAYWRIGHT_FIREFOX_POLICIES_JSON", "printf %s $NODE_EXTRA_CA_CERTS"];
        let (_, results) = net.sandbox_lines_through(&mut intutic, &[], "inspected", &lines);
        let install = [&*results[1].stdout, "own.pem"];
        assert_eq!(
            results[0].stdout.parse::<serde_json::Value>().unwrap(),
            serde_json::json!({"policies": {"DisableTelemetry": true, "Certificates": {"Install": install}}})
        );
    });
}
