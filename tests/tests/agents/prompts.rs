//! The log has the prompt that a real CLI was given, and none of the text that the CLI adds.

use intutic_tests::{Run, TestNet, Tmux};
use serde_json::Value;

use crate::client::{Client, PROMPT};
use crate::governed::assert_done;
use crate::screens::Interface;

table! {
    [records_the_prompt_once_and_the_commands_as_written, keeps_no_prompt_if_the_policy_says_so] for
    claude_code: Client::ClaudeCode,
    codex: Client::Codex,
    gemini_cli: Client::GeminiCli,
}

const ALLOW: &[&str] = &["--allow", "docs.example.com"];

pub(crate) fn prompts(run: &Run<'_>) -> Vec<Value> {
    run.events_of("prompt").iter().map(|record| record["text"].clone()).collect()
}

fn records_the_prompt_once_and_the_commands_as_written(net: &TestNet, client: Client) {
    for file in ["AGENTS.md", "CLAUDE.md", "GEMINI.md"] {
        net.write(file, "Be brief.");
    }
    let _host = net.host("docs.example.com").start();
    // The harness's shell is logged too, as the ancestor of a process that connects.
    let fetch =
        "echo 'DB=blueheron' >.env.local; curl -su 'a:blueheron' https://docs.example.com/ | cat";
    let commands = ["mkdir -p 'a b' && ls | wc -l", fetch];
    let _provider = client.provider(net, &commands);
    let run = client.sandboxed(net, ALLOW);
    assert_done(&run);

    assert_eq!(prompts(&run), [PROMPT]);
    assert_eq!(run.predicate()["task"], PROMPT);
    let calls = Vec::from_iter(run.events_of("call").iter().map(|call| call["summary"].clone()));
    assert_eq!(calls, commands.map(|command| command.replace("blueheron", "[REDACTED]")));
    run.events().iter().for_each(|event| assert!(!event.to_string().contains("heron"), "{event}"));
}

fn keeps_no_prompt_if_the_policy_says_so(net: &TestNet, client: Client) {
    net.write(".intutic/policy.toml", "[audit]\nprompts = false\n");
    let _provider = client.provider(net, &["mkdir -p build"]);
    let run = client.sandboxed(net, &[]);
    assert_done(&run);

    assert_eq!(run.events_of("call")[0]["summary"], "mkdir -p build");
    for record in [run.events(), vec![run.predicate()], net.told_json(&["audit"])].concat() {
        assert!(!record.to_string().contains(PROMPT), "{record}");
    }
}

#[test]
fn a_prompt_that_is_typed_during_a_turn_is_recorded_too() {
    for client in [Client::ClaudeCode, Client::Codex] {
        TestNet::run(|net| {
            let Interface { variable, command, ready } = Interface::of(net, client);
            net.on_host("mkfifo started go");
            let _provider = client.provider(net, &["echo >started; cat go", "true"]);
            let tmux = Tmux::start(net, &[variable]);
            tmux.enter(&format!("clear; intutic run -- {command}"));
            tmux.expect(ready);
            tmux.enter(PROMPT);
            net.on_host("cat started");
            tmux.enter("And be quick.");
            tmux.expect("And be quick.");
            net.on_host("echo >go");
            tmux.expect("All done.");
            tmux.quit_agent();
            tmux.expect("grade     inspected");
            let rows = net.told_json(&["show", "--kind", "prompt"]).remove(0)["timeline"].take();
            let titles = Vec::from_iter(rows.as_array().unwrap().iter().map(|row| &row["title"]));
            assert_eq!(titles, [PROMPT, "And be quick."]);
        });
    }
}
