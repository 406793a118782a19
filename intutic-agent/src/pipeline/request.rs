//! From the agent's request to one that may leave.

use std::borrow::Cow;

use bytes::Bytes;
use http::Request;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use intutic_policy::Outcome;
use intutic_policy::dlp::{self, BodyScan, Length};
use intutic_policy::egress::Grant;
use intutic_wire::Protocol;
use intutic_wire::coding::{self, CodingError};

use super::head::{self, Scheme};
use super::upload::{self, Outgoing, Upload};
use super::{Cleared, Exchange, Pipeline, Stop, describe};

/// A body up to this size is scanned whole before any of the request leaves. A larger one streams.
const MAX_HELD_BYTES: u64 = 1 << 20;

impl Pipeline {
    /// Also gives the protocol whose gate the response must pass.
    pub(crate) async fn clear(
        &self,
        grant: &Grant,
        scheme: Scheme,
        exchange: &Exchange,
        request: Request<Incoming>,
    ) -> Result<(Cleared, Option<Protocol>), Stop> {
        let (mut head, body) = request.into_parts();
        head::normalise(&mut head, grant, scheme)?;
        let protocol = Protocol::recognise(&head.method, head.uri.path());
        if intutic_wire::ungated_protocol(head.uri.path()).is_some() && !head.method.is_safe() {
            exchange.note_ungated_model();
        }
        self.scan_head(exchange, &mut head)?;

        let body = match (protocol, body.size_hint().exact()) {
            (Some(protocol), _) => {
                return self.clear_model_request(protocol, exchange, head, body).await;
            }
            (None, _) if body.is_end_stream() => Outgoing::empty(),
            (None, Some(..=MAX_HELD_BYTES))
                if !head.headers.contains_key(http::header::TRAILER) =>
            {
                let body = read_whole(body, MAX_HELD_BYTES as usize).await?;
                self.scan_whole(exchange, &mut head, body)?
            }
            (None, declared) => {
                let length = if declared.is_some() { Length::Fixed } else { Length::Free };
                let scan = self.body_scan(exchange, &head, length)?;
                Outgoing::streamed(Upload::new(body, scan, exchange.clone(), self))
            }
        };
        Ok((Cleared::new(head, body), None))
    }

    async fn clear_model_request(
        &self,
        protocol: Protocol,
        exchange: &Exchange,
        mut head: Parts,
        body: Incoming,
    ) -> Result<(Cleared, Option<Protocol>), Stop> {
        let limit = self.limits.model.request_bytes;
        let as_model_exchange = |_: &Stop| exchange.note_protocol(protocol);
        let sent = read_whole(body, limit).await.inspect_err(as_model_exchange)?;
        let decoded = decode(&head, &sent, limit).inspect_err(as_model_exchange)?;

        let Some(judgement) =
            self.engine.judge_request(protocol, head.uri.path(), &head.headers, &decoded)
        else {
            exchange.note_ungated_model();
            let body = self.scan_whole(exchange, &mut head, sent.clone())?;
            return Ok((Cleared::new(head, body), None));
        };
        exchange.note_protocol(protocol);
        exchange.note_judgement(&judgement);
        let body = match judgement.outcome {
            Outcome::Refuse(refusal) => return Err(refusal.into()),
            Outcome::Forward { edited_body: None } => sent.clone(),
            Outcome::Forward { edited_body: Some(edited) } => {
                head.headers.remove(CONTENT_ENCODING);
                edited.into()
            }
        };
        let body = with_length(&mut head, body);
        Ok((Cleared::new(head, body), Some(protocol)))
    }

    fn scan_head(&self, exchange: &Exchange, head: &mut Parts) -> Result<(), Stop> {
        let report = dlp::scan_head(&self.scanner, &self.credentials, exchange.host(), head);
        exchange.note_scan(&report);
        upload::refuse_blocked(&report, "URL or headers")
    }

    fn scan_whole(
        &self,
        exchange: &Exchange,
        head: &mut Parts,
        body: Bytes,
    ) -> Result<Outgoing, Stop> {
        let mut scan = self.body_scan(exchange, head, Length::Free)?;
        let mut cleared = Vec::with_capacity(body.len());
        let scanned = scan.push(&body, &mut cleared).and_then(|()| scan.finish(&mut cleared));
        exchange.note_scan(&scan.report());
        scanned?;
        Ok(with_length(head, cleared.into()))
    }

    fn body_scan(
        &self,
        exchange: &Exchange,
        head: &Parts,
        length: Length,
    ) -> Result<BodyScan, Stop> {
        Ok(BodyScan::new(
            self.scanner.clone(),
            self.credentials.clone(),
            exchange.host(),
            head,
            length,
        )?)
    }
}

fn with_length(head: &mut Parts, body: Bytes) -> Outgoing {
    head.headers.insert(CONTENT_LENGTH, body.len().into());
    Outgoing::whole(body)
}

/// Trailers are dropped: the body goes on with a length.
async fn read_whole(mut body: Incoming, limit: usize) -> Result<Bytes, Stop> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    if declared > limit {
        return Err(too_large(limit));
    }
    let mut whole = Vec::with_capacity(declared);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| head::malformed(&describe(&error)))?;
        let data = frame.data_ref().map_or(&[][..], Bytes::as_ref);
        if whole.len() + data.len() > limit {
            return Err(too_large(limit));
        }
        whole.extend_from_slice(data);
    }
    Ok(whole.into())
}

fn decode<'a>(head: &Parts, body: &'a [u8], limit: usize) -> Result<Cow<'a, [u8]>, Stop> {
    if !head.headers.contains_key(CONTENT_ENCODING) {
        return Ok(body.into());
    }
    match coding::decode(&head::content_encoding(&head.headers), body, limit) {
        Ok(decoded) => Ok(decoded.into()),
        Err(CodingError::TooLarge(_)) => Err(too_large(limit)),
        Err(error) => Err(Stop::refused(400, "invalid_request_error", "request.encoding", error)),
    }
}

fn too_large(limit: usize) -> Stop {
    let cause = format!("a model request may have {limit} bytes; raise that in a --policy file");
    Stop::refused(413, "request_too_large", "limits.request_bytes", cause)
}
