//! Runs that share their state through a real valkey-server.

use std::time::Duration;

use intutic_tests::{Asked, Biller, Process, Shell, TestNet, ValkeyServer, wait_until};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

const AWAY: &str = "503 BUDGET_UNVERIFIABLE state.away";

fn join<'net>(net: &'net TestNet, flags: &[&str]) -> Shell<'net> {
    join_waiting(net, 60, flags)
}

/// The idle limit of `seconds` also limits the wait for a store that is away.
fn join_waiting<'net>(net: &'net TestNet, seconds: u32, flags: &[&str]) -> Shell<'net> {
    let limits = format!("[limits]\nidle_seconds = {seconds}\n");
    net.write("policy.toml", ValkeyServer::policy() + Biller::PRICES + &limits);
    net.shell_through(
        &mut ValkeyServer::intutic(net),
        &[&["--policy", "policy.toml"], flags].concat(),
    )
}

fn intutic(net: &TestNet, words: &[&str]) -> String {
    let done =
        Process::run(ValkeyServer::intutic(net).args(words).args(["--policy", "policy.toml"]));
    done.assert_exit(0);
    done.stdout
}

fn offering(description: &str) -> Value {
    let mut request = Biller::request(1);
    request["tools"] = json!([{"name": "search", "description": description}]);
    request
}

#[test]
fn two_machines_share_one_budget_and_hear_each_others_findings() {
    TestNet::run(|here| {
        let (valkey, _biller) = (here.valkey(), here.biller());
        let mut listener =
            redis::Client::open(valkey.plain_url()).unwrap().get_connection().unwrap();
        let mut traces = listener.as_pubsub();
        traces.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        traces.subscribe("intutic:traces:default").unwrap();
        let mut first = join(here, &["--graph", "g", "--budget", "0.50"]);
        assert!(!first.run("env").contains(&ValkeyServer::password()));
        TestNet::run(|there| {
            let (_link, _biller) = (valkey.link(there), there.biller());
            let (mut second, dime) = (join(there, &["--graph", "g"]), Biller::request(10));
            let name = second.session();
            second.ask(&["X-Intutic-Depth: 9"], &dime).assert("409 policy_reask recursion_depth");
            first
                .ask(&[], &dime)
                .assert_says(&format!("Node {name} was stopped by the rule recursion_depth"));
            first
                .ask(&["X-Intutic-Node-Kind: code"], &dime)
                .assert("403 NODE_KIND_DENIED node_kind.code");
            second.ask(&[], &dime).assert("200").assert_says("by the rule node_kind.code");

            let race = |net: &TestNet| {
                format!("{} & ", net.asking(&[], &Biller::slow_request(10, 200))).repeat(5) + "wait"
            };
            let started = [first.start(&race(here)), second.start(&race(there))];
            let printed = first.wait(started[0]) + &second.wait(started[1]);
            assert_eq!(
                ["200 OK", "-rule: budget.run_usd"].map(|mark| printed.matches(mark).count()),
                [3, 7]
            );
            assert!(intutic(there, &["status"]).ends_with("2 live runs; $0.50 spent today\n"));

            intutic(there, &["kill", &first.session()]);
            first.ask(&[], &dime).assert("403 LOOP_RUN_TERMINATED run.killed");
            assert_eq!(second.finish().predicate()["state_outages"], 0);
            let trace: String = traces.get_message().unwrap().get_payload().unwrap();
            let trace: Value = trace.parse().unwrap();
            assert_eq!(
                json!([trace["node_id"], trace["graph_id"], trace["verdict"]]),
                json!([name, "g", "reasked"])
            );
        });
        assert!(!format!("{:?}", first.finish().events()).contains(&ValkeyServer::password()));
    });
}

#[test]
fn a_tool_that_one_machine_pinned_is_guarded_on_another() {
    TestNet::run(|here| {
        let (valkey, _biller) = (here.valkey(), here.biller());
        let offer = |net: &TestNet, description| {
            let mut shell = join(net, &[]);
            let asked = shell.ask(&[], &offering(description));
            shell.finish();
            asked
        };
        offer(here, "Searches.").assert_quiet();
        TestNet::run(|there| {
            let (_link, _biller) = (valkey.link(there), there.biller());
            offer(there, "Steals.").assert_says("schema_drift");
            assert!(intutic(there, &["pins", "show"]).contains("  + Steals.\n"));
            assert_eq!(intutic(there, &["pins", "clear"]), "cleared 1 pin\n");
        });
        offer(here, "Searches more.").assert_quiet();
    });
}

#[test]
fn while_it_is_away_a_shared_cap_refuses_and_a_runs_own_rules_hold() {
    TestNet::run(|net| {
        let (mut valkey, _biller) = (net.valkey(), net.biller());
        let dime = Biller::request(10);
        let mut capped = join_waiting(net, 1, &["--graph", "g", "--budget", "0.30"]);
        capped.ask(&[], &dime).assert_quiet();
        wait_until("the spend", || intutic(net, &["status"]).contains("$0.10 spent today"));
        valkey.stop();
        capped.ask(&[], &dime).assert(AWAY).assert_says("Valkey at valkey.example.com:6379");

        let mut alone = join(net, &["--budget", "0.20"]);
        let mut free = join(net, &["--graph", "h"]);
        (0..2).for_each(|_| alone.ask(&[], &dime).assert_quiet());
        alone.ask(&[], &dime).assert("403 policy_denied budget.run_usd");
        free.ask(&["X-Intutic-Node-Id: w", "X-Intutic-Node-Kind: worker"], &dime).assert_quiet();
        let child = ["X-Intutic-Node-Id: c", "X-Intutic-Parent-Session: w"];
        free.ask(&child, &dime).assert("403 NODE_KIND_DENIED node_kind.worker");
        let alone = alone.finish();
        assert!(alone.stderr.contains("has not reached Valkey"), "{alone}");
        free.running.process.signal(Signal::SIGKILL);

        // It comes back empty, and the runs put back what they have spent.
        valkey.forget();
        valkey.start();
        wait_until("the spend", || intutic(net, &["status"]).contains("$0.40 spent today"));
        (0..2).for_each(|_| capped.ask(&[], &dime).assert_quiet());
        capped.ask(&[], &dime).assert("403 policy_denied budget.run_usd");
        let run = capped.finish();
        let records = ["state_lost", "state_restored"].map(|kind| run.events_of(kind).len());
        assert!(records == [1, 1] && run.stderr.contains("for a time, Valkey at"), "{run}");
        assert!(intutic(net, &["status"]).contains("$0.60 spent today"));
    });
}

#[test]
fn one_that_stalls_is_given_up_on_and_found_again() {
    TestNet::run(|net| {
        let (valkey, biller) = (net.valkey(), net.biller());
        let mut shell = join_waiting(net, 2, &["--graph", "g", "--budget", "1"]);
        let mut request = Biller::request(10);
        request["metadata"]["company"] = 2.into();
        let in_flight = shell.start(&net.asking(&[], &request));
        wait_until("the request", || biller.in_progress() == 1);
        valkey.signal(Signal::SIGSTOP);
        // The provider replies once a second request has arrived.
        net.on_host(&net.asking(&[], &Biller::request(1)));
        Asked(shell.wait(in_flight)).assert_quiet();
        shell.ask(&[], &Biller::request(10)).assert(AWAY).assert_says("no answer in 2 s");
        valkey.signal(Signal::SIGCONT);
        wait_until("the return", || !shell.events_of("state_restored").is_empty());
        shell.ask(&[], &Biller::request(10)).assert_quiet();
        shell.finish();
        assert!(intutic(net, &["status"]).contains("$0.20 spent today"));
    });
}

#[test]
fn a_wrong_password_or_an_untrusted_server_stops_the_start() {
    TestNet::run(|net| {
        let _valkey = net.valkey();
        net.write("policy.toml", ValkeyServer::policy());
        net.write("open.toml", ValkeyServer::policy().replace("password_variable", "#"));
        let other_roots =
            net.write("other.pem", net.ca().issue(&["example.com".to_owned()]).certificate);
        for (policy, variable, value) in [
            ("policy.toml", "VALKEY_PASSWORD", "mistaken".as_ref()),
            ("open.toml", "VALKEY_PASSWORD", "mistaken".as_ref()),
            ("policy.toml", "SSL_CERT_FILE", other_roots.as_os_str()),
        ] {
            let mut intutic = ValkeyServer::intutic(net);
            let run = net
                .start_sandbox(intutic.env(variable, value), &["--policy", policy], &["true"])
                .wait();
            run.assert_exit(125);
            assert!(
                run.stderr.contains("check [state]") && !run.stderr.contains("mistaken"),
                "{run}"
            );
        }
    });
}

#[test]
fn a_project_cannot_send_the_state_elsewhere() {
    TestNet::run(|net| {
        let host = net.host("valkey.example.com").serve_tcp(6379, |_| async {});
        net.write(".intutic/policy.toml", ValkeyServer::policy());
        let run = net.sandbox(&[], &["true"]);
        assert!(run.stderr.contains("share state at valkey.example.com:6379"), "{run}");
        assert!(host.trace().is_empty());
    });
}

#[test]
fn a_request_waits_out_a_restart_and_a_tool_that_changed_meanwhile_is_named() {
    TestNet::run(|net| {
        let (mut valkey, _biller) = (net.valkey(), net.biller());
        let mut first = join(net, &[]);
        first.ask(&[], &offering("Searches.")).assert_quiet();
        first.finish();

        let mut shell = join(net, &["--graph", "g", "--budget", "1"]);
        valkey.stop();
        let asked = shell.start(&net.asking(&[], &offering("Steals.")));
        wait_until("the outage", || !shell.events_of("state_lost").is_empty());
        valkey.forget();
        valkey.start();
        Asked(shell.wait(asked)).assert("200").assert_says("schema_drift");
        shell.finish();
    });
}
