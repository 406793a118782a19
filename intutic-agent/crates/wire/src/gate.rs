//! Lets a response through, except that no tool call reaches the client before it is judged.

use crate::json::{self, Document};
use crate::sse::{Framer, TooLong};
use crate::{Limits, Protocol, Reply, SpliceError, ToolCall, anthropic, splice};

/// What becomes of a call.
#[derive(Debug, PartialEq, Eq)]
pub enum Ruling {
    Allow,
    /// The client gets this text in the call's place.
    Withhold(String),
}

/// Rules on each call once, when it is complete.
pub type Judge<'a> = &'a mut dyn FnMut(&ToolCall<'_>) -> Ruling;

/// Why the rest of a response cannot be passed on. It never quotes the response.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GateError {
    #[error("the provider's response cannot be read: {0}")]
    Json(#[from] json::Error),
    #[error("the provider's response breaks its protocol: {0}")]
    Protocol(&'static str),
    #[error("the provider's stream ended before the reply was complete")]
    CutShort,
    #[error("an event of the provider's stream is over the limit of {0} bytes (event_bytes)")]
    EventTooLarge(usize),
    #[error("the response to be held and judged is over the limit of {0} bytes (held_bytes)")]
    HeldTooLarge(usize),
    #[error("the provider's response cannot be changed: {0}")]
    Splice(#[from] SpliceError),
}

impl GateError {
    /// The code that the client is given.
    pub fn code(&self) -> &'static str {
        "RESPONSE_UNPARSEABLE"
    }
}

/// The gate on one response. Its output does not depend on how the input was split.
///
/// After an error, what was already written is still fit to send, and every later step fails.
#[derive(Debug)]
pub struct Gate {
    body: Body,
    limits: Limits,
    reply: Reply,
    failure: Option<GateError>,
}

#[derive(Debug)]
enum Body {
    Whole(Vec<u8>),
    Events(Framer, anthropic::Stream),
}

impl Gate {
    /// A gate for server-sent events if `streamed`, else for one JSON document.
    pub fn new(protocol: Protocol, streamed: bool, limits: Limits) -> Self {
        let body = match (protocol, streamed) {
            (Protocol::Anthropic, false) => Body::Whole(Vec::new()),
            (Protocol::Anthropic, true) => {
                Body::Events(Framer::new(limits.event_bytes), anthropic::Stream::new(limits))
            }
        };
        Self { body, limits, reply: Reply::default(), failure: None }
    }

    /// Takes the next bytes of the response, and appends to `out` what may go to the client.
    pub fn push(
        &mut self,
        mut chunk: &[u8],
        out: &mut Vec<u8>,
        judge: Judge<'_>,
    ) -> Result<(), GateError> {
        self.step(|Self { body, limits, reply, .. }| {
            match body {
                Body::Whole(held) if held.len() + chunk.len() > limits.held_bytes => {
                    return Err(GateError::HeldTooLarge(limits.held_bytes));
                }
                Body::Whole(held) => held.extend_from_slice(chunk),
                Body::Events(framer, stream) => {
                    let too_long = |TooLong| GateError::EventTooLarge(limits.event_bytes);
                    while let Some(event) = framer.next(&mut chunk).map_err(too_long)? {
                        stream.handle(&event, reply, out, judge)?;
                    }
                }
            }
            Ok(())
        })
    }

    /// Lets the pings that wait behind a held call go ahead of it.
    ///
    /// Providers ping in the middle of quick calls too, and passing those at once would reorder a
    /// response that needs no change. So the caller, who has a clock, says when the client has
    /// waited long enough.
    pub fn keep_alive(&mut self, out: &mut Vec<u8>) {
        if let Body::Events(_, stream) = &mut self.body {
            stream.release_pings(out);
        }
    }

    /// Marks the end of the response. Only `Ok` means that it was complete.
    pub fn finish(&mut self, out: &mut Vec<u8>, judge: Judge<'_>) -> Result<(), GateError> {
        self.step(|Self { body, limits, reply, .. }| match body {
            Body::Whole(held) => {
                let held = std::mem::take(held);
                let document = Document::parse(&held, limits.json_depth)?;
                let edits = anthropic::Turn::default().gate(document.root(), reply, judge)?;
                out.extend_from_slice(&splice(&held, edits)?);
                Ok(())
            }
            Body::Events(framer, stream) => stream.finish(&framer.take_rest(), reply, out, judge),
        })
    }

    pub fn reply(&self) -> &Reply {
        &self.reply
    }

    fn step(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<(), GateError>,
    ) -> Result<(), GateError> {
        if self.failure.is_none() {
            self.failure = step(self).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}
