//! DLP on model traffic.

use intutic_policy::Handling::{self, Blocked, Redacted, Reported};

use super::provider::aws_key;
use super::*;

const PLACEHOLDER: &str = "[REDACTED_SECRET]";

/// A key that refuses the request.
fn anthropic_key() -> String {
    ["sk-", "ant-", "api03-", &"Zq7xW2pL".repeat(11)].concat()
}

fn handlings(findings: &[intutic_policy::Finding]) -> Vec<(Handling, bool)> {
    findings.iter().map(|finding| (finding.handling.unwrap(), finding.new)).collect()
}

#[test]
fn a_secret_is_redacted_every_turn_and_reported_once() {
    let (engine, key) = (engine(&[], None), aws_key());
    let mut messages = vec![user(&format!("keys:\n{key}\n{key}"))];
    let first = send(&engine, &messages);
    assert_eq!(edited(&first), body(&messages).replace(&key, PLACEHOLDER));
    assert_eq!(handlings(&first.findings), [(Redacted, true)]);
    let finding = &first.findings[0];
    assert_eq!(
        (finding.detector_id, finding.kind, finding.pattern),
        ("dlp", "DATA_EXFILTRATION", Some("aws_access_key"))
    );

    messages.extend(step(0, "Read", json!({}), "ok"));
    let second = send(&engine, &messages);
    assert_eq!(edited(&second), body(&messages).replace(&key, PLACEHOLDER));
    assert_eq!((second.verdict.as_str(), second.findings.len()), ("hijacked", 0));

    messages.push(user(&key.replace('Q', "A")));
    assert_eq!(handlings(&send(&engine, &messages).findings), [(Redacted, true)]);
}

#[test]
fn a_blocking_secret_is_refused_until_its_conversation_moves_on() {
    let (engine, key) = (engine(&[], None), anthropic_key());
    let mut messages = [&[user("go")][..], &step(0, "Read", json!({}), &key)].concat();
    for new in [true, false] {
        let judgement = send(&engine, &messages);
        let refusal = refusal(&judgement);
        assert_eq!(
            (refusal.status, refusal.code, &*refusal.rule),
            (400, "dlp_policy_violation", "dlp.anthropic_api_key")
        );
        assert_eq!(handlings(&judgement.findings), [(Blocked, new)]);
    }
    // Another conversation is not this one moving on.
    assert_eq!(refusal(&send(&engine, &[user(&key)])).status, 400);

    merge_text(&mut messages, "Never mind that file.");
    let moved_on = send(&engine, &messages);
    let blocks = &sent(&moved_on)["messages"][2]["content"];
    assert_eq!(blocks[0]["content"], PLACEHOLDER);
    assert!(blocks[2]["text"].as_str().unwrap().contains("dlp.anthropic_api_key"));
    assert_eq!(handlings(&moved_on.findings), [(Redacted, false)]);

    messages.extend(step(1, "Read", json!({}), &key.replace('Z', "Y")));
    assert_eq!(refusal(&send(&engine, &messages)).status, 400);
}

#[test]
fn a_note_and_a_redaction_can_share_a_string() {
    let (engine, key) = (engine(&["All."], None), anthropic_key());
    assert_eq!(refusal(&send(&engine, &[user(&key)])).status, 400);
    let sent = sent(&send(&engine, &[user(&key), user("Go on.")]));
    assert_eq!(sent["messages"][0]["content"][0]["text"], PLACEHOLDER);
    assert_eq!(sent["messages"][0]["content"].as_array().unwrap().len(), 2);
}

#[test]
fn side_requests_are_scanned() {
    let count = |key: &str| {
        post(&engine(&[], None), "/v1/messages/count_tokens", &[], body(&[user(key)]).as_bytes())
    };
    assert_eq!(edited(&count(&aws_key()).unwrap()), body(&[user(PLACEHOLDER)]));
    assert_eq!(refusal(&count(&anthropic_key()).unwrap()).status, 400);
}

#[test]
fn a_sealed_field_is_reported_and_left_alone_but_a_lookalike_is_not() {
    let engine = engine(&[], None);
    let thinking = |role, key: &str| {
        let block = json!({"type": "thinking", "thinking": key, "signature": "c2lnbmVk"});
        [json!({"role": role, "content": [block]})]
    };
    for key in [aws_key(), anthropic_key()] {
        let judgement = send(&engine, &thinking("assistant", &key));
        assert_eq!(judgement.outcome, Outcome::Forward { edited_body: None });
        assert_eq!(
            (handlings(&judgement.findings), judgement.opaque_bytes),
            (vec![(Reported, true)], 8)
        );
    }
    assert_eq!(
        edited(&send(&engine, &thinking("user", &aws_key()))),
        body(&thinking("user", PLACEHOLDER))
    );
}

#[test]
fn what_the_model_wrote_is_reported_on_the_way_in_and_redacted_on_the_way_out() {
    let (engine, key) = (engine(&[], None), aws_key());
    let input = |key: &str| json!({"signature": key});
    let (message, report) = respond(&engine, "Write", input(&key));
    assert_eq!(message["content"][0]["input"], input(&key));
    assert_eq!(handlings(&report.findings), [(Reported, true)]);

    let judgement = send(&engine, &step(0, "Write", input(&key), "ok"));
    assert_eq!(edited(&judgement), body(&step(0, "Write", input(PLACEHOLDER), "ok")));
    assert_eq!(handlings(&judgement.findings), [(Redacted, false)]);
}

#[test]
fn no_secret_is_reported_or_added() {
    let key = aws_key();
    let engine = engine(&[&format!("Use {key}.")], None);
    assert!(edited(&send(&engine, &[user("hi")])).contains("Use [REDACTED_SECRET]."));

    let messages = Vec::from_iter((0..5).flat_map(|n| step(n, &key, json!({}), "ok")));
    let request = json!({"model": key, "messages": messages}).to_string();
    let judgement = post(&engine, "/v1/messages", &[], request.as_bytes()).unwrap();
    assert_eq!(refusal(&judgement).status, 409);
    // The second name is cut in the middle of the key.
    let reports =
        [key.clone(), " ".repeat(500) + &key].map(|name| respond(&engine, &name, json!({})).1);
    let activity = engine.engine().scrub_activity(judgement.activity.clone());
    assert_eq!(activity.tools, ["[REDACTED_SECRET]"; 5]);
    let everything = format!("{judgement:?} {reports:?}");
    assert!(!everything.contains(&key[..8]), "{everything}");
}

#[test]
fn no_change_to_a_known_history_gets_past_the_scan_or_the_parser() {
    let (key, line) = (aws_key(), "let value = \"ordinary\";\n");
    let mut messages = vec![user("go")];
    for id in 0..36 {
        let output = line.repeat(170) + if id % 9 == 4 { &key } else { "" };
        messages.extend(step(id, "Read", json!({ "n": id }), &output));
    }
    let (known, engine) = (body(&messages), engine(&[], None));
    let outcome = |engine: &Host, body: &str| {
        post(engine, "/v1/messages", &[], body.as_bytes()).map(|judgement| judgement.outcome)
    };
    // On either side of each place where a piece of the scan or of the comparison can end.
    let places = (1..known.len() / 8192)
        .flat_map(|piece| [-21, -9, 0].map(|by| (piece * 8192usize).strict_add_signed(by)));
    for at in places.chain([40, known.len() - 30]) {
        for change in [&format!(" {key} "), "\"", "\\u0041"] {
            outcome(&engine, &known);
            let changed = [&known[..at], change, &known[at + change.len()..]].concat();
            let resumed = outcome(&engine, &changed);
            if let Some(Outcome::Forward { edited_body }) = &resumed {
                let sent = edited_body.as_ref().map_or(changed.clone().into(), |own| own.concat());
                assert!(!String::from_utf8_lossy(&sent).contains(&format!(" {key} ")), "{at}");
            }
            assert!(resumed == outcome(&super::engine(&[], None), &changed), "{change} at {at}");
        }
    }
}
