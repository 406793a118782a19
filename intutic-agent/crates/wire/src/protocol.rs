//! Tells a model API by its path, on any host, and words errors as its clients expect them.

use serde_json::json;

use crate::json::Document;
use crate::{Request, anthropic, sse};

/// A protocol that we parse and gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Anthropic Messages.
    Anthropic,
}

impl Protocol {
    /// The protocol that lives at `path`, which may have a query. An unrelated API may use the
    /// same path: [`Protocol::read_request`] settles that.
    pub fn recognise(method: impl AsRef<str>, path: &str) -> Option<Self> {
        let gated = matches!(Endpoint::of(path)?, Endpoint::Messages | Endpoint::CountTokens);
        (gated && method.as_ref().eq_ignore_ascii_case("POST")).then_some(Self::Anthropic)
    }

    /// Its name in the log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
        }
    }

    /// Reads a request, or gives `None` for JSON that does not have this protocol's shape.
    pub fn read_request<'a>(self, path: &str, body: &'a Document<'a>) -> Option<Request<'a>> {
        match self {
            Self::Anthropic => anthropic::read_request(
                body.root(),
                Endpoint::of(path) == Some(Endpoint::CountTokens),
            ),
        }
    }

    /// The event that ends a stream with an error.
    pub fn error_event(self, code: &str, message: &str) -> Vec<u8> {
        let mut event = Vec::new();
        match self {
            Self::Anthropic => {
                sse::write_event(&mut event, "error", &anthropic_error(code, message))
            }
        }
        event
    }
}

/// Names the model API at `path` if it is one that no gate understands.
pub fn ungated_protocol(path: &str) -> Option<&'static str> {
    match Endpoint::of(path)? {
        Endpoint::Messages | Endpoint::CountTokens => None,
        Endpoint::MessageBatches => Some("anthropic-batches"),
        Endpoint::Chat => Some("openai-chat"),
        Endpoint::Completions => Some("openai-completions"),
        Endpoint::Responses => Some("openai-responses"),
        Endpoint::Gemini => Some("gemini"),
        Endpoint::Vertex => Some("vertex"),
        Endpoint::Bedrock => Some("bedrock"),
        Endpoint::Ollama => Some("ollama"),
    }
}

/// A JSON error in the shape from which a client of `path` shows `message`.
pub fn error_body(path: &str, status: u16, code: &str, message: &str) -> Vec<u8> {
    let body = match Endpoint::of(path) {
        Some(Endpoint::Messages | Endpoint::CountTokens | Endpoint::MessageBatches) => {
            return anthropic_error(code, message);
        }
        Some(Endpoint::Chat | Endpoint::Completions | Endpoint::Responses) => {
            json!({"error": {"type": code, "code": code, "param": null, "message": message}})
        }
        Some(Endpoint::Gemini | Endpoint::Vertex) => json!({"error": {
            "code": status,
            "status": google_status(status),
            "message": message,
            "details": [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code}],
        }}),
        Some(Endpoint::Bedrock) => json!({"__type": code, "message": message}),
        Some(Endpoint::Ollama) => json!({"error": message, "code": code}),
        None => json!({"error": {"type": code, "code": code, "message": message}}),
    };
    body.to_string().into_bytes()
}

fn anthropic_error(code: &str, message: &str) -> Vec<u8> {
    let error = json!({"type": code, "code": code, "message": message});
    format!(r#"{{"type":"error","error":{error}}}"#).into_bytes()
}

fn google_status(status: u16) -> &'static str {
    match status {
        401 => "UNAUTHENTICATED",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        409 => "ABORTED",
        429 => "RESOURCE_EXHAUSTED",
        400..500 => "INVALID_ARGUMENT",
        502 | 503 => "UNAVAILABLE",
        504 => "DEADLINE_EXCEEDED",
        _ => "INTERNAL",
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Endpoint {
    Messages,
    CountTokens,
    MessageBatches,
    Chat,
    Completions,
    Responses,
    Gemini,
    Vertex,
    Bedrock,
    Ollama,
}

impl Endpoint {
    /// Reads the path as the most forgiving server would, so that no spelling gets past the gate.
    fn of(path: &str) -> Option<Self> {
        let path = path.split(['?', '#']).next()?;
        let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let path = path.to_ascii_lowercase();
        let mut segments = Vec::new();
        for segment in path.split('/') {
            match segment.split(';').next()? {
                "" | "." => {}
                ".." => _ = segments.pop(),
                name => segments.push(name),
            }
        }
        Some(match segments[..] {
            [.., "v1", "messages"] => Self::Messages,
            [.., "v1", "messages", "count_tokens"] => Self::CountTokens,
            [.., "v1", "messages", "batches"] => Self::MessageBatches,
            [.., "chat", "completions"] => Self::Chat,
            [.., "v1", "completions"] => Self::Completions,
            ["responses"]
            | [.., "v1" | "openai" | "codex", "responses"]
            | [.., "responses", "compact"] => Self::Responses,
            ["api", "chat" | "generate"] => Self::Ollama,
            // A model's ARN has slashes of its own.
            [.., "invoke" | "invoke-with-response-stream" | "converse" | "converse-stream"]
                if segments.contains(&"model") =>
            {
                Self::Bedrock
            }
            [.., last] => match last.rsplit_once(':')?.1 {
                "generatecontent" | "streamgeneratecontent" | "counttokens" => Self::Gemini,
                "rawpredict" | "streamrawpredict" => Self::Vertex,
                _ => return None,
            },
            [] => return None,
        })
    }
}
