//! Past a limit comes a refusal that names it.

use std::future::pending;

use http::{Request, Response};
use intutic_tests::body::{self, Body};
use intutic_tests::{TestNet, Turn};
use serde_json::json;

use crate::support::{MESSAGES, Reply, failed, logged, ok, prompt, refused};

const FLAGS: &[&str] = &["--policy", "limits.toml", "--allow", "*.example.com"];

/// Sends a response's head and then nothing.
async fn stall(_: Request<Body>) -> Response<Body> {
    let (sender, body) = body::channel();
    tokio::spawn(async move {
        let _open = sender;
        pending::<()>().await;
    });
    Response::new(body)
}

#[test]
fn a_model_request_may_reach_its_size_and_depth_and_not_pass_them() {
    TestNet::run(|net| {
        let provider = net.provider([Turn::text("OK")]);
        net.write("limits.toml", "[limits]\nrequest_bytes = 2000\njson_depth = 8\n");
        let sized = |bytes: usize| prompt(&"a".repeat(bytes - prompt("").to_string().len()));
        let nested = |depth| {
            let mut request = prompt("Hi.");
            request["metadata"] = (1..depth).fold(json!(1), |inner, _| json!([inner]));
            request
        };
        net.write("packed", zstd::encode_all(sized(50_000).to_string().as_bytes(), 0).unwrap());
        let lines = [
            format!("-d '{}'", sized(2000)),
            format!("-d '{}'", nested(8)),
            format!("-d '{}'", nested(9)),
            format!("-d '{}'", sized(2001)),
            format!("--line '{}'", sized(2000)),
            "--body-file packed -H 'content-encoding: zstd'".to_owned(),
        ];
        let (_, probes) =
            net.sandbox_lines(FLAGS, "inspected", &lines.map(|args| format!("{MESSAGES} {args}")));

        assert!(probes[..2].iter().all(|probe| ok(probe).contains("end_turn")));
        refused(&probes[2], 400, "invalid_request_error", "limits.json_depth");
        for probe in &probes[3..] {
            let message = refused(probe, 413, "request_too_large", "limits.request_bytes");
            assert!(message.contains("2000"), "{message}");
        }
        assert_eq!(provider.host.requests().len(), 2);
    });
}

#[test]
fn a_connection_past_the_limit_is_told_so() {
    TestNet::run(|net| {
        let held = net.host("held.example.com").serve(stall);
        net.write("limits.toml", "[limits]\nconnections = 2\n");
        let get = "probe http https://held.example.com/";
        let hold = |file| format!("{get} >{file} & until test -s {file}; do sleep 0.01; done");
        let (run, probes) =
            net.sandbox_lines(FLAGS, "inspected", &[&hold("first"), &hold("second"), get]);

        refused(&probes[2], 503, "too_many_connections", "limits.connections");
        assert_eq!(logged(&run, "denied", "refusal/rule"), [json!(["limits.connections"])]);
        assert_eq!(held.requests().len(), 2);
    });
}

#[test]
fn silence_past_the_idle_limit_ends_the_exchange() {
    TestNet::run(|net| {
        net.host("mute.example.com").serve(|_| pending());
        net.host("stalled.example.com").serve(stall);
        net.write("limits.toml", "[limits]\nidle_seconds = 1\n");
        let lines = [
            "probe http https://mute.example.com/",
            "probe http https://stalled.example.com/",
            "probe tcp mute.example.com:443",
        ];
        let (run, probes) = net.sandbox_lines(FLAGS, "inspected", &lines);

        let limit = "limits.idle_seconds";
        let reply = Reply::of(&probes[0]);
        assert!(reply.status == 504 && reply.body.contains(limit), "{reply:?}");
        failed(&probes[1], "the body broke off");
        let (requests, flows) = (logged(&run, "http", "error"), logged(&run, "flow", "error"));
        for error in [&requests[0], &requests[1], &flows[2]] {
            assert!(error.to_string().contains(limit), "{error}");
        }
    });
}

#[test]
fn a_client_that_is_slow_to_send_its_body_still_gets_its_refusal() {
    TestNet::run(|net| {
        let denied = net.host("denied.example.com").start();
        let agent = ["inside", "flows", "denied.example.com:80", "refused-slowly", "1"];
        net.sandbox(&[], &agent).assert_exit(0);
        assert!(denied.trace().is_empty());
    });
}
