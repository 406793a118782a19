//! What every HTTP request and response goes through.
//!
//! [`Pipeline::clear`] checks a request's names, scans it, and has the engine judge it if it is
//! for a model. Only that yields the [`Cleared`] which the upstream pool will send.
//! [`Pipeline::respond`] puts a model's response behind the gate, and masks any bound key.

mod answer;
mod cleared;
mod exchange;
mod filter;
mod head;
mod request;
mod response;
mod stop;
mod upload;
mod websocket;

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

pub(crate) use answer::Answer;
pub(crate) use cleared::Cleared;
pub(crate) use exchange::{Exchange, Origin, loggable};
pub(crate) use head::{Scheme, is_websocket};
use http::Uri;
use intutic_policy::Engine;
use intutic_policy::dlp::{Credentials, Provider, Scanner, Vault};
pub(crate) use stop::{Stop, refusal_response};
pub(crate) use upload::Outgoing;
pub(crate) use websocket::{MODEL_WEBSOCKET, Tunnel};

use crate::config::Limits;

/// A gateway that the caller names here may be sent that provider's key.
const BASE_URLS: [(&str, Provider); 3] = [
    ("ANTHROPIC_BASE_URL", Provider::Anthropic),
    ("OPENAI_BASE_URL", Provider::OpenAi),
    ("GOOGLE_GEMINI_BASE_URL", Provider::Google),
];

pub(crate) struct Pipeline {
    engine: Arc<Engine>,
    scanner: Arc<Scanner>,
    credentials: Arc<Credentials>,
    vault: Arc<Vault>,
    limits: Limits,
    requests: AtomicU64,
}

impl Pipeline {
    pub(crate) fn new(
        engine: Arc<Engine>,
        scanner: Arc<Scanner>,
        vault: Vault,
        limits: Limits,
    ) -> Self {
        let gateways = BASE_URLS.into_iter().filter_map(|(variable, provider)| {
            let url: Uri = std::env::var(variable).ok()?.trim().parse().ok()?;
            Some((provider, intutic_policy::egress::Host::parse(url.host()?)?.to_string()))
        });
        Self {
            engine,
            vault: Arc::new(vault),
            credentials: Arc::new(Credentials::new(gateways).using(scanner.clone())),
            requests: AtomicU64::new(1),
            scanner,
            limits,
        }
    }
}

/// An error with its causes, which hyper's own text leaves out.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
