//! Tells the keys that a person presses from everything else that a terminal sends.
//!
//! An agent can make a terminal send reports, and some hold text of its choice. Each is an escape
//! sequence, so only the few sequences that stand for keys are accepted.

use anstyle_parse::{Params, Parser, Perform};

const ESCAPE: u8 = 0x1b;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    Digit(usize),
    Up,
    Down,
    Space,
    Enter,
    Escape,
    Interrupt,
    Other,
}

/// A row and a column, counted from 1.
pub(super) type Position = (u16, u16);

/// The queries that every terminal answers, and for whose reports a program therefore waits. One of
/// them usually follows any query that a terminal may ignore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Query {
    Cursor,
    DeviceAttributes,
}

impl Query {
    pub(super) fn text(self) -> &'static str {
        match self {
            Self::Cursor => "\x1b[6n",
            Self::DeviceAttributes => "\x1b[c",
        }
    }
}

#[derive(Default, Debug, PartialEq, Eq)]
pub(super) struct Input {
    pub(super) keys: Vec<Key>,
    /// The last report of the cursor's position.
    pub(super) cursor: Option<Position>,
    /// The queries that this input answers, in order.
    pub(super) answered: Vec<Query>,
}

#[derive(Default)]
pub(super) struct Decoder(Parser);

impl Decoder {
    /// `bytes` are those of one read.
    pub(super) fn decode(&mut self, bytes: &[u8]) -> Input {
        let mut input = Input::default();
        if bytes == [ESCAPE] {
            *self = Self::default();
            input.keys.push(Key::Escape);
            return input;
        }
        // In their "application" mode, the arrow keys send `ESC O` where they would send `ESC [`.
        let usual = match bytes {
            [ESCAPE, b'O', letter] => &[ESCAPE, b'[', *letter],
            _ => bytes,
        };
        usual.iter().for_each(|byte| self.0.advance(&mut input, *byte));
        input
    }
}

fn key_of(code: u32) -> Key {
    match char::from_u32(code) {
        Some(digit @ '1'..='9') => Key::Digit(digit as usize - '0' as usize),
        Some(' ') => Key::Space,
        Some('\r' | '\n') => Key::Enter,
        Some('\x1b') => Key::Escape,
        Some('\x03') => Key::Interrupt,
        _ => Key::Other,
    }
}

impl Perform for Input {
    fn print(&mut self, character: char) {
        self.keys.push(key_of(character.into()));
    }

    fn execute(&mut self, byte: u8) {
        self.keys.push(key_of(byte.into()));
    }

    /// An agent may have switched on the kitty keyboard protocol or xterm's `modifyOtherKeys`.
    fn csi_dispatch(&mut self, params: &Params, markers: &[u8], _: bool, action: u8) {
        const RELEASE: u16 = 3;
        const CONTROL: u16 = 4;
        let params = Vec::from_iter(params.iter());
        let part = |at: usize, inner: usize| params.get(at)?.get(inner).copied();
        let with_modifiers = |code: Option<u16>| {
            let has_control = part(1, 0).is_some_and(|own| own.saturating_sub(1) & CONTROL != 0);
            let code = u32::from(code.unwrap_or(0));
            key_of(if has_control { code & 0x1f } else { code })
        };
        match action {
            b'c' if markers == b"?" => self.answered.push(Query::DeviceAttributes),
            _ if !markers.is_empty() || part(1, 1) == Some(RELEASE) => {}
            b'R' => {
                self.cursor = part(0, 0).zip(part(1, 0));
                self.answered.push(Query::Cursor);
            }
            b'A' => self.keys.push(Key::Up),
            b'B' => self.keys.push(Key::Down),
            b'u' => self.keys.push(with_modifiers(part(0, 0))),
            b'~' if part(0, 0) == Some(27) => self.keys.push(with_modifiers(part(2, 0))),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Key::*;
    use super::*;

    fn keys(text: &str) -> Vec<Key> {
        Decoder::default().decode(text.as_bytes()).keys
    }

    #[test]
    fn a_key_is_the_same_in_every_keyboard_mode() {
        for (key, spellings) in [
            (Digit(2), &["2", "\x1b[50u", "\x1b[50;1:1;50u"][..]),
            (Enter, &["\r", "\x1b[13u"]),
            (Escape, &["\x1b", "\x1b[27u"]),
            (Interrupt, &["\x03", "\x1b[99;5u", "\x1b[27;5;99~"]),
            (Down, &["\x1b[B", "\x1bOB", "\x1b[1;1:1B"]),
        ] {
            spellings.iter().for_each(|own| assert_eq!(keys(own), [key], "{own:?}"));
        }
        assert_eq!(keys("\x1b[13;1:3u"), []);
    }

    #[test]
    fn no_report_of_a_terminal_is_a_key() {
        let reports = "\x1b[?62;2c\x1b[0n\x1b[?1u\x1b[?2;2$y\x1b]l2\r\x1b\\\x1bP1$r2\r\x1b\\\
            \x1b_Gi=2;OK\x1b\\\x1b[I\x1b[<0;2;2M\x1b[8;24;80t\x1b[3;9R";
        let input = Decoder::default().decode(reports.as_bytes());
        let answered = vec![Query::DeviceAttributes, Query::Cursor];
        assert_eq!(input, Input { keys: Vec::new(), cursor: Some((3, 9)), answered });
    }
}
