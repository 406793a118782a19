//! From the server's response to the agent's. Only a model's reply is ever changed.

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::response::Parts;
use http::{Response, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use intutic_policy::ResponseGate;
use intutic_wire::Protocol;
use intutic_wire::coding::{self, Decoder};
use tokio::time::timeout;

use super::answer::Gated;
use super::stop::mark_refusal;
use super::{Answer, Exchange, Pipeline, Stop, describe, head};

pub(super) const UNPARSEABLE: &str = "RESPONSE_UNPARSEABLE";

impl Pipeline {
    pub(crate) async fn respond(
        &self,
        exchange: &Exchange,
        gating: Option<Protocol>,
        response: Response<Incoming>,
    ) -> Result<Response<Answer>, Stop> {
        let (mut head, body) = response.into_parts();
        if head.status == StatusCode::SWITCHING_PROTOCOLS {
            return Err(Stop::failed(
                StatusCode::BAD_GATEWAY,
                "the server switched protocols unasked",
            ));
        }
        head::remove_connection_headers(&mut head.headers);
        // Our leg's own version, so that a body of unknown length is chunked and a cut shows.
        head.version = Version::HTTP_11;
        self.credentials.note_response(exchange.host(), &head.headers);
        exchange.note_status(head.status);

        let gate =
            |protocol, is_streamed| ResponseGate::new(self.engine.clone(), protocol, is_streamed);
        let gated = match gating.filter(|_| head.status.is_success()) {
            None => None,
            Some(protocol) if is_event_stream(&head) => {
                let decoder = Decoder::for_encoding(&head::content_encoding(&head.headers));
                head.headers.remove(CONTENT_ENCODING);
                head.headers.remove(CONTENT_LENGTH);
                Some(Gated::new(
                    gate(protocol, true),
                    protocol,
                    decoder.map_err(unparseable)?,
                    self.limits,
                ))
            }
            Some(protocol) => {
                let reply =
                    self.gate_whole(exchange, gate(protocol, false), &mut head, body).await?;
                return Ok(Response::from_parts(head, Answer::whole(reply)));
            }
        };
        let answer = Answer::streamed(body, gated, exchange.clone(), self.limits.idle());
        Ok(Response::from_parts(head, answer))
    }

    async fn gate_whole(
        &self,
        exchange: &Exchange,
        mut gate: ResponseGate,
        head: &mut Parts,
        body: Incoming,
    ) -> Result<Bytes, Stop> {
        let sent = self.read_reply(body).await?;
        let limit = self.limits.model.held_bytes;
        let decoded = coding::decode(&head::content_encoding(&head.headers), &sent, limit);
        let decoded = decoded.map_err(unparseable)?;

        let mut gated = Vec::with_capacity(decoded.len());
        let passed = gate.push(&decoded, &mut gated).and_then(|()| gate.finish(&mut gated));
        let report = gate.report();
        if let Some(rule) = report.tool_calls.iter().find_map(|call| call.rule.as_ref()) {
            mark_refusal(&mut head.headers, "TOOL_DENIED", rule);
        }
        exchange.note_reply(report);
        passed.map_err(unparseable)?;
        if gated == decoded {
            return Ok(sent.into());
        }
        head.headers.remove(CONTENT_ENCODING);
        head.headers.insert(CONTENT_LENGTH, gated.len().into());
        Ok(gated.into())
    }

    async fn read_reply(&self, mut body: Incoming) -> Result<Vec<u8>, Stop> {
        let (idle, limit) = (self.limits.idle(), self.limits.model.held_bytes);
        let mut reply = Vec::new();
        while let Some(frame) = timeout(idle, body.frame()).await.map_err(|_| Stop::idle(idle))? {
            let frame = frame.map_err(|error| {
                Stop::failed(
                    StatusCode::BAD_GATEWAY,
                    format!("the response was cut: {}", describe(&error)),
                )
            })?;
            reply.extend_from_slice(frame.data_ref().map_or(&[], Bytes::as_ref));
            if reply.len() as u64 + body.size_hint().lower() > limit as u64 {
                return Err(unparseable(format!("it is over {limit} bytes (limits.held_bytes)")));
            }
        }
        Ok(reply)
    }
}

fn is_event_stream(head: &Parts) -> bool {
    let media_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    media_type
        .is_some_and(|media_type| media_type.to_ascii_lowercase().contains("text/event-stream"))
}

fn unparseable(cause: impl std::fmt::Display) -> Stop {
    let cause =
        format!("the response was withheld, since its tool calls cannot be judged: {cause}");
    Stop::refused(502, UNPARSEABLE, "response_gate.fail_closed", cause)
}
