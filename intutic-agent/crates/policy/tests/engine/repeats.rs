//! `consecutive_repeat`, strikes, and moving on.

use super::*;

fn history(opening: &str, count: usize, call: impl Fn(usize) -> [Value; 2]) -> Vec<Value> {
    [user(opening)].into_iter().chain((0..count).flat_map(call)).collect()
}

fn same(id: usize) -> [Value; 2] {
    step(id, "Bash", json!({"command": "make", "timeout": 5}), "failed")
}

#[test]
fn the_fifth_repeat_is_reasked_twice_and_then_denied() {
    let engine = engine(&[], None);
    for count in 0..5 {
        assert_untouched(&send(&engine, &history("go", count, same)));
    }
    for (status, code, verdict, new) in [
        (409, "policy_reask", "reasked", true),
        (409, "policy_reask", "reasked", false),
        (403, "policy_denied", "killed", false),
        (403, "policy_denied", "killed", false),
    ] {
        let judgement = send(&engine, &history("go", 5, same));
        let refusal = refusal(&judgement);
        assert_eq!(
            (refusal.status, refusal.code, &*refusal.rule),
            (status, code, "consecutive_repeat")
        );
        assert_eq!(judgement.verdict.as_str(), verdict);
        let [finding] = &judgement.findings[..] else { panic!("{judgement:?}") };
        assert_eq!(
            (finding.detector_id, finding.kind, finding.new),
            ("consecutive_repeat", "LOOP_DETECTED", new)
        );
    }
}

#[test]
fn work_that_brings_something_new_is_no_loop() {
    let engine = engine(&[], None);
    let files = |n| step(n, "Read", json!({"file_path": n}), "same");
    let polling = |n| step(n, "Bash", json!({"command": "status"}), &format!("{n}%"));
    let broken = |n| if n == 4 { files(n) } else { same(n) };
    assert_untouched(&send(&engine, &history("go", 9, files)));
    assert_untouched(&send(&engine, &history("go", 9, polling)));
    let interrupted = send(&engine, &history("go", 9, broken));
    let detectors = Vec::from_iter(interrupted.findings.iter().map(|found| found.detector_id));
    assert_eq!(
        (interrupted.verdict.as_str(), &detectors[..]),
        ("hijacked", &["landmark_cycle"][..])
    );

    let answer = json!({"role": "assistant", "content": "It still fails."});
    let asked = (0..9).flat_map(|n| [answer.clone(), user("And now?")].into_iter().chain(same(n)));
    assert_untouched(&send(&engine, &Vec::from_iter([user("go")].into_iter().chain(asked))));
}

#[test]
fn spelling_and_wrapping_do_not_hide_a_loop() {
    let mut messages = history("go", 5, same);
    messages[10]["content"][0]["content"] =
        json!([{"type": "text", "text": "failed", "cache_control": {"type": "ephemeral"}}]);
    messages.insert(5, json!({"role": "system", "content": ""}));
    messages.push(json!({"role": "assistant", "content": "A prefill:"}));
    let (usual, other) =
        (r#""command":"make","timeout":5"#, r#""timeout": 5, "command": "m\u0061ke""#);
    let body = body(&messages).replacen(usual, other, 2);
    assert!(body.contains(other));
    let judgement = post(&engine(&[], None), "/v1/messages", &[], body.as_bytes()).unwrap();
    assert_eq!(refusal(&judgement).status, 409);
}

#[test]
fn a_new_prompt_passes_with_the_reason_in_the_same_place_every_turn() {
    let engine = engine(&[], None);
    let mut messages = history("go", 5, same);
    assert_eq!(refusal(&send(&engine, &messages)).status, 409);
    merge_text(&mut messages, "<system-reminder>Not a prompt.</system-reminder>\n");
    assert_eq!(refusal(&send(&engine, &messages)).status, 409);

    merge_text(&mut messages, "Try something else.");
    let moved_on = send(&engine, &messages);
    assert_eq!((moved_on.verdict.as_str(), moved_on.findings.len()), ("hijacked", 0));
    let told = sent(&moved_on)["messages"][10].clone();
    assert!(told["content"][3]["text"].as_str().unwrap().contains("`Bash` was called 5 times"));

    let later = [&messages[..], &step(5, "Read", json!({}), "ok")].concat();
    assert_eq!(sent(&send(&engine, &later))["messages"][10], told);
    // Going on with the loop is a new item, and the third strike.
    assert_eq!(refusal(&send(&engine, &[&messages[..], &same(5)].concat())).status, 403);
}

#[test]
fn a_different_call_passes_too() {
    let (engine, fresh) = (engine(&[], None), engine(&[], None));
    let mut messages = history("go", 5, same);
    assert_eq!(refusal(&send(&engine, &messages)).status, 409);
    messages.extend(step(5, "Read", json!({}), "ok"));
    assert!(edited(&send(&engine, &messages)).contains("consecutive_repeat"));
    // A loop that was over before we first saw it is nobody's business.
    assert_untouched(&send(&fresh, &messages));
}

#[test]
fn agents_that_run_side_by_side_share_neither_calls_nor_strikes() {
    let engine = engine(&[], None);
    let agent = |id| [("x-claude-code-session-id", "s"), ("x-claude-code-agent-id", id)];
    for count in 1..5 {
        for id in ["a", "b"] {
            assert_untouched(&send_as(&engine, &agent(id), &history("go", count, same)));
        }
    }
    for status in [409, 409, 403] {
        for id in ["a", "b"] {
            let by_header = send_as(&engine, &agent(id), &history("go", 5, same));
            let by_opening = send(&engine, &history(id, 5, same));
            assert_eq!((refusal(&by_header).status, refusal(&by_opening).status), (status, status));
        }
    }
}

#[test]
fn only_a_true_side_request_skips_the_detectors() {
    let engine = engine(&[], None);
    let class = |class| [("x-claude-code-request-class", class)];
    let mut messages = history("go", 5, same);
    let count = post(&engine, "/v1/messages/count_tokens", &[], body(&messages).as_bytes());
    assert_untouched(&count.unwrap());
    for claimed in ["auxiliary", "compaction"] {
        assert_eq!(refusal(&send_as(&engine, &class(claimed), &messages)).status, 409);
    }
    merge_text(&mut messages, "Write a summary of the above.");
    assert_untouched(&send_as(&engine, &class("compaction"), &messages));
}
