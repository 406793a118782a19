//! The bodies that a test host's handler reads and writes.

use bytes::Bytes;
use http_body_util::channel::{Channel, Sender};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};

pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Body = BoxBody<Bytes, Error>;

/// A body of known length.
pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(Error::from).boxed()
}

/// A streamed body, which ends when the sender is dropped and breaks off when it aborts.
pub fn channel() -> (Sender<Bytes, Error>, Body) {
    let (sender, body) = Channel::new(1);
    (sender, body.boxed())
}
