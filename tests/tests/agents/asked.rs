//! A person answers in place, over the real interfaces of Claude Code and Codex.

use intutic_tests::{TestNet, Tmux};

use crate::client::Client;
use crate::screens::Interface;

table! {
    [a_new_host_and_a_held_action_are_allowed_in_place] for
    claude_code: Client::ClaudeCode,
    codex: Client::Codex,
}

fn a_new_host_and_a_held_action_are_allowed_in_place(net: &TestNet, client: Client) {
    let docs = net.host("docs.example.com").start();
    let delete = "curl -sX DELETE https://docs.example.com/old";
    let provider = client.provider(net, &["curl -s https://docs.example.com/guide", delete]);
    let Interface { variable, command, ready } = Interface::of(net, client);
    let tmux = Tmux::start(net, &[variable]);
    tmux.enter(&format!("clear; intutic run -- {command}"));
    tmux.expect(ready);
    tmux.enter("Read the guide and tidy up.");

    tmux.question("docs.example.com");
    assert!(docs.trace().is_empty());
    let shown = tmux.answer("docs.example.com", "Allow for this session");
    assert!(shown.contains("GET https://docs.example.com/guide"), "{shown}");
    tmux.question(delete);
    assert_eq!(docs.requests().len(), 1);
    tmux.answer(delete, "Allow once");

    let screen = tmux.until("the agent's whole screen", |screen| {
        ["Read the guide and tidy up.", "All done.", ready].iter().all(|own| screen.contains(own))
    });
    assert!(!screen.contains("Allow once") && !screen.contains("intutic has"), "{screen}");
    assert!(provider.tool_results()[0].contains("hello from"));
    assert_eq!(docs.requests()[1].method, "DELETE");
    tmux.ask(&["send-keys", "-l", "still typing"]);
    tmux.expect("still typing");
    tmux.quit_agent();
    tmux.expect("grade     inspected");
}
