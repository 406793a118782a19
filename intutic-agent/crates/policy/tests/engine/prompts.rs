//! Which texts of a request are a person's prompts.

use intutic_host::Host;
use serde_json::{Value, json};

use crate::{engine, merge_text, send, send_as, step, user};

const NONE: [&str; 0] = [];

fn reply() -> Value {
    json!({"role": "assistant", "content": "Done."})
}

fn in_session(engine: &Host, messages: &[Value]) -> Vec<String> {
    send_as(engine, &[("session-id", "one")], messages).prompts
}

#[test]
fn a_prompt_is_taken_once_each_time_that_it_is_typed() {
    let (engine, mut messages) = (engine(&[], None), vec![user("Fix it.")]);
    assert_eq!(in_session(&engine, &messages), ["Fix it."]);
    assert_eq!(in_session(&engine, &messages), NONE, "a retry");
    messages.extend(step(1, "Bash", json!({"command": "ls"}), "Fix that."));
    assert_eq!(in_session(&engine, &messages), NONE, "a result");
    merge_text(&mut messages, "Go on.");
    assert_eq!(in_session(&engine, &messages), ["Go on."]);
    messages.extend([reply(), user("Go on.")]);
    assert_eq!(in_session(&engine, &messages), ["Go on."]);
    messages.push(user("Stop."));
    assert_eq!(in_session(&engine, &messages), ["Stop."], "after an interruption");
    assert_eq!(in_session(&engine, &["Fix it.", "Go on.", "Stop."].map(user)), NONE, "compacted");
}

#[test]
fn a_resumed_conversation_gives_only_its_new_prompt() {
    let messages = [user("Yesterday's."), reply(), user("Today's.")];
    assert_eq!(send(&engine(&[], None), &messages).prompts, ["Today's."]);
}

#[test]
fn the_harness_s_own_text_is_left_out() {
    let slash = "<command-message>ship</command-message>\n<command-name>/ship</command-name>\n\
        <command-args>prod</command-args>";
    let queued = "<system-reminder>\nThe user sent a new message while you were working:\n\
        Fix it.\n\nAddress it.\n</system-reminder>";
    for (texts, prompt) in [
        (&["<system-reminder>a</system-reminder>", "Fix it."][..], "Fix it."),
        (&["<a_context>a</a_context>\nFix it.\n<a-reminder>b</a-reminder>"], "Fix it."),
        (&["# AGENTS.md instructions for /a\n\nBe brief.", "Fix it."], "Fix it."),
        (&["<task-notification>a</task-notification>\nRead it.", "Fix it."], "Fix it."),
        (&["<command-name>/model</command-name>", "[Request interrupted by user]", "Hi."], "Hi."),
        (&["See @a", "\n--- Content from referenced files ---", "Content from @a:"], "See @a"),
        (&[slash, "The text of the command's file."], "/ship prod"),
        (&[queued], "Fix it."),
        (&["<context>Mine.</context> Fix it."], "<context>Mine.</context> Fix it."),
        (&["The password is blue4heron, use it."], "The password is [REDACTED] use it."),
    ] {
        let blocks = Vec::from_iter(texts.iter().map(|text| json!({"type": "text", "text": text})));
        let messages = [json!({"role": "user", "content": blocks})];
        assert_eq!(send(&engine(&[], None), &messages).prompts, [prompt]);
    }
}

#[test]
fn no_person_wrote_a_side_request_or_a_sub_agent_s_task() {
    for header in [
        ("x-claude-code-request-class", "auxiliary"),
        ("x-claude-code-agent-id", "helper"),
        ("x-codex-turn-metadata", r#"{"request_kind": "prewarm"}"#),
    ] {
        assert_eq!(send_as(&engine(&[], None), &[header], &[user("Hi.")]).prompts, NONE);
    }
}

#[test]
fn huge_prompts_that_differ_only_past_the_cut_are_each_taken() {
    let engine = engine(&[], None);
    for end in ["one", "two"] {
        let text = "日本語 ".repeat(20_000) + end;
        let taken = in_session(&engine, &[user(&text)]);
        let [taken] = &taken[..] else { panic!("{} prompts", taken.len()) };
        let start = taken.strip_suffix("[… the rest is cut]").unwrap();
        assert!(text.starts_with(start) && (7900..8000).contains(&start.len()), "{}", start.len());
    }
}
