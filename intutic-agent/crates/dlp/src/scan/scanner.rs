//! Runs every pattern over a text.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use super::content::JsonPlace;
use super::hit::{Hit, Quoting};
use crate::patterns::anchors::{ANCHORS, UNREDACTED_LEAD};
use crate::patterns::confidence::is_confident_match;
use crate::patterns::custom::CustomRegex;
use crate::patterns::dummies::is_test_number;
use crate::patterns::fingerprint::{Digest, Fingerprints};
use crate::patterns::literal::Spellings;
use crate::patterns::{NAMED, PERSONAL, PREFIXED, Pattern, named, pii};
use crate::text::unescaped::Unescaped;
use crate::text::view::{Escapes, View, is_escaped};
use crate::text::{Match, Text};

/// How the scanned bytes are quoted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Escaping {
    None,
    /// A whole JSON document, or one value with its quotes.
    Json,
    Url,
    /// Like `Url`, with `+` for a space.
    Form,
}

/// The part of a text to scan.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    pub(crate) raw: &'a [u8],
    pub(crate) escapes: Escapes,
    /// The bytes before this offset were scanned earlier, and are only context.
    pub(crate) from: usize,
    /// Whether the text goes on after `raw`.
    pub(crate) more: bool,
    /// Whether `raw` is known to be JSON.
    pub(crate) json: bool,
    /// Whether `raw` at least starts like JSON.
    pub(crate) quoted: bool,
    /// Whether it is a model's text, where some matches keep their first characters.
    pub(crate) reply: bool,
    /// Whether the text is to be stored. If so, the policy's exceptions do not apply: no built-in
    /// pattern is off and no fingerprint is allowed.
    pub(crate) stored: bool,
}

impl<'a> Window<'a> {
    pub(crate) fn whole(raw: &'a [u8], escapes: Escapes) -> Self {
        let (from, more, json, quoted, reply, stored) = Default::default();
        Self { raw, escapes, from, more, json, quoted, reply, stored }
    }

    pub(crate) fn at_rest(raw: &'a [u8]) -> Self {
        Self { stored: true, ..Self::whole(raw, Escapes::ANY) }
    }

    pub(crate) fn escaped(raw: &'a [u8], escaping: Escaping) -> Self {
        let json = escaping == Escaping::Json;
        let percent = matches!(escaping, Escaping::Url | Escaping::Form);
        let escapes = Escapes { backslash: json, percent, plus: escaping == Escaping::Form };
        Self { json, quoted: json, ..Self::whole(raw, escapes) }
    }
}

/// The result of scanning a window.
pub(crate) struct Scanned<'a> {
    pub(crate) hits: Vec<Hit>,
    /// No further input can change the result before this raw offset, and no hit crosses it.
    pub(crate) settled: usize,
    /// In a model's reply, how many bytes from `settled` on can be released early, because no hit
    /// can cover them.
    pub(crate) kept: usize,
    pub(crate) text: Cow<'a, [u8]>,
}

static EVERY_PREFIXED: LazyLock<[Option<&Pattern>; PREFIXED.len()]> =
    LazyLock::new(|| PREFIXED.map(Some));

/// Scans text with the patterns that are switched on, in time linear in the input.
pub struct Scanner {
    /// Each pattern of `PREFIXED` at the same index, or `None` if it is switched off.
    pub(crate) prefixed: [Option<&'static Pattern>; PREFIXED.len()],
    pub(crate) personal: Vec<&'static Pattern>,
    pub(crate) custom: Vec<(&'static Pattern, CustomRegex)>,
    pub(crate) named: Option<&'static Pattern>,
    /// Bound keys, and learned values with their digests.
    pub(crate) literals: Option<Spellings<(&'static Pattern, Option<Digest>)>>,
    /// Whether the pattern of learned values is switched off. They are then still removed from
    /// stored text.
    pub(crate) is_learned_off: bool,
    pub(crate) fingerprints: Fingerprints,
}

impl Default for Scanner {
    fn default() -> Self {
        Self::new()
    }
}

impl Scanner {
    /// Returns a scanner with every built-in pattern and its default action.
    pub fn new() -> Self {
        let (prefixed, personal) = (PREFIXED.map(Some), PERSONAL.to_vec());
        let (custom, literals, is_learned_off, fingerprints) = Default::default();
        Self {
            prefixed,
            personal,
            custom,
            named: Some(&NAMED),
            literals,
            is_learned_off,
            fingerprints,
        }
    }

    /// Returns the hits in `raw`, sorted and disjoint. Overlapping matches become one hit, which is
    /// named for the most severe of them, or else for the earliest and longest.
    pub fn scan(&self, raw: &[u8], escaping: Escaping) -> Vec<Hit> {
        self.scan_as(Window::escaped(raw, escaping))
    }

    pub(crate) fn quoted(window: Window<'_>, mut hits: Vec<Hit>) -> Vec<Hit> {
        let Window { raw, json, .. } = window;
        if window.escapes.percent {
            hits.iter_mut().for_each(|hit| hit.quoting = Quoting::Percent);
        } else if json {
            let is_number = matches!(raw.trim_ascii_start().first(), Some(b'-' | b'0'..=b'9'))
                && serde_json::from_slice::<serde::de::IgnoredAny>(raw).is_ok();
            let mut place = if is_number { JsonPlace::in_document() } else { JsonPlace::default() };
            let mut passed = 0;
            hits.retain_mut(|hit| {
                // Only a number can stand outside a string.
                !hit.number || {
                    place.advance(&raw[passed..hit.range.start]);
                    passed = hit.range.start;
                    place.fit(hit)
                }
            });
        }
        hits
    }

    pub(crate) fn scan_window<'a>(&self, window: Window<'a>) -> Scanned<'a> {
        let view = View::new(window.raw, window.escapes, window.more);
        let context = &window.raw[..window.from];
        let from = if context.is_empty() {
            0
        } else {
            View::new(context, window.escapes, false).text.len()
        };
        let text = Text::new(&view.text, window.json);
        let (custom, mut custom_start) = self.custom_matches(&view, from, window);
        let starts: Vec<_> = custom.iter().map(|hit| hit.decoded.start).collect();
        let (mut hits, open) = self.matches(&text, from, window, custom);
        let mut settled = open.min(custom_start);
        // An undecided match may still merge with the hit before it, so that hit is not final
        // either. At this point a hit's `range` starts at its candidate, which is where a later
        // scan must resume.
        while let Some(last) = hits.pop_if(|last| last.decoded.end > settled) {
            settled = settled.min(last.range.start);
        }
        // A match of a custom pattern is redacted whole, so nothing from its start on can be
        // released early.
        custom_start =
            starts.into_iter().filter(|&at| at >= settled).fold(custom_start, usize::min);
        let tail = (settled..custom_start).take(if window.reply { UNREDACTED_LEAD } else { 0 });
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
            // This is the usual case, and avoids mapping offsets: few bytes are left, and none is
            // part of an escape.
            let left = &view.text[settled..];
            let is_plain = left.len() <= 8 && view.ends_plainly(left.len());
            settled = if is_plain { view.raw_length() - left.len() } else { to_raw(settled) };
        }
        Scanned {
            hits,
            settled: if window.more { settled } else { window.raw.len() },
            kept,
            text: view.text,
        }
    }

    /// Whether a match that is redacted whole, with no characters kept, could start at `at`.
    fn could_hide(&self, text: &Text<'_>, at: usize) -> bool {
        let is_personal = |pattern: &&Pattern| {
            matches!((pattern.matcher)(text, at..at), Match::Found(_)) | text.reached_end.take()
        };
        let tail = &text.bytes[at..];
        let is_literal = || self.literals.as_ref().is_some_and(|known| known.could_start(tail));
        text.starts_word(at) && (ANCHORS.could_be_prefix(tail) || is_literal())
            || named::is_candidate(text, at)
            || pii::starts_alone(text, at) && self.personal.iter().any(is_personal)
    }

    /// Returns the merged matches from `from` on, and the first candidate that more input could
    /// change.
    fn matches(
        &self,
        text: &Text<'_>,
        from: usize,
        window: Window<'_>,
        mut hits: Vec<Hit>,
    ) -> (Vec<Hit>, usize) {
        let (length, more) = (text.bytes.len(), window.more);
        let mut tails = from.max(length.saturating_sub(3))..length;
        let mut open =
            tails.find(|&at| more && ANCHORS.could_open(&text.bytes[at..])).unwrap_or(length);
        let mut record = |at: usize, pattern, answer, digest| {
            if text.reached_end.take() && more {
                open = open.min(at);
                return false;
            }
            if let Match::Found(decoded) = answer {
                let is_confident = is_confident_match(pattern, text, at, decoded.clone());
                let hit = Hit { is_confident, ..Hit::new(pattern, at, decoded) };
                hits.extend(self.unless_allowed(hit, digest, window));
            }
            true
        };
        let (prefixed, personal, named) = match window.stored {
            true => (&*EVERY_PREFIXED, &PERSONAL[..], Some(&NAMED)),
            false => (&self.prefixed, &self.personal[..], self.named),
        };
        ANCHORS.for_each_match(text, from, window.reply, prefixed, &mut record);
        pii::for_each_candidate(&pii::SIEVE, text, from, |at| {
            personal.iter().all(|pattern| {
                let answer = match (pattern.matcher)(text, at..at) {
                    Match::Found(number) if is_test_number(&text.bytes[number.clone()]) => {
                        Match::Miss
                    }
                    answer => answer,
                };
                let digest = Digest::of_match(pattern, text, &answer);
                record(at, pattern, answer, digest)
            })
        });
        if let Some(pattern) = named {
            named::for_each_candidate(&named::SIEVE, text, from, |at| {
                let answer = (pattern.matcher)(text, at..at);
                let digest = Digest::of_match(pattern, text, &answer);
                record(at, pattern, answer, digest)
            });
        }
        if let Some(literals) = &self.literals {
            for (Range { start, end }, &(pattern, digest)) in literals.find(text.bytes, from) {
                let kept =
                    if window.reply && !text.starts_word(start) { UNREDACTED_LEAD } else { 0 };
                let hit = Hit::new(pattern, start, start + kept..end);
                hits.extend(self.unless_allowed(hit, digest, window));
            }
            if more {
                open = open.min(literals.open(text.bytes, from));
            }
        }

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

    fn unless_allowed(&self, hit: Hit, digest: Option<Digest>, window: Window<'_>) -> Option<Hit> {
        let is_allowed = digest.is_some_and(|digest| self.fingerprints.allows(digest, hit.pattern))
            || self.is_learned_off && hit.learned.is_some();
        let fingerprint = digest.map(|digest| self.fingerprints.of(digest));
        (window.stored || !is_allowed).then_some(Hit { fingerprint, ..hit })
    }

    /// Like `matches`, for the custom patterns, and without merging. A regex knows nothing of
    /// JSON's escapes or of where a string ends, so text that may be JSON is fully unescaped for
    /// it.
    fn custom_matches(
        &self,
        view: &View<'_>,
        from: usize,
        window: Window<'_>,
    ) -> (Vec<Hit>, usize) {
        let (mut hits, mut open) = (Vec::new(), view.text.len());
        let mut search = |text: &[u8], from, to_view: &dyn Fn(usize) -> usize| {
            for (pattern, custom) in &self.custom {
                let undecided = custom.find(text, from, window.more, |Range { start, end }| {
                    let number = is_whole_number(text, start..end);
                    let digest = Some(Digest::of(pattern, &text[start..end]));
                    let (start, end) = (to_view(start), to_view(end));
                    let hit = Hit { number, ..Hit::new(pattern, start, start..end) };
                    hits.extend(self.unless_allowed(hit, digest, window));
                });
                open = open.min(to_view(undecided));
            }
        };
        if !window.quoted {
            search(&view.text, from, &|offset| offset);
        }
        if window.escapes.backslash && !self.custom.is_empty() {
            let unescaped = Unescaped::new(window.raw, window.escapes.percent, window.more);
            let from_raw = view.text_offsets();
            let to_view = |offset| from.max(from_raw(unescaped.raw_offset(offset)));
            search(&unescaped.text, unescaped.text_offset(window.from), &to_view);
        }
        hits.retain(|hit| !hit.decoded.is_empty());
        (hits, open)
    }
}

/// Whether `range` holds digits that would be a whole JSON number, if they were outside a string.
fn is_whole_number(text: &[u8], range: Range<usize>) -> bool {
    let bounds = |byte: Option<&u8>| byte.is_none_or(|byte| b":,[]} \t\r\n".contains(byte));
    text[range.clone()].iter().all(u8::is_ascii_digit)
        && bounds(text[..range.start].last())
        && bounds(text.get(range.end))
}
