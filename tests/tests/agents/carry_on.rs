//! `on_withhold = "continue"`: an unattended CLI is told why, and goes on.

use intutic_tests::TestNet;

use crate::client::Client;
use crate::governed::{assert_done, assert_only_result_has, run_denied_call};

table! {
    [hands_the_model_the_reason] for
    claude_code: Client::ClaudeCode,
    codex: Client::Codex,
    gemini_cli: Client::GeminiCli,
}

fn hands_the_model_the_reason(net: &TestNet, client: Client) {
    net.write("policy.toml", "version = 1\n\n[gate]\non_withhold = \"continue\"\n");
    let (provider, run) = run_denied_call(net, client, &["--policy", "policy.toml"]);

    assert_done(&run);
    assert_eq!(provider.turns().len(), 2, "{run}");
    assert_only_result_has(&provider, "TOOL_DENIED");
}
