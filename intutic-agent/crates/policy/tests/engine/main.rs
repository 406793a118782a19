//! The engine, driven as the proxy drives it.

mod client;
mod commands;
mod costs;
mod custom;
mod denied;
mod detectors;
mod driver;
mod expiry;
mod gate;
mod held;
mod hosted;
mod interactions;
mod prices;
mod prompts;
mod prose;
mod protocols;
mod provider;
mod repeats;
mod secrets;
mod told;
mod unreadable;

use std::sync::Arc;

use http::HeaderMap;
use intutic_host::{Host, HostParts, ResponseGate};
use intutic_policy::budget::Budget;
use intutic_policy::judge::{Context, Judgement, Outcome, RequestHead, ResponseReport};
use intutic_policy::{Engine, OnWithhold, Policy, Sop};
use intutic_wire::{GateError, Limits, Protocol, Refusal};
use serde_json::{Value, json};

use crate::driver::{Post, SCANNER, enforcing, hosted};

type Headers<'a> = &'a [(&'static str, &'a str)];

/// An engine whose SOPs are titled `sop0`, `sop1` and so on.
fn engine(sops: &[&str], role: Option<&str>) -> Arc<Host> {
    let parse = |(n, text): (usize, &&str)| Sop::parse("file", &format!("sop{n}"), text).unwrap();
    let sops = sops.iter().enumerate().rev().map(parse).collect();
    let policy = Policy { sops, ..Policy::default() };
    let engine = Engine::new(SCANNER.clone(), policy, role, Limits::default());
    Arc::new(Host::new(engine, HostParts::default()))
}

fn under(budget: Budget) -> Arc<Host> {
    hosted(Policy::default(), HostParts { budget, ..HostParts::default() })
}

fn header_map(headers: Headers<'_>) -> HeaderMap {
    headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

fn post(engine: &Host, path: &str, headers: Headers<'_>, body: &[u8]) -> Option<Judgement> {
    engine.post(Protocol::Anthropic, path, &header_map(headers), body)
}

fn send_as(engine: &Host, headers: Headers<'_>, messages: &[Value]) -> Judgement {
    post(engine, "/v1/messages", headers, body(messages).as_bytes()).unwrap()
}

fn send(engine: &Host, messages: &[Value]) -> Judgement {
    send_as(engine, &[], messages)
}

fn body(messages: &[Value]) -> String {
    json!({"model": "m", "messages": messages}).to_string()
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

/// A call and its result.
fn step(id: usize, name: &str, input: Value, output: &str) -> [Value; 2] {
    let id = format!("toolu_{id}");
    let call = json!({"type": "tool_use", "id": id, "name": name, "input": input});
    let result = json!({"type": "tool_result", "tool_use_id": id, "content": output});
    [json!({"role": "assistant", "content": [call]}), json!({"role": "user", "content": [result]})]
}

/// Adds text to the last message, as Claude Code does with a prompt that follows a refusal.
fn merge_text(messages: &mut [Value], text: &str) {
    let blocks = messages.last_mut().unwrap()["content"].as_array_mut().unwrap();
    blocks.push(json!({"type": "text", "text": text}));
}

/// Gates a whole response with one call.
fn respond(engine: &Arc<Host>, name: &str, input: Value) -> (Value, ResponseReport) {
    let [mut message, _] = step(0, name, input, "");
    message["stop_reason"] = "tool_use".into();
    let mut gate =
        ResponseGate::new(engine.clone(), Context::new(Protocol::Anthropic, false), None);
    let mut out = Vec::new();
    gate.push(message.to_string().as_bytes(), &mut out).unwrap();
    gate.finish(&mut out).unwrap();
    (serde_json::from_slice(&out).unwrap(), gate.report())
}

#[track_caller]
fn refusal(judgement: &Judgement) -> &Refusal {
    let Outcome::Refuse(refusal) = &judgement.outcome else { panic!("passed: {judgement:?}") };
    refusal
}

#[track_caller]
fn edited(judgement: &Judgement) -> &str {
    let Outcome::Forward { edited_body: Some(body) } = &judgement.outcome else {
        panic!("not edited: {judgement:?}")
    };
    let body = body.concat().leak();
    str::from_utf8(body).unwrap()
}

#[track_caller]
fn sent(judgement: &Judgement) -> Value {
    serde_json::from_str(edited(judgement)).unwrap()
}

#[track_caller]
fn assert_untouched(judgement: &Judgement) {
    assert_eq!(judgement.outcome, Outcome::Forward { edited_body: None });
    assert_eq!((judgement.verdict.as_str(), &judgement.findings[..]), ("allowed", &[][..]));
}

#[test]
fn the_engine_and_its_gates_can_move_between_threads() {
    let engine = engine(&[], None);
    let gate = ResponseGate::new(engine.clone(), Context::new(Protocol::Anthropic, true), None);
    let elsewhere = std::thread::spawn(move || (send(&engine, &[user("hi")]), gate.report()));
    let (judgement, report) = elsewhere.join().unwrap();
    assert_eq!((judgement.model.as_deref(), report.model), (Some("m"), None));
}
