//! Follows a streamed reply event by event, and decides which events must wait.

use std::borrow::Cow;

use super::held::{Held, Part};
use super::turn::{call_input, call_name, read_usage};
use super::{Turn, is_client_call};
use crate::json::{Document, Value};
use crate::sse::{Event, write_event};
use crate::{GateError, Judge, Limits, Reply, splice};

#[derive(Debug)]
pub(crate) struct Stream {
    limits: Limits,
    turn: Turn,
    held: Held,
    /// The highest index of any block, and of any call.
    last_block: Option<u64>,
    last_call: Option<u64>,
    /// The provider has ended the reply, with `message_stop` or an error.
    ended: bool,
}

impl Stream {
    pub(crate) fn new(limits: Limits) -> Self {
        let (turn, held) = Default::default();
        Self { limits, turn, held, last_block: None, last_call: None, ended: false }
    }

    pub(crate) fn handle(
        &mut self,
        event: &Event,
        reply: &mut Reply,
        out: &mut Vec<u8>,
        judge: Judge<'_>,
    ) -> Result<(), GateError> {
        let data = event.data();
        let (kind, document) = self.read(event, &data)?;
        let mut bytes = Cow::from(&event.0);
        let mut part = Part::Other;
        match (kind, document.as_ref().map(Document::root)) {
            (Kind::MessageStart | Kind::BlockStart | Kind::BlockDelta, _) if self.ended => {
                return Err(GateError::Protocol("content follows the end of the reply"));
            }
            (Kind::BlockStart, Some(root)) => part = self.block_start(root)?,
            (Kind::BlockDelta, Some(root)) => part = self.block_delta(root)?,
            (Kind::BlockStop, Some(root)) => {
                part = self.held.close_call(index(root)?).unwrap_or(part)
            }
            (Kind::MessageStart | Kind::MessageDelta, Some(root)) => {
                let (name, key) = match kind {
                    Kind::MessageStart => ("message_start", "message"),
                    _ => ("message_delta", "delta"),
                };
                read_usage(root, &mut reply.usage);
                if let Some(message) = root.get(key) {
                    self.count_blocks(message)?;
                    // A call that `max_tokens` cut may never be closed.
                    if message.get("stop_reason").is_some_and(Value::is_string) {
                        self.held.release(&mut self.turn, out, judge);
                    }
                    let edits = self.turn.gate(message, reply, judge)?;
                    if !edits.is_empty() {
                        let mut rewritten = Vec::new();
                        write_event(&mut rewritten, name, &splice(&data, edits)?);
                        bytes = rewritten.into();
                    }
                }
            }
            (Kind::MessageStop, _) => {
                self.held.release(&mut self.turn, out, judge);
                self.ended = true;
            }
            (Kind::Error, _) => {
                self.held = Held::default();
                self.ended = true;
            }
            (Kind::Ping, _) => part = Part::Ping,
            _ => {}
        }

        if self.held.len() == 0 && !self.held.has_open_call() {
            out.extend_from_slice(&bytes);
        } else if self.held.len() + bytes.len() > self.limits.held_bytes {
            return Err(GateError::HeldTooLarge(self.limits.held_bytes));
        } else {
            self.held.push(&bytes, part);
            if !self.held.has_open_call() {
                self.held.release(&mut self.turn, out, judge);
            }
        }
        Ok(())
    }

    pub(crate) fn release_pings(&mut self, out: &mut Vec<u8>) {
        self.held.release_pings(out);
    }

    /// Ends the stream. `rest` is what followed the last blank line, which some gateways omit.
    pub(crate) fn finish(
        &mut self,
        rest: &Event,
        reply: &mut Reply,
        out: &mut Vec<u8>,
        judge: Judge<'_>,
    ) -> Result<(), GateError> {
        let data = rest.data();
        let closes =
            matches!(self.read(rest, &data), Ok((Kind::MessageStop | Kind::Error, Some(_))));
        if self.ended || closes {
            self.handle(rest, reply, out, judge)
        } else {
            Err(GateError::CutShort)
        }
    }

    /// Some clients go by an event's name and some by its data's `type`, so both are read.
    fn read<'a>(
        &self,
        event: &Event,
        data: &'a [u8],
    ) -> Result<(Kind, Option<Document<'a>>), GateError> {
        // `message` is what a nameless event is called.
        let named = event.name().filter(|&name| name != b"message").map(Kind::of);
        // A comment, or a marker such as `[DONE]`: no parser, however lax, finds a call in it.
        if !data.contains(&b'{') && !named.is_some_and(Kind::builds_reply) {
            let unnamed = if data.is_empty() { Kind::Ping } else { Kind::Unknown };
            return Ok((named.unwrap_or(unnamed), None));
        }
        let document = Document::parse(data, self.limits.json_depth)?;
        let typed = document.root().get_text("type").map(|name| Kind::of(name.as_bytes()));
        if let (Some(named), Some(typed)) = (named, typed)
            && named != typed
            && (named.builds_reply() || typed.builds_reply())
        {
            return Err(GateError::Protocol("an event's name and its type disagree"));
        }
        Ok((named.or(typed).unwrap_or(Kind::Unknown), Some(document)))
    }

    fn block_start(&mut self, event: Value<'_>) -> Result<Part, GateError> {
        let index = index(event)?;
        let call = event.get("content_block").filter(|block| is_client_call(*block));
        self.count_block(index, call.is_some())?;
        let Some(call) = call else { return Ok(Part::Other) };
        Ok(self.held.open_call(index, call_name(call)?.into_owned(), call_input(call).to_owned()))
    }

    fn block_delta(&mut self, event: Value<'_>) -> Result<Part, GateError> {
        let index = index(event)?;
        let delta = event.get("delta").filter(|delta| delta.has("type", "input_json_delta"));
        let arguments = delta.and_then(|delta| delta.get_text("partial_json")).unwrap_or_default();
        match self.held.extend_call(index, &arguments) {
            Some(part) => Ok(part),
            None if !arguments.is_empty() && Some(index) <= self.last_call => {
                Err(GateError::Protocol("arguments follow the end of a tool call"))
            }
            None => Ok(Part::Other),
        }
    }

    /// Counts the blocks that a message brings whole.
    fn count_blocks(&mut self, message: Value<'_>) -> Result<(), GateError> {
        (0..)
            .zip(message.get_items("content"))
            .try_for_each(|(index, block)| self.count_block(index, is_client_call(block)))
    }

    /// A call must have its index to itself, or a client could join it to another block's events.
    fn count_block(&mut self, index: u64, is_call: bool) -> Result<(), GateError> {
        if Some(index) <= if is_call { self.last_block } else { self.last_call } {
            return Err(GateError::Protocol("a tool call's index is reused or out of order"));
        }
        self.last_block = self.last_block.max(Some(index));
        if is_call {
            self.last_call = Some(index);
        }
        Ok(())
    }
}

fn index(event: Value<'_>) -> Result<u64, GateError> {
    event.get_u64("index").ok_or(GateError::Protocol("a content block's event has no index"))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    MessageStart,
    BlockStart,
    BlockDelta,
    BlockStop,
    MessageDelta,
    MessageStop,
    Error,
    Ping,
    Unknown,
}

impl Kind {
    fn of(name: &[u8]) -> Self {
        match name.trim_ascii() {
            b"message_start" => Self::MessageStart,
            b"content_block_start" => Self::BlockStart,
            b"content_block_delta" => Self::BlockDelta,
            b"content_block_stop" => Self::BlockStop,
            b"message_delta" => Self::MessageDelta,
            b"message_stop" => Self::MessageStop,
            b"error" => Self::Error,
            b"ping" => Self::Ping,
            _ => Self::Unknown,
        }
    }

    fn builds_reply(self) -> bool {
        !matches!(self, Self::Error | Self::Ping | Self::Unknown)
    }
}
