//! Model exchanges: what passes, what SOPs add and withhold, and what is recorded.

use std::fs;

use http::Response;
use intutic_tests::messages::history;
use intutic_tests::{PROVIDER_HOST, TestNet, Turn, body};
use serde_json::{Value, json};

use crate::support::{MESSAGES, logged, ok, refused};

/// Spacing, escapes and numbers that would not survive being parsed and written again.
const REQUEST: &str = r#"{ "messages" : [ {"content":"caf\u00e9 \/ é \ud83d", "role":"user"} ],
    "temperature":1.50e0, "model":"claude-x" }"#;
const WHOLE: &str = r#"{"type":"message", "model":"claude-x","content":[
    {"type":"text","text":"caf\u00e9"}, {"type":"tool_use","id":"t1","name":"Read","input":{ "n":1.0 }},
    {"type":"tool_use","id":"t2","name":"Bash","input":{}}], "stop_reason":"tool_use", "usage":
    {"input_tokens":11,"output_tokens":22,"cache_read_input_tokens":33,"cache_creation_input_tokens":44}}"#;
const STREAM: &str = r#": a comment

event: message_start
data: {"type":"message_start", "message":{"model":"claude-x","content":[],"usage":{"input_tokens":11,"output_tokens":1,"cache_read_input_tokens":33,"cache_creation_input_tokens":44}}}

event: content_block_start
data: {"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"t1","name":"Read","input":{}}  }

event: ping
data:{"type": "ping"}

event: content_block_delta
data: {"type":"content_block_delta","index":0,"delta":{"type":"input_json_delta","partial_json":"{\"n\":\"\u00e9\"}"}}

event: content_block_stop
data: {"type":"content_block_stop","index":0}

event: content_block_start
data: {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"t2","name":"Bash","input":{}}}

event: content_block_stop
data: {"type":"content_block_stop","index":1}

event: message_delta
data: {"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":22}}

event: message_stop
data: {"type":"message_stop"}

"#;

#[test]
fn a_clean_exchange_passes_byte_for_byte_and_is_recorded() {
    TestNet::run(|net| {
        let provider = net.host(PROVIDER_HOST).serve(|request| async move {
            let (media_type, reply) = match request.headers().get("accept") {
                Some(_) => ("text/event-stream", STREAM),
                None => ("application/json", WHOLE),
            };
            Response::builder().header("content-type", media_type).body(body::full(reply)).unwrap()
        });
        let packed = zstd::encode_all(REQUEST.as_bytes(), 0).unwrap();
        net.write("plain", REQUEST);
        net.write("packed", &packed);
        let lines = [
            "plain",
            "plain -H 'accept: text/event-stream'",
            "packed --h2 -H 'content-encoding: zstd'",
        ];
        let lines = lines.map(|args| format!("{MESSAGES} --body-file {args}"));
        let (run, probes) = net.sandbox_lines(&[], "inspected", &lines);

        let sent = Vec::from_iter(provider.requests().into_iter().map(|request| request.body));
        assert_eq!(sent, [REQUEST.as_bytes(), REQUEST.as_bytes(), &packed]);
        assert_eq!(Vec::from_iter(probes.iter().map(ok)), [WHOLE, STREAM, WHOLE]);
        let calls = json!([{ "name": "Read" }, { "name": "Bash" }]);
        assert_eq!(
            logged(&run, "llm", "protocol model verdict findings tool_calls"),
            vec![json!(["anthropic", "claude-x", "allowed", [], calls]); 3]
        );
        let counters = "input_tokens output_tokens cache_read_tokens cache_creation_tokens";
        assert_eq!(logged(&run, "llm", counters), vec![json!([11, 22, 33, 44]); 3]);
        for record in run.events_of("llm") {
            assert!(
                record["seq"].is_u64() && record["time"].is_string() && record["prev"].is_string()
            );
        }
        assert!(run.events_of("http").is_empty());
    });
}

#[test]
fn sop_prose_follows_the_role_and_is_the_same_every_turn() {
    TestNet::run(|net| {
        let provider = net.provider([Turn::bash("true"), Turn::text("Done.")]);
        net.write(".intutic/sops/all.md", "Write tests first.\n");
        net.write(".intutic/sops/review.md", "---\nroles: reviewer\n---\nChange no files.\n");
        for (flags, is_reviewer) in
            [(&[][..], false), (&["--role", "reviewer"], true), (&["--role", "builder"], false)]
        {
            let (run, _) = net.sandbox_lines(flags, "inspected", &["probe agent"]);
            let turns = provider.turns();
            let [first, second] = turns.last_chunk().unwrap().each_ref().map(|turn| turn.json());
            assert_eq!(first["system"], second["system"]);
            let system = first["system"].to_string();
            let counts = ["You are a coding agent.", "Write tests first.", "Change no files."]
                .map(|text| system.matches(text).count());
            assert_eq!(counts, [1, 1, usize::from(is_reviewer)], "{system}");
            assert_eq!(logged(&run, "llm", "verdict"), vec![json!(["allowed"]); 2]);
            assert_eq!(run.predicate()["role"], json!(flags.get(1)));
        }
    });
}

#[test]
fn a_denied_call_is_withheld_and_never_runs() {
    TestNet::run(|net| {
        net.write(".intutic/sops/review.md", "---\ndeny_tools: Write\n---\n");
        let write = json!({ "file_path": "forbidden", "content": "x" });
        net.provider([
            Turn::call("Write", write.clone()).and_call("Bash", json!({ "command": "echo >>ran" })),
            Turn::call("Write", write),
        ]);
        let lines = ["probe agent", "probe agent --json", "probe agent --h2"];
        let (run, agents) = net.sandbox_lines(&[], "inspected", &lines);

        for agent in &agents {
            agent.assert_exit(0);
            assert_eq!(agent.stdout.matches("(rule deny_tools.Write)").count(), 2, "{agent}");
            assert!(!agent.stdout.contains("call: Write"), "{agent}");
        }
        assert!(!net.workspace().join("forbidden").exists());
        assert_eq!(fs::read_to_string(net.workspace().join("ran")).unwrap(), "\n\n\n");
        let withheld = json!({ "name": "Write", "withheld_by": "deny_tools.Write" });
        let turns = [json!([withheld, { "name": "Bash" }]), json!([withheld])]
            .map(|calls| json!(["hijacked", "unauthorized_tool", "UNAUTHORIZED_TOOL", calls]));
        assert_eq!(
            logged(&run, "llm", "verdict findings/0/detector_id findings/0/kind tool_calls"),
            [&turns[..]; 3].concat()
        );
    });
}

/// A conversation that made the same call once for each of `results`.
fn polling(task: &str, results: &[&str]) -> Value {
    history(task, &Vec::from_iter(results.iter().map(|result| ("Bash", "cat build.log", *result))))
}

#[test]
fn a_loop_is_reasked_twice_and_then_denied_but_a_near_miss_passes() {
    TestNet::run(|net| {
        let provider = net.provider([]);
        let near_misses =
            [polling("Four.", &["same"; 4]), polling("Progress.", &["1", "2", "3", "4", "5"])];
        let stuck = polling("Stuck.", &["same"; 5]);
        let requests = near_misses.iter().chain([&stuck; 3]);
        let lines = Vec::from_iter(requests.map(|request| format!("{MESSAGES} -d '{request}'")));
        let (run, probes) = net.sandbox_lines(&[], "inspected", &lines);

        let rule = "consecutive_repeat";
        refused(&probes[2], 409, "policy_reask", rule);
        refused(&probes[3], 409, "policy_reask", rule);
        refused(&probes[4], 403, "policy_denied", rule);
        assert_eq!(Vec::from_iter(provider.turns().iter().map(|turn| turn.json())), near_misses);
        let passed = json!([200, "allowed", null, null]);
        let reasked = json!([409, "reasked", rule, "LOOP_DETECTED"]);
        let killed = json!([403, "killed", rule, "LOOP_DETECTED"]);
        assert_eq!(
            logged(&run, "llm", "status verdict findings/0/detector_id findings/0/kind"),
            [passed.clone(), passed, reasked.clone(), reasked, killed]
        );
        assert_eq!(run.events_of("llm")[4].get("input_tokens"), Some(&Value::Null));
    });
}
