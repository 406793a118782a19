//! Runs every pattern over a text.

use std::borrow::Cow;
use std::ops::Range;

use super::anchors::Anchors;
use super::content::JsonPlace;
use super::pattern::{Category, PERSONAL, Pattern};
use super::pii;
use super::reply::KEPT;
use super::text::{Match, Text};
use super::view::{Escapes, View, is_escaped};

/// How the scanned bytes are quoted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Escaping {
    None,
    /// A whole document, or one value with its quotes.
    Json,
    Url,
    /// As `Url`, with `+` for a space.
    Form,
}

/// One match.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hit {
    pub pattern: &'static Pattern,
    /// In the raw bytes.
    pub range: Range<usize>,
    pub(super) quoting: Quoting,
    /// Where the match lies in the decoded text.
    pub(super) decoded: Range<usize>,
    /// Whether it spans secrets of different patterns, so that no one issuer may have it.
    pub(super) mixed: bool,
}

/// How a placeholder is written so that what holds it stays valid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Quoting {
    Plain,
    Percent,
    /// In the place of a JSON number.
    JsonString,
}

impl Hit {
    /// The bytes to put in the place of `range`.
    pub fn replacement(&self) -> &'static [u8] {
        macro_rules! written {
            ($label:literal) => {
                match self.quoting {
                    Quoting::Plain => concat!("[", $label, "]"),
                    Quoting::Percent => concat!("%5B", $label, "%5D"),
                    Quoting::JsonString => concat!("\"[", $label, "]\""),
                }
            };
        }
        let placeholder = match self.pattern.category {
            Category::Secret => written!("REDACTED_SECRET"),
            Category::Credential => written!("REDACTED_CREDENTIAL"),
            Category::Pii => written!("REDACTED_PII"),
        };
        placeholder.as_bytes()
    }
}

/// `raw` with each hit replaced.
pub(super) fn splice(raw: &[u8], hits: &[Hit]) -> Vec<u8> {
    let (mut out, mut copied) = (Vec::with_capacity(raw.len()), 0);
    for hit in hits {
        out.extend_from_slice(&raw[copied..hit.range.start]);
        out.extend_from_slice(hit.replacement());
        copied = hit.range.end;
    }
    out.extend_from_slice(&raw[copied..]);
    out
}

/// The part of a text to scan.
#[derive(Clone, Copy)]
pub(super) struct Window<'a> {
    pub(super) raw: &'a [u8],
    pub(super) escapes: Escapes,
    /// The bytes before this offset were scanned earlier, and are only context.
    pub(super) from: usize,
    /// Whether the text goes on after `raw`.
    pub(super) more: bool,
    /// Whether `raw` is known to be JSON.
    pub(super) json: bool,
    /// Whether it is a model's text, where some matches keep their first characters.
    pub(super) reply: bool,
}

impl<'a> Window<'a> {
    pub(super) fn whole(raw: &'a [u8], escapes: Escapes) -> Self {
        Self { raw, escapes, from: 0, more: false, json: false, reply: false }
    }

    pub(super) fn escaped(raw: &'a [u8], escaping: Escaping) -> Self {
        let json = escaping == Escaping::Json;
        let percent = matches!(escaping, Escaping::Url | Escaping::Form);
        let escapes = Escapes { backslash: json, percent, plus: escaping == Escaping::Form };
        Self { json, ..Self::whole(raw, escapes) }
    }
}

/// What a window holds.
pub(super) struct Scanned<'a> {
    pub(super) hits: Vec<Hit>,
    /// No further input can change the result before this raw offset, and no hit crosses it.
    pub(super) settled: usize,
    /// In a reply, how many bytes from `settled` on no hit can come to cover.
    pub(super) kept: usize,
    pub(super) text: Cow<'a, [u8]>,
}

/// All the built-in patterns. Scanning takes time linear in the input.
pub struct Scanner {
    anchors: Anchors,
}

impl Default for Scanner {
    fn default() -> Self {
        Self::new()
    }
}

impl Scanner {
    pub fn new() -> Self {
        Self { anchors: Anchors::new() }
    }

    /// The hits in `raw`, sorted and disjoint. Overlapping matches become one hit, which is named
    /// for the gravest of them, or else the earliest and longest.
    pub fn scan(&self, raw: &[u8], escaping: Escaping) -> Vec<Hit> {
        self.scan_as(Window::escaped(raw, escaping))
    }

    pub(super) fn scan_as(&self, window: Window<'_>) -> Vec<Hit> {
        let Window { raw, json, .. } = window;
        let mut hits = self.scan_window(window).hits;
        if window.escapes.percent {
            hits.iter_mut().for_each(|hit| hit.quoting = Quoting::Percent);
        } else if json {
            let mut place = if raw.iter().all(u8::is_ascii_digit) {
                JsonPlace::in_document()
            } else {
                JsonPlace::default()
            };
            let mut passed = 0;
            hits.retain_mut(|hit| {
                // Only a number can stand outside a string.
                hit.pattern.category != Category::Pii || {
                    place.advance(&raw[passed..hit.range.start]);
                    passed = hit.range.start;
                    place.fit(hit)
                }
            });
        }
        hits
    }

    /// `text` with every hit replaced, however it is escaped: for anything that goes into a log.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let hits = self.scan_window(Window::whole(text.as_bytes(), Escapes::ANY)).hits;
        if hits.is_empty() {
            return Cow::Borrowed(text);
        }
        Cow::Owned(String::from_utf8_lossy(&splice(text.as_bytes(), &hits)).into_owned())
    }

    pub(super) fn scan_window<'a>(&self, window: Window<'a>) -> Scanned<'a> {
        let view = View::new(window.raw, window.escapes, window.more);
        let context = &window.raw[..window.from];
        let from = if context.is_empty() {
            0
        } else {
            View::new(context, window.escapes, false).text.len()
        };
        let text = Text::new(&view.text, window.json);
        let (mut hits, mut settled) = self.matches(&text, from, window);
        // A match that is still open may yet join the hit before it. Until it is mapped below, a
        // hit's `range` starts at its candidate, which is where a later scan must resume.
        while let Some(last) = hits.pop_if(|last| last.decoded.end > settled) {
            settled = settled.min(last.range.start);
        }
        let tail = (settled..text.bytes.len()).take(if window.reply { KEPT } else { 0 });
        let kept = tail.take_while(|&at| !self.could_hide(&text, at)).count();

        if !hits.is_empty() || window.more {
            let mut to_raw = view.raw_offsets();
            for hit in &mut hits {
                let start = to_raw(hit.decoded.start);
                // The first letter of "npm_" may be the second half of `\n`.
                let splits = window.escapes.backslash
                    && b"bfnrt".contains(&window.raw[start])
                    && is_escaped(window.raw, start);
                hit.range = start + usize::from(splits)..to_raw(hit.decoded.end);
            }
            settled = to_raw(settled);
        }
        Scanned {
            hits,
            settled: if window.more { settled } else { window.raw.len() },
            kept,
            text: view.text,
        }
    }

    /// Whether a match that keeps none of its characters could start at `at`.
    fn could_hide(&self, text: &Text<'_>, at: usize) -> bool {
        let is_personal = |pattern: &&Pattern| {
            matches!((pattern.matcher)(text, at..at), Match::Found(_)) | text.reached_end.take()
        };
        text.starts_word(at) && self.anchors.could_be_prefix(&text.bytes[at..])
            || pii::starts_alone(text, at) && PERSONAL.iter().any(is_personal)
    }

    /// The merged matches from `from` on, and the first candidate that `more` input could change.
    fn matches(&self, text: &Text<'_>, from: usize, window: Window<'_>) -> (Vec<Hit>, usize) {
        let (length, more) = (text.bytes.len(), window.more);
        let mut tails = from.max(length.saturating_sub(3))..length;
        let mut open =
            tails.find(|&at| more && self.anchors.could_open(&text.bytes[at..])).unwrap_or(length);
        let mut hits = Vec::new();
        let mut record = |at: usize, pattern, answer| {
            if text.reached_end.take() && more {
                open = open.min(at);
                return false;
            }
            if let Match::Found(decoded) = answer {
                hits.push(Hit {
                    pattern,
                    range: at..decoded.end,
                    quoting: Quoting::Plain,
                    decoded,
                    mixed: false,
                });
            }
            true
        };
        self.anchors.for_each_match(text, from, window.reply, &mut record);
        pii::for_each_candidate(text, from, |at| {
            PERSONAL.iter().all(|pattern| record(at, pattern, (pattern.matcher)(text, at..at)))
        });

        hits.sort_by_key(|hit| (hit.decoded.start, std::cmp::Reverse(hit.decoded.end)));
        hits.dedup_by(|next, kept| {
            let overlaps = next.decoded.start < kept.decoded.end;
            if overlaps {
                kept.absorb(next);
            }
            overlaps
        });
        (hits, open)
    }
}

impl Hit {
    fn absorb(&mut self, other: &Self) {
        let secrets = [self.pattern, other.pattern]
            .iter()
            .all(|pattern| pattern.category == Category::Secret);
        self.mixed |= secrets && self.pattern != other.pattern;
        if other.pattern.rank() > self.pattern.rank() {
            self.pattern = other.pattern;
        }
        self.range.start = self.range.start.min(other.range.start);
        self.decoded.end = self.decoded.end.max(other.decoded.end);
    }
}
