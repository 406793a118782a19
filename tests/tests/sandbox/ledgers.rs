//! The kernel's ledger and the proxy's agree on honest traffic, and only on that.

use std::io::{Read, Write};
use std::process::Stdio;

use http::Response;
use intutic_tests::{Host, Run, TestNet, body};
use nix::sys::signal::Signal;

use intutic_tests::processes::{self, Processes};

const ALLOW: [&str; 2] = ["--allow", "app.example.com"];

fn server(net: &TestNet) -> Host {
    net.host("app.example.com").without_recording_requests().serve(|request| async move {
        match request.uri().path() {
            "/stall" => std::future::pending().await,
            "/large" => Response::new(body::full(vec![b'x'; 8 << 20])),
            _ => Response::new(body::full("hello")),
        }
    })
}

/// Returns the predicate's ledgers.
fn assert_agreement(run: &Run, flows: u64) -> serde_json::Value {
    run.assert_exit(0);
    run.verify(&["--require", "inspected"]).assert_exit(0);
    let ledgers = run.predicate()["ledgers"].take();
    let count = |name: &str| ledgers[name].as_u64().unwrap();
    assert_eq!(
        count("clean_flows") + count("aborted_flows") + count("never_accepted_flows"),
        flows
    );
    assert_eq!(ledgers["counters"]["steered_flows"], flows);
    assert_eq!(ledgers["kernel"]["flows"], ledgers["proxy"]["flows"]);
    ledgers
}

#[test]
fn orderly_flows_match_to_the_byte() {
    TestNet::run(|net| {
        let _server = server(net);
        for (ending, flows) in [
            ("orderly", 1000),
            ("half-close", 20),
            ("silent", 20),
            ("urgent", 3),
            ("mapped-address", 3),
        ] {
            let count = flows.to_string();
            let run =
                net.sandbox(&ALLOW, &["inside", "flows", "app.example.com:80", ending, &count]);
            let ledgers = assert_agreement(&run, flows);
            assert_eq!(ledgers["clean_flows"], flows, "{ending}");
            assert_eq!(ledgers["kernel"], ledgers["proxy"], "{ending}");
            assert_eq!(ledgers["kernel"]["bytes_sent"] == 0, ending == "silent");
        }
    });
}

#[test]
fn untidy_flows_never_degrade_a_run() {
    TestNet::run(|net| {
        let _server = server(net);
        for (ending, flows) in [
            ("reset-at-once", 300),
            ("reset-after-sending", 300),
            ("same-port", 300),
            ("unread-response", 10),
            ("open-at-exit", 200),
            ("unsent-at-exit", 2),
        ] {
            let count = flows.to_string();
            let agent = ["inside", "flows", "app.example.com:80", ending, &count];
            assert_agreement(&net.sandbox(&ALLOW, &agent), flows);
        }
    });
}

#[test]
fn an_agent_killed_in_mid_transfer_does_not_degrade_a_run() {
    TestNet::run(|net| {
        let server = server(net);
        let agent = "for _ in 1 2 3 4; do probe http https://app.example.com/large --repeat 500 >/dev/null & done
            read _; true";
        let running =
            net.start_sandbox(net.intutic().stdin(Stdio::piped()), &ALLOW, &["sh", "-c", agent]);
        intutic_tests::wait_until("transfers to begin", || !server.trace().is_empty());
        let run = running.wait();
        assert_agreement(&run, run.events_of("connect").len() as u64);
    });
}

/// Starts an agent that runs `script` while the proxy is frozen, and calls `meanwhile`.
fn with_frozen_proxy<'a>(
    net: &'a TestNet,
    script: &str,
    meanwhile: impl FnOnce(&Processes),
) -> Run<'a> {
    let agent = format!("echo up; read _; {script}; echo over");
    let mut running =
        net.start_sandbox(net.intutic().stdin(Stdio::piped()), &[], &["sh", "-c", &agent]);
    running.process.wait_for_stdout("up");
    let processes = Processes::of(&running);
    processes::freeze(processes.proxy);
    running.process.stdin().write_all(b"\n").unwrap();
    meanwhile(&processes);
    running.process.wait_for_stdout("over");
    processes::signal(processes.proxy, Signal::SIGCONT);
    running.wait()
}

#[test]
fn a_flow_that_the_proxy_leaves_out_degrades_the_run() {
    TestNet::run(|net| {
        let script = format!("probe tcp {}:80 --send unlogged --half-close", server(net).ipv4());
        let run = with_frozen_proxy(net, &script, |processes| {
            // Serves the connection from the proxy's own listener, as a faulty proxy would.
            let listener = processes.listener();
            intutic_tests::wait_until("the agent's connection", || {
                listener
                    .accept()
                    .is_ok_and(|(mut stream, _)| stream.read_to_end(&mut Vec::new()).is_ok())
            });
        });
        assert_eq!(run.predicate()["grade"], "degraded");
        let verdict = run.verify(&[]);
        verdict.assert_exit(1);
        assert!(verdict.stderr.contains("8 bytes sent, and the proxy has no record"), "{verdict}");
        run.verify(&["--require", "degraded"]).assert_exit(0);
    });
}

#[test]
fn lost_events_degrade_the_run() {
    TestNet::run(|net| {
        let address = server(net).ipv4();
        let script =
            format!("inside datagrams {address}:80 20000; inside flows {address}:80 silent 3");
        let run = with_frozen_proxy(net, &script, |_| {});
        let predicate = run.predicate();
        assert_eq!(predicate["grade"], "degraded");
        assert_eq!(predicate["ledgers"]["counters"]["refused_datagrams"], 20_000);
        // Those whose records were lost are counted, and never served.
        assert_eq!(predicate["ledgers"]["counters"]["steered_flows"], 3);
        assert_eq!(predicate["ledgers"]["proxy"]["flows"], 0);
        run.verify(&[]).assert_exit(1);
        assert!(predicate["reasons"][0].as_str().unwrap().starts_with("the kernel lost "), "{run}");
    });
}
