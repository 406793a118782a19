//! Each default limit on size, at its value and one byte past it, under a cap on memory.

use http::Response;
use http_body_util::BodyExt;
use intutic_tests::{Asked, PROVIDER_HOST, Shell, TestNet, body, named_event};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::capped;

const MIB: usize = 1 << 20;
const PAD: &str = "<pad>";
const MESSAGES: &str = "probe http https://api.anthropic.com/v1/messages --body-file request";

/// `frame`, grown to `bytes` at its [`PAD`].
fn padded(frame: &str, bytes: usize) -> String {
    let room = bytes + PAD.len() - frame.len();
    frame.replace(PAD, &"plain words ".repeat(room / 12 + 1)[..room])
}

fn request(content: Value) -> String {
    json!({"model": "m", "stream": true, "messages": [{"role": "user", "content": content}]})
        .to_string()
}

fn events(events: &[Value]) -> String {
    events.iter().map(named_event).collect()
}

/// Answers with the workspace's file `middle`, inside a message.
fn provider(net: &TestNet) {
    let middle = net.write("middle", "");
    net.host(PROVIDER_HOST).without_recording_requests().serve(move |mut request| {
        let start = events(&[json!({"type": "message_start", "message": {"content": []}})]);
        let reply = start
            + &std::fs::read_to_string(&middle).unwrap()
            + &events(&[json!({"type": "message_stop"})]);
        async move {
            while let Some(Ok(_)) = request.frame().await {}
            Response::new(body::full(reply))
        }
    });
}

fn status(net: &TestNet, shell: &mut Shell<'_>, request: &str) -> String {
    net.write("request", request);
    Asked(shell.run(MESSAGES)).answer().trim().to_owned()
}

#[test]
fn a_model_request_may_have_64_mib_and_256_levels() {
    TestNet::run(|net| {
        provider(net);
        let mut shell = capped(net, &[]);
        let sized = |bytes| padded(&request(PAD.into()), bytes);
        assert_eq!(status(net, &mut shell, &sized(64 * MIB)), "200");
        let past = status(net, &mut shell, &sized(64 * MIB + 1));
        assert_eq!(past, "413 request_too_large limits.request_bytes");

        // The most values that fit, which cost the parser more than text does.
        let dense = format!("[{}0]", "0,".repeat(32 * MIB - 100));
        let with =
            |value: &str| request("Hi.".into()).replacen('{', &format!(r#"{{"a":{value},"#), 1);
        assert_eq!(status(net, &mut shell, &with(&dense)), "200");

        let nested = |depth| with(&("[".repeat(depth - 1) + &"]".repeat(depth - 1)));
        assert_eq!(status(net, &mut shell, &nested(256)), "200");
        for depth in [257, 30 * MIB] {
            let past = status(net, &mut shell, &nested(depth));
            assert_eq!(past, "400 invalid_request_error limits.json_depth");
        }
        shell.finish();
    });
}

#[test]
fn an_event_and_a_held_call_may_have_32_mib() {
    TestNet::run(|net| {
        provider(net);
        net.write("request", request("Hi.".into()));
        let mut shell = capped(net, &[]);
        let delta = |text| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": text}});
        let call = [
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": "a", "name": "note", "input": {}}}),
            delta(format!(r#"{{"a":"{}"#, "more words ".repeat(MIB))),
            delta(format!(r#"{PAD}"}}"#)),
            json!({"type": "content_block_stop", "index": 0}),
        ];
        let ping = events(&[json!({"type": "ping", "a": PAD})]);
        for (frame, limit) in [(ping, "event_bytes"), (events(&call), "held_bytes")] {
            for (bytes, ending) in [(32 * MIB, "message_stop"), (32 * MIB + 1, limit)] {
                net.write("middle", padded(&frame, bytes));
                let printed = shell.run(&format!("{MESSAGES} >reply 2>&1; tail -c 500 reply"));
                assert!(printed.contains(ending), "{limit}, {bytes}: {printed}");
                let length = net.workspace().join("reply").metadata().unwrap().len() as usize;
                assert_eq!(length > bytes, bytes == 32 * MIB, "{length}");
            }
        }
        shell.finish();
    });
}

#[test]
fn a_websocket_message_may_have_32_mib() {
    TestNet::run(|net| {
        net.host("ws.example.com").serve_tcp(80, |stream| async move {
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while stream.read_line(&mut head).await? > 2 {}
            stream.write_all(b"HTTP/1.1 101 Switching Protocols\r\n\r\n").await?;
            stream.read_exact(&mut vec![0; 32 * MIB + 14]).await?;
            stream.write_all(b"\x81\x07arrived").await
        });
        let mut shell = capped(net, &[]);
        let head = "GET / HTTP/1.1\r\nhost: ws.example.com\r\nconnection: Upgrade\r\nupgrade: websocket\r\n\r\n";
        for bytes in [32 * MIB, 32 * MIB + 1] {
            let (length, text) = ((bytes as u64).to_be_bytes(), padded(PAD, bytes));
            net.write(
                "frames",
                [head.as_bytes(), b"\x81\xff", &length, &[0; 4], text.as_bytes()].concat(),
            );
            let printed =
                shell.run("probe tcp ws.example.com:80 --send-file frames | tr -cd ' -~'");
            assert_eq!(printed.contains("arrived"), bytes == 32 * MIB, "{printed}");
        }
        let ends = shell.finish().events_of("http");
        assert!(ends[1].to_string().contains(&(32 * MIB).to_string()), "{}", ends[1]);
    });
}

#[test]
fn any_other_body_may_be_larger_than_the_memory() {
    TestNet::run(|net| {
        let (block, copies) = (padded(PAD, MIB), 1100);
        net.write("block", &block);
        net.host("bulk.example.com").without_recording_requests().serve(move |request| {
            let block = block.clone();
            async move {
                if request.method() == "GET" {
                    return Response::new(body::repeated(block.into(), copies));
                }
                assert!(body::is_repeated(request.into_body(), block.as_bytes(), copies).await);
                Response::new(body::full(""))
            }
        });
        let (mut shell, line) =
            (capped(net, &[]), format!("probe bulk http://bulk.example.com/ block {copies}"));
        assert_eq!(shell.run(&format!("{line} >/dev/null; {line} --upload >/dev/null")), "");
        shell.finish();
    });
}

#[test]
fn an_sop_and_a_policy_may_have_1_mib() {
    for (name, frame) in [(".intutic/sops/long.md", PAD), (".intutic/policy.toml", "# <pad>")] {
        TestNet::run(|net| {
            net.write(name, padded(frame, MIB));
            capped(net, &[]).finish();
            net.write(name, padded(frame, MIB + 1));
            let past = net.sandbox(&[], &["true"]);
            past.assert_exit(125);
            assert!(past.stderr.contains("limits.policy_file_bytes"), "{past}");
        });
    }
}
