//! Every client sits through a held call, and then runs it or does not.

use intutic_tests::{Api, TestNet};

use crate::client::Client;
use crate::governed::{assert_done, assert_only_result_has};

table! {
    [runs_what_is_approved_and_not_what_is_denied] for
    claude_code: Client::ClaudeCode,
    codex: Client::Codex,
    gemini_cli: Client::GeminiCli,
    anthropic_sdk: Client::StreamingSdk(Api::Anthropic),
    chat_sdk: Client::StreamingSdk(Api::OpenAiChat),
    responses_sdk: Client::StreamingSdk(Api::OpenAiResponses),
    gemini_sdk: Client::StreamingSdk(Api::Gemini),
    unstreamed_sdk: Client::Sdk(Api::OpenAiChat),
}

/// What `INTUTIC_LOG=debug` shows when the proxy writes to a stream only to keep it open.
pub(crate) const KEEP_ALIVE_SENT: &str = "a keep-alive is sent";

fn runs_what_is_approved_and_not_what_is_denied(net: &TestNet, client: Client) {
    let (provider, made) =
        (client.provider(net, &["touch made && echo it ran"]), net.workspace().join("made"));
    let answered = |answer| {
        let mut intutic = net.intutic();
        intutic.env("INTUTIC_LOG", "debug");
        let flags = ["--autonomy", "test_gated", "--approval-wait", "10m"];
        let running = client.start_through(net, intutic, &flags);
        let id = net.pending_approval();
        // A client that does not stream is sent nothing while it waits.
        if !matches!(client, Client::Sdk(_)) {
            running.process.wait_for_stderr(KEEP_ALIVE_SENT);
        }
        assert!(!made.exists());
        net.told(&[answer, &id]);
        let run = running.wait();
        run.assert_attested("inspected");
        run
    };
    assert_done(&answered("approve"));
    assert_only_result_has(&provider, "it ran");
    assert_eq!(provider.turns().len(), 2);

    std::fs::remove_file(&made).unwrap();
    let denied = answered("deny");
    assert!(denied.stdout.contains("A person denied it") && !made.exists(), "{denied}");
    assert_eq!(provider.turns().len(), 3);
}

#[test]
fn a_command_that_is_always_approved_for_one_agent_passes_for_the_others() {
    let run = |net: &TestNet, client: Client, policy: Option<&str>| {
        let _provider = client.provider(net, &["touch made"]);
        if let Some(text) = policy {
            net.write(".intutic/policy.toml", text);
            net.told(&["trust"]);
        }
        let flags = ["--autonomy", "test_gated"];
        client.sandboxed(net, &flags).assert_attested("inspected");
        net.workspace().join("made").exists()
    };
    let saved = TestNet::run(|net| {
        assert!(!run(net, Client::ClaudeCode, None));
        net.told(&["approve", &net.pending_approval(), "--always"]);
        net.on_host("cat .intutic/policy.toml")
    });
    for client in [Client::ClaudeCode, Client::Codex, Client::GeminiCli] {
        TestNet::run(|net| assert!(run(net, client, Some(&saved))));
    }
}

#[test]
fn claude_code_ends_a_command_at_the_clamped_timeout() {
    TestNet::run(|net| {
        let client = Client::ClaudeCode;
        let provider = client.provider(net, &["tail -f /dev/null"]);
        net.write(".intutic/policy.toml", "[commands]\nmax_timeout = '1s'");
        // Otherwise it goes on with the command in the background.
        let settings = r#"{"env": {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}}"#;
        net.write("../home/.claude/settings.json", settings);
        let run = client.sandboxed(net, &[]);
        assert_done(&run);
        assert_eq!(run.events_of("call")[0]["clamped"], true);
        assert!(provider.turns()[1].contains(r#""timeout":1000"#));
        assert_only_result_has(&provider, "timed out");
    });
}
