//! Cuts a response into frames: events, the elements of a list, or one document.

use std::borrow::Cow;

use super::GateError;
use crate::Limits;
use crate::sse::{self, Event, TooLong};

/// A piece of a response, with the bytes it arrived as. Joined, the frames are the response.
#[derive(Debug)]
pub(crate) struct Frame {
    event: Event,
    pub(crate) shape: Shape,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Event,
    /// JSON that starts at this offset, behind a list's bracket or comma.
    Element(usize),
    /// The closing bracket of a list.
    Close,
    Whole,
}

impl Frame {
    fn new(bytes: Vec<u8>, shape: Shape) -> Self {
        Self { event: Event(bytes), shape }
    }

    /// Google ends a stream with an error as bare JSON, and its clients read any chunk sent so.
    fn of_event(event: Event) -> Self {
        let shape = if event.has_bare_json() { Shape::Element(0) } else { Shape::Event };
        Self { event, shape }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.event.0
    }

    /// `message` is what a nameless event is called.
    pub(crate) fn name(&self) -> Option<&[u8]> {
        let name = (self.shape == Shape::Event).then(|| self.event.name())??;
        Some(name.trim_ascii()).filter(|&name| name != b"message")
    }

    pub(crate) fn data(&self) -> Cow<'_, [u8]> {
        match self.shape {
            Shape::Event => self.event.data(),
            Shape::Element(start) => self.bytes()[start..].into(),
            Shape::Close | Shape::Whole => self.bytes().into(),
        }
    }

    pub(crate) fn with_data(&self, data: &[u8]) -> Self {
        let mut bytes = Vec::new();
        match self.shape {
            Shape::Event => sse::write_event(&mut bytes, self.event.name(), data),
            Shape::Element(start) => bytes = [&self.bytes()[..start], data].concat(),
            Shape::Close | Shape::Whole => bytes = data.to_vec(),
        }
        Self::new(bytes, self.shape)
    }

    /// Whether it only keeps the connection alive.
    pub(crate) fn is_ping(&self) -> bool {
        self.shape == Shape::Event
            && match self.name() {
                Some(name) => name == b"ping" || name == b"keepalive",
                None => self.data().is_empty(),
            }
    }

    /// Whether it is the mark that nothing follows.
    pub(crate) fn is_last(&self) -> bool {
        self.shape == Shape::Close || self.data().trim_ascii() == b"[DONE]"
    }
}

/// Tells the framing from the first bytes, since a content type may be missing or wrong.
#[derive(Debug)]
pub(crate) struct Framer {
    state: State,
    streamed: bool,
    lists_stream: bool,
    limits: Limits,
}

#[derive(Debug)]
enum State {
    Opening(Vec<u8>),
    Whole(Vec<u8>),
    Events(sse::Framer),
    List(List),
}

impl Framer {
    /// `streamed` settles only a body that opens as neither JSON nor events.
    pub(crate) fn new(streamed: bool, lists_stream: bool, limits: Limits) -> Self {
        Self { state: State::Opening(Vec::new()), streamed, lists_stream, limits }
    }

    pub(crate) fn push(
        &mut self,
        mut chunk: &[u8],
        take: &mut dyn FnMut(Frame) -> Result<(), GateError>,
    ) -> Result<(), GateError> {
        let Limits { held_bytes, event_bytes, .. } = self.limits;
        let too_long = |TooLong| GateError::EventTooLarge(event_bytes);
        let opener = || chunk.iter().find(|byte| byte.is_ascii_graphic());
        match &mut self.state {
            State::Opening(blank) if let Some(opener) = opener() => {
                let blank = std::mem::take(blank);
                self.state = match (opener, self.streamed) {
                    (b'[', _) if self.lists_stream => State::List(List::default()),
                    (b'{' | b'[', _) => State::Whole(Vec::new()),
                    (b'd' | b'e' | b'i' | b'r' | b':', _) | (_, true) => {
                        State::Events(sse::Framer::new(event_bytes))
                    }
                    _ => State::Whole(Vec::new()),
                };
                self.push(&blank, take)?;
                self.push(chunk, take)?;
            }
            State::Opening(held) | State::Whole(held) => {
                if held.len() + chunk.len() > held_bytes {
                    return Err(GateError::HeldTooLarge(held_bytes));
                }
                held.extend_from_slice(chunk);
            }
            State::Events(framer) => {
                while let Some(event) = framer.next(&mut chunk).map_err(too_long)? {
                    take(Frame::of_event(event))?;
                }
            }
            State::List(list) => {
                for &byte in chunk {
                    if list.pending.len() >= event_bytes {
                        return Err(too_long(TooLong));
                    }
                    list.push(byte)?.map_or(Ok(()), &mut *take)?;
                }
            }
        }
        Ok(())
    }

    /// What has arrived since the last frame.
    pub(crate) fn finish(&mut self) -> Result<Frame, GateError> {
        match &mut self.state {
            State::Opening(_) if self.streamed => Err(GateError::CutShort),
            State::Opening(held) | State::Whole(held) => {
                Ok(Frame::new(std::mem::take(held), Shape::Whole))
            }
            State::Events(framer) => Ok(Frame::of_event(framer.take_rest())),
            State::List(list) if list.place == Place::Closed => {
                Ok(Frame::new(std::mem::take(&mut list.pending), Shape::Close))
            }
            State::List(_) => Err(GateError::CutShort),
        }
    }

    pub(crate) fn is_list(&self) -> bool {
        matches!(self.state, State::List(_))
    }
}

/// Finds where each object of a list ends. The parser checks what lies inside.
#[derive(Debug, Default)]
struct List {
    pending: Vec<u8>,
    start: usize,
    depth: usize,
    place: Place,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Unopened,
    Opened,
    AfterComma,
    Element,
    String,
    Escape,
    AfterElement,
    Closed,
}

impl List {
    fn push(&mut self, byte: u8) -> Result<Option<Frame>, GateError> {
        use Place::{AfterComma, AfterElement, Closed, Element, Escape, Opened, String, Unopened};

        self.pending.push(byte);
        self.place = match (self.place, byte) {
            (String, b'\\') => Escape,
            (String, b'"') => Element,
            (String | Escape, _) | (Element, b'"') => String,
            (Element, b'{') => {
                self.depth += 1;
                Element
            }
            (Element, b'}') if self.depth == 0 => {
                self.place = AfterElement;
                let bytes = std::mem::take(&mut self.pending);
                return Ok(Some(Frame::new(bytes, Shape::Element(self.start))));
            }
            (Element, _) => {
                self.depth -= usize::from(byte == b'}');
                Element
            }
            (place, b' ' | b'\t' | b'\r' | b'\n') => place,
            (Unopened, b'[') => Opened,
            (AfterElement, b',') => AfterComma,
            (Opened | AfterElement, b']') => Closed,
            (Opened | AfterComma, b'{') => {
                self.start = self.pending.len() - 1;
                Element
            }
            _ => return Err(GateError::Protocol("it is not a list of objects")),
        };
        Ok(None)
    }
}
