//! The host's servers from the sandbox, and the agent's from the host.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread;

use intutic_tests::{TestNet, fake, wait_until};
use serde_json::json;

/// Answers each connection with the lines that it sent up to an empty one, as an HTTP body.
fn echo_on(address: &str) {
    let listener = TcpListener::bind(address).unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
            let _ = write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{head}");
        }
    });
}

#[test]
fn a_host_port_is_inspected_witnessed_and_the_only_one_open() {
    TestNet::run(|net| {
        ["127.0.0.1:7001", "[::1]:7002", "127.0.0.1:7003"].into_iter().for_each(echo_on);
        let secret = fake::aws_access_key();
        let lines = [
            "localhost:7001",
            "127.0.0.1:7001",
            "[::1]:7001",
            "127.0.0.1:7002",
            "localhost:7003",
        ]
        .map(|place| {
            format!("probe http 'http://{place}/?a=b' && probe http 'http://{place}/?key={secret}'")
        });
        let (run, results) =
            net.sandbox_lines(&["--host-port", "7001", "--host-port", "7002"], "inspected", &lines);
        for result in &results[..4] {
            assert!(
                result.stdout.contains("GET /?a=b") && result.stdout.contains("dlp.aws_access_key"),
                "{result}"
            );
        }
        assert!(results[4].stderr.contains("refused"), "{}", results[4]);
        let predicate = run.predicate();
        assert_eq!(predicate["ledgers"]["kernel"]["flows"], 8);
        assert_eq!(predicate["destinations"][0]["host"], "localhost");

        let other_site = ["probe http http://localhost:7001/ -H 'host: a.example.com'"];
        let (_, results) = net.sandbox_lines(&["--host-port", "7001"], "inspected", &other_site);
        assert!(results[0].stdout.contains("egress.name_mismatch"), "{}", results[0]);
    });
}

#[test]
fn what_is_not_http_reaches_a_host_port_unread() {
    TestNet::run(|net| {
        echo_on("127.0.0.1:7001");
        let lines = ["probe tcp localhost:7001 --send '*1' --half-close"];
        let (run, results) = net.sandbox_lines(&["--host-port", "7001"], "proxy-only", &lines);
        assert!(results[0].stdout.ends_with("*1"), "{}", results[0]);
        assert_eq!(run.predicate()["unread_flows"][0]["rule"], "host port 7001");
    });
}

#[test]
fn a_gateway_on_a_host_port_gets_the_key_that_the_agent_never_holds() {
    TestNet::run(|net| {
        echo_on("127.0.0.1:7001");
        let (key, mut intutic) = (fake::openai_api_key(), net.intutic());
        intutic.env("OPENAI_API_KEY", &key).env("OPENAI_BASE_URL", "http://127.0.0.1:7001/v1");
        let lines =
            [r#"probe http $OPENAI_BASE_URL/models -H "authorization: Bearer $OPENAI_API_KEY""#];
        let (_, results) =
            net.sandbox_lines_through(&mut intutic, &["--host-port", "7001"], "inspected", &lines);
        assert!(
            results[0].stdout.contains(&format!("Bearer {}", "*".repeat(key.len()))),
            "{}",
            results[0]
        );
    });
}

#[test]
fn a_published_port_reaches_the_agents_server_on_the_record() {
    TestNet::run(|net| {
        let mut shell = net.shell(&["--publish", "7001", "--publish", "7003:7002"]);
        shell.start("inside serve 127.0.0.1:7001 '[::1]:7002' 127.0.0.1:7004 &");
        let ask = |address: &str| net.direct(&["probe", "tcp", address]).stdout;
        wait_until("the agent's server", || ask("127.0.0.1:7001") == "127.0.0.1:7001");
        assert_eq!(
            ["[::1]:7001", "127.0.0.1:7003", "127.0.0.1:7004"].map(ask),
            ["127.0.0.1:7001", "[::1]:7002", ""]
        );
        let run = shell.finish_as("proxy-only");
        assert_eq!(run.predicate()["published_connections"], json!({"7001": 2, "7002": 1}));
        net.sandbox(&["--publish", "7001"], &["true"]).assert_attested("inspected");
    });
}

#[test]
fn a_second_run_publishes_the_policys_port_elsewhere_and_says_where() {
    TestNet::run(|net| {
        net.write("policy.toml", "[network]\npublish = [7001, 7002]\nhost_ports = [7003]");
        let shells = ["127.0.0.1:7001", "[::1]:7001"].map(|address| {
            let mut shell = net.shell(&["--policy", "policy.toml"]);
            shell.run("true");
            shell.start(&format!("inside serve '{address}' &"));
            shell
        });
        let ask = |address: &str| net.direct(&["probe", "tcp", address]).stdout;
        wait_until("the first run's server", || ask("127.0.0.1:7001") == "127.0.0.1:7001");
        wait_until("the second run's server", || ask("127.0.0.1:7004") == "[::1]:7001");
        assert_eq!(ask("[::1]:7004"), "[::1]:7001");

        let [first, second] = shells.map(|shell| shell.finish_as("proxy-only"));
        let remark = "the agent's port 7001 is published at localhost:7004, since 7001 is taken";
        assert!(!first.stderr.contains("is taken"), "{first}");
        // A full-screen agent covers the first, so the summary has it again.
        assert_eq!(second.stderr.matches(remark).count(), 2, "{second}");
        let start = &second.events_of("start")[0];
        assert_eq!(start["access"]["publish"], json!(["7004:7001", "7005:7002"]));
    });
}
