//! Leaving through a company's proxy.

use std::io;

use intutic_tests::{Finished, Host, Run, TestNet};
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
    copy_bidirectional,
};
use tokio::net::TcpStream;

/// `me` and `p@ss`.
const LOGIN: &str = "proxy-authorization: basic bwu6cebzcw==";

/// Gives a tunnel to any test host but `blocked`, and answers a plain request with its first line.
async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > 2 {}
    let first = head.lines().next().unwrap_or_default();
    let answer = match Vec::from_iter(first.split(' '))[..] {
        _ if !head.to_lowercase().contains(LOGIN) => {
            "407 Who\r\ncontent-length: 0\r\n\r\n".to_owned()
        }
        ["CONNECT", target, _] if !target.starts_with("blocked.") => {
            let mut server = TcpStream::connect(target).await?;
            // The greeting of a server that speaks first goes out in one piece with the answer.
            let mut answer = b"HTTP/1.1 200 Go on\r\n\r\n".to_vec();
            if target.starts_with("raw.") {
                server.read_buf(&mut answer).await?;
            }
            stream.write_all(&answer).await?;
            return copy_bidirectional(&mut stream, &mut server).await.map(drop);
        }
        ["CONNECT", ..] => "403 No\r\n\r\n".to_owned(),
        _ => format!("200 OK\r\nconnection: close\r\n\r\n{first}"),
    };
    stream.write_all(format!("HTTP/1.1 {answer}").as_bytes()).await?;
    stream.shutdown().await
}

fn through<'net>(
    net: &'net TestNet,
    proxy: &str,
    flags: &[&str],
    grade: &str,
    lines: &[&str],
) -> (Run<'net>, Vec<Finished>) {
    let mut intutic = net.intutic();
    intutic
        .env("HTTPS_PROXY", proxy)
        .env("http_proxy", proxy)
        .env("NO_PROXY", "localhost, *.direct.example.com");
    net.sandbox_lines_through(&mut intutic, flags, grade, lines)
}

fn connections(host: &Host) -> usize {
    host.trace().connections.len()
}

#[test]
fn traffic_leaves_through_the_proxy_unless_it_is_exempt() {
    for scheme in ["http", "https"] {
        TestNet::run(|net| {
            let builder = net.host("proxy.example.com").private();
            let proxy = if scheme == "http" {
                builder.serve_tcp(3128, serve)
            } else {
                builder.serve_tls(3128, serve)
            };
            let _hosts =
                ["a.example.com", "b.direct.example.com"].map(|name| net.host(name).start());
            net.host("raw.example.com")
                .serve_tcp(2222, |mut stream| async move { stream.write_all(b"greeting").await });
            let lines = [
                "probe http https://a.example.com/",
                "probe http http://unresolvable.example.com/a?b",
                "probe tcp raw.example.com:2222",
                "probe http https://b.direct.example.com/",
                "env | grep -i proxy=",
            ];
            let url = format!("{scheme}://me:p%40ss@proxy.example.com:3128");
            let flags = ["--allow", "*.example.com", "--allow", "raw.example.com:2222"];
            let (run, results) = through(net, &url, &flags, "proxy-only", &lines);
            let expected = [
                "hello from a.",
                "GET http://unresolvable.example.com/a?b HTTP/1.1",
                "greeting",
                "hello from b.",
            ];
            assert!(
                results.iter().zip(expected).all(|(own, text)| own.stdout.contains(text)),
                "{results:#?}"
            );
            assert_eq!((connections(&proxy), &*results[4].stdout), (3, ""));
            assert_eq!(run.predicate()["upstream_proxies"][0], "proxy.example.com:3128");
            assert!(!format!("{:?}", run.events()).contains("p%40ss"));
        });
    }
}

#[test]
fn our_rules_come_first_and_the_proxys_refusals_are_explained() {
    TestNet::run(|net| {
        let proxy = net.host("proxy.example.com").serve_tcp(3128, serve);
        let _hosts = [
            net.host("inner.example.com").private().start(),
            net.host("blocked.example.com").start(),
        ];
        let (url, flags) = ("me:p%40ss@proxy.example.com:3128", ["--allow", "*.example.com"]);
        let lines = ["probe http https://inner.example.com/", "probe http https://example.com/"];
        let (_, results) = through(net, url, &flags, "inspected", &lines);
        assert!(
            results[0].stdout.contains("egress.private_address")
                && results[1].stdout.contains("default_deny")
        );
        assert_eq!(connections(&proxy), 0);

        for (url, said) in [
            (url, "answered 403 for blocked.example.com:443"),
            ("proxy.example.com:3128", "USER:PASSWORD@"),
        ] {
            let (_, results) = through(
                net,
                url,
                &flags,
                "inspected",
                &["probe http https://blocked.example.com/"],
            );
            assert!(results[0].stdout.contains(said), "{}", results[0]);
        }
        let run = net
            .start_sandbox(
                net.intutic().env("ALL_PROXY", "socks5://proxy.example.com"),
                &[],
                &["true"],
            )
            .wait();
        run.assert_exit(125);
        assert!(run.stderr.contains("ALL_PROXY is not an http://"), "{run}");
    });
}
