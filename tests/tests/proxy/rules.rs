//! Rules with methods and paths, rules that are added to a live run, and passthrough.

use intutic_tests::{Asked, Process, TestNet};
use serde_json::json;

#[test]
fn only_what_a_rules_methods_and_path_admit_arrives_and_as_it_was_written() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").start();
        let mut shell =
            net.shell(&["--allow", "GET a.example.com/@team", "--allow", "PUT a.example.com/drop"]);
        let mut ask = |rest: &str| {
            Asked(shell.run(&format!("probe http https://a.example.com{rest}"))).answer()
        };
        assert_eq!(["/@team%2fname", "/drop/a -X PUT -d x"].map(&mut ask), ["200"; 2]);
        let refused = [
            "/other",
            "/@team -d x",
            "/@team/%2e%2e/other",
            "/@team -H 'X-HTTP-Method-Override: DELETE'",
            "/@team -H 'upgrade: websocket' -H 'connection: upgrade'",
        ];
        assert_eq!(refused.map(ask), ["403 egress_denied egress.scope"; 5]);
        shell.finish();
        let targets = Vec::from_iter(host.requests().into_iter().map(|request| request.target));
        assert_eq!(targets, ["/@team%2fname", "/drop/a"]);
    });
}

#[test]
fn allow_opens_a_host_for_one_live_run_on_the_record_and_the_agent_cannot_call_it() {
    TestNet::run(|net| {
        let _host = net.host("a.example.com").start();
        let allow = |flags: &[&str]| {
            Process::run(net.intutic().args(["allow", "a.example.com"]).args(flags))
        };
        assert!(allow(&[]).stderr.contains("there is no live run"));
        let [mut first, mut second] = [net.shell(&[]), net.shell(&[])];
        let (session, fetch) = (first.session(), "probe http https://a.example.com/");
        assert!(allow(&[]).stderr.contains("add --session"));
        let from_inside =
            first.run(&format!("intutic allow a.example.com --session {session}; {fetch}"));
        assert!(
            from_inside.contains("no live run") && from_inside.contains("egress_denied"),
            "{from_inside}"
        );

        allow(&["--session", &session]).assert_exit(0);
        assert_eq!(
            [&mut first, &mut second].map(|shell| shell.run(fetch).contains("hello from")),
            [true, false]
        );
        let run = first.finish();
        assert_eq!(run.predicate()["allowed_later"], json!(["a.example.com"]));
        allow(&["--session", &session]).assert_exit(2);
        second.finish();
    });
}

#[test]
fn a_client_that_refuses_our_certificate_is_named_and_passthrough_serves_it() {
    TestNet::run(|net| {
        let (host, other) = (net.host("a.example.com").start(), net.host("b.example.com").start());
        net.write("pinned.pem", std::fs::read(net.ca_file()).unwrap());
        let pinned = "SSL_CERT_FILE=pinned.pem probe http https://a.example.com/";
        let (run, results) =
            net.sandbox_lines(&["--allow", "a.example.com"], "inspected", &[pinned]);
        let hint = "probe refused the run's certificate; to relay it unread, run with --passthrough a.example.com";
        assert!(!results[0].status.success() && run.stderr.contains(hint), "{run}");

        let fronting = "probe http https://a.example.com/ --sni b.example.com";
        let lines = [pinned, "probe http http://a.example.com/plain", fronting];
        let (run, results) =
            net.sandbox_lines(&["--passthrough", "a.example.com"], "proxy-only", &lines);
        assert!(results[..2].iter().all(|own| own.stdout.contains("hello from")), "{results:#?}");
        assert!(results[2].stdout.contains("egress.name_mismatch"), "{}", results[2]);
        assert_eq!((host.trace().connections.len(), other.trace().is_empty()), (2, true));
        assert_eq!(run.predicate()["unread_flows"].as_array().unwrap().len(), 1);
        assert_eq!(run.events_of("request")[0]["path"], "/plain");
    });
}
