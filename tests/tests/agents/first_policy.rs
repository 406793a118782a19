//! `init` allows the MCP servers that an agent is given, and `suggest` nothing that it sends by
//! itself.

use std::net::TcpStream;

use intutic_tests::{Process, TestNet, Turn, tools, wait_until};
use serde_json::json;

use crate::client::Client;

#[test]
fn after_init_claude_code_reaches_the_server_in_mcp_json() {
    TestNet::run(|net| {
        net.write("peers.py", include_str!("sdk/peers.py"));
        let _address = net.host("peer.example.com").private().start();
        let _server =
            Process::spawn(net.command(tools::sdk_python()).args(["peers.py", "serve", "mcp"]));
        wait_until("the server", || TcpStream::connect("peer.example.com:8000").is_ok());
        let server = json!({"type": "http", "url": "${PEER:-http://peer.example.com:8000}/mcp"});
        net.write(".mcp.json", json!({"mcpServers": {"peer": server}}).to_string());
        net.told(&["init"]);
        net.told(&["trust"]);

        let client = Client::ClaudeCode;
        let call = Turn::call("mcp__peer__echo", json!({"text": "from the server"}));
        let provider = client.provider_playing(net, vec![call, Turn::text("All done.")]);
        let claude = ["claude", "--allowedTools", "mcp__peer__echo", "-p", "Go."];
        let run = net.start_sandbox(&mut client.equipped(net.intutic()), &[], &claude).wait();
        run.assert_attested("inspected");
        let results = provider.tool_results();
        assert!(results[0].contains("from the server"), "{results:?} {run}");
    });
}

fn suggest_has_only_what_the_work_needed(net: &TestNet, client: Client) {
    let _provider = client.provider(net, &["curl -s https://docs.example.com/guide"]);
    let run = client.sandboxed(net, &[]);
    let expected = json!([{"rule": "GET docs.example.com/guide", "refused": true}]);
    assert_eq!(net.told_json(&["suggest"])[0]["allow"], expected, "{run}");
}

table!([suggest_has_only_what_the_work_needed] for
    claude_code: Client::ClaudeCode,
    codex: Client::Codex,
    gemini_cli: Client::GeminiCli,
);
