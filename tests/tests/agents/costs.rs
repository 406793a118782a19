//! Budgets with the real CLIs, and our prices against Claude Code's own.

use http::Response;
use http_body_util::BodyExt;
use intutic_tests::{PROVIDER_HOST, TestNet, body, fake, named_event, tools};
use serde_json::{Value, json};

use crate::client::Client;
use crate::governed::refused_once;

table! {
    [stops_at_its_last_turn_with_the_reason] for
    claude_code: Client::ClaudeCode,
    codex: Client::Codex,
    gemini_cli: Client::GeminiCli,
}

/// The budget is less than the most that one request could cost, and enough for these.
fn stops_at_its_last_turn_with_the_reason(net: &TestNet, client: Client) {
    let provider = client.provider(net, &["echo 1", "echo 2", "echo 3"]);
    let run = client.sandboxed(net, &["--budget", "0.50", "--max-turns", "2"]);
    refused_once(client, &provider, &run, "policy_denied", "budget.max_turns");
    assert_eq!(provider.turns().len(), 2, "{run}");
}

fn stream(model: &Value) -> String {
    let usage = json!({
        "input_tokens": 1000, "output_tokens": 1,
        "cache_read_input_tokens": 30_000, "cache_creation_input_tokens": 7000,
        "cache_creation": {"ephemeral_5m_input_tokens": 3000, "ephemeral_1h_input_tokens": 4000},
    });
    let message = json!({"id": "msg_1", "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    let events = [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi."}}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 500}}),
        json!({"type": "message_stop"}),
    ];
    events.iter().map(named_event).collect()
}

#[test]
fn a_run_costs_what_claude_code_says_that_it_does() {
    TestNet::run(|net| {
        let _provider = net.host(PROVIDER_HOST).serve(|request| async {
            let is_turn = request.uri().path() == "/v1/messages";
            let sent = request.collect().await.unwrap().to_bytes();
            let asked: Value = serde_json::from_slice(&sent).unwrap_or_default();
            let reply = Response::builder().status(if is_turn { 200 } else { 404 });
            reply
                .header("content-type", "text/event-stream")
                .body(body::full(stream(&asked["model"])))
                .unwrap()
        });
        for model in ["opus", "sonnet", "haiku", "fable"] {
            let mut intutic = net.intutic();
            intutic.env("ANTHROPIC_API_KEY", fake::anthropic_api_key());
            let command =
                [&tools::claude(), "--model", model, "--output-format", "json", "-p", "Hi"];
            let run = net.start_sandbox(&mut intutic, &[], &command).wait();
            let theirs = run.stdout.parse::<Value>().unwrap_or_else(|_| panic!("{run}"));
            let [theirs, ours] = [&theirs["total_cost_usd"], &run.predicate()["cost_usd"]]
                .map(|cost| cost.as_f64().unwrap());
            assert!(
                ours > 0.0 && (ours - theirs).abs() < 1e-8,
                "{model}: {ours} against {theirs}\n{run}"
            );
        }
    });
}
