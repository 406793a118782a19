//! Finds secrets and personal data in requests, and redacts or refuses them. Only what goes to or
//! comes from a model is redacted.
//!
//! [`Scanner`] works on whole texts, [`scan_head`] on a request's head and [`BodyScan`] on a
//! streamed body. [`Credentials`] decides which hits may pass to the host that they are sent to.
//! [`WebSocketScan`] covers a client's messages and [`TextStream`] a model's text. A [`Vault`]
//! holds the keys that the agent must not see.
//!
//! A *candidate* is an offset where a match may start. A *hit* is a match, or several that overlap.
//! Bytes are *cleared* once they are scanned and may be sent. A *bound* key is one in the vault,
//! and a *learned* value is a secret from the user's environment.
//!
//! Each module imports only from those before it:
//!
//! 1. `text`: escapes, encodings and the sieve.
//! 2. `patterns`: what a secret looks like.
//! 3. `scan`: the scanner, its settings and its streams.
//! 4. `scrub`, `credentials` and `vault`: stored text, who may receive what, and bound keys.
//! 5. `request`: heads, bodies, archives, git pushes and WebSockets.

mod credentials;
mod patterns;
mod request;
mod scan;
mod scrub;
mod text;
mod vault;

pub use credentials::Credentials;
pub use credentials::issued::IssuedScan;
pub use credentials::remotes::AdvertisementScan;
pub use patterns::fingerprint::Fingerprint;
pub use patterns::issuer::Provider;
pub use patterns::literal::Literal;
pub use patterns::{Action, Category, Label, Pattern, prefixes};
pub use request::body::{BodyScan, Traffic, is_signed};
pub use request::head::{redact_head, scan_head};
pub use request::websocket::{WebSocketError, WebSocketScan};
pub use scan::dotenv::dotenv_variables;
pub use scan::error::BodyError;
pub use scan::hit::Hit;
pub use scan::learned::Learned;
pub use scan::pieces::Progress;
pub use scan::redact::redact_json;
pub use scan::reply::{TextStream, has_placeholder};
pub use scan::report::{Finding, Outcome, Report};
pub use scan::scanner::{Escaping, Scanner};
pub use scan::settings::{CustomPattern, Entry, FingerprintKey, Mode, Settings, SettingsError};
pub use scrub::{scrub_by_place, scrub_command_by_place};
pub use vault::{
    AWS_KEY_ID, Binding, BindingError, EchoMask, KeyRefused, Vault, gateways, is_bedrock,
};
