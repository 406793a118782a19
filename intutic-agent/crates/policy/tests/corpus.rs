//! Recorded provider traffic, from the folder that `INTUTIC_CORPORA` names.

use std::io::BufReader;
use std::sync::Arc;

use flate2::read::GzDecoder;
use http::HeaderMap;
use intutic_policy::dlp::Scanner;
use intutic_policy::{Engine, Outcome, ResponseGate, ResponseReport, Sop};
use intutic_wire::{Limits, Protocol, ungated_protocol};
use serde::Deserialize;

#[derive(Deserialize)]
struct Exchange {
    id: String,
    protocol: String,
    method: String,
    url: String,
    request_body: String,
    status: u16,
    content_type: String,
    response_body: String,
    expect: Expected,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Expected {
    tool_calls: Vec<String>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
}

#[expect(clippy::disallowed_methods, reason = "the recordings are kept outside the repository")]
fn exchanges() -> Vec<Exchange> {
    let folder =
        std::env::var("INTUTIC_CORPORA").expect("INTUTIC_CORPORA names the corpora folder");
    let file = std::fs::read(format!("{folder}/wire.jsonl.gz")).expect("wire.jsonl.gz is there");
    let lines = serde_json::Deserializer::from_reader(BufReader::new(GzDecoder::new(&file[..])));
    lines.into_iter().map(Result::unwrap).collect()
}

fn anthropic_exchanges() -> Vec<Exchange> {
    let mut exchanges = exchanges();
    exchanges.retain(|exchange| exchange.protocol == "anthropic");
    assert!(exchanges.len() >= 36, "only {} Anthropic exchanges", exchanges.len());
    exchanges
}

impl Exchange {
    fn path(&self) -> String {
        self.url.parse::<http::Uri>().unwrap().path_and_query().unwrap().to_string()
    }

    fn gate(&self, engine: &Arc<Engine>, body: &[u8], chunk: usize) -> (Vec<u8>, ResponseReport) {
        let streamed = self.content_type.starts_with("text/event-stream");
        let mut gate = ResponseGate::new(engine.clone(), Protocol::Anthropic, streamed);
        let mut out = Vec::new();
        let pushed = body.chunks(chunk).try_for_each(|chunk| gate.push(chunk, &mut out));
        assert_eq!(pushed.and_then(|()| gate.finish(&mut out)), Ok(()), "{}", self.id);
        (out, gate.report())
    }
}

#[test]
fn anthropic_exchanges_pass_unchanged_with_their_calls_and_tokens() {
    let engine = Arc::new(Engine::new(Arc::new(Scanner::new()), vec![], None, Limits::default()));
    for exchange in anthropic_exchanges() {
        let (id, path) = (&exchange.id, exchange.path());
        let protocol = Protocol::recognise(&exchange.method, &path).expect(id);
        let request = exchange.request_body.as_bytes();
        let judgement =
            engine.judge_request(protocol, &path, &HeaderMap::new(), request).expect(id);
        assert_eq!(judgement.outcome, Outcome::Forward { edited_body: None }, "{id}");
        assert_eq!(judgement.findings, [], "{id}");

        for chunk in [usize::MAX, 1, 61] {
            let (out, report) = exchange.gate(&engine, exchange.response_body.as_bytes(), chunk);
            assert!(out == exchange.response_body.as_bytes(), "{id} changed");
            assert_eq!(report.model.is_some(), exchange.status == 200, "{id}");
            let found = Expected {
                tool_calls: report.tool_calls.into_iter().map(|call| call.name).collect(),
                input_tokens: report.usage.input_tokens,
                output_tokens: report.usage.output_tokens,
            };
            assert_eq!(found, exchange.expect, "{id}");
        }
    }
}

#[test]
fn every_recorded_call_can_be_withheld() {
    let scanner = Arc::new(Scanner::new());
    for exchange in anthropic_exchanges() {
        let (id, calls) = (&exchange.id, &exchange.expect.tool_calls);
        let sop =
            Sop::parse(id, "all", &format!("---\ndeny_tools: {}\n---", calls.join(","))).unwrap();
        let engine = Arc::new(Engine::new(scanner.clone(), vec![sop], None, Limits::default()));
        let (out, report) = exchange.gate(&engine, exchange.response_body.as_bytes(), 61);
        assert_eq!(
            report.tool_calls.iter().filter(|call| call.withheld).count(),
            calls.len(),
            "{id}"
        );
        // What is left is a whole response with no call, and no stop reason that promises one.
        assert_eq!(exchange.gate(&engine, &out, 61).1.tool_calls, [], "{id}");
        assert!(!String::from_utf8(out).unwrap().contains("\"tool_use\""), "{id}");
    }
}

#[test]
fn the_other_protocols_are_known_to_be_ungated() {
    for exchange in exchanges() {
        let expected = Some(&*exchange.protocol).filter(|&protocol| protocol != "anthropic");
        assert_eq!(ungated_protocol(&exchange.path()), expected, "{}", exchange.id);
    }
}
