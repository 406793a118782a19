//! The part of a stream that waits for a ruling: the open calls, and whatever came after them.

use std::ops::Range;

use super::Turn;
use crate::json::quote;
use crate::sse::write_event;
use crate::{Judge, Ruling, ToolCall};

/// Events in the order they came. It is empty whenever no call is open.
#[derive(Debug, Default)]
pub(super) struct Held {
    bytes: Vec<u8>,
    events: Vec<(Range<usize>, Part)>,
    /// The events before this one have had their pings released.
    pings_released: usize,
    /// By rising block index.
    calls: Vec<Call>,
    open_calls: usize,
}

/// What an event is to the calls, each given by its place in [`Held::calls`].
#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    Opens(usize),
    Continues(usize),
    Ping,
    Other,
}

#[derive(Debug)]
struct Call {
    index: u64,
    name: String,
    /// The input in the opening event, which clients use unless more is streamed.
    given: String,
    streamed: String,
    open: bool,
}

impl Held {
    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn has_open_call(&self) -> bool {
        self.open_calls > 0
    }

    pub(super) fn push(&mut self, event: &[u8], part: Part) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(event);
        self.events.push((start..self.bytes.len(), part));
    }

    pub(super) fn open_call(&mut self, index: u64, name: String, given: String) -> Part {
        self.calls.push(Call { index, name, given, streamed: String::new(), open: true });
        self.open_calls += 1;
        Part::Opens(self.calls.len() - 1)
    }

    /// Adds to the arguments of block `index`, if that is an open call.
    pub(super) fn extend_call(&mut self, index: u64, arguments: &str) -> Option<Part> {
        let call = self.find_open(index)?;
        self.calls[call].streamed.push_str(arguments);
        Some(Part::Continues(call))
    }

    /// Closes block `index`, if that is an open call.
    pub(super) fn close_call(&mut self, index: u64) -> Option<Part> {
        let call = self.find_open(index)?;
        self.calls[call].open = false;
        self.open_calls -= 1;
        Some(Part::Continues(call))
    }

    pub(super) fn release_pings(&mut self, out: &mut Vec<u8>) {
        for (range, part) in &mut self.events[self.pings_released..] {
            if let Part::Ping = part {
                out.extend_from_slice(&self.bytes[std::mem::take(range)]);
            }
        }
        self.pings_released = self.events.len();
    }

    /// Judges every call as it stands, and writes out the events with the withheld ones replaced.
    pub(super) fn release(&mut self, turn: &mut Turn, out: &mut Vec<u8>, judge: Judge<'_>) {
        let Self { bytes, events, calls, .. } = std::mem::take(self);
        let rule = |call: &Call| {
            let arguments = if call.streamed.is_empty() { &call.given } else { &call.streamed };
            turn.rule(&ToolCall { name: &call.name, arguments }, judge)
        };
        let rulings: Vec<_> = calls.iter().map(rule).collect();
        for (range, part) in events {
            match part {
                Part::Opens(call) if let Ruling::Withhold(notice) = &rulings[call] => {
                    write_text_block(out, calls[call].index, notice);
                }
                Part::Continues(call) if rulings[call] != Ruling::Allow => {}
                _ => out.extend_from_slice(&bytes[range]),
            }
        }
    }

    fn find_open(&self, index: u64) -> Option<usize> {
        let call = self.calls.binary_search_by_key(&index, |call| call.index).ok()?;
        self.calls[call].open.then_some(call)
    }
}

fn write_text_block(out: &mut Vec<u8>, index: u64, text: &str) {
    let delta = format!(r#","delta":{{"type":"text_delta","text":{}}}"#, quote(text));
    for (name, rest) in [
        ("content_block_start", r#","content_block":{"type":"text","text":""}"#),
        ("content_block_delta", &delta),
        ("content_block_stop", ""),
    ] {
        write_event(out, name, format!(r#"{{"type":"{name}","index":{index}{rest}}}"#).as_bytes());
    }
}
