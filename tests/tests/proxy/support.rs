//! Reads what `probe` printed and what the log holds, and the hosts that several topics need.

use http::{Request, Response};
use intutic_tests::body::Body;
use intutic_tests::messages::history;
use intutic_tests::{Finished, Host, Run, TestNet};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

pub(crate) const ALLOW_ALL: &[&str] = &["--allow", "*.example.com"];
pub(crate) const MESSAGES: &str =
    "probe http https://api.anthropic.com/v1/messages -H 'content-type: application/json'";

/// Each way across the proxy: `probe`'s arguments less the path, given the hosts of [`echo_hosts`].
pub(crate) const LEGS: [&str; 5] = [
    "https://h1.example.com",
    "https://h2.example.com",
    "--h2 https://h1.example.com",
    "--h2 https://h2.example.com",
    "http://h1.example.com",
];

/// One HTTP response, as `probe` printed it.
#[derive(Debug)]
pub(crate) struct Reply<'a> {
    pub(crate) version: &'a str,
    pub(crate) status: u16,
    head: &'a str,
    pub(crate) body: &'a str,
}

impl<'a> Reply<'a> {
    #[track_caller]
    pub(crate) fn of(probe: &'a Finished) -> Self {
        probe.assert_exit(0);
        let text = &probe.stdout;
        let gap = if text.lines().next().is_some_and(|line| text[line.len()..].starts_with('\r')) {
            "\r\n\r\n"
        } else {
            "\n\n"
        };
        let Some((head, body)) = text.split_once(gap) else { panic!("no response: {probe}") };
        let mut words = head.split(' ');
        let (version, status) = (words.next().unwrap(), words.next().unwrap().parse().unwrap());
        Self { version, status, head, body }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&'a str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        fields.find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(self.body).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

/// The body of a 200.
#[track_caller]
pub(crate) fn ok(probe: &Finished) -> &str {
    let reply = Reply::of(probe);
    assert_eq!(reply.status, 200, "{probe}");
    reply.body
}

/// Checks everything that a refusal promises, and returns its message.
#[track_caller]
pub(crate) fn refused(probe: &Finished, status: u16, code: &str, rule: &str) -> String {
    let reply = Reply::of(probe);
    let headers = ["x-intutic-refusal", "x-intutic-refusal-rule", "x-should-retry"];
    assert_eq!(
        (reply.status, headers.map(|name| reply.header(name))),
        (status, [Some(code), Some(rule), Some("false")]),
        "{probe}"
    );
    let error = &reply.json()["error"];
    let message = error["message"].as_str().unwrap();
    assert!(error["type"] == code && message.contains(rule), "{probe}");
    message.to_owned()
}

/// The client met an error, and not an end.
#[track_caller]
pub(crate) fn failed(probe: &Finished, cause: &str) {
    probe.assert_exit(1);
    assert!(probe.stderr.contains(cause), "{probe}");
}

/// A row for each record of type `kind`, with the values at the space-separated `paths`.
/// Records that are written when something ends are put in the order in which it began.
pub(crate) fn logged(run: &Run, kind: &str, paths: &str) -> Vec<Value> {
    let mut records = run.events_of(kind);
    records.sort_by_key(|record| (record["request"].as_u64(), record["flow"].as_u64()));
    let row = |record: &Value| {
        let at = |path| record.pointer(&format!("/{path}")).cloned().unwrap_or_default();
        paths.split(' ').map(at).collect()
    };
    records.iter().map(row).collect()
}

pub(crate) fn prompt(text: &str) -> Value {
    history(text, &[])
}

/// `h1.example.com`, which speaks only HTTP/1.1, and `h2.example.com`.
pub(crate) fn both_hosts<F>(net: &TestNet, handler: fn(Request<Body>) -> F) -> [Host; 2]
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    [
        net.host("h1.example.com").http1_only().serve(handler),
        net.host("h2.example.com").serve(handler),
    ]
}

/// They send each piece of a request back as it comes, and its trailers.
pub(crate) fn echo_hosts(net: &TestNet) -> [Host; 2] {
    both_hosts(net, |request| async {
        let mut response = Response::builder();
        if let Some(names) = request.headers().get("trailer") {
            response = response.header("trailer", names);
        }
        response.body(request.into_body()).unwrap()
    })
}

/// A host that reads one request's head on port 80, sends `reply` as it is, and closes.
pub(crate) fn canned_host(net: &TestNet, name: &str, reply: &'static str) -> Host {
    net.host(name).serve_tcp(80, move |stream| async move {
        let mut lines = BufReader::new(stream).lines();
        while lines.next_line().await?.is_some_and(|line| !line.is_empty()) {}
        lines.get_mut().write_all(reply.as_bytes()).await
    })
}
