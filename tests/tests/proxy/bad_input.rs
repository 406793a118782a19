//! Malformed input gets a clear error, and none of it is forwarded.

use intutic_tests::{PROVIDER_HOST, TestNet};
use serde_json::json;

use crate::support::{ALLOW_ALL, MESSAGES, Reply, failed, logged, ok, prompt, refused};

#[test]
fn malformed_http_is_refused_and_not_forwarded() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").start();
        let post = |rest: &str| format!("POST / HTTP/1.1\r\nhost: a.example.com\r\n{rest}");
        // What the HTTP parser itself refuses has a status and no rule.
        let cases = [
            ("GET / HTTP/9.9\r\n\r\n".to_owned(), 400, Some("egress.not_http")),
            ("GET / HTTP/1.1\r\n\r\n".to_owned(), 400, Some("request.http")),
            (post("host: a.example.com\r\n\r\n"), 400, Some("request.http")),
            (post("transfer-encoding: gzip, chunked\r\n\r\n0\r\n\r\n"), 400, Some("request.http")),
            (post("content-length: 9\r\n\r\nshort"), 400, Some("request.http")),
            (
                post("content-encoding: gzip\r\ncontent-length: 12\r\n\r\nnot gzip ok?"),
                400,
                Some("dlp.unscannable"),
            ),
            (post("connection: upgrade\r\nupgrade: websocket\r\n\r\n"), 400, Some("request.http")),
            ("CONNECT a.example.com:443 HTTP/1.1\r\n\r\n".to_owned(), 403, Some("egress.connect")),
            (post("no colon\r\n\r\n"), 400, None),
            (post("content-length: 1\r\ncontent-length: 2\r\n\r\nab"), 400, None),
            (post("content-length: -1\r\n\r\n"), 400, None),
            (post(&format!("x-long: {}\r\n\r\n", "a".repeat(1 << 20))), 431, None),
        ];
        let lines = Vec::from_iter(cases.iter().enumerate().map(|(n, (request, ..))| {
            net.write(&n.to_string(), request);
            format!("probe tcp a.example.com:80 --send-file {n} --half-close")
        }));
        let (run, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        let errors = logged(&run, "flow", "error");
        for (n, (_, status, rule)) in cases.into_iter().enumerate() {
            let reply = Reply::of(&probes[n]);
            assert_eq!(
                (reply.status, reply.header("x-intutic-refusal-rule")),
                (status, rule),
                "{n}"
            );
            let is_explained = errors[n].to_string().contains("the client's HTTP is malformed");
            assert_eq!(is_explained, rule.is_none(), "{n}: {}", errors[n]);
        }
        assert!(host.trace().is_empty());
    });
}

#[test]
fn malformed_tls_and_dns_end_only_their_own_exchange() {
    TestNet::run(|net| {
        let host = net.host("a.example.com").plain_port(53).start();
        net.write("garbled", b"\x16\x03\x01\x00\x06\x01\x00\x00\x02no");
        net.write("short", b"\x16\x03\x01\x02\x00\x01");
        let dns = format!("probe dns {} a.example.com", host.ipv4());
        let lines = [
            "probe tcp a.example.com:443 --send-file garbled",
            "probe tcp a.example.com:443 --send-file short --half-close",
            &format!("{dns} --tcp --cut 5"),
            &format!("{dns} --tcp --cut 15"),
            &format!("{dns} --cut 15"),
            &format!("probe udp {}:53 --send x", host.ipv4()),
            "probe http https://a.example.com/",
        ];
        let (run, probes) = net.sandbox_lines(ALLOW_ALL, "inspected", &lines);

        assert!(probes[0].stdout.starts_with("\x15\x03"), "no TLS alert: {}", probes[0]);
        failed(&probes[2], "no reply");
        assert_eq!([&probes[3].stdout, &probes[4].stdout], ["FormErr\n"; 2]);
        assert_eq!(ok(&probes[6]), "hello from a.example.com\n");
        let errors = logged(&run, "flow", "error");
        let causes = ["TLS hello is malformed", "TLS hello is malformed", "not a DNS query"];
        for (n, cause) in causes.into_iter().enumerate() {
            assert!(errors[n].to_string().contains(cause), "{errors:?}");
        }
        let trace = host.trace();
        assert_eq!((trace.connections.len(), trace.datagrams.len()), (1, 0));
    });
}

#[test]
fn a_malformed_model_request_is_refused_and_not_forwarded() {
    TestNet::run(|net| {
        let provider = net.host(PROVIDER_HOST).start();
        let whole = prompt("Hi.").to_string();
        let cases = [
            (format!("-d '{}'", &whole[..whole.len() - 1]), "request.json"),
            (format!("-d '{whole} and more'"), "request.json"),
            (r#"-d '{"model":"m","messages":[],"messages":[]}'"#.to_owned(), "request.json"),
            ("-d ''".to_owned(), "request.json"),
            (format!("-d '{whole}' -H 'content-encoding: gzip'"), "request.encoding"),
            (format!("-d '{whole}' -H 'content-encoding: unheard-of'"), "request.encoding"),
        ];
        let lines = cases.each_ref().map(|(args, _)| format!("{MESSAGES} {args}"));
        let (run, probes) = net.sandbox_lines(&[], "inspected", &lines);

        for (probe, (_, rule)) in probes.iter().zip(&cases) {
            refused(probe, 400, "invalid_request_error", rule);
        }
        assert_eq!(
            logged(&run, "llm", "verdict refusal/rule"),
            cases.map(|(_, rule)| json!(["killed", rule]))
        );
        assert!(provider.trace().is_empty());
    });
}

#[test]
fn a_model_reply_that_cannot_be_read_is_withheld() {
    TestNet::run(|net| {
        net.host(PROVIDER_HOST).start();
        let line = format!("{MESSAGES} -d '{}'", prompt("Hi."));
        let (_, probes) = net.sandbox_lines(&[], "inspected", &[line]);
        refused(&probes[0], 502, "RESPONSE_UNPARSEABLE", "response_gate.fail_closed");
        assert!(!probes[0].stdout.contains("hello from"));
    });
}
