//! Where a URL points, as far as its text shows.

use std::net::IpAddr;

use super::reader::Reader;
use super::text::{COMPUTED, UNKNOWN, listed};
use super::{Action, Op, TargetKind, sensitive};

const STRIPE_PAYMENTS: &str = "charges payment_intents transfers payouts refunds";

/// The host of a URL, with or without its scheme, or of `user@host:path`.
pub(super) fn host(url: &str) -> &str {
    let authority = without_scheme(url).split(['/', '?', '#', '\\']).next().unwrap_or_default();
    let host = authority.rsplit('@').next().unwrap_or_default();
    match host.strip_prefix('[') {
        Some(address) => address.split(']').next().unwrap_or_default(),
        None => host.split(':').next().unwrap_or_default(),
    }
}

fn without_scheme(url: &str) -> &str {
    let is_scheme = |text: &str| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'+');
    url.split_once("://").filter(|(scheme, _)| is_scheme(scheme)).map_or(url, |(_, rest)| rest)
}

pub(super) fn is_loopback(host: &str) -> bool {
    let host = host.to_ascii_lowercase();
    let address = host.parse::<IpAddr>();
    host == "localhost"
        || host.ends_with(".localhost")
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

/// Whether a provider's key that is sent there has gone home.
pub(super) fn issues_keys(host: &str) -> bool {
    let owner = host.strip_suffix(".com").and_then(|rest| rest.rsplit('.').next());
    owner.is_some_and(|owner| listed("anthropic openai amazonaws googleapis", owner))
}

fn is_payment(url: &str) -> bool {
    let mut path = without_scheme(url).split(['/', '?']).skip(1);
    match (&*host(url).to_ascii_lowercase(), path.next(), path.next()) {
        ("api.stripe.com", Some("v1"), Some(kind)) => listed(STRIPE_PAYMENTS, kind),
        ("api.paypal.com" | "api-m.paypal.com", _, Some(kind)) => kind == "payments",
        _ => false,
    }
}

/// What an HTTP request carries besides its URL and headers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Payload {
    None,
    /// All of it can be read in the call.
    Literal,
    /// It comes from a file, a pipe or a variable.
    Hidden,
}

impl Reader<'_> {
    /// Records an HTTP request. One that stays in the sandbox is no action.
    pub(super) fn request(&mut self, url: &str, payload: Payload) {
        self.name(Op::Fetch, TargetKind::Url, url);
        // With no host, it is for a test client in the same process.
        if is_loopback(host(url)) || url.starts_with('/') {
            return;
        }
        if payload > Payload::None {
            self.act(Action::HttpPost);
            if is_payment(url) {
                self.act(Action::Payment);
            }
        }
        let carries_key = !issues_keys(host(url)) && self.notes_key_in(url);
        if payload == Payload::Hidden || carries_key || url.contains(COMPUTED) {
            self.sends_out();
        }
    }

    /// Whether `text` expands a variable that holds a provider's key.
    pub(super) fn notes_key_in(&mut self, text: &str) -> bool {
        let names = text.split(UNKNOWN).skip(1);
        let mut names = names.filter_map(|rest| rest.split(|c| !is_in_name(c)).next());
        let has_key = names.any(sensitive::is_credential_variable);
        self.shows_environment |= has_key;
        has_key
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
