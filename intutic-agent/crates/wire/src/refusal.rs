//! Formats a refusal so that the client shows it and does not retry the request.

use http::HeaderMap;
use serde_json::json;

use crate::model::Purpose;
use crate::model::protocol::Protocol;
use crate::protocols::endpoint::{Endpoint, RequestPath};
use crate::protocols::{bedrock, error_body_at, responses};

const JSON: &str = "application/json";

/// An answer that the client gets in place of the provider's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub status: u16,
    pub code: &'static str,
    pub rule: String,
    /// Names the rule and the way out.
    pub message: String,
    /// The id of the approval that the request waits for, or that was denied.
    pub approval: Option<String>,
}

/// A response of our own. Send `x-should-retry: false` with it, which all clients but Codex obey.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefusalReply {
    pub status: u16,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

impl Refusal {
    pub fn new(status: u16, code: &'static str, rule: &str, message: String) -> Self {
        Self { status, code, rule: rule.to_owned(), message, approval: None }
    }

    /// Builds the refusal for a request that cannot be checked because of `cause`.
    pub fn unchecked(status: u16, code: &'static str, rule: &str, cause: &str) -> Self {
        let message =
            format!("intutic cannot check this request and did not send it ({rule}): {cause}.");
        Self::new(status, code, rule, message)
    }

    /// The reply for git and for Kubernetes clients, which print an error's body only if it is plain
    /// text with status 403. Returns `None` if the request's `headers` are another client's.
    pub fn as_text_for(&self, headers: &HeaderMap) -> Option<RefusalReply> {
        let agent = headers.get("user-agent")?.to_str().ok()?;
        let prints_text = agent.starts_with("git/")
            || agent.starts_with("Helm/")
            || agent.contains(" kubernetes/");
        let body = format!("{}\n", self.message).into_bytes();
        prints_text.then_some(RefusalReply {
            status: 403,
            content_type: "text/plain; charset=utf-8",
            body,
        })
    }

    /// The reply to a request for `path` that had these headers.
    pub fn reply(&self, path: &str, headers: &HeaderMap) -> RefusalReply {
        let Self { code, message, .. } = self;
        let (endpoint, is_bedrock) = RequestPath::parse(path, |path| {
            (Endpoint::of(path), bedrock::action(path.segments).is_some())
        });
        let is_turn_of = |protocol| endpoint == Some(Endpoint::Gated(protocol, Purpose::Converse));
        let is_codex = ["originator", "user-agent"].iter().any(|name| {
            let value = headers.get(*name).and_then(|value| value.to_str().ok());
            value.is_some_and(|value| value.to_ascii_lowercase().starts_with("codex"))
        });
        if is_codex && is_turn_of(Protocol::OpenAiResponses) {
            let body = responses::final_error(code, message);
            return RefusalReply { status: 200, content_type: "text/event-stream", body };
        }
        // Codex retries every other status.
        let status = if is_codex && path.contains("/responses") { 400 } else { self.status };
        // Google's SDK retries a 409 of this API, whatever its headers say.
        let is_interaction =
            matches!(endpoint, Some(Endpoint::Gated(Protocol::GeminiInteractions, _)));
        let status = if is_interaction && status == 409 { 400 } else { status };
        let status = if is_bedrock { final_on_bedrock(status, headers) } else { status };
        let mut body = if is_npm(headers) {
            json!({"error": message, "code": code, "message": message}).to_string().into_bytes()
        } else {
            error_body_at(endpoint, status, code, message)
        };
        if let Some(id) = &self.approval {
            body.splice(1..1, format!(r#""approval_id":"{id}","#).into_bytes());
        }
        RefusalReply { status, content_type: JSON, body }
    }
}

/// npm prints a body's `error` as text, so an object there would show as `[object Object]`.
fn is_npm(headers: &HeaderMap) -> bool {
    headers.get("user-agent").is_some_and(|agent| agent.as_bytes().starts_with(b"npm/"))
}

/// Returns a status that a Bedrock client does not retry. AWS's SDKs ignore `x-should-retry` and
/// look only at the status. On Bedrock, Claude Code takes a 403 for an expired login and a 400 for
/// a missing feature, and retries both.
fn final_on_bedrock(status: u16, headers: &HeaderMap) -> u16 {
    let agent = headers.get("user-agent").map(|value| value.as_bytes()).unwrap_or_default();
    match status {
        400 | 403 | 502 if agent.starts_with(b"claude-cli") => 409,
        502 => 424,
        status => status,
    }
}

impl RefusalReply {
    /// JSON-RPC reports a failure inside a successful response.
    pub fn json_rpc(body: Vec<u8>) -> Self {
        Self { status: 200, content_type: JSON, body }
    }
}
