//! The bodies that a test host's handler reads and writes.

use std::io;

use bytes::Bytes;
use flate2::read::MultiGzDecoder;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;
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

/// Undoes the content codings that real clients put on requests.
pub(crate) fn decode(headers: &HeaderMap, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut decoded = Vec::new();
    match headers.get(CONTENT_ENCODING).map(|coding| coding.as_bytes()) {
        None | Some(b"identity") => decoded.extend_from_slice(bytes),
        Some(b"gzip") => _ = io::copy(&mut MultiGzDecoder::new(bytes), &mut decoded)?,
        Some(b"zstd") => zstd::stream::copy_decode(bytes, &mut decoded)?,
        Some(_) => return Err(io::Error::other("the test network decodes only gzip and zstd")),
    }
    Ok(decoded)
}

/// `copies` of `block`, in the memory of one.
pub fn repeated(block: Bytes, copies: usize) -> Body {
    let (mut sender, body) = channel();
    tokio::spawn(async move {
        for _ in 0..copies {
            if sender.send_data(block.clone()).await.is_err() {
                break;
            }
        }
    });
    body
}

/// Whether `body` is exactly `copies` of `block`, and ends properly.
pub async fn is_repeated(
    mut body: impl hyper::body::Body<Data = Bytes> + Unpin,
    block: &[u8],
    copies: usize,
) -> bool {
    let mut length = 0;
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else { return false };
        let mut data = frame.into_data().unwrap_or_default();
        while !data.is_empty() {
            let due = &block[length % block.len()..];
            let piece = data.split_to(due.len().min(data.len()));
            if !due.starts_with(&piece) {
                return false;
            }
            length += piece.len();
        }
    }
    length == block.len() * copies
}
