//! Traffic that is not HTTP passes only under a rule that names its port, and is attested so.

use std::io;

use intutic_tests::{Certificate, Host, TestNet, fake};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::support::{ALLOW_ALL, echo_hosts, failed, logged, refused};

/// On the web's ports, so that a rule with no port lets the connection in.
const TALKS: [(&str, &str, &str); 5] = [
    ("echo.example.com:443", "--send 'SSH-2.0-probe\n' --then more", "SSH-2.0-probe\nmore, bye"),
    ("echo.example.com:443", "--send 'GET key'", "GET key, bye"),
    ("greet.example.com:80", "--then HELO", "220 ready\nHELO, bye"),
    ("tls-echo.example.com:443", "--tls --send '+PING\n' --then more", "+PING\nmore, bye"),
    ("tls-greet.example.com:443", "--tls --then HELO", "220 ready\nHELO, bye"),
];

/// Its last word comes only after the client has closed its own side.
async fn echo(stream: impl AsyncRead + AsyncWrite, greeting: &str) -> io::Result<()> {
    let (mut from, mut to) = tokio::io::split(stream);
    to.write_all(greeting.as_bytes()).await?;
    tokio::io::copy(&mut from, &mut to).await?;
    to.write_all(b", bye").await?;
    to.shutdown().await
}

fn raw_hosts(net: &TestNet) -> [Host; 4] {
    [
        net.host("echo.example.com").serve_tcp(443, |stream| echo(stream, "")),
        net.host("greet.example.com").serve_tcp(80, |stream| echo(stream, "220 ready\n")),
        net.host("tls-echo.example.com").serve_tls(443, |stream| echo(stream, "")),
        net.host("tls-greet.example.com").serve_tls(443, |stream| echo(stream, "220 ready\n")),
    ]
}

#[test]
fn raw_tcp_is_relayed_under_a_port_rule_and_attested_as_unread() {
    TestNet::run(|net| {
        raw_hosts(net);
        let flags = TALKS.map(|(rule, ..)| ["--allow", rule]).concat();
        let lines = TALKS.map(|(to, args, _)| format!("probe tcp {to} {args} --half-close"));
        let (run, probes) = net.sandbox_lines(&flags, "proxy-only", &lines);

        for (probe, (.., reply)) in probes.iter().zip(TALKS) {
            probe.assert_exit(0);
            assert_eq!(probe.stdout, reply);
        }
        assert_eq!(logged(&run, "flow", "handling error"), vec![json!(["unread", null]); 5]);
        assert_eq!(logged(&run, "flow", "read written")[1], json!([7, 12]));
        let predicate = run.predicate();
        let listed = predicate["unread_flows"].as_array().unwrap().iter();
        assert_eq!(
            Vec::from_iter(listed.map(|flow| json!([flow["rule"], flow["process"]["name"]]))),
            TALKS.map(|(rule, ..)| json!([rule, "probe"]))
        );
        run.verify(&["--require", "inspected"]).assert_exit(1);

        let flags = ["--allow", TALKS[0].0, "--require", "inspected"];
        let strict = net.sandbox(&flags, &["sh", "-c", &lines[0]]);
        strict.assert_exit(125);
        assert!(strict.stderr.contains("proxy-only"), "{strict}");
    });
}

#[test]
fn raw_tcp_leaves_no_trace_without_a_port_rule() {
    TestNet::run(|net| {
        let hosts = raw_hosts(net);
        let lines = TALKS.map(|(to, args, _)| {
            format!("probe tcp {to} {} --half-close", args.split("--then").next().unwrap())
        });
        for flags in [ALLOW_ALL, &["--monitor"]] {
            let (run, probes) = net.sandbox_lines(flags, "inspected", &lines);
            for (probe, (to, args, _)) in probes.iter().zip(TALKS) {
                if args.contains("SSH-") {
                    let reason = format!("to relay it unread, run with --allow {to}");
                    assert!(probe.stdout.starts_with("SSH-2.0-intutic\r\n"), "{probe}");
                    assert!(
                        probe.stdout.contains("(egress.not_http)")
                            && probe.stdout.contains(&reason)
                    );
                } else if args.contains("--send") {
                    let message = refused(probe, 400, "egress_denied", "egress.not_http");
                    assert!(message.ends_with(&format!("--allow {to}")), "{message}");
                } else {
                    assert_eq!(probe.stdout, "");
                }
            }
            assert_eq!(
                logged(&run, "denied", "process/name refusal/rule"),
                vec![json!(["probe", "egress.not_http"]); 3]
            );
        }
        assert!(hosts.iter().all(|host| host.trace().is_empty()));
        assert_eq!(net.resolver().queries(), []);
    });
}

#[test]
fn a_relay_passes_on_a_reset_and_refuses_a_bad_certificate() {
    TestNet::run(|net| {
        net.host("reset.example.com").serve_tcp(7, |mut stream| async move {
            stream.read_u8().await?;
            stream.set_zero_linger()
        });
        let untrusted = net.host("untrusted.example.com").certificate(Certificate::Untrusted);
        untrusted.serve_tls(7, |stream| echo(stream, ""));
        let lines = [
            "probe tcp reset.example.com:7 --send +",
            "probe tcp untrusted.example.com:7 --tls --send +",
        ];
        let (run, probes) =
            net.sandbox_lines(&["--allow", "*.example.com:7"], "proxy-only", &lines);

        probes.iter().for_each(|probe| failed(probe, "reset"));
        assert_eq!(logged(&run, "relay", "host"), [json!(["reset.example.com"])]);
        assert_eq!(logged(&run, "denied", "refusal/code"), [json!(["upstream_untrusted"])]);
    });
}

#[test]
fn http_under_a_port_rule_is_still_inspected() {
    TestNet::run(|net| {
        echo_hosts(net);
        let lines = [
            "http://h1.example.com/",
            "https://h1.example.com/",
            "https://h2.example.com/ --h2",
            // An h2 server speaks first, as a mail server does.
            "https://h2.example.com/ --h2 --pause 600",
            "https://h1.example.com/ --pause 600",
        ];
        let lines = lines.map(|args| format!("probe http {args} -d {}", fake::aws_access_key()));
        let flags = ["--allow", "*.example.com:80", "--allow", "*.example.com:443"];
        let (_, probes) = net.sandbox_lines(&flags, "inspected", &lines);
        for probe in &probes {
            refused(probe, 400, "dlp_policy_violation", "dlp.aws_access_key");
        }
    });
}
