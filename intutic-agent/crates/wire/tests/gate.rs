//! The response gate. Every fixture runs whole, byte by byte and at seeded random splits.

use intutic_wire::{Gate, GateError, Limits, Protocol, Ruling, ToolCall, Usage, json};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

const NOTICE: &str = "Not \"that\" one.";
const PING: &str = "event: ping\ndata: {\"type\": \"ping\"}\n\n";
const STOP: &str = "event: message_stop\ndata: {\"type\":\"message_stop\"   }\n\n";

#[derive(Debug, PartialEq)]
struct Run {
    out: String,
    /// Each call as the judge saw it: name, then arguments.
    judged: Vec<String>,
    usage: Usage,
    result: Result<(), GateError>,
}

fn deny_bash(call: &ToolCall<'_>) -> Ruling {
    if call.name == "Bash" { Ruling::Withhold(NOTICE.to_owned()) } else { Ruling::Allow }
}

fn run_split(mut body: &[u8], streamed: bool, limits: Limits, sizes: &[usize]) -> Run {
    let mut gate = Gate::new(Protocol::Anthropic, streamed, limits);
    let (mut out, mut judged) = (Vec::new(), Vec::new());
    let mut judge = |call: &ToolCall<'_>| {
        judged.push(format!("{} {}", call.name, call.arguments));
        deny_bash(call)
    };
    for &size in sizes.iter().cycle() {
        if body.is_empty() {
            break;
        }
        // An error is ignored here on purpose: `finish` must give it again.
        _ = gate.push(body.split_off(..size.min(body.len())).unwrap(), &mut out, &mut judge);
    }
    let result = gate.finish(&mut out, &mut judge);
    Run { out: String::from_utf8(out).unwrap(), judged, usage: gate.reply().usage, result }
}

fn run(body: &str, streamed: bool, limits: Limits) -> Run {
    let split = |sizes: &[usize]| run_split(body.as_bytes(), streamed, limits, sizes);
    let whole = split(&[usize::MAX]);
    assert_eq!(split(&[1]), whole);
    let mut random = TestRunner::deterministic();
    for _ in 0..8 {
        let sizes = prop::collection::vec(1..90usize, 16).new_tree(&mut random).unwrap().current();
        assert_eq!(split(&sizes), whole, "{sizes:?}");
    }
    whole
}

fn stream(events: &[&str]) -> Run {
    run(&events.concat(), true, Limits::default())
}

fn event(name: &str, mut data: Value) -> String {
    data["type"] = name.into();
    format!("event: {name}\ndata: {data}\n\n")
}

fn start() -> String {
    let usage = json!({"input_tokens": 3, "output_tokens": 1, "cache_read_input_tokens": 7});
    event("message_start", json!({"message": {"model": "m", "content": [], "usage": usage}}))
}

fn tool_use(name: &str, input: Value) -> Value {
    json!({"type": "tool_use", "id": "t", "name": name, "input": input})
}

fn open(index: u64, block: Value) -> String {
    event("content_block_start", json!({"index": index, "content_block": block}))
}

fn open_call(index: u64, name: &str) -> String {
    open(index, tool_use(name, json!({})))
}

fn arguments(index: u64, part: &str) -> String {
    let delta = json!({"type": "input_json_delta", "partial_json": part});
    event("content_block_delta", json!({"index": index, "delta": delta}))
}

fn close(index: u64) -> String {
    event("content_block_stop", json!({"index": index}))
}

fn call(index: u64, name: &str) -> String {
    open_call(index, name)
        + &arguments(index, "{\"a\":")
        + &arguments(index, "\"é\"}")
        + &close(index)
}

fn text(index: u64, text: &str) -> String {
    let delta = json!({"index": index, "delta": {"type": "text_delta", "text": text}});
    let block = json!({"type": "text", "text": ""});
    open(index, block) + &event("content_block_delta", delta) + &close(index)
}

fn end(reason: &str) -> String {
    let usage = json!({"input_tokens": null, "output_tokens": 9, "cache_creation_input_tokens": 2});
    event("message_delta", json!({"delta": {"stop_reason": reason}, "usage": usage})) + STOP
}

/// Asserts a clean run whose events mean the same as `expected`.
#[track_caller]
fn assert_gives(run: &Run, expected: &[&str]) {
    let meaning = |stream: &str| -> Vec<Value> {
        let lines = stream.split(['\r', '\n']).filter(|line| !line.is_empty());
        let data =
            |line: &str| line.strip_prefix("data: ").map(|d| serde_json::from_str(d).unwrap());
        lines.map(|line| data(line).unwrap_or_else(|| line.into())).collect()
    };
    assert_eq!(run.result, Ok(()));
    assert_eq!(meaning(&run.out), meaning(&expected.concat()));
}

#[test]
fn honest_streams_pass_byte_for_byte() {
    let body = [
        "\u{feff}",
        &start(),
        ": a comment\n\n",
        &text(0, "Hello"),
        "event: novel\nid: 4\ndata: {\"type\":\"novel\",\ndata:  \"x\":\"\\ud83d\"}\n\n",
        &open(1, json!({"type": "server_tool_use", "name": "Bash", "input": {}})),
        &arguments(1, "{}"),
        &close(1),
        &open_call(2, "Read"),
        PING,
        &close(2),
        &call(3, "Edit"),
        &end("tool_use"),
        "event: data\ndata: [DONE]\n\n",
    ];
    for ending in ["\n", "\r\n", "\r"] {
        let body = body.concat().replace('\n', ending);
        let run = stream(&[&body]);
        assert_eq!((&run.out, run.result), (&body, Ok(())));
        assert_eq!(run.judged, ["Read {}", "Edit {\"a\":\"é\"}"]);
        let usage = Usage {
            input_tokens: Some(3),
            output_tokens: Some(9),
            cache_read_input_tokens: Some(7),
            cache_creation_input_tokens: Some(2),
            reasoning_tokens: None,
        };
        assert_eq!(run.usage, usage);
    }
}

#[test]
fn text_passes_at_once_and_a_call_when_it_closes_and_pings_when_asked() {
    let mut gate = Gate::new(Protocol::Anthropic, true, Limits::default());
    let mut push = |bytes: &str, keep_alive| {
        let mut out = Vec::new();
        gate.push(bytes.as_bytes(), &mut out, &mut deny_bash).unwrap();
        if keep_alive {
            gate.keep_alive(&mut out);
        }
        String::from_utf8(out).unwrap()
    };
    for event in (start() + &text(0, "Hello")).split_inclusive("\n\n") {
        assert_eq!(push(event, false), event);
    }
    let held = open_call(1, "Read") + &arguments(1, "{}");
    assert_eq!(push(&(held.clone() + PING), false), "");
    assert_eq!(push(": still here\n\n", true), [PING, ": still here\n\n"].concat());
    assert_eq!(push(PING, true), PING);
    assert_eq!(push(&close(1), false), held + &close(1));
}

#[test]
fn a_withheld_call_becomes_text_and_a_clean_end() {
    for ending in ["\n", "\r\n", "\r"] {
        let body = [start(), text(0, "Hi"), call(1, "Bash"), end("tool_use")].concat();
        let run = stream(&[&body.replace('\n', ending)]);
        assert_gives(&run, &[&start(), &text(0, "Hi"), &text(1, NOTICE), &end("end_turn")]);
    }
}

#[test]
fn allowed_parallel_calls_survive() {
    let run = stream(&[&start(), &call(0, "Bash"), &call(1, "Read"), &end("tool_use")]);
    assert_gives(&run, &[&start(), &text(0, NOTICE), &call(1, "Read"), &end("tool_use")]);

    let (first, second) = (arguments(0, "{}"), arguments(1, "[]"));
    let opening = start() + &open_call(0, "Read");
    let closing = close(0) + &end("tool_use");
    let run = stream(&[&opening, &open_call(1, "Bash"), &second, &first, &close(1), &closing]);
    assert_gives(&run, &[&opening, &text(1, NOTICE), &first, &closing]);
    assert_eq!(run.judged, ["Read {}", "Bash []"]);
}

#[test]
fn a_call_given_whole_is_judged_with_its_input() {
    let bash = tool_use("Bash", json!({"a": 1}));
    let run = stream(&[&start(), &open(0, bash.clone()), &close(0), &end("tool_use")]);
    assert_gives(&run, &[&start(), &text(0, NOTICE), &end("end_turn")]);
    assert_eq!(run.judged, ["Bash {\"a\":1}"]);

    let whole = |block, reason| {
        event("message_start", json!({"message": {"content": [block], "stop_reason": reason}}))
    };
    let run = stream(&[&whole(bash, "tool_use"), STOP]);
    assert_gives(&run, &[&whole(json!({"type": "text", "text": NOTICE}), "end_turn"), STOP]);
}

#[test]
fn a_call_is_found_by_name_or_by_type_however_spelt() {
    let plain = call(0, "Bash");
    for disguised in [
        plain.replace("event: content_block_start\n", ""),
        plain.replace("event: content_block_start\n", "event: message\n"),
        plain.replace("event: content_block_start\n", "event: ping\nevent:content_block_start\n"),
        plain.replace(r#","type":"content_block_start""#, ""),
        plain.replace("tool_use", "tool\\u005fuse").replace("Bash", "\\u0042ash"),
        plain.replace("\"content_block\":", "\ndata: \"content\\u005fblock\":"),
    ] {
        assert_ne!(disguised, plain);
        let run = stream(&[&start(), &disguised, &end("tool_use")]);
        assert_gives(&run, &[&start(), &text(0, NOTICE), &end("end_turn")]);
    }
}

#[test]
fn an_ambiguous_stream_is_stopped_where_it_turns_so() {
    let bash = open_call(1, "Bash");
    let nameless = bash.replace("event: content_block_start\n", "");
    let honest = start() + &call(0, "Read");
    for (bad, cause) in [
        (bash.replace("event: content_block_start", "event: ping"), "disagree"),
        (bash.replace("event: content_block_start", "event: novel"), "disagree"),
        (bash.replace(r#""type":"content_block_start""#, r#""type":"ping""#), "disagree"),
        (bash.replace(r#""id":"t""#, r#""name":"Read""#), "duplicate"),
        (nameless.replace(r#""t""#, "NaN"), "malformed"),
        (bash.replace(r#""Bash""#, r#"["Bash"]"#), "no name"),
        (bash.replace(r#""index":1"#, r#""index":"1""#), "no index"),
        (open_call(0, "Bash"), "reused"),
        (text(0, "a"), "reused"),
        (arguments(0, "{}"), "arguments follow"),
    ] {
        let run = stream(&[&honest, &bad, &close(1), &end("tool_use")]);
        assert_eq!(run.out, honest, "{bad}");
        let error = run.result.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let run = stream(&[&start(), STOP, &call(0, "Bash")]);
    assert_eq!(run.out, start() + STOP);
    assert!(matches!(run.result, Err(GateError::Protocol(_))));
}

#[test]
fn a_cut_anywhere_is_an_error_and_releases_no_open_call() {
    let body = [start(), call(0, "Read"), end("tool_use")].concat();
    let call_ends = start().len() + call(0, "Read").len();
    for cut in 0..body.trim_end().len() {
        let run = run_split(&body.as_bytes()[..cut], true, Limits::default(), &[7]);
        assert_eq!(run.result, Err(GateError::CutShort), "{cut}");
        assert_eq!(run.out.contains("Read"), cut >= call_ends, "{cut}");
        assert!(run.out.is_empty() || run.out.ends_with("\n\n"), "{cut}");
    }
    let run = stream(&[body.trim_end()]);
    assert_eq!((&*run.out, run.result), (body.trim_end(), Ok(())));
}

#[test]
fn a_call_cut_by_max_tokens_is_judged_as_it_stands() {
    for closing in [close(0), String::new()] {
        let cut = |name| {
            [start(), open_call(0, name), arguments(0, "{\"a"), closing.clone(), end("max_tokens")]
                .concat()
        };
        let run = stream(&[&cut("Read")]);
        assert_eq!((run.out, run.result), (cut("Read"), Ok(())));
        assert_eq!(run.judged, ["Read {\"a"]);
        assert_gives(&stream(&[&cut("Bash")]), &[&start(), &text(0, NOTICE), &end("max_tokens")]);
    }
}

#[test]
fn a_provider_error_passes_and_drops_the_open_call() {
    let error = event("error", json!({"error": {"type": "overloaded_error"}}));
    let run = stream(&[&start(), &open_call(0, "Read"), &arguments(0, "{"), &error]);
    assert_eq!((run.out, run.result), (start() + &error, Ok(())));
    assert!(run.judged.is_empty());
}

#[test]
fn limits_stop_a_response() {
    let body = [start(), call(0, "Read"), end("tool_use")].concat();
    let held_bytes = call(0, "Read").len();
    let with = |held_bytes| Limits { held_bytes, ..Limits::default() };
    assert_eq!(run(&body, true, with(held_bytes)).result, Ok(()));
    let over = run(&body, true, with(held_bytes - 1));
    assert_eq!((over.out, over.result), (start(), Err(GateError::HeldTooLarge(held_bytes - 1))));
    assert_eq!(run("[1, 2]", false, with(5)).result, Err(GateError::HeldTooLarge(5)));
    let limits = Limits { event_bytes: 50, ..Limits::default() };
    assert_eq!(run(&body, true, limits).result, Err(GateError::EventTooLarge(50)));
}

#[test]
fn a_whole_response_is_spliced() {
    let message = |blocks: &[&Value], reason| {
        let blocks = Vec::from_iter(blocks.iter().map(ToString::to_string)).join(" , ");
        format!(
            r#"{{ "stop_reason": "{reason}", "content": [{blocks}], "usage": {{"input_tokens": 1.0e1}} }}"#
        )
    };
    let gated = |body: &str| run(body, false, Limits::default());
    let (read, bash) = (tool_use("Read", json!({})), tool_use("Bash", json!({})));
    let notice = r#"{"type":"text","text":"Not \"that\" one."}"#;
    let replaced = |body: String| body.replace(&bash.to_string(), notice);

    assert_eq!(gated(&message(&[&read], "tool_use")).out, message(&[&read], "tool_use"));
    let both = message(&[&bash, &read], "tool_use");
    assert_eq!(gated(&both).out, replaced(both.clone()));
    assert_eq!(gated(&message(&[&bash], "tool_use")).out, replaced(message(&[&bash], "end_turn")));

    let cut = gated(&both[..both.len() - 1]);
    assert!(matches!(cut.result, Err(GateError::Json(json::Error::Truncated { .. }))));
    assert_eq!(cut.out, "");
}
