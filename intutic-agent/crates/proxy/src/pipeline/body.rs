//! Reads and decodes a request body that must be judged whole.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use intutic_host::blocking;
use intutic_wire::coding::{self, CodingError};
use tokio::time::timeout;

use super::in_flight::UNCOUNTED_BYTES;
use super::{Exchange, Pipeline, Stop, describe, head};

/// How much of a streamed JSON body is read to see whether it is MCP.
const START_BYTES: usize = 4096;
/// How long to wait for each piece of that start.
const START_TIMEOUT: Duration = Duration::from_millis(250);

impl Pipeline {
    /// Reads the rest of a body, of which `whole` is the start. A large or compressed body first
    /// waits for room under the cap on bytes in flight.
    pub(super) async fn read_whole(
        &self,
        exchange: &Exchange,
        head: &Parts,
        mut whole: Vec<u8>,
        body: &mut Incoming,
        limit: usize,
    ) -> Result<Bytes, Stop> {
        let has_ended = read_up_to(UNCOUNTED_BYTES, &mut whole, body, limit).await?;
        let sent = match body.size_hint().exact() {
            _ if has_ended => 0,
            Some(rest) => whole.len().saturating_add(rest as usize),
            None => limit,
        };
        // Nothing shows how far a compressed body will expand.
        let decoded = if head.headers.contains_key(CONTENT_ENCODING) { limit } else { 0 };
        if sent > 0 || decoded > 0 {
            exchange.keep_lease(self.in_flight.lease(sent.saturating_add(decoded)).await);
        }
        if !has_ended {
            read_up_to(usize::MAX, &mut whole, body, limit).await?;
        }
        Ok(whole.into())
    }

    /// Decodes a body for its final checks, and releases the part of its lease that it does not
    /// need.
    pub(super) fn decode_last(
        &self,
        exchange: &Exchange,
        head: &Parts,
        body: &Bytes,
    ) -> Result<Bytes, Stop> {
        let decoded = self.decode(head, body);
        let copy = decoded.as_ref().ok().filter(|_| head.headers.contains_key(CONTENT_ENCODING));
        exchange.shrink_lease(body.len() + copy.map_or(0, Bytes::len));
        decoded
    }

    pub(super) fn decode(&self, head: &Parts, body: &Bytes) -> Result<Bytes, Stop> {
        if !head.headers.contains_key(CONTENT_ENCODING) {
            return Ok(body.clone());
        }
        let (encoding, limit) =
            (head::content_encoding(&head.headers), self.limits.model.request_bytes);
        // Even a small body may expand to the limit, so none is decoded on an async worker.
        match blocking("decoding a request", || coding::decode(&encoding, body, limit)) {
            Ok(decoded) => Ok(decoded.into()),
            Err(CodingError::TooLarge(_)) => Err(too_large(limit)),
            Err(error) => {
                Err(Stop::refused(400, "invalid_request_error", "request.encoding", error))
            }
        }
    }
}

/// Reads enough of a body to tell what it is. Returns whether that was all of it.
pub(super) async fn read_start(body: &mut Incoming, start: &mut Vec<u8>) -> Result<bool, Stop> {
    while start.len() < START_BYTES {
        match timeout(START_TIMEOUT, read_piece(body, start)).await {
            Ok(Ok(true)) => {}
            Ok(ended) => return ended.map(|_| true),
            Err(_) => break,
        }
    }
    Ok(body.is_end_stream())
}

/// Reads until `start` has `least` bytes, and returns whether the body ended before that.
pub(super) async fn read_at_least(
    least: usize,
    start: &mut Vec<u8>,
    body: &mut Incoming,
) -> Result<bool, Stop> {
    while start.len() < least {
        if !read_piece(body, start).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Reads a body, and returns whether it has ended. It stops early once the body is known to exceed
/// `most` bytes, and refuses one that exceeds `limit`.
async fn read_up_to(
    most: usize,
    out: &mut Vec<u8>,
    body: &mut Incoming,
    limit: usize,
) -> Result<bool, Stop> {
    loop {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        match out.len().saturating_add(declared) {
            length if length > limit => return Err(too_large(limit)),
            length if length > most => return Ok(false),
            _ => out.reserve(declared),
        }
        if !read_piece(body, out).await? {
            return Ok(true);
        }
    }
}

/// Returns `false` at the end. Trailers are dropped, because a whole body is forwarded with a
/// length.
async fn read_piece(body: &mut Incoming, out: &mut Vec<u8>) -> Result<bool, Stop> {
    let frame =
        body.frame().await.transpose().map_err(|error| head::malformed(&describe(&error)))?;
    out.extend_from_slice(
        frame.as_ref().and_then(|frame| frame.data_ref()).map_or(&[], Bytes::as_ref),
    );
    Ok(frame.is_some())
}

fn too_large(limit: usize) -> Stop {
    let cause = format!(
        "a request to a model or an MCP server, or one that is held, may have {limit} bytes; raise that in a --policy file"
    );
    Stop::refused(413, "request_too_large", "limits.request_bytes", cause)
}
