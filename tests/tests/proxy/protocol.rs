//! HTTP means the same on both sides of the proxy.

use std::future::ready;
use std::io;
use std::pin::pin;

use http::{Request, Response, Version};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use intutic_tests::{Host, RecordedRequest, TestNet, body};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use crate::support::{ALLOW_ALL, LEGS, Reply, both_hosts, canned_host, echo_hosts, logged, ok};

/// What the hosts saw of one request on each of [`LEGS`], in that order.
fn by_leg([h1, h2]: &[Host; 2]) -> [RecordedRequest; 5] {
    let [a, c, e] = h1.requests().try_into().unwrap();
    let [b, d] = h2.requests().try_into().unwrap();
    [a, b, c, d, e]
}

#[test]
fn a_request_crosses_every_pair_of_protocols_unchanged() {
    TestNet::run(|net| {
        let hosts = echo_hosts(net);
        let target = "/@scope%2fname/a%2Fb/../c//d?q=a%20b+c&&r=%2f";
        let lines = LEGS.map(|leg| {
            format!("probe http {leg}'{target}' -X PUT -H 'x-note: a' -H 'x-note: b' -d 'naïve'")
        });
        let (run, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        for ((leg, probe), request) in LEGS.iter().zip(&probes).zip(by_leg(&hosts)) {
            let client = if leg.contains("--h2") { "HTTP/2.0" } else { "HTTP/1.1" };
            let server = if leg.contains("//h2") { Version::HTTP_2 } else { Version::HTTP_11 };
            assert_eq!((Reply::of(probe).version, request.version), (client, server));
            assert_eq!((ok(probe), request.text().as_str()), ("naïve", "naïve"));
            assert_eq!((request.method.as_str(), request.target.as_str()), ("PUT", target));
            assert_eq!(request.authority.as_deref(), leg.split("//").nth(1));
            assert_eq!(Vec::from_iter(request.headers.get_all("x-note")), ["a", "b"]);
            let mut names: Vec<_> = request.headers.keys().map(|name| name.as_str()).collect();
            names.retain(|name| *name != "host");
            names.sort_unstable();
            assert_eq!(names, ["content-length", "x-note"]);
        }
        assert_eq!(
            logged(&run, "request", "method path process/name"),
            vec![json!(["PUT", "/@scope%2fname/a%2Fb/../c//d", "probe"]); 5]
        );
        assert_eq!(
            logged(&run, "http", "status verdict findings opaque_bytes error"),
            vec![json!([200, "allowed", [], 0, null]); 5]
        );
    });
}

#[test]
fn responses_with_no_body_keep_their_headers_and_their_connection() {
    TestNet::run(|net| {
        both_hosts(net, |request| async move {
            let status = &request.uri().path()[1..];
            let response = Response::builder().status(status).header("etag", "\"1\"");
            let response =
                if status == "200" { response.header("content-length", 12) } else { response };
            response.body(body::full("")).unwrap()
        });
        let cases = [("HEAD", 200, Some("12")), ("DELETE", 204, None), ("GET", 304, None)];
        let cases: Vec<_> = LEGS.iter().flat_map(|leg| cases.map(|case| (leg, case))).collect();
        let lines = Vec::from_iter(cases.iter().map(|(leg, (method, status, _))| {
            format!("probe http {leg}/{status} -X {method} --repeat 2 --keep-alive")
        }));
        let (_, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        for (probe, (leg, (_, status, length))) in probes.iter().zip(cases) {
            let reply = Reply::of(probe);
            let headers = ["etag", "content-length", "transfer-encoding"];
            assert_eq!(
                (reply.status, headers.map(|name| reply.header(name))),
                (status, [Some("\"1\""), length, None]),
                "{leg}: {probe}"
            );
            let second = format!("{} {status} ", reply.version);
            assert!(reply.body.starts_with(&second) && reply.body.ends_with("\n\n"), "{probe}");
        }
    });
}

#[test]
fn http_1_0_expect_and_pipelining_work() {
    TestNet::run(|net| {
        let [h1, h2] = echo_hosts(net);
        canned_host(net, "old.example.com", "HTTP/1.0 200 OK\r\n\r\nto the close");
        let post = "POST / HTTP/1.1\r\nhost: h2.example.com\r\ncontent-length: 4\r\n";
        let last = "connection: close\r\n\r\n";
        let lines = [
            "probe tcp h1.example.com:80 --send 'POST / HTTP/1.0\r\ncontent-length: 3\r\n\r\nold'",
            "probe http http://old.example.com/",
            &format!(
                "probe tcp h2.example.com:443 --tls --send '{post}expect: 100-continue\r\n{last}' --then late"
            ),
            &format!("probe tcp h2.example.com:443 --tls --send '{post}\r\nonce{post}{last}more'"),
        ];
        let (_, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        assert_eq!((Reply::of(&probes[0]).version, ok(&probes[0])), ("HTTP/1.0", "old"));
        assert_eq!(h1.requests()[0].authority.as_deref(), Some("h1.example.com"));
        assert_eq!(ok(&probes[1]), "to the close");
        let continued = Reply::of(&probes[2]);
        assert!(continued.status == 100 && continued.body.contains("late"), "{continued:?}");
        assert_eq!(probes[3].stdout.matches("HTTP/1.1 200 OK").count(), 2, "{}", probes[3]);
        let bodies: Vec<_> = h2.requests().iter().map(RecordedRequest::text).collect();
        assert_eq!(bodies, ["late", "once", "more"]);
    });
}

#[test]
fn chunked_uploads_and_trailers_cross_both_ways() {
    TestNet::run(|net| {
        let hosts = echo_hosts(net);
        let fields = "-H 'te: trailers' -H 'trailer: x-sum' --trailer 'x-sum: seven'";
        let lines = LEGS.map(|leg| format!("probe http {leg}/ --line one {fields}"));
        let (_, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        for (probe, request) in probes.iter().zip(by_leg(&hosts)) {
            assert_eq!(ok(probe), "one\nx-sum: seven\n");
            assert_eq!((request.text().as_str(), request.complete), ("one\n", true));
            assert_eq!(request.header("content-length"), None);
            assert_eq!(request.trailers["x-sum"], "seven");
        }
    });
}

#[test]
fn flows_share_upstream_connections_and_a_closed_one_is_replaced() {
    TestNet::run(|net| {
        let hosts = echo_hosts(net);
        // It closes without having said that it would.
        let closing =
            canned_host(net, "once.example.com", "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi");
        let mut lines = vec!["probe http http://once.example.com/ --repeat 20".to_owned()];
        lines.extend(LEGS[..4].iter().map(|leg| format!("probe http {leg}/ -d note --repeat 5")));
        let (run, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        let answers = probes.iter().map(|probe| probe.stdout.matches(" 200 OK\n").count());
        assert_eq!(Vec::from_iter(answers), [20, 5, 5, 5, 5]);
        assert_eq!(run.events_of("flow").len(), 40);
        assert_eq!(closing.trace().connections.len(), 20);
        for trace in hosts.map(|host| host.trace()) {
            assert_eq!((trace.requests.len(), trace.connections.len()), (10, 1));
        }
    });
}

#[test]
fn an_h2_connection_that_the_server_retires_is_replaced() {
    TestNet::run(|net| {
        // As providers do: it says GOAWAY, and finishes what it has begun.
        let host = net.host("a.example.com").serve_tls(443, |stream| async {
            let (seen, mut requests) = mpsc::unbounded_channel();
            let echo = service_fn(move |request: Request<Incoming>| {
                ready(seen.send(()).map(|()| Response::new(request.into_body())))
            });
            let server = http2::Builder::new(TokioExecutor::new());
            let mut connection = pin!(server.serve_connection(TokioIo::new(stream), echo));
            tokio::select! {
                served = &mut connection => return served,
                _ = requests.recv() => connection.as_mut().graceful_shutdown(),
            }
            connection.await
        });
        let line = "probe http https://a.example.com/ -d note --repeat 100 --keep-alive";
        let (_, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &[line]);

        assert_eq!(probes[0].stdout.matches("\n\nnote").count(), 100, "{}", probes[0]);
        assert!(host.trace().connections.len() > 1);
    });
}

#[test]
fn only_a_request_that_is_safe_to_repeat_is_sent_again_after_a_break() {
    TestNet::run(|net| {
        // It answers one request on each connection, and closes when it has read a second.
        let host = net.host("a.example.com").serve_tcp(80, |stream| async {
            let mut lines = BufReader::new(stream).lines();
            for reply in ["HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n", ""] {
                while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
                lines.get_mut().write_all(reply.as_bytes()).await?;
            }
            io::Result::Ok(())
        });
        let lines = ["GET", "GET", "POST"]
            .map(|verb| format!("probe http http://a.example.com/ -X {verb}"));
        let (_, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        assert_eq!(
            Vec::from_iter(probes.iter().map(|probe| Reply::of(probe).status)),
            [200, 200, 502]
        );
        assert_eq!(host.trace().connections.len(), 2);
    });
}

#[test]
fn a_refused_head_request_gets_the_headers_and_no_body() {
    TestNet::run(|net| {
        echo_hosts(net);
        let lines = LEGS.map(|leg| format!("probe http {leg}/ -X HEAD"));
        let (_, probes) = net.sandbox_lines(&[], "inspected", &lines);
        for reply in probes.iter().map(Reply::of) {
            assert_eq!(
                (reply.status, reply.header("x-intutic-refusal"), reply.body),
                (403, Some("egress_denied"), "")
            );
        }
    });
}

#[test]
fn an_unreachable_host_gets_a_502_that_says_why() {
    TestNet::run(|net| {
        net.host("closed.example.com").tls_port(8443).start();
        canned_host(net, "mute.example.com", "");
        canned_host(net, "garbled.example.com", "not HTTP\r\n\r\n");
        let cases = [
            ("https://unknown", "cannot resolve unknown.example.com:443"),
            ("https://closed", "cannot connect to closed.example.com:443"),
            ("http://mute", "the exchange with mute.example.com:80 failed"),
            ("http://garbled", "the exchange with garbled.example.com:80 failed"),
        ];
        let lines = cases.map(|(start, _)| format!("probe http {start}.example.com/"));
        let (run, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        let errors = logged(&run, "http", "error");
        for (n, (_, cause)) in cases.iter().enumerate() {
            let reply = Reply::of(&probes[n]);
            assert!(reply.status == 502 && reply.body.contains(cause), "{reply:?}");
            assert_eq!(reply.header("x-should-retry"), None);
            assert!(errors[n].to_string().contains(cause), "{errors:?}");
        }
    });
}
