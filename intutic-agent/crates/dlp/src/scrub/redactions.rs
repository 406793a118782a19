//! The ranges to hide in one text, and the helpers that the rules use to find them.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem;

use crate::patterns::dummies::is_template;
use crate::text::names;

const PLACEHOLDER: &str = "[REDACTED]";
/// How far the ends of an argument are looked for, which keeps the time linear.
const NEARBY: usize = 256;

/// How much of a command's harmless detail is kept.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    /// For text that a person may have to judge. Nothing longer than one word is hidden, so a
    /// command cannot hide behind a secret.
    Readable,
    /// For the evidence, the trail and the traces, which hold no query string and no header value at all.
    Least,
}

/// Collects the ranges of one text that are to be hidden. Each range starts and ends beside an
/// ASCII character.
pub(super) struct Redactions<'a> {
    pub(super) text: &'a str,
    pub(super) bytes: &'a [u8],
    pub(super) detail: Detail,
    pub(super) ranges: Vec<Range<usize>>,
    /// Where the last value that was read ends. Reading inside it again would take quadratic time.
    pub(super) read: usize,
}

impl<'a> Redactions<'a> {
    pub(super) fn new(text: &'a str, detail: Detail) -> Self {
        Self { text, bytes: text.as_bytes(), detail, ranges: Vec::new(), read: 0 }
    }

    pub(super) fn apply(mut self) -> Cow<'a, str> {
        if self.ranges.is_empty() {
            return Cow::Borrowed(self.text);
        }
        self.ranges.sort_by_key(|range| range.start);
        let (mut out, mut copied) = (String::new(), 0);
        for Range { start, end } in self.ranges {
            if start >= copied {
                out.extend([&self.text[copied..start], PLACEHOLDER]);
            }
            copied = copied.max(end);
        }
        Cow::Owned(out + &self.text[copied..])
    }

    /// Hides `range`, unless it is a variable, a template or the like, which only says where the
    /// value comes from.
    pub(super) fn add(&mut self, range: Range<usize>) {
        let value = &self.bytes[range.clone()];
        let runs_command = value.contains(&b'`') || memmem::find(value, b"$(").is_some();
        let is_shown =
            is_template(value) && !value.ends_with("…".as_bytes()) || value == "…".as_bytes();
        if !(is_shown || runs_command && self.detail == Detail::Readable) {
            self.ranges.push(range);
        }
    }

    pub(super) fn run(&self, from: usize, class: impl Fn(u8) -> bool) -> usize {
        from + self.bytes[from..].iter().take_while(|&&byte| class(byte)).count()
    }

    /// Splits `range` at each byte for which `separates` is true, and leaves out empty parts.
    pub(super) fn split(
        &self,
        range: Range<usize>,
        separates: impl Fn(u8) -> bool + 'a,
    ) -> impl Iterator<Item = Range<usize>> + 'a {
        let mut start = range.start;
        let parts = self.bytes[range].split(move |&byte| separates(byte)).map(move |part| {
            start += part.len() + 1;
            start - part.len() - 1..start - 1
        });
        parts.filter(|part| !part.is_empty())
    }

    /// The value that starts at `at`, without its quotes.
    pub(super) fn value(&mut self, at: usize) -> Range<usize> {
        let at = self.run(at, |byte| byte == b' ' || byte == b'\t' || byte == 0);
        if at < self.read {
            return at..at;
        }
        let quote = self.run(at, |byte| byte == b'\\');
        let (start, closing) = match self.bytes.get(quote) {
            Some(&closing @ (b'"' | b'\'')) => (quote + 1, Some(closing)),
            _ if self.is_rest_of_argument(at) => (at, Some(0)),
            _ => (at, None),
        };
        let spans_words = self.detail == Detail::Least;
        let end = self.run(start, |byte| match closing {
            Some(closing) => byte != closing && (byte > b' ' || byte == b' ' && spans_words),
            None => byte > b' ' && !b"\"';&|".contains(&byte),
        });
        self.read = end;
        let value = self.text[start..end].trim_end_matches('\\');
        // The quote closed an earlier string. What follows is not a value, and may be the next
        // command.
        if value.starts_with([';', '&', '|', ' ']) { at..at } else { start..start + value.len() }
    }

    /// In a list of arguments, whether the value at `at` takes up the rest of its argument. It does
    /// not if the argument may be a command, as in `sh -c 'PASSWORD=x make'`.
    fn is_rest_of_argument(&self, at: usize) -> bool {
        let before = &self.bytes[at.saturating_sub(NEARBY)..at];
        let Some(gap) = before.iter().rposition(|&byte| byte <= b' ') else { return false };
        let (lead, previous) = (&before[gap + 1..], before[..gap].rsplit(|&byte| byte == 0).next());
        let end = self.bytes[at..].iter().take(NEARBY).find(|&&byte| byte <= b' ');
        let sets_variable = names::is_capitals(lead)
            && previous.is_some_and(|own| own.starts_with(b"-") && !own.ends_with(b"c"));
        before[gap] == 0
            && (matches!(lead, [] | [b'-', ..]) || sets_variable || matches!(end, None | Some(0)))
    }

    pub(super) fn hide_after_first(&mut self, range: Range<usize>, separator: u8) {
        if let Some(at) = memchr::memchr(separator, &self.bytes[range.clone()]) {
            self.add(range.start + at + 1..range.end);
        }
    }
}
