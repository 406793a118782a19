//! Finds secrets and personal data in requests, and redacts or refuses them.
//!
//! [`Scanner`] works on whole texts, [`scan_head`] on a request's head and [`BodyScan`] on a
//! streamed body. [`Credentials`] decides which hits may pass to the host they are bound for.
//! [`WebSocketScan`] covers a client's messages and [`TextStream`] a model's text, and a [`Vault`]
//! holds the keys that the agent must not.

mod anchors;
mod body;
mod content;
mod credentials;
mod custom;
mod encoded;
mod head;
mod hit;
mod literal;
mod pattern;
mod pem;
mod pieces;
mod pii;
mod reply;
mod report;
mod scanner;
mod settings;
pub(crate) mod sieve;
mod stream;
mod text;
mod tokens;
mod transport;
mod unescaped;
mod vault;
mod view;
mod websocket;

pub use body::{BodyError, BodyScan, Length, is_signed};
pub use credentials::{Credentials, Provider};
pub use head::scan_head;
pub use hit::Hit;
pub use literal::Literal;
pub use pattern::{Action, Category, Label, Pattern};
pub(crate) use pieces::Progress;
pub use reply::{TextStream, has_placeholder};
pub use report::{Finding, Outcome, Report};
pub use scanner::{Escaping, Scanner};
pub use settings::{CustomPattern, Entry, Mode, Settings, SettingsError};
pub use vault::{Binding, BindingError, EchoMask, KeyRefused, Vault, gateways};
pub use websocket::{WebSocketError, WebSocketScan};
