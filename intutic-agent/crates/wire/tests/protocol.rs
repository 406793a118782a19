//! Paths and error bodies.

use intutic_wire::{Protocol, Ungated, error_body};

fn ungated_protocol(path: &str) -> Option<&'static str> {
    Ungated::at(path).map(|api| api.name)
}
use serde_json::{Value, json};

#[test]
fn messages_are_recognised_however_the_path_is_spelt() {
    for path in [
        "/v1/messages",
        "/v1/messages?beta=true",
        "/v1/messages/count_tokens?beta=true",
        "/gateway/anthropic/v1/messages",
        "//v1/./x/../%6Dessages/",
        "/V1/Messages;a=b",
    ] {
        assert_eq!(Protocol::recognise("POST", path), Some(Protocol::Anthropic), "{path}");
        assert_eq!(Protocol::recognise("GET", path), None, "{path}");
        assert_eq!(ungated_protocol(path), None, "{path}");
    }
    for path in ["", "/", "/v1/messages/12", "/channels/1/messages", "/x?next=/v1/messages"] {
        assert_eq!(Protocol::recognise("POST", path), None, "{path}");
        assert_eq!(ungated_protocol(path), None, "{path}");
    }
}

#[test]
fn each_protocol_is_recognised_on_the_paths_of_its_hosts() {
    for (path, name) in [
        ("/api/paas/v4/chat/completions", "openai-chat"),
        ("/openai/deployments/d/chat/completions?api-version=1", "openai-chat"),
        ("/v1/projects/p/locations/l/publishers/mistralai/models/m:rawPredict", "openai-chat"),
        ("/backend-api/codex/responses", "openai-responses"),
        ("/responses", "openai-responses"),
        ("/model/arn%3Aaws%3Abedrock%2Fm/converse-stream", "bedrock-converse"),
        ("/gateway/model/arn:aws:bedrock/m/invoke", "bedrock-anthropic"),
        ("/api/chat", "ollama"),
        ("/v1/responses/resp_1/cancel", "openai-responses"),
        ("/v1beta/models/m:streamGenerateContent?alt=sse", "gemini"),
        ("/v1internal:generateContent", "gemini"),
        ("/v1beta/interactions", "gemini-interactions"),
        ("/v1/interactions/v1_a/cancel", "gemini-interactions"),
        ("/v1beta1/projects/p/locations/l/interactions", "gemini-interactions"),
        ("/v1/projects/p/locations/l/publishers/anthropic/models/m:streamRawPredict", "anthropic"),
    ] {
        assert_eq!(Protocol::recognise("POST", path).map(Protocol::name), Some(name), "{path}");
        assert_eq!(ungated_protocol(path), None, "{path}");
    }
    assert_eq!(Protocol::recognise("GET", "/v1/responses/resp_1"), Some(Protocol::OpenAiResponses));
    assert_eq!(Protocol::recognise("GET", "/v1/responses"), None);
    assert_eq!(Protocol::recognise("POST", "/forms/7/responses"), None);
}

#[test]
fn other_model_endpoints_are_named() {
    for (path, name) in [
        ("/v1/messages/batches", "anthropic-batches"),
        ("/v1/completions", "openai-completions"),
        ("/v1/projects/p/locations/l/endpoints/e:rawPredict", "vertex"),
        ("/v1/threads/t/runs", "openai-assistants"),
    ] {
        assert_eq!(ungated_protocol(path), Some(name), "{path}");
        assert_eq!(Protocol::recognise("POST", path), None, "{path}");
    }
    assert_eq!(ungated_protocol("/forms/7/responses"), None);
}

#[test]
fn each_client_gets_its_own_error_shape() {
    let message = "a \"quoted\"\nline";
    let body =
        |path| serde_json::from_slice::<Value>(&error_body(path, 409, "code", message)).unwrap();
    let error = json!({"type": "code", "code": "code", "message": message});
    assert_eq!(body("/v1/messages"), json!({"type": "error", "error": error}));
    assert_eq!(body("/anything"), json!({"error": error, "message": message}));
    assert_eq!(body("/v1/responses")["error"].get("param"), Some(&Value::Null));
    assert_eq!(body("/model/m/invoke")["message"], message);
    let gemini = &body("/v1/models/m:generateContent")["error"];
    assert_eq!((&gemini["code"], &gemini["status"]), (&json!(409), &json!("ABORTED")));
}
