//! Anthropic requests: what is read from them, and where our text goes.

use intutic_wire::json::Document;
use intutic_wire::{Edit, Protocol, Request, Role, Sealed, splice};
use serde_json::{Value, json};

fn read<T>(body: &str, look: impl FnOnce(&Request<'_>) -> T) -> Option<T> {
    let document = Document::parse(body.as_bytes(), 256).unwrap();
    Protocol::Anthropic.read_request("/v1/messages", &document).as_ref().map(look)
}

fn edited(body: &Value, edit: impl FnOnce(&Request<'_>) -> Vec<Edit>) -> Value {
    let body = format!("{body:#}\n");
    serde_json::from_slice(&splice(body.as_bytes(), read(&body, edit).unwrap()).unwrap()).unwrap()
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// The sealed fields of one message, as written, each with whether it is opaque.
fn sealed(role: &str, content: Value) -> Vec<(String, bool)> {
    let body = json!({"model": "m", "messages": [{"role": role, "content": content}]}).to_string();
    let written = |field: &Sealed| (body[field.range.clone()].replace('"', ""), field.opaque);
    read(&body, |request| request.sealed.iter().map(written).collect()).unwrap()
}

#[test]
fn another_api_at_the_same_path_is_told_apart() {
    for body in ["[]", "{}", r#"{"messages":[{"to":"a"}]}"#, r#"{"model":"m","messages":"hi"}"#] {
        assert!(read(body, |_| ()).is_none(), "{body}");
    }
    for body in
        [r#"{"messages":[{"role":"user","content":"a"}]}"#, r#"{"model":"m","messages":[1]}"#]
    {
        assert!(read(body, |_| ()).is_some(), "{body}");
    }
}

#[test]
fn calls_are_joined_to_their_results_even_when_ids_are_reused() {
    let call = |name| json!({"type": "tool_use", "id": "0", "name": name, "input": {"n": 1}});
    let result = |content, is_error| json!({"type": "tool_result", "tool_use_id": "0", "content": content, "is_error": is_error});
    let body = json!({"model": "m", "tools": [{"name": "Read", "input_schema": {}}], "messages": [
        {"role": "system", "content": ""},
        {"role": "assistant", "content": [{"type": "server_tool_use", "name": "x"}, call("Read")]},
        {"role": "user", "content": [result(json!("one"), false), text("next")]},
        {"role": "assistant", "content": [call("Bash")]},
        {"role": "user", "content": [result(json!([text("two")]), true)]},
    ]});
    let check = |request: &Request<'_>| {
        let calls = request.calls.iter().map(|call| {
            let result = call.result.as_ref().unwrap();
            (&*call.name, call.message, result.parts[0].raw(), result.is_error)
        });
        assert_eq!(
            Vec::from_iter(calls),
            [("Read", 1, "\"one\"", false), ("Bash", 3, "\"two\"", true)]
        );
        assert_eq!(request.calls[0].arguments.unwrap().raw(), r#"{"n":1}"#);
        assert_eq!(request.tools[0].name, "Read");
        assert_eq!(request.messages[0].role, Role::System);
        assert_eq!(request.messages[2].texts[0].text().unwrap(), "next");
    };
    read(&body.to_string(), check).unwrap();
}

#[test]
fn signed_and_binary_fields_are_sealed() {
    let image = |data| json!({"type": "image", "source": {"type": "base64", "data": data}});
    let opaque = |data: &str| (data.to_owned(), true);
    let from_model = json!([
        {"type": "thinking", "signature": "A+/=", "thinking": "so then"},
        {"type": "redacted_thinking", "data": "B"},
        {"type": "web_search_tool_result", "content": [{"encrypted_content": "C", "title": "t"}]},
        {"type": "text", "text": "t", "citations": [{"encrypted_index": "D"}]},
    ]);
    let signed = ("so then".to_owned(), false);
    assert_eq!(
        sealed("assistant", from_model),
        [opaque("A+/="), signed, opaque("B"), opaque("C"), opaque("D")]
    );
    let from_user = json!([
        {"type": "tool_result", "content": [image("A")]},
        {"type": "document", "source": {"type": "base64", "data": "B"}},
        {"type": "document", "source": {"type": "content", "content": [image("C")]}},
    ]);
    assert_eq!(sealed("user", from_user), ["A", "B", "C"].map(opaque));
}

#[test]
fn a_familiar_name_in_the_wrong_place_seals_nothing() {
    let thinking = json!({"type": "thinking", "thinking": "a", "signature": "AAAA"});
    let image = |data| json!({"type": "image", "source": {"type": "base64", "data": data}});
    for (role, block) in [
        ("user", thinking.clone()),
        ("user", json!({"type": "tool_result", "content": [thinking]})),
        ("user", json!({"type": "document", "source": {"type": "text", "data": "AAAA"}})),
        ("user", image("not_base64")),
        ("assistant", json!({"type": "thinking", "thinking": "unsigned", "signature": ""})),
        ("assistant", json!({"type": "text", "text": "a", "signature": "AAAA", "data": "AAAA"})),
        ("assistant", json!({"type": "tool_use", "name": "a", "input": image("AAAA")})),
    ] {
        assert_eq!(sealed(role, json!([block])), [], "{block}");
    }
}

#[test]
fn instructions_go_first_but_behind_what_claude_code_needs() {
    let sop = "Say \"no\".";
    let billing = text("x-anthropic-billing-header: cc_version=1;");
    let identity = text("You are Claude Code, a CLI.");
    let shared = json!({"type": "text", "text": "a", "cache_control": {"scope": "global"}});
    let own = json!({"type": "text", "text": "b", "cache_control": {"type": "ephemeral"}});
    for (system, expected) in [
        (json!(null), json!(sop)),
        (json!(""), json!(sop)),
        (json!("Be brief."), json!(format!("{sop}\n\nBe brief."))),
        (json!("You are Claude Code."), json!(format!("You are Claude Code.\n\n{sop}"))),
        (json!([]), json!([text(sop)])),
        (json!([own]), json!([text(sop), own])),
        (json!([billing, identity, own]), json!([billing, identity, text(sop), own])),
        (
            json!([billing, identity, shared, own]),
            json!([billing, identity, shared, text(sop), own]),
        ),
    ] {
        let body = json!({"model": "m", "messages": [], "system": system});
        assert_eq!(edited(&body, |request| request.add_instructions(sop))["system"], expected);
    }
    let without = json!({"model": "m", "messages": []});
    assert_eq!(edited(&without, |request| request.add_instructions(sop))["system"], sop);
}

#[test]
fn a_note_ends_a_message_of_any_form() {
    for (content, expected) in [
        (json!("a"), json!([text("a"), text("note")])),
        (json!([text("a")]), json!([text("a"), text("note")])),
        (json!(""), json!([text("note")])),
        (json!([]), json!([text("note")])),
    ] {
        let body = json!({"model": "m", "messages": [{"role": "user", "content": content}]});
        let body = edited(&body, |request| request.add_note(&request.messages[0], "note"));
        assert_eq!(body["messages"][0]["content"], expected);
    }
}
