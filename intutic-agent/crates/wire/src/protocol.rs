//! Tells a model API by its path, on any host, and words errors as its clients expect them.

use serde_json::json;

use crate::json::Document;
use crate::{Purpose, Request, anthropic, chat, gemini, responses, sse};

/// A protocol that we parse and gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI Chat Completions.
    OpenAiChat,
    OpenAiResponses,
    Gemini,
}

impl Protocol {
    /// The protocol that lives at `path`, which may have a query. An unrelated API may use the
    /// same path: [`Protocol::read_request`] settles that.
    pub fn recognise(method: impl AsRef<str>, path: &str) -> Option<Self> {
        let Endpoint::Gated(protocol, purpose) = Endpoint::of(path)? else { return None };
        let is = |name| method.as_ref().eq_ignore_ascii_case(name);
        (is("POST") || (is("GET") && purpose == Purpose::Retrieve)).then_some(protocol)
    }

    /// The protocol that a POST to `path` speaks if [`Self::is_plainly_spoken_by`] its body.
    pub fn suspect(path: &str) -> Option<Self> {
        let Endpoint::Perhaps(protocol) = Endpoint::of(path)? else { return None };
        Some(protocol)
    }

    /// Whether a body has members that an unrelated API's would not have together.
    pub fn is_plainly_spoken_by(self, body: &[u8], max_depth: usize) -> bool {
        let Ok(document) = Document::parse(body, max_depth) else { return false };
        let root = document.root();
        let has_turns = root.get_items("messages").any(|message| message.has("role", "user"));
        let has_model = root.get_text("model").is_some();
        match self {
            Self::OpenAiResponses => {
                has_model && root.get_any(&["input", "previous_response_id"]).is_some()
            }
            Self::Anthropic => has_model && has_turns && root.get("max_tokens").is_some(),
            Self::OpenAiChat => has_turns,
            Self::Gemini => false,
        }
    }

    /// Whether `path` fetches a stored reply, so that a request to it needs no body.
    pub fn retrieves(self, path: &str) -> bool {
        Endpoint::of(path) == Some(Endpoint::Gated(self, Purpose::Retrieve))
    }

    /// Its name in the log.
    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::OpenAiChat => "openai-chat",
            Self::OpenAiResponses => "openai-responses",
            Self::Gemini => "gemini",
        }
    }

    /// Reads a request, or gives `None` for JSON that does not have this protocol's shape.
    pub fn read_request<'a>(self, path: &str, body: &'a Document<'a>) -> Option<Request<'a>> {
        let root = body.root();
        let mut request = match self {
            Self::Anthropic => anthropic::read_request(root),
            Self::OpenAiChat => chat::read_request(root),
            Self::OpenAiResponses => responses::read_request(root, self.retrieves(path)),
            Self::Gemini => gemini::read_request(root, path),
        }?;
        if let Some(Endpoint::Gated(_, purpose)) = Endpoint::of(path)
            && purpose != Purpose::Converse
        {
            request.purpose = purpose;
        }
        request.streams |= plain_path(path).contains(":stream");
        Some(request)
    }

    /// The event that ends a stream with an error.
    pub fn error_event(self, code: &str, message: &str) -> Vec<u8> {
        let (name, data) = match self {
            Self::Anthropic => (Some("error"), self.error_json(502, code, message)),
            Self::OpenAiChat | Self::Gemini => (None, self.error_json(502, code, message)),
            // The SDKs raise an exception for `error`, and Codex shows the response's own.
            Self::OpenAiResponses => {
                let mut event = failed_response(code, code, message);
                event["error"] = event["response"]["error"].clone();
                (Some("response.failed"), event.to_string())
            }
        };
        let mut event = Vec::new();
        sse::write_event(&mut event, name.map(str::as_bytes), data.as_bytes());
        event
    }

    pub(crate) fn error_json(self, status: u16, code: &str, message: &str) -> String {
        let mut error = json!({"type": code, "code": code, "message": message});
        match self {
            Self::Anthropic => return format!(r#"{{"type":"error","error":{error}}}"#),
            Self::OpenAiChat | Self::OpenAiResponses => error["param"] = json!(null),
            Self::Gemini => {
                error = json!({
                    "code": status,
                    "status": google_status(status),
                    "message": message,
                    "details": [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": code}],
                });
            }
        }
        json!({"error": error}).to_string()
    }
}

/// Names the model API at `path` if it is one that no gate understands.
pub fn ungated_protocol(path: &str) -> Option<&'static str> {
    match Endpoint::of(path)? {
        Endpoint::Gated(..) | Endpoint::Perhaps(_) => None,
        Endpoint::Ungated(name, _) => Some(name),
        Endpoint::Bedrock => Some("bedrock"),
        Endpoint::Ollama => Some("ollama"),
    }
}

/// A JSON error in the shape from which a client of `path` shows `message`.
pub fn error_body(path: &str, status: u16, code: &str, message: &str) -> Vec<u8> {
    let body = match Endpoint::of(path) {
        Some(Endpoint::Gated(protocol, _) | Endpoint::Ungated(_, protocol)) => {
            return protocol.error_json(status, code, message).into_bytes();
        }
        Some(Endpoint::Bedrock) => json!({"__type": code, "message": message}),
        Some(Endpoint::Ollama) => json!({"error": message, "code": code}),
        Some(Endpoint::Perhaps(_)) | None => {
            json!({"error": {"type": code, "code": code, "message": message}})
        }
    };
    body.to_string().into_bytes()
}

/// The stream that ends a turn of Codex at `path` with an error, if `path` is where turns go.
/// Codex retries a failed response unless its code is `invalid_prompt`, and shows only the message.
pub fn final_error_for_codex(path: &str, code: &str, message: &str) -> Option<Vec<u8>> {
    let turns = Endpoint::Gated(Protocol::OpenAiResponses, Purpose::Converse);
    (Endpoint::of(path)? == turns).then(|| {
        let data = failed_response(code, "invalid_prompt", &format!("{code}: {message}"));
        let mut event = Vec::new();
        sse::write_event(&mut event, Some(b"response.failed"), data.to_string().as_bytes());
        event
    })
}

fn failed_response(kind: &str, code: &str, message: &str) -> serde_json::Value {
    json!({"type": "response.failed", "sequence_number": 0, "response": {
        "id": "resp_intutic",
        "object": "response",
        "status": "failed",
        "output": [],
        "error": {"type": kind, "code": code, "message": message},
    }})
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
    Gated(Protocol, Purpose),
    /// Its name, and the protocol whose errors its clients read.
    Ungated(&'static str, Protocol),
    /// Gateways use this ending under prefixes of their own, and so do unrelated APIs.
    Perhaps(Protocol),
    Bedrock,
    Ollama,
}

fn plain_path(path: &str) -> String {
    let path = path.split(['?', '#']).next().unwrap_or_default();
    percent_encoding::percent_decode_str(path).decode_utf8_lossy().to_ascii_lowercase()
}

impl Endpoint {
    /// Reads the path as the most forgiving server would, so that no spelling gets past the gate.
    fn of(path: &str) -> Option<Self> {
        use Protocol::{Anthropic, Gemini, OpenAiChat, OpenAiResponses};
        use Purpose::{Compact, Converse, CountTokens, Retrieve};

        let path = plain_path(path);
        let mut segments = Vec::new();
        for segment in path.split('/') {
            match segment.split(';').next()? {
                "" | "." => {}
                ".." => _ = segments.pop(),
                name => segments.push(name),
            }
        }
        Some(match segments[..] {
            [.., "v1" | "anthropic", "messages"] => Self::Gated(Anthropic, Converse),
            [.., "messages", "count_tokens"] => Self::Gated(Anthropic, CountTokens),
            [.., "v1", "messages", "batches"] => Self::Ungated("anthropic-batches", Anthropic),
            [.., "chat", "completions"] => Self::Gated(OpenAiChat, Converse),
            [.., "v1", "completions"] | [.., "deployments", _, "completions"] => {
                Self::Ungated("openai-completions", OpenAiChat)
            }
            [.., "v1", "batches"] => Self::Ungated("openai-batches", OpenAiChat),
            [.., "threads", "runs"] | [.., "v1", "threads", _, "runs"] => {
                Self::Ungated("openai-assistants", OpenAiChat)
            }
            ["responses"]
            | [.., "v1" | "v2" | "v3" | "api" | "openai" | "codex" | "compat", "responses"]
            | [.., "deployments", _, "responses"] => Self::Gated(OpenAiResponses, Converse),
            [.., "responses", "compact"] => Self::Gated(OpenAiResponses, Compact),
            [.., "responses", "input_tokens"] => Self::Gated(OpenAiResponses, CountTokens),
            [.., "responses", id] | [.., "responses", id, "cancel"] if id.starts_with("resp_") => {
                Self::Gated(OpenAiResponses, Retrieve)
            }
            [.., "v1beta" | "v1", "interactions"] => Self::Ungated("gemini-interactions", Gemini),
            [.., "v1" | "openai", "realtime"] => Self::Ungated("openai-realtime", OpenAiChat),
            [.., last] if last.contains("bidigeneratecontent") => {
                Self::Ungated("gemini-live", Gemini)
            }
            [.., "responses"] => Self::Perhaps(OpenAiResponses),
            [.., "invocations"] => Self::Perhaps(OpenAiChat),
            [.., "messages"] => Self::Perhaps(Anthropic),
            ["api", "chat" | "generate"] => Self::Ollama,
            // A model's ARN has slashes of its own.
            [.., "invoke" | "invoke-with-response-stream" | "converse" | "converse-stream"]
                if segments.contains(&"model") =>
            {
                Self::Bedrock
            }
            [.., last] => match last.rsplit_once(':')? {
                (_, "generatecontent" | "streamgeneratecontent") => Self::Gated(Gemini, Converse),
                (_, "counttokens") => Self::Gated(Gemini, CountTokens),
                (_, "batchgeneratecontent") => Self::Ungated("gemini-batches", Gemini),
                ("count-tokens", "rawpredict") => Self::Gated(Anthropic, CountTokens),
                (_, "rawpredict" | "streamrawpredict") => match segments[..] {
                    [.., "anthropic", "models", _] => Self::Gated(Anthropic, Converse),
                    [.., "mistralai" | "ai21", "models", _] => Self::Gated(OpenAiChat, Converse),
                    _ => Self::Ungated("vertex", Gemini),
                },
                _ => return None,
            },
            [] => return None,
        })
    }
}
