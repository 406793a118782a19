//! Undoes the escapes that can hide a character of a secret, and maps offsets back.
//!
//! JSON's `\n`, `\"` and `\\` are left as they are: they hide nothing, matchers meet them anyway in
//! quoted text, and most bodies then need no copy.

use std::borrow::Cow;

const BLOCK: usize = 32;
/// Stands for an escaped character that no pattern holds.
const OTHER: u8 = 0x80;

/// The escapes to undo.
#[derive(Clone, Copy)]
pub(super) struct Escapes {
    /// `\uXXXX` and `\/`.
    pub(super) backslash: bool,
    pub(super) percent: bool,
    /// `+` for a space.
    pub(super) plus: bool,
}

enum Escape {
    /// A byte, and the length of its raw form.
    Byte(u8, usize),
    /// More input could complete it.
    Cut,
    Not,
}

impl Escapes {
    /// For text whose quoting is unknown or is only its sender's claim.
    pub(super) const ANY: Self = Self { backslash: true, percent: true, plus: false };

    #[inline]
    fn could_start(self, byte: u8, next: u8) -> bool {
        self.backslash & (byte == b'\\') & ((next == b'u') | (next == b'/'))
            | self.percent & (byte == b'%')
            | self.plus & (byte == b'+')
    }

    /// The next offset where an escape could start, the last byte included.
    fn find(self, raw: &[u8], mut at: usize) -> Option<usize> {
        let opens = |at: usize| self.could_start(raw[at], raw.get(at + 1).copied().unwrap_or(b'u'));
        while at < raw.len() {
            // No early exit and no branch, so that the compiler uses vector instructions.
            let quiet = raw[at..].first_chunk::<{ BLOCK + 1 }>().is_some_and(|b| {
                !(0..BLOCK).fold(false, |any, i| any | self.could_start(b[i], b[i + 1]))
            });
            if !quiet && let Some(found) = (at..raw.len().min(at + BLOCK)).find(|&at| opens(at)) {
                return Some(found);
            }
            at += BLOCK;
        }
        None
    }
}

fn read_escape(raw: &[u8], at: usize) -> Escape {
    let (lead, digits) = match raw[at..] {
        [b'+', ..] => return Escape::Byte(b' ', 1),
        [b'%', ..] => (1, 2),
        _ if is_escaped(raw, at) => return Escape::Not,
        [_] => return Escape::Cut,
        [_, b'/', ..] => return Escape::Byte(b'/', 2),
        _ => (2, 4),
    };
    let hex = &raw[at + lead..raw.len().min(at + lead + digits)];
    let byte = match hex
        .iter()
        .try_fold(0, |code, &byte| Some(code * 16 + char::from(byte).to_digit(16)?))
    {
        None => return Escape::Not,
        Some(_) if hex.len() < digits => return Escape::Cut,
        // Decoded, a quote or a backslash must not pass for the structure around it.
        Some(0x22) if digits == 4 => b'\'',
        Some(0x5c | 0x80..) if digits == 4 => OTHER,
        Some(code) => code as u8,
    };
    Escape::Byte(byte, lead + digits)
}

/// Whether an odd number of backslashes precedes `at`.
pub(super) fn is_escaped(raw: &[u8], at: usize) -> bool {
    raw[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// Raw bytes as matchers see them.
pub(super) struct View<'a> {
    pub(super) text: Cow<'a, [u8]>,
    raw: &'a [u8],
    escapes: Escapes,
}

impl<'a> View<'a> {
    /// With `more` to come, an unfinished escape at the end is left out.
    pub(super) fn new(mut raw: &'a [u8], escapes: Escapes, more: bool) -> Self {
        let (mut text, mut copied, mut next) = (Vec::new(), 0, 0);
        while let Some(at) = escapes.find(raw, next) {
            next = at + 1;
            match read_escape(raw, at) {
                Escape::Byte(byte, length) => {
                    text.reserve(raw.len() - copied);
                    text.extend_from_slice(&raw[copied..at]);
                    text.push(byte);
                    (copied, next) = (at + length, at + length);
                }
                Escape::Cut if more => raw = &raw[..at],
                Escape::Cut | Escape::Not => {}
            }
        }
        let text = if copied == 0 {
            Cow::Borrowed(raw)
        } else {
            text.extend_from_slice(&raw[copied..]);
            Cow::Owned(text)
        };
        Self { text, raw, escapes }
    }

    /// Maps offsets in the text, which must not decrease, to raw ones. It walks the escapes again,
    /// so that a text with no hit pays for no map.
    pub(super) fn raw_offsets(&self) -> impl FnMut(usize) -> usize {
        let decoded = matches!(self.text, Cow::Owned(_));
        let mut next = decoded.then(|| self.escapes.find(self.raw, 0)).flatten();
        let mut saved = 0;
        move |offset| {
            while let Some(at) = next.filter(|&at| at < offset + saved) {
                let length = if let Escape::Byte(_, length) = read_escape(self.raw, at) {
                    length
                } else {
                    1
                };
                saved += length - 1;
                next = self.escapes.find(self.raw, at + length);
            }
            offset + saved
        }
    }
}
