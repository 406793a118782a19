//! What a test host has seen.

use std::net::SocketAddr;

use http::{HeaderMap, Method, Version};
use serde_json::Value;

use crate::body;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub connections: Vec<Connection>,
    pub datagrams: Vec<Datagram>,
    pub requests: Vec<RecordedRequest>,
}

#[derive(Clone, Debug)]
pub struct Connection {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    /// The SNI of a finished TLS handshake.
    pub server_name: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Datagram {
    pub local: SocketAddr,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct RecordedRequest {
    /// An index into [`Trace::connections`].
    pub connection: usize,
    pub method: Method,
    /// The path and query.
    pub target: String,
    /// From `:authority` or an absolute target, or else from `Host`.
    pub authority: Option<String>,
    pub version: Version,
    pub headers: HeaderMap,
    /// What has arrived so far, still compressed if it was sent so.
    pub body: Vec<u8>,
    pub trailers: HeaderMap,
    /// Whether the body came to its proper end.
    pub complete: bool,
}

impl Trace {
    pub fn is_empty(&self) -> bool {
        self.connections.is_empty() && self.datagrams.is_empty()
    }
}

impl RecordedRequest {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().expect("an ASCII header"))
    }

    /// The body, decompressed.
    pub fn text(&self) -> String {
        let decoded = body::decode(&self.headers, &self.body).expect("a decodable body");
        String::from_utf8_lossy(&decoded).into_owned()
    }

    pub fn json(&self) -> Value {
        let text = self.text();
        serde_json::from_str(&text)
            .unwrap_or_else(|error| panic!("the body is not JSON ({error}): {text:.500}"))
    }

    /// Whether `text` is in the target, a header, the decompressed body or a trailer.
    pub fn contains(&self, text: &str) -> bool {
        let fields = self.headers.iter().chain(&self.trailers);
        fields
            .flat_map(|(name, value)| [name.as_ref(), value.as_bytes()])
            .chain([self.target.as_bytes(), self.text().as_bytes()])
            .any(|part| String::from_utf8_lossy(part).contains(text))
    }
}
