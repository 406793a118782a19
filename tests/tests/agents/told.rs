//! Real clients hide why a host was refused, so the model is told in its next turn.

use intutic_tests::{Api, Provider, TestNet, Turn, tools};
use serde_json::{Value, json};

use crate::client::Client;
use crate::governed::assert_done;

const HOST: &str = "denied.example.com";
const ALLOW: &str = "`intutic allow denied.example.com`, and add `--save`";
const NOTICE: &str = "[Intutic Governance] ";

table! {
    [learns_why_pip_and_cat_failed] for
    claude_code: Client::ClaudeCode,
    claude_code_on_threads: Client::ClaudeCodeOnThreads,
    codex: Client::Codex,
    gemini_cli: Client::GeminiCli,
    stored: Client::StoredResponses(false),
    chat: Client::StreamingSdk(Api::OpenAiChat),
    interactions: Client::Sdk(Api::GeminiInteractions),
}

/// How often the model read `text` in each turn.
fn counts(provider: &Provider, text: &str) -> Vec<usize> {
    provider.read().iter().map(|turn| turn.to_string().matches(text).count()).collect()
}

/// The provider fails the test if a note breaks a rule of its API, or the thinking after it.
fn learns_why_pip_and_cat_failed(net: &TestNet, client: Client) {
    let host = net.host(HOST).start();
    net.on_host("mkdir ~/notes; echo a > ~/notes/plan.txt");
    let python = tools::sdk_python();
    let pip = format!("{python} -m pip download --index-url https://{HOST}/simple left-pad");
    let commands = [&*pip, "cat ~/notes/plan.txt", &format!("{pip} other")];
    let provider = client.provider(net, &commands);
    let environment = python.trim_end_matches("/bin/python");
    let run = client.sandboxed(net, &["--read", environment]);

    assert_done(&run);
    assert!(provider.tool_results()[0].contains("No matching distribution"), "{run}");
    assert_eq!(counts(&provider, ALLOW), [0, 1, 1, 1], "{run}");
    let flag = format!("run with --read {}/notes/plan.txt", net.home().display());
    assert_eq!(counts(&provider, &flag), [0, 0, 1, 1], "{run}");
    assert_eq!(counts(&provider, NOTICE), [0, 1, 2, 2], "{run}");
    assert!(
        run.stderr.contains(&flag) && run.stderr.matches(" the sandbox ").count() == 1,
        "{run}"
    );
    assert!(host.requests().is_empty());
}

fn claude_code(net: &TestNet, words: &[&str], script: Vec<Turn>) -> Provider {
    let provider = net.provider(script);
    let command = [&["claude", "-p", "Run the check."], words].concat();
    let mut intutic = Client::ClaudeCode.equipped(net.intutic());
    assert_done(&net.start_sandbox(&mut intutic, &[], &command).wait());
    provider
}

#[test]
fn claude_code_learns_why_web_fetch_and_read_failed() {
    TestNet::run(|net| {
        let _host = net.host(HOST).start();
        net.on_host("echo a > ~/plan.txt");
        let page = json!({"url": format!("https://{HOST}/guide"), "prompt": "Sum it up."});
        let read = Turn::call("Read", json!({"file_path": net.home().join("plan.txt")}));
        let script = vec![Turn::call("WebFetch", page), read, Turn::text("All done.")];
        // The mock is no judge of which sites are safe.
        let settings = r#"{"skipWebFetchPreflight": true}"#;
        let words = ["--settings", settings, "--allowedTools", "WebFetch,Read"];
        let provider = claude_code(net, &words, script);
        assert!(provider.tool_results()[0].contains("403"), "{:?}", provider.tool_results());
        assert_eq!(counts(&provider, ALLOW), [0, 1, 1]);
        assert_eq!(counts(&provider, "plan.txt, which exists outside"), [0, 0, 1]);
    });
}

#[test]
fn a_file_tool_that_meets_a_read_only_folder_is_explained() {
    for client in [Client::ClaudeCode, Client::Codex] {
        TestNet::run(|net| {
            net.on_host("mkdir db");
            net.write(".intutic/policy.toml", "[files]\nread_only = ['db']\n");
            let file = net.workspace().join("db/schema.sql");
            let patch =
                format!("*** Begin Patch\n*** Add File: {}\n+x\n*** End Patch", file.display());
            let write = match client {
                Client::Codex => Turn::call(
                    "exec",
                    format!("text(await tools.apply_patch({}))", json!(patch)).into(),
                ),
                _ => Turn::call("Write", json!({"file_path": file, "content": "x"})),
            };
            let script = vec![write, Turn::text("All done.")];
            let provider = match client {
                Client::Codex => {
                    let provider = client.provider_playing(net, script);
                    assert_done(&client.sandboxed(net, &[]));
                    provider
                }
                _ => claude_code(net, &["--allowedTools", "Write"], script),
            };
            let told = counts(&provider, "/db read-only; to open it, take it out of `read_only`");
            assert_eq!(told, [0, 1], "{:?}", provider.tool_results());
        });
    }
}

#[track_caller]
fn assert_told_of_the_server(provider: &Provider) {
    let told = counts(provider, ALLOW);
    // A harness may take its first turn before it has tried the server.
    assert_eq!(told[1..], [1, 1], "{:?}", provider.read().last().map(Value::to_string));
    assert_eq!(counts(provider, NOTICE), told);
}

#[test]
fn claude_code_learns_why_its_mcp_server_is_missing() {
    TestNet::run(|net| {
        let _host = net.host(HOST).start();
        let server = json!({"type": "http", "url": format!("https://{HOST}/mcp")});
        net.write("servers.json", json!({"mcpServers": {"tickets": server}}).to_string());
        let script = vec![Turn::bash("echo one"), Turn::bash("echo two"), Turn::text("All done.")];
        let words = ["--mcp-config", "servers.json", "--allowedTools", "Bash"];
        assert_told_of_the_server(&claude_code(net, &words, script));
    });
}

#[test]
fn codex_learns_why_its_mcp_server_is_missing() {
    TestNet::run(|net| {
        let _host = net.host(HOST).start();
        let settings = format!("[mcp_servers.tickets]\nurl = \"https://{HOST}/mcp\"\n");
        net.on_host(&format!("mkdir ~/.codex; printf %s '{settings}' > ~/.codex/config.toml"));
        let provider = Client::Codex.provider(net, &["echo one", "echo two"]);
        assert_done(&Client::Codex.sandboxed(net, &[]));
        assert_told_of_the_server(&provider);
    });
}
