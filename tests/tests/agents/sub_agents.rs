//! With no set-up, a harness's own sub-agents are nodes.

use intutic_tests::{Provider, TestNet, Turn};
use serde_json::{Value, json};

use crate::client::{Client, PROMPT};
use crate::prompts::prompts;

table! {
    [are_nodes_with_a_parent_and_a_depth, are_never_started_by_a_worker] for
    claude_code: Client::ClaudeCode,
    codex: Client::Codex,
    gemini_cli: Client::GeminiCli,
}

/// A model that hands its task down until it is two levels deep, and waits for the answer.
fn delegating(net: &TestNet, client: Client) -> Provider {
    net.provider_by(client.api(), move |head, request, replies| {
        let has = |name| head.headers.contains_key(name);
        let metadata = head.headers.get("x-codex-turn-metadata").and_then(|own| own.to_str().ok());
        let is_deepest = has("x-claude-code-parent-agent-id") || metadata.is_some_and(|own| own.contains("kid/kid"));
        let ends_by_tool = request["tools"].to_string().contains(r#""complete_task""#);
        match (client, replies) {
            _ if request["generationConfig"]["responseMimeType"] == "application/json" => {
                Turn::text(r#"{"complexity_reasoning": "Short.", "complexity_score": 10}"#)
            }
            _ if ends_by_tool => Turn::call("complete_task", json!({"result": {"response": "Done."}})),
            _ if is_deepest => Turn::text("Done."),
            (Client::ClaudeCode, 0) => Turn::call(
                "Agent",
                json!({"description": "Help", "prompt": "Help me.", "subagent_type": "general-purpose", "run_in_background": false}),
            ),
            (Client::Codex, 0) => Turn::call(
                "collaboration.spawn_agent",
                json!({"task_name": "kid", "message": "Help me.", "fork_turns": "none"}),
            ),
            (Client::Codex, 1) => Turn::call("collaboration.wait_agent", json!({"timeout_ms": 30_000})),
            (Client::GeminiCli, 0) => Turn::call("invoke_agent", json!({"agent_name": "generalist", "prompt": "Help me."})),
            _ => Turn::text("All done."),
        }
    })
}

fn are_nodes_with_a_parent_and_a_depth(net: &TestNet, client: Client) {
    let _provider = delegating(net, client);
    let run = client.sandboxed(net, &[]);
    run.assert_exit(0);

    assert_eq!(prompts(&run), [PROMPT], "no person wrote a sub-agent's task");
    let (session, exchanges) = (&run.predicate()["session"], run.events_of("llm"));
    assert!(exchanges.iter().all(|llm| llm["verdict"] == "allowed"), "{exchanges:#?}");
    let at_depth = |depth: Value| exchanges.iter().find(|llm| llm["graph_depth"] == depth);
    assert!(at_depth(Value::Null).is_some_and(|main| main.get("graph_id").is_none()));
    let child = at_depth(1.into()).unwrap_or_else(|| panic!("{exchanges:#?}\n{run}"));
    assert!(child["graph_id"] == *session && child["parent_node_id"] == *session, "{child}");
    // Gemini CLI's sub-agents have none of their own.
    if !matches!(client, Client::GeminiCli) {
        let grandchild = at_depth(2.into()).unwrap_or_else(|| panic!("{exchanges:#?}\n{run}"));
        assert_eq!(grandchild["parent_node_id"], child["node_id"]);
    }
    assert!(
        exchanges
            .iter()
            .filter(|llm| llm["status"] == 200)
            .all(|llm| llm["cost_usd"].as_f64() > Some(0.0) && llm.get("cost_basis").is_none()),
        "{exchanges:#?}"
    );
}

fn are_never_started_by_a_worker(net: &TestNet, client: Client) {
    net.write(".intutic/sops/worker.md", "---\nnode_kind: worker\n---");
    let _provider = delegating(net, client);
    let run = client.sandboxed(net, &[]);
    assert!(run.stdout.contains("a worker node may not spawn"), "{run}");
    assert!(run.events_of("llm").iter().all(|llm| llm.get("node_id").is_none()));
}
