//! Turns the server's response into the agent's. A model's reply is gated, and a real key that the
//! server echoes is masked. Beyond that, only a forge's link to a next page and its clone tokens
//! are changed.

use std::future::poll_fn;
use std::time::Instant;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::response::Parts;
use http::{HeaderValue, Response, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use intutic_dlp::{AdvertisementScan, IssuedScan};
use intutic_forge::{CloneTokenMask, IdPaths};
use intutic_host::ResponseGate;
use intutic_policy::judge::{Context, McpWatch};
use intutic_wire::coding::{self, Decoder};
use tokio::time::timeout;

use super::filter::Filter;
use super::stop::mark_refusal;
use super::{Answer, Exchange, Pipeline, Stop, describe, head};

/// The kind of response that a request is expected to get.
pub(crate) enum Expected {
    Plain,
    Model(Context),
    /// A model's reply in a format that no gate understands.
    UngatedModel,
    Mcp(Box<McpWatch>),
    /// New tokens for the user's own login.
    Login,
    /// A GraphQL reply with the ids of things in the project's remotes.
    ForgeIds(IdPaths),
    /// A reply of GitHub's REST API.
    ForgeRest,
}

impl Pipeline {
    pub(crate) async fn respond(
        &self,
        exchange: &Exchange,
        expected: Expected,
        response: Response<Incoming>,
    ) -> Result<Response<Answer>, Stop> {
        let (mut head, body) = response.into_parts();
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            return Err(Stop::failed(
                StatusCode::BAD_GATEWAY,
                "the server switched protocols unasked",
            ));
        }
        self.clear_response_head(exchange, &mut head);

        let mut filter = Filter::new(exchange.clone(), self.limits.model.event_bytes);
        // A token in a model's reply does not count as issued by that host.
        let is_issuer = !matches!(expected, Expected::Model(_) | Expected::UngatedModel);
        let is_login = matches!(expected, Expected::Login) && head.status == StatusCode::OK;
        let mut id_paths = None;
        match expected {
            Expected::ForgeIds(paths) if head.status == StatusCode::OK => id_paths = Some(paths),
            // A file's raw content has another media type, even if that file is JSON.
            Expected::ForgeRest if head::is_json(&head.headers) => {
                filter.clone_tokens = Some(CloneTokenMask::default());
            }
            Expected::Model(context) if matches!(head.status.as_u16(), 301..=303) => {
                if let Some(Ok(location)) = head.headers.get(LOCATION).map(HeaderValue::to_str) {
                    self.redirects.note(exchange.host(), exchange.path(), location, context);
                }
            }
            // A status such as 202 with an empty body has nothing to gate.
            Expected::Model(_) if head.status != StatusCode::OK && body.is_end_stream() => {}
            Expected::Model(context) if head.status.is_success() => {
                let media_type =
                    head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
                filter.gate = Some(ResponseGate::new(self.host.clone(), context, media_type));
            }
            Expected::Mcp(watch) if head.status == StatusCode::OK => filter.watch = Some(*watch),
            _ => {}
        }
        if filter.gate.is_none() {
            exchange.settle(None);
        }
        if !body.is_end_stream() {
            // AWS quotes the request in its errors, and with it the session token.
            if let Some(echo) = exchange.echo().filter(|_| !head.status.is_success()) {
                let sent = self.read_reply(body).await?;
                let masked = echo.mask_body(&self.decode_reply(&head, &sent)?, &self.vault);
                head.headers.remove(CONTENT_ENCODING);
                head.headers.insert(CONTENT_LENGTH, masked.len().into());
                return Ok(Response::from_parts(head, Answer::whole(Bytes::from(masked))));
            }
            let (credentials, host) = (self.credentials.clone(), exchange.host());
            filter.advertised =
                AdvertisementScan::of_response(&credentials, host, exchange.path(), &head.headers);
            filter.issued =
                IssuedScan::of_response(credentials, host, &head.headers).filter(|_| is_issuer);
            filter.mask = self.vault.guards(host).then(|| self.vault.echo_mask());
        }
        if is_login
            || id_paths.is_some()
            || filter.gate.as_ref().is_some_and(|gate| !gate.is_incremental())
        {
            let reply = self.filter_whole(filter, &mut head, body).await?;
            if is_login {
                self.vault.accept_login(&self.decode_reply(&head, &reply)?);
            }
            if let Some(paths) = id_paths {
                self.git.forge.note_reply(&paths, &self.decode_reply(&head, &reply)?);
            }
            return Ok(Response::from_parts(head, Answer::whole(reply)));
        }

        if filter.rewrites() || filter.observes() {
            match Decoder::for_encoding(&head::content_encoding(&head.headers)) {
                Ok(decoder) => filter.decoder = decoder,
                Err(error) if filter.rewrites() => return Err(unreadable(error)),
                // The watch then reports that it cannot read the bytes.
                Err(_) => {}
            }
        }
        if !filter.keeps_length() {
            head.headers.remove(CONTENT_ENCODING);
            head.headers.remove(CONTENT_LENGTH);
        }
        let answer = Answer::streamed(body, filter, self.vault.clone(), self.limits.idle);
        Ok(Response::from_parts(head, answer))
    }

    pub(super) fn clear_response_head(&self, exchange: &Exchange, head: &mut Parts) {
        head::remove_connection_headers(&mut head.headers);
        // Always answer as HTTP/1.1, so that a body of unknown length is chunked and truncation
        // shows.
        head.version = Version::HTTP_11;
        if self.vault.guards(exchange.host()) {
            self.vault.mask_headers(&mut head.headers);
            head.extensions.remove::<hyper::ext::ReasonPhrase>();
        }
        if let Some(echo) = exchange.echo() {
            echo.mask_headers(&mut head.headers);
            head.extensions.remove::<hyper::ext::ReasonPhrase>();
        }
        self.name_pages(exchange, &mut head.headers);
        self.credentials.note_response(exchange.host(), &head.headers);
        exchange.note_status(head.status);
    }

    async fn filter_whole(
        &self,
        mut filter: Filter,
        head: &mut Parts,
        body: Incoming,
    ) -> Result<Bytes, Stop> {
        let sent = self.read_reply(body).await?;
        let decoded = self.decode_reply(head, &sent)?;

        let mut gated = Vec::with_capacity(decoded.len());
        let mut pieces = [Some(&decoded[..]), None].into_iter();
        pieces.try_for_each(|piece| filter.pass(piece, &mut gated)).map_err(unreadable)?;
        // A reply that is sent whole has no keep-alive bytes, so end the wait within the idle
        // limit.
        let latest = Some(Instant::now() + self.limits.idle);
        while filter.is_waiting() {
            let answered = poll_fn(|context| filter.poll_answer(context, latest, &mut gated));
            answered.await.map_err(unreadable)?;
        }
        if gated == decoded {
            return Ok(sent.into());
        }
        let mut calls = filter.gate.iter().flat_map(|gate| gate.report().tool_calls);
        if let Some((code, rule)) = calls.find_map(|call| call.code.zip(call.rule)) {
            mark_refusal(&mut head.headers, code, &rule);
        }
        head.headers.remove(CONTENT_ENCODING);
        head.headers.insert(CONTENT_LENGTH, gated.len().into());
        Ok(gated.into())
    }

    fn decode_reply(&self, head: &Parts, reply: &[u8]) -> Result<Vec<u8>, Stop> {
        let encoding = head::content_encoding(&head.headers);
        coding::decode(&encoding, reply, self.limits.model.held_bytes).map_err(unreadable)
    }

    async fn read_reply(&self, mut body: Incoming) -> Result<Vec<u8>, Stop> {
        let (idle, limit) = (self.limits.idle, self.limits.model.held_bytes);
        let mut reply = Vec::new();
        while let Some(frame) = timeout(idle, body.frame()).await.map_err(|_| Stop::idle(idle))? {
            let frame = frame.map_err(|error| {
                Stop::failed(
                    StatusCode::BAD_GATEWAY,
                    format!("the response was cut: {}", describe(&error)),
                )
            })?;
            reply.extend_from_slice(frame.data_ref().map_or(&[], Bytes::as_ref));
            if body.size_hint().lower().saturating_add(reply.len() as u64) > limit as u64 {
                return Err(unreadable(format!("it is over {limit} bytes (limits.held_bytes)")));
            }
        }
        Ok(reply)
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Stop {
    let cause = format!("the response was withheld, since it cannot be checked: {cause}");
    Stop::refused(502, "RESPONSE_UNPARSEABLE", "response_gate.fail_closed", cause)
}
