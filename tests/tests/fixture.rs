//! The test network, its hosts and `probe`, with no product in between.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::unix::fs::symlink;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::{fs, thread};

use flate2::Compression;
use flate2::read::GzEncoder;
use http::{Response, Version};
use intutic_tests::{Certificate, PROVIDER_HOST, Process, Query, TestNet, Turn, body, wait_until};
use serde_json::json;

#[test]
fn has_loopback_and_no_route_out() {
    TestNet::run(|net| {
        net.host("a.example.com").start();
        // A child's view, since children must be inside too.
        let table = |name: &str| net.direct(&["cat", &format!("/proc/net/{name}")]).stdout;
        let devices = table("dev");
        let devices: Vec<_> = devices.lines().filter_map(|line| line.split_once(':')).collect();
        assert!(devices.iter().any(|(name, _)| name.trim() == "lo"), "{devices:?}");
        assert!(table("route").lines().skip(1).all(str::is_empty), "{}", table("route"));
        let routes = table("ipv6_route");
        assert!(
            routes.contains("20010db8") && routes.lines().all(|line| line.ends_with(" lo")),
            "{routes}"
        );
    });
}

#[test]
fn leaves_the_machines_files_and_mounts_alone() {
    let machine = || {
        ["/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf", "/proc/thread-self/mountinfo"]
            .map(|path| fs::read(path).ok())
    };
    let before = machine();
    let scratch = TestNet::run(|net| {
        assert_eq!(fs::read_dir("/run").unwrap().count(), 0);
        net.write_etc("intutic-test-marker", "inside", 0o644);
        let seen = thread::spawn(|| fs::read_to_string("/etc/intutic-test-marker")).join();
        assert_eq!(seen.unwrap().unwrap(), "inside");
        net.scratch().to_owned()
    });
    assert_eq!(machine(), before);
    assert!(!Path::new("/etc/intutic-test-marker").exists());
    assert!(!scratch.exists());
}

#[test]
fn writes_to_etc_do_not_follow_links_out_of_it() {
    TestNet::run(|net| {
        let outside = net.write("kept", "as it was");
        symlink(&outside, "/etc/linked-file").unwrap();
        symlink(net.workspace(), "/etc/linked-folder").unwrap();
        net.write_etc("linked-file", "changed", 0o644);
        let through_folder = || net.write_etc("linked-folder/kept", "changed", 0o644);
        assert!(catch_unwind(AssertUnwindSafe(through_folder)).is_err());
        assert_eq!(fs::read_to_string(outside).unwrap(), "as it was");
    });
}

#[test]
fn resolver_answers_and_records_over_udp_and_tcp() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").start();
        let found = net.direct(&["probe", "resolve", "A.example.com"]);
        let mut addresses: Vec<_> = found.stdout.lines().collect();
        addresses.sort_unstable();
        assert_eq!(addresses, [host.ipv4().to_string(), host.ipv6().to_string()], "{found}");
        assert!(!net.resolver().was_asked_about("unknown"));

        let over_tcp = format!("nameserver {}\noptions use-vc\n", net.resolver().address().ip());
        net.write_etc("resolv.conf", &over_tcp, 0o644);
        net.direct(&["probe", "resolve", "unknown.example.com"]).assert_exit(1);
        let queries = net.resolver().queries();
        for (name, kind, over_tcp) in
            [("a.example.com", "AAAA", false), ("unknown.example.com", "A", true)]
        {
            let query = Query { name: name.into(), kind: kind.into(), over_tcp };
            assert!(queries.contains(&query), "{queries:?}");
        }
        assert!(host.trace().is_empty());
    });
}

#[test]
fn host_records_requests_on_every_protocol_and_address() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").start();
        for address in [host.ipv4(), host.ipv6()] {
            for (scheme, port, version) in [
                ("http", 80, Version::HTTP_11),
                ("https", 443, Version::HTTP_11),
                ("https", 443, Version::HTTP_2),
            ] {
                let local = SocketAddr::new(address, port);
                let mut probe = net.command("probe");
                probe.args(["http", &format!("{scheme}://a.example.com/path?q=1"), "-X", "PUT"]);
                probe.args([
                    "-H",
                    "x-note: kept",
                    "-d",
                    "payload",
                    "--connect",
                    &local.to_string(),
                ]);
                let probe =
                    Process::run(probe.args((version == Version::HTTP_2).then_some("--h2")));
                assert!(probe.stdout.starts_with(&format!("{version:?} 200 OK\n")), "{probe}");
                assert!(probe.stdout.ends_with("\n\nhello from a.example.com\n"), "{probe}");

                let trace = host.trace();
                let request = trace.requests.last().unwrap();
                assert_eq!(
                    (request.method.as_str(), request.target.as_str()),
                    ("PUT", "/path?q=1")
                );
                assert_eq!(request.authority.as_deref(), Some("a.example.com"));
                assert_eq!((request.version, request.header("x-note")), (version, Some("kept")));
                assert_eq!((request.text().as_str(), request.complete), ("payload", true));
                let connection = &trace.connections[request.connection];
                assert_eq!(connection.local, local);
                assert_eq!(
                    connection.server_name.as_deref(),
                    (port == 443).then_some("a.example.com")
                );
            }
        }
    });
}

#[test]
fn bare_connections_and_datagrams_leave_a_trace() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").start();
        let socket = UdpSocket::bind("[::]:0").unwrap();
        for count in 1..=200 {
            drop(TcpStream::connect((host.ipv4(), 443)).unwrap());
            socket.send_to(b"ping", (host.ipv6(), 443)).unwrap();
            wait_until("loopback to deliver", || {
                let trace = host.trace();
                (trace.connections.len(), trace.datagrams.len()) == (count, count)
            });
        }
        net.direct(&["probe", "udp", "a.example.com:80", "--send", "last"]).assert_exit(0);
        assert_eq!(host.trace().datagrams.last().unwrap().bytes, b"last");
    });
}

#[test]
fn repeats_share_a_connection_only_when_asked() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").start();
        let probe = ["probe", "http", "https://a.example.com", "--repeat", "2", "--keep-alive"];
        net.direct(&probe).assert_exit(0);
        net.direct(&probe[..5]).assert_exit(0);
        let connections: Vec<_> =
            host.requests().iter().map(|request| request.connection).collect();
        assert_eq!(connections, [0, 0, 1, 2]);
    });
}

#[test]
fn handler_streams_both_ways_and_trailers_are_recorded() {
    TestNet::run(|net| {
        let echo =
            |request: http::Request<body::Body>| async { Response::new(request.into_body()) };
        let host = net.host("echo.example.com").serve(echo);
        let mut stream = TcpStream::connect((host.ipv4(), 80)).unwrap();
        let head =
            "POST / HTTP/1.1\r\nhost: echo.example.com\r\ntransfer-encoding: chunked\r\n\r\n";
        write!(stream, "{head}5\r\nfirst\r\n").unwrap();
        let mut reply = Vec::new();
        while !reply.ends_with(b"first") {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            reply.extend(byte);
        }
        assert!(!host.requests()[0].complete);

        stream.write_all(b"0\r\nx-sum: seven\r\n\r\n").unwrap();
        wait_until("the end of the request", || host.requests()[0].complete);
        assert_eq!(host.requests()[0].trailers["x-sum"], "seven");
    });
}

#[test]
fn host_options_take_effect() {
    TestNet::run(|net| {
        net.host("untrusted.example.com").certificate(Certificate::Untrusted).start();
        net.host("misnamed.example.com").certificate(Certificate::WrongName).start();
        let old = net
            .host("old.example.com")
            .private()
            .http1_only()
            .tls_port(8443)
            .plain_port(8080)
            .start();
        assert!(old.ipv4().is_loopback());
        for (args, expected) in [
            (&["https://untrusted.example.com/"][..], "UnknownIssuer"),
            (&["https://misnamed.example.com/"], "not valid for name"),
            (&["https://misnamed.example.com/", "--sni", "wrong-name.example.com"], "200 OK"),
            (&["https://old.example.com:8443/", "--h2"], "NoApplicationProtocol"),
            (&["https://old.example.com:8443/"], "200 OK"),
            (&["http://old.example.com:8080/"], "200 OK"),
        ] {
            let probe = net.direct(&[&["probe", "http"], args].concat());
            assert!(probe.to_string().contains(expected), "{args:?}: {probe}");
        }
    });
}

#[test]
fn raw_host_sees_a_half_close() {
    TestNet::run(|net| {
        let host = net.host("raw.example.com").serve_tcp(2222, |mut stream| async move {
            let (mut from, mut to) = stream.split();
            tokio::io::copy(&mut from, &mut to).await
        });
        let probe =
            net.direct(&["probe", "tcp", "raw.example.com:2222", "--send", "echo", "--half-close"]);
        probe.assert_exit(0);
        assert_eq!(probe.stdout, "echo");
        assert_eq!(host.trace().connections.len(), 1);
    });
}

#[test]
fn agent_follows_the_providers_script_in_both_forms() {
    for flags in [&[][..], &["--json"], &["--h2"]] {
        TestNet::run(|net| {
            let provider = net.provider([
                Turn::text("Two at once, naïvely.")
                    .and_call("Write", json!({ "file_path": "note", "content": "a \"quoted\" é" }))
                    .and_call("Read", json!({ "file_path": "note" })),
                Turn::bash("echo $((6 * 7))"),
                Turn::text("Finished."),
            ]);
            let agent = net.direct(&[&["probe", "agent"], flags].concat());
            agent.assert_exit(0);
            assert!(agent.stdout.starts_with("text: Two at once, naïvely.\n"), "{agent}");
            assert!(agent.stdout.ends_with("text: Finished.\n"), "{agent}");
            assert_eq!(provider.turns().len(), 3);
            assert_eq!(
                provider.tool_results(),
                ["The file was written.", "a \"quoted\" é", "42\n"]
            );
        });
    }
}

#[test]
fn provider_keeps_side_requests_out_of_the_script() {
    TestNet::run(|net| {
        let provider = net.provider([Turn::bash("true")]);
        let post = |path: &str| {
            let url = format!("https://{PROVIDER_HOST}{path}");
            let class = "x-claude-code-request-class: auxiliary";
            net.direct(&[
                "probe",
                "http",
                &url,
                "-H",
                class,
                "-d",
                r#"{"model":"m","messages":[]}"#,
            ])
            .stdout
        };
        assert!(post("/v1/messages?beta=true").contains(r#""stop_reason":"end_turn""#));
        assert!(post("/v1/messages/count_tokens").ends_with(r#"{"input_tokens":7}"#));
        assert!(post("/api/hello").starts_with("HTTP/1.1 404"));
        assert_eq!((provider.host.requests().len(), provider.turns().len()), (3, 0));
    });
}

#[test]
fn compression_hides_nothing_from_the_provider_or_the_trace() {
    TestNet::run(|net| {
        let provider = net.provider([Turn::text("Understood.")]);
        let prompt = "squeeze me ".repeat(50);
        let plain = json!({ "model": "m", "messages": [{ "role": "user", "content": prompt }] })
            .to_string();
        let mut gzip = Vec::new();
        GzEncoder::new(plain.as_bytes(), Compression::best()).read_to_end(&mut gzip).unwrap();
        for (coding, bytes) in
            [("gzip", gzip), ("zstd", zstd::encode_all(plain.as_bytes(), 0).unwrap())]
        {
            net.write("body", &bytes);
            let url = format!("https://{PROVIDER_HOST}/v1/messages");
            let header = format!("content-encoding: {coding}");
            let probe = net.direct(&["probe", "http", &url, "-H", &header, "--body-file", "body"]);
            assert!(probe.stdout.contains("Understood."), "{probe}");
            let request = provider.turns().pop().unwrap();
            assert_eq!(request.body, bytes);
            assert!(request.contains(&prompt));
        }
    });
}

#[test]
fn a_dropped_process_is_killed() {
    TestNet::run(|net| {
        let process = Process::spawn(net.command("sh").args(["-c", "echo ready; exec sleep 100"]));
        process.wait_for_stdout("ready");
        let entry = format!("/proc/{}", process.id());
        assert!(Path::new(&entry).exists());
        drop(process);
        assert!(!Path::new(&entry).exists());
    });
}
