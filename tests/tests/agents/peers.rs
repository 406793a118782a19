//! MCP, gRPC and WebSockets, with a reference library at each end.

use std::net::TcpStream;

use intutic_tests::{Process, Run, TestNet, fake, tools, wait_until};
use nix::sys::signal::Signal;
use serde_json::json;

const PEER: &str = "peer.example.com:8000";

/// The run of a client that sends `texts`, and what the server printed.
fn converse<'a>(net: &'a TestNet, protocol: &str, texts: &[&str]) -> (Run<'a>, String) {
    net.write("peers.py", include_str!("sdk/peers.py"));
    run_peers(
        net,
        &["peers.py", "serve", protocol],
        &[&["peers.py", "call", protocol], texts].concat(),
    )
}

/// The same for the arguments of any two Python programs.
fn run_peers<'a>(net: &'a TestNet, server: &[&str], client: &[&str]) -> (Run<'a>, String) {
    let python = tools::sdk_python();
    let _address = net.host("peer.example.com").private().start();
    let server = Process::spawn(net.command(&python).args(server));
    wait_until("the server", || TcpStream::connect(PEER).is_ok());

    let run = net.sandbox(&["--allow", PEER], &[&[&*python], client].concat());
    run.assert_exit(0);
    run.assert_attested("inspected");
    server.signal(Signal::SIGKILL);
    (run, server.wait().stdout)
}

#[test]
fn a_denied_mcp_call_never_reaches_the_server_and_the_rest_is_logged() {
    TestNet::run(|net| {
        net.write(".intutic/sops/care.md", "---\ndeny_tools: wipe\n---\n");
        let (run, served) = converse(net, "mcp", &["hello", &fake::github_token()]);

        assert_eq!(served, "echo hello\n");
        let lines: Vec<_> = run.stdout.lines().collect();
        assert_eq!([lines[0], lines[2]], ["['echo', 'wipe']", "False hello"]);
        assert!(lines[1].starts_with("True ") && lines[1].contains("deny_tools.wipe"), "{run}");
        assert!(lines[3].starts_with("True ") && lines[3].contains("dlp.github_token"), "{run}");
        let records = run.events_of("mcp");
        let logged: Vec<_> = records.iter().map(|r| json!([r["verdict"], r["messages"]])).collect();
        for expected in [
            json!(["allowed", [{"method": "tools/list", "tools": ["echo", "wipe"], "is_error": false}]]),
            json!(["killed", [{"method": "tools/call", "tool": "wipe"}]]),
            json!(["allowed", [{"method": "tools/call", "tool": "echo", "is_error": false}]]),
            json!(["killed", [{"method": "tools/call", "tool": "echo"}]]),
        ] {
            assert!(logged.contains(&expected), "no {expected} in {logged:?}");
        }
    });
}

#[test]
fn an_mcp_server_gets_back_its_refresh_token_session_id_cursor_and_request_state() {
    TestNet::run(|net| {
        net.write("signed_mcp.py", include_str!("sdk/signed_mcp.py"));
        let (run, served) = run_peers(net, &["signed_mcp.py", "serve"], &["signed_mcp.py", "call"]);
        assert_eq!((&*run.stdout, &*served), ("second page\nresumed\n", "refreshed\n"), "{run}");
        assert!(!run.stderr.contains("dlp."), "{run}");
    });
}

#[test]
fn grpc_streams_both_ways_and_ends_with_its_trailers() {
    TestNet::run(|net| {
        // The first two end as a secret could begin, and must not wait for more.
        let (run, _) = converse(net, "grpc", &["AKIA", "card 4111", "three"]);
        assert_eq!(run.stdout, "AKIA\ncard 4111\nthree\n[[], 'OK', [('farewell', 'bye')]]\n");
    });
    TestNet::run(|net| {
        let (run, served) = converse(net, "grpc", &["one", &fake::github_token()]);
        assert_eq!((run.stdout.as_str(), served.as_str()), ("one\nbroken off\n", "one\n"));
        assert_eq!(run.events_of("http")[0]["refusal"]["rule"], "dlp.github_token");
    });
}

#[test]
fn a_websocket_message_with_a_secret_closes_the_connection_with_the_reason() {
    TestNet::run(|net| {
        let texts = ["hello", &fake::aws_access_key(), "never sent"];
        let (run, served) = converse(net, "websocket", &texts);

        assert_eq!(served, "hello\n");
        let closing = run.stdout.strip_prefix(&served).unwrap();
        assert!(closing.starts_with("1008") && closing.contains("aws_access_key"), "{run}");
        let [record] = &run.events_of("http")[..] else { panic!("{:?}", run.events()) };
        assert_eq!(
            json!([record["status"], record["refusal"]["rule"]]),
            json!([101, "dlp.aws_access_key"])
        );
        assert_eq!(run.predicate()["redactions"], json!({}));
        // The first message did arrive, so the host counts as reached.
        assert_eq!(run.predicate()["destinations"][0]["forwarded"], 1);
    });
}
