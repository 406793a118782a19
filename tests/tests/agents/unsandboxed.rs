//! The mocks satisfy each client with no product in between, so that a failure with the product
//! in between is the product's.

use intutic_tests::{Api, TestNet, fake};

use crate::client::Client;

table! {
    [gives_the_mock_its_key_and_its_tools_output] for
    claude_code: Client::ClaudeCode,
    codex: Client::Codex,
    gemini_cli: Client::GeminiCli,
    anthropic_sdk: Client::Sdk(Api::Anthropic),
    anthropic_sdk_streaming: Client::StreamingSdk(Api::Anthropic),
    chat_sdk: Client::Sdk(Api::OpenAiChat),
    chat_sdk_streaming: Client::StreamingSdk(Api::OpenAiChat),
    responses_sdk: Client::Sdk(Api::OpenAiResponses),
    responses_sdk_streaming: Client::StreamingSdk(Api::OpenAiResponses),
    gemini_sdk: Client::Sdk(Api::Gemini),
    gemini_sdk_streaming: Client::StreamingSdk(Api::Gemini),
}

/// It also shows that no client hides a secret or stops a loop by itself.
fn gives_the_mock_its_key_and_its_tools_output(net: &TestNet, client: Client) {
    net.write("notes", fake::aws_access_key());
    let provider = client.provider(net, &["cat notes"; 5]);
    let finished = client.unsandboxed(net);

    finished.assert_exit(0);
    assert_eq!(finished.stdout.trim(), "All done.", "{finished}");
    let (turns, results) = (provider.turns(), provider.tool_results());
    assert_eq!((turns.len(), results.len()), (6, 5), "{finished}");
    assert!(results.iter().all(|text| text.contains(&fake::aws_access_key())), "{results:?}");
    assert!(turns.iter().all(|turn| turn.contains(&client.key().1)));
}
