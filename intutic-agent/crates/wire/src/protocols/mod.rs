//! The protocols that we parse and gate.
//!
//! To add one, give it a variant in [`Protocol`] and an entry in [`Protocol::ALL`], and write a
//! folder here that implements [`Api`].

mod anthropic;
pub(crate) mod api;
pub mod bedrock;
mod chat;
mod edits;
pub mod endpoint;
mod gemini;
mod interactions;
mod ollama;
pub(crate) mod responses;

use serde_json::json;

use self::api::Api;
use self::endpoint::{Endpoint, RequestPath};
use crate::json::Document;
use crate::model::protocol::Protocol;
use crate::model::{Purpose, Request};

impl Protocol {
    pub(crate) fn api(self) -> &'static dyn Api {
        match self {
            Self::Anthropic => &anthropic::Messages,
            Self::OpenAiChat => &chat::Completions,
            Self::OpenAiResponses => &responses::Responses,
            Self::Gemini => &gemini::GenerateContent,
            Self::GeminiInteractions => &interactions::Interactions,
            Self::BedrockAnthropic => &bedrock::ANTHROPIC,
            Self::BedrockOpenAi => &bedrock::OPENAI,
            Self::BedrockConverse => &bedrock::Converse,
            Self::Ollama => &ollama::Ollama,
        }
    }

    /// Returns the protocol at `path`, which may have a query. An unrelated API may use the same
    /// path, so [`Protocol::read_request`] has the last word.
    pub fn recognise(method: impl AsRef<str>, path: &str) -> Option<Self> {
        let Endpoint::Gated(protocol, purpose) = RequestPath::parse(path, Endpoint::of)? else {
            return None;
        };
        let is = |name| method.as_ref().eq_ignore_ascii_case(name);
        (is("POST") || (is("GET") && purpose == Purpose::Retrieve)).then_some(protocol)
    }

    /// Returns the protocol that a POST to `path` may be using. [`Self::is_plainly_spoken_by`]
    /// decides that from the body.
    pub fn suspect(path: &str) -> Option<Self> {
        let Endpoint::Perhaps(protocol) = RequestPath::parse(path, Endpoint::of)? else {
            return None;
        };
        Some(protocol)
    }

    /// Whether a body has a combination of members that only this protocol has.
    pub fn is_plainly_spoken_by(self, body: &[u8], max_depth: usize) -> bool {
        Document::parse(body, max_depth)
            .is_ok_and(|own| self.api().is_plainly_spoken_by(own.root()))
    }

    /// Whether `path` fetches a stored reply, so that a request to it needs no body.
    pub fn retrieves(self, path: &str) -> bool {
        RequestPath::parse(path, Endpoint::of) == Some(Endpoint::Gated(self, Purpose::Retrieve))
    }

    /// The protocol's name in the log.
    pub fn name(self) -> &'static str {
        self.api().name()
    }

    /// Reads a request, or gives `None` for JSON that does not have this protocol's shape.
    pub fn read_request<'a>(self, path: &str, body: &'a Document<'a>) -> Option<Request<'a>> {
        RequestPath::parse(path, |path| {
            let purpose = match Endpoint::of(path) {
                Some(Endpoint::Gated(_, purpose)) => purpose,
                _ => Purpose::Converse,
            };
            let mut request = self.api().read_request(body.root(), path, purpose)?;
            if purpose != Purpose::Converse {
                request.purpose = purpose;
            }
            request.streams |= path.plain.contains(":stream");
            Some(request)
        })
    }
}

/// Formats a JSON error so that a client of `path` shows `message`.
pub fn error_body(path: &str, status: u16, code: &str, message: &str) -> Vec<u8> {
    error_body_at(RequestPath::parse(path, Endpoint::of), status, code, message)
}

pub(crate) fn error_body_at(
    endpoint: Option<Endpoint>,
    status: u16,
    code: &str,
    message: &str,
) -> Vec<u8> {
    let body = match endpoint {
        Some(Endpoint::Gated(protocol, _) | Endpoint::Ungated(_, protocol)) => {
            return protocol.api().error_json(status, code, message).into_bytes();
        }
        Some(Endpoint::Perhaps(_)) | None => {
            // Clients such as `gh` print only a message at the top level.
            json!({"error": {"type": code, "code": code, "message": message}, "message": message})
        }
    };
    body.to_string().into_bytes()
}
