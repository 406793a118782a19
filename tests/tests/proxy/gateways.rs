//! Gateways stray from the providers' paths and formats. Honest replies pass, and denied calls do not.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, Response};
use intutic_tests::{Finished, Host, Run, TestNet, body, fake};
use serde_json::{Value, json};

use crate::support::{ALLOW_ALL, Reply, logged, ok, prompt, refused};

const URL: &str = "https://llm.example.com";

fn gateway(net: &TestNet, reply: String) -> Host {
    net.host("llm.example.com")
        .serve(move |_| std::future::ready(Response::new(body::full(reply.clone()))))
}

fn post(path: &str, body: &Value) -> String {
    format!("probe http {URL}{path} -H 'content-type: application/json' -d '{body}'")
}

fn run<'a>(net: &'a TestNet, lines: &[String]) -> (Run<'a>, Vec<Finished>) {
    net.write(".intutic/sops/care.md", "---\ndeny_tools: danger\n---\nTake care.\n");
    net.sandbox_lines(ALLOW_ALL, "inspected", lines)
}

fn events(data: &[Value]) -> String {
    data.iter().map(|data| format!("data: {data}\n\n")).collect()
}

fn streaming(mut request: Value) -> Value {
    request["stream"] = true.into();
    request
}

fn chat_call(name: &str) -> Value {
    json!({"tool_calls": [{"index": 0, "id": "c", "type": "function", "function": {"name": name, "arguments": "{}"}}]})
}

fn responses_call(id: &str, name: &str) -> Value {
    json!({"type": "function_call", "call_id": id, "name": name, "arguments": "{}"})
}

#[test]
fn odd_but_honest_streams_pass_unchanged() {
    let chat = |delta, reason: Option<&str>| json!({"error": "", "choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
    let item = |step, item| json!({"type": format!("response.output_item.{step}"), "output_index": 0, "item": item});
    for (path, request, reply) in [
        (
            "/v1/chat/completions",
            prompt("hi"),
            events(&[chat(chat_call("ls"), None), chat(json!({}), Some("tool_calls"))])
                + "data: [DONE]\n\n",
        ),
        (
            "/v1/messages",
            prompt("hi"),
            events(&[
                json!({"type": "message_start", "message": {}}),
                json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}),
            ]) + "data: [DONE]\n\n",
        ),
        (
            "/v1/responses",
            json!({"model": "m", "input": "hi"}),
            events(&[
                item("added", responses_call("c", "ls")),
                item("done", responses_call("c", "ls")),
                item("added", json!({"type": "message"})),
                json!({"type": "response.output_text.delta", "output_index": 0, "delta": "Hello."}),
                json!({"type": "response.completed", "response": {"output": []}}),
            ]),
        ),
    ] {
        TestNet::run(|net| {
            gateway(net, reply.clone());
            assert_eq!(ok(&run(net, &[post(path, &streaming(request))]).1[0]), reply);
        });
    }
}

#[test]
fn a_gateways_own_prefix_is_gated_and_an_unrelated_api_is_left_alone() {
    TestNet::run(|net| {
        let calls = ["a", "b"].map(|id| responses_call(id, "danger"));
        let reply =
            json!({"output": calls, "choices": [{"message": chat_call("danger")}]}).to_string();
        let host = gateway(net, reply.clone());
        let lines = [
            post("/llm/responses", &json!({"model": "m", "input": "hi"})),
            post("/serving-endpoints/x/invocations", &prompt("hi")),
            post("/forms/7/responses", &json!({"input": "hi"})),
        ];
        let (run, probes) = run(net, &lines);

        let notices = Reply::of(&probes[0]).json()["output"].take();
        assert!(
            notices[0]["type"] == "message" && notices[0]["id"] != notices[1]["id"],
            "{notices}"
        );
        assert!(Reply::of(&probes[1]).json()["choices"][0]["message"]["tool_calls"].is_null());
        assert_eq!(
            logged(&run, "llm", "protocol"),
            [json!(["openai-responses"]), json!(["openai-chat"])]
        );
        assert_eq!(
            (ok(&probes[2]), host.requests()[2].json()),
            (reply.as_str(), json!({"input": "hi"}))
        );
    });
}

#[test]
fn a_reply_that_is_fetched_after_a_redirect_is_gated_and_an_empty_one_passes() {
    TestNet::run(|net| {
        net.host("llm.example.com").serve(|request| async move {
            let (response, nothing) = (Response::builder(), body::full(""));
            match (request.method(), request.uri().query()) {
                (&Method::POST, None) => {
                    response.status(303).header("location", "?job=1").body(nothing)
                }
                (&Method::POST, _) => response.status(202).body(nothing),
                _ => response.body(body::full(
                    json!({"choices": [{"message": chat_call("danger")}]}).to_string(),
                )),
            }
            .unwrap()
        });
        let path = "/v1/chat/completions";
        let lines = [
            post(path, &prompt("hi")),
            format!("probe http {URL}{path}?job=1"),
            post(&format!("{path}?later"), &prompt("hi")),
        ];
        let (_, probes) = run(net, &lines);

        assert!(ok(&probes[1]).contains("TOOL_DENIED") && !ok(&probes[1]).contains("tool_calls"));
        assert_eq!(Reply::of(&probes[2]).status, 202);
    });
}

#[test]
fn an_event_that_is_both_a_call_and_a_response_ends_the_stream() {
    TestNet::run(|net| {
        let item = responses_call("c", "danger");
        gateway(
            net,
            events(&[
                json!({"type": "response.output_item.done", "item": item, "response": {"output": []}}),
            ]),
        );
        let (_, probes) = run(
            net,
            &[post("/v1/responses", &json!({"model": "m", "input": "hi", "stream": true}))],
        );
        assert!(
            probes[0].stdout.contains("RESPONSE_UNPARSEABLE")
                && !probes[0].stdout.contains("danger")
        );
    });
}

#[test]
fn a_client_hears_from_us_while_a_long_call_is_held() {
    TestNet::run(|net| {
        // The call never ends, so whatever the client gets is ours.
        net.host("llm.example.com").serve(|_| async {
            let (mut sender, body) = body::channel();
            tokio::spawn(async move {
                for name in std::iter::once("ls").chain([""; 40]) {
                    let event =
                        events(&[json!({"choices": [{"index": 0, "delta": chat_call(name)}]})]);
                    sender.send_data(event.into()).await.unwrap();
                    tokio::time::sleep(Duration::from_millis(150)).await;
                }
            });
            Response::new(body)
        });
        let (_, probes) = run(net, &[post("/v1/chat/completions", &streaming(prompt("hi")))]);
        let (_, body) = probes[0].stdout.split_once("\n\n").unwrap();
        assert!(body.starts_with('\n') && !body.contains("tool_calls"), "{body:?}");
    });
}

#[test]
fn a_signed_model_request_is_sent_as_it_is_or_not_at_all() {
    TestNet::run(|net| {
        let host = gateway(net, json!({"choices": []}).to_string());
        let signed = |text: &str| {
            post("/v1/chat/completions", &prompt(text)) + " -H 'x-amz-content-sha256: 00'"
        };
        let (_, probes) = run(net, &[signed("hi"), signed(&fake::github_token())]);

        refused(&probes[1], 400, "dlp_policy_violation", "dlp.signed_request");
        let [request] = host.requests().try_into().unwrap();
        assert_eq!(request.json(), prompt("hi"));
    });
}

#[test]
fn a_secret_in_an_attached_text_file_is_redacted_and_the_file_stays_valid() {
    TestNet::run(|net| {
        let host = gateway(net, "{}".to_owned());
        let file = |token: &str| BASE64_STANDARD.encode(format!("TOKEN={token}\n"));
        let gemini =
            |token: &str| json!({"inlineData": {"mimeType": "text/plain", "data": file(token)}});
        let openai = |token: &str| json!({"type": "input_file", "file_data": format!("data:text/csv;base64,{}", file(token))});
        let token = fake::github_token();
        run(
            net,
            &[
                post(
                    "/v1/models/m:generateContent",
                    &json!({"contents": [{"parts": [gemini(&token)]}]}),
                ),
                post(
                    "/v1/responses",
                    &json!({"model": "m", "input": [{"role": "user", "content": [openai(&token)]}]}),
                ),
            ],
        );

        let [first, second] = host.requests().try_into().unwrap();
        assert_eq!(first.json()["contents"][0]["parts"][0], gemini("[REDACTED_SECRET]"));
        assert!(second.contains(&openai("[REDACTED_SECRET]").to_string()), "{}", second.text());
    });
}

#[test]
fn an_mcp_call_is_judged_however_it_is_sent_and_other_json_streams_on() {
    TestNet::run(|net| {
        let host = net.host("llm.example.com").start();
        let call = |padding| {
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "danger", "pad": " ".repeat(padding)}}).to_string()
        };
        let head = "POST /mcp HTTP/1.1\r\nhost: llm.example.com\r\ncontent-type: application/json\r\ntransfer-encoding: chunked";
        let chunks: String = call(0).chars().map(|c| format!("1\r\n{c}\r\n")).collect();
        net.write("chunked", format!("{head}\r\n\r\n{chunks}0\r\n\r\n"));
        net.write("large", call(2 << 20));
        let other = json!({"rows": " ".repeat(2 << 20)}).to_string();
        net.write("other", &other);
        let upload = |file| {
            format!("probe http {URL}/mcp -H 'content-type: application/json' --body-file {file}")
        };
        let lines = [
            "probe tcp llm.example.com:80 --send-file chunked --half-close".to_owned(),
            upload("large"),
            upload("other"),
        ];
        let (_, probes) = run(net, &lines);

        assert!(probes[..2].iter().all(|probe| ok(probe).contains("deny_tools.danger")));
        let [request] = host.requests().try_into().unwrap();
        assert!(request.complete && request.text() == other);
    });
}
