//! The provider gets the caller's key, and the agent never holds it.

use std::fs;

use intutic_tests::{Api, TestNet};

use crate::client::Client;
use crate::governed::{assert_done, assert_only_result_has};

table! {
    [works_with_a_stand_in] for
    claude_code: Client::ClaudeCode,
    codex: Client::Codex,
    gemini_cli: Client::GeminiCli,
    anthropic_sdk: Client::StreamingSdk(Api::Anthropic),
    chat_sdk: Client::StreamingSdk(Api::OpenAiChat),
    responses_sdk: Client::Sdk(Api::OpenAiResponses),
    gemini_sdk: Client::Sdk(Api::Gemini),
}

fn works_with_a_stand_in(net: &TestNet, client: Client) {
    // The file shows what DLP would hide from the provider. A harness may keep its key from its
    // tools, so the file has the harness's own environment too.
    let provider = client.provider(net, &["env | tee seen; cat /proc/[0-9]*/environ >>seen; true"]);
    let run = client.sandboxed(net, &[]);

    assert_done(&run);
    assert_only_result_has(&provider, "SSL_CERT_FILE=");
    let (variable, key) = client.key();
    let seen = fs::read_to_string(net.workspace().join("seen")).unwrap();
    assert!(seen.contains(&format!("{variable}=")), "there is no stand-in: {seen}");
    assert!(!seen.contains(&key), "the sandbox holds the key");

    let (header, value) = match (client, client.api()) {
        (Client::ClaudeCode, _) => ("x-api-key", key.clone()),
        (_, Api::Gemini) => ("x-goog-api-key", key.clone()),
        _ => ("authorization", format!("Bearer {key}")),
    };
    for request in provider.generations() {
        assert_eq!(request.header(header), Some(value.as_str()), "{}", request.target);
        assert!(!request.text().contains(&key), "the key is in a body");
    }
}
