//! A response's body on its way to the agent.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use intutic_policy::ResponseGate;
use intutic_wire::Protocol;
use intutic_wire::coding::Decoder;
use tokio::time::{Instant, Sleep, sleep};

use super::response::UNPARSEABLE;
use super::stop::idle_cause;
use super::{Exchange, describe};
use crate::config::Limits;

/// A client that has heard nothing for this long is sent the pings that wait behind a held call.
const KEEP_ALIVE_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Answer(Kind);

enum Kind {
    Whole(Option<Bytes>),
    Streamed(Box<Download>),
}

/// Ends the stream or connection abnormally, so that the agent never takes it for complete.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Broken(String);

type Next = Option<Result<Frame<Bytes>, Broken>>;

struct Download {
    body: Incoming,
    gated: Option<Gated>,
    exchange: Exchange,
    idle: Duration,
    /// Set while we wait for the server.
    deadline: Option<Pin<Box<Sleep>>>,
    phase: Phase,
}

enum Phase {
    Flowing,
    /// hyper drops what it has not flushed when a body fails, so it gets a turn to flush first.
    Flushing(String),
    Failing(String),
    Ended,
}

/// A model's event stream, behind the gate.
pub(super) struct Gated {
    gate: ResponseGate,
    protocol: Protocol,
    decoder: Option<Decoder>,
    decoded_limit: usize,
    last_sent: Instant,
}

impl Answer {
    pub(crate) fn whole(bytes: Bytes) -> Self {
        Self(Kind::Whole((!bytes.is_empty()).then_some(bytes)))
    }

    pub(super) fn streamed(
        body: Incoming,
        gated: Option<Gated>,
        exchange: Exchange,
        idle: Duration,
    ) -> Self {
        let download =
            Download { body, gated, exchange, idle, deadline: None, phase: Phase::Flowing };
        Self(Kind::Streamed(Box::new(download)))
    }
}

impl Body for Answer {
    type Data = Bytes;
    type Error = Broken;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Next> {
        match &mut self.0 {
            Kind::Whole(bytes) => Poll::Ready(bytes.take().map(Frame::data).map(Ok)),
            Kind::Streamed(download) => download.poll_next(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Kind::Whole(bytes) => bytes.is_none(),
            Kind::Streamed(download) => download.gated.is_none() && download.body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Kind::Streamed(download) if download.gated.is_none() => download.body.size_hint(),
            Kind::Streamed(_) => SizeHint::default(),
        }
    }
}

impl Download {
    fn poll_next(&mut self, context: &mut Context) -> Poll<Next> {
        loop {
            match std::mem::replace(&mut self.phase, Phase::Ended) {
                Phase::Flowing => self.phase = Phase::Flowing,
                Phase::Flushing(cause) => {
                    self.phase = Phase::Failing(cause);
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Phase::Failing(cause) => return Poll::Ready(Some(Err(Broken(cause)))),
                Phase::Ended => return Poll::Ready(None),
            }

            let received = std::task::ready!(self.poll_server(context));
            let mut out = Vec::new();
            let passed = match (received, &mut self.gated) {
                (Ok(frame), None) => return Poll::Ready(frame.map(Ok)),
                (Ok(Some(frame)), Some(gated)) => {
                    gated.push(frame.data_ref().map_or(&[], Bytes::as_ref), &mut out)
                }
                (Ok(None), Some(gated)) => {
                    self.phase = Phase::Ended;
                    gated.finish(&mut out)
                }
                (Err(cause), _) => Err(cause),
            };
            if let Err(cause) = passed {
                out.extend(self.gated.iter().flat_map(|gated| gated.error_event(&cause)));
                self.exchange.note_error(&cause);
                self.phase = Phase::Flushing(cause);
            }
            if !out.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(out.into()))));
            }
        }
    }

    fn poll_server(&mut self, context: &mut Context) -> Poll<Result<Option<Frame<Bytes>>, String>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.deadline = None;
            let cut = |error| format!("the response was cut: {}", describe(&error));
            return Poll::Ready(frame.transpose().map_err(cut));
        }
        let deadline = self.deadline.get_or_insert_with(|| Box::pin(sleep(self.idle)));
        deadline.as_mut().poll(context).map(|()| Err(idle_cause(self.idle)))
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        if let Some(gated) = &self.gated {
            self.exchange.note_reply(gated.gate.report());
        }
    }
}

impl Gated {
    pub(super) fn new(
        gate: ResponseGate,
        protocol: Protocol,
        decoder: Option<Decoder>,
        limits: Limits,
    ) -> Self {
        Self {
            gate,
            protocol,
            decoder,
            decoded_limit: limits.model.event_bytes,
            last_sent: Instant::now(),
        }
    }

    fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        let mut decoded = Vec::new();
        let chunk = match &mut self.decoder {
            Some(decoder) => {
                decoder
                    .push(chunk, &mut decoded, self.decoded_limit)
                    .map_err(|error| error.to_string())?;
                &decoded
            }
            None => chunk,
        };
        self.gate.push(chunk, out).map_err(|error| error.to_string())?;
        if out.is_empty() && self.last_sent.elapsed() > KEEP_ALIVE_AFTER {
            self.gate.keep_alive(out);
        }
        if !out.is_empty() {
            self.last_sent = Instant::now();
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), String> {
        self.decoder.as_mut().map_or(Ok(()), Decoder::finish).map_err(|error| error.to_string())?;
        self.gate.finish(out).map_err(|error| error.to_string())
    }

    fn error_event(&self, cause: &str) -> Vec<u8> {
        self.protocol.error_event(UNPARSEABLE, &format!("intutic stopped this response: {cause}"))
    }
}
