//! Recognises requests to model APIs that no gate understands, and has the engine judge them.

use std::collections::HashMap;

use http::header::USER_AGENT;
use http::request::Parts;
use intutic_egress::{Host, may_ask_model};
use intutic_wire::{Protocol, Ungated, bedrock};
use serde::de::IgnoredAny;

use super::records::loggable_path;
use super::response::Expected;
use super::{Exchange, Pipeline, Stop, head};

/// The prefixes of the `User-Agent` that the providers' SDKs send.
const SDKS: [&str; 6] =
    ["anthropic", "asyncanthropic", "openai", "asyncopenai", "azureopenai", "google-genai"];
const OLLAMA_PORT: u16 = 11434;

impl Pipeline {
    /// This check comes last, so that only requests that are really sent lower the run's grade.
    pub(super) fn clear_ungated(
        &self,
        exchange: &Exchange,
        head: &Parts,
        expected: &Expected,
    ) -> Result<(), Stop> {
        if matches!(expected, Expected::Model(_) | Expected::Login) {
            return Ok(());
        }
        let (host, path) = (exchange.host(), head.uri.path());
        let sends =
            head::methods(head).iter().any(|method| matches!(*method, "POST" | "PUT" | "PATCH"));
        let api = match (expected, Ungated::at(path)) {
            (_, None) if bedrock::makes_no_calls(path) => None,
            (Expected::UngatedModel, None) if bedrock::is_at(path) => Some("bedrock-invoke".into()),
            (_, Some(api)) if !sends && !api.hands_out_calls => None,
            (Expected::UngatedModel, Some(api)) => Some(api.name.to_owned()),
            (_, Some(api)) => is_meant(api, host, head).then(|| api.name.to_owned()),
            (
                Expected::Plain | Expected::Mcp(_) | Expected::ForgeIds(_) | Expected::ForgeRest,
                None,
            ) if !sends || !may_ask_model(host, path) => None,
            (_, None) => Some(loggable_path(path, &self.scanner)),
        };
        if let Some(api) = api {
            self.host.judge_ungated(&exchange.caller(), (&api, host), &head.headers)?;
            exchange.note_ungated_model(api);
        }
        Ok(())
    }
}

/// Whether a request to the path of `api` is meant for that API, judging by its host and headers.
pub(super) fn is_meant(api: Ungated, host: &str, head: &Parts) -> bool {
    !api.is_common_path || may_ask_model(host, head.uri.path()) || is_from_sdk(head)
}

/// Whether a request only looks like one to Gemini. Unrelated APIs have `/v1/interactions/ID` too,
/// and a GET has no body to tell them apart.
pub(super) fn is_lookalike(protocol: Protocol, host: &str, head: &Parts) -> bool {
    let path = head.uri.path();
    protocol == Protocol::GeminiInteractions
        && protocol.retrieves(path)
        && !["/v1beta", "/v1alpha", "/locations/", "/v1_"].iter().any(|own| path.contains(own))
        && !may_ask_model(host, "/")
        && !is_from_sdk(head)
        && !head.headers.contains_key("x-goog-api-key")
}

/// Whether the head of a request to one of Ollama's paths has a sign of Ollama.
pub(super) fn is_addressed_to_ollama(host: &str, head: &Parts) -> bool {
    head.uri.port_u16() == Some(OLLAMA_PORT)
        || Host::parse(host).is_some_and(|host| host.is_loopback())
        || [host, head.uri.path(), &user_agent(head)].iter().any(|own| own.contains("ollama"))
}

fn user_agent(head: &Parts) -> String {
    let agent = head.headers.get(USER_AGENT).and_then(|value| value.to_str().ok());
    agent.unwrap_or_default().to_ascii_lowercase()
}

fn is_from_sdk(head: &Parts) -> bool {
    let agent = user_agent(head);
    SDKS.iter().any(|name| agent.starts_with(name))
        || ["anthropic-version", "openai-beta"].iter().any(|name| head.headers.contains_key(*name))
}

/// Whether a request that no protocol could parse is for a model. Paths such as `/api/chat` and
/// `/v1/messages` are common, so there it must name a model or a batch file.
pub(super) fn is_for_model(head: &Parts, body: &[u8]) -> bool {
    let path = head.uri.path();
    let names_model = || {
        let members =
            serde_json::from_slice::<HashMap<String, IgnoredAny>>(body).unwrap_or_default();
        members
            .keys()
            .any(|key| ["model", "input_file_id"].iter().any(|own| key.eq_ignore_ascii_case(own)))
    };
    let is_gated = Protocol::recognise(&head.method, path).is_some();
    let is_unmistakable = path.contains("/model") || is_gated && path.ends_with("completions");
    let may_be_ollamas = Protocol::suspect(path) == Some(Protocol::Ollama);
    (is_gated || Ungated::at(path).is_some()) && (is_unmistakable || names_model())
        || may_be_ollamas && names_model()
}
