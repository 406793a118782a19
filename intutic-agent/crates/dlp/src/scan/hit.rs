//! A hit, and the placeholder that replaces it.

use std::ops::Range;

use super::settings::LITERAL;
use crate::patterns::fingerprint::Fingerprint;
use crate::patterns::issuer::Issuer;
use crate::patterns::{Action, CARD, Category, LEARNED, Pattern, SECRET_RANK};

/// One match, or several overlapping matches merged into one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hit {
    pub pattern: &'static Pattern,
    /// Where the hit lies in the raw bytes.
    pub range: Range<usize>,
    /// The fingerprint by which a policy can allow this value. A bound key has none.
    pub fingerprint: Option<Fingerprint>,
    pub(crate) quoting: Quoting,
    /// Where the match lies in the decoded text.
    pub(crate) decoded: Range<usize>,
    /// Whether the hit covers secrets of different patterns, in which case no issuer may receive
    /// it.
    pub(crate) mixed: bool,
    /// Of the merged matches, the pattern whose issuer may receive the hit. It need not be
    /// `pattern`, which is chosen by action first.
    pub(crate) owner: &'static Pattern,
    /// The pattern of the learned value that the hit covers, if it covers one.
    pub(crate) learned: Option<&'static Pattern>,
    /// The pattern of a merged match that the managed policy enforces, if there is one.
    pub(crate) managed: Option<&'static Pattern>,
    /// Whether the hit covers a match that cannot have occurred by chance.
    pub(crate) is_confident: bool,
    /// Whether the hit could be a whole JSON number.
    pub(crate) number: bool,
}

/// How a placeholder is quoted, so that the text around it stays valid.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quoting {
    Plain,
    Percent,
    /// As a JSON string, for a hit that is a JSON number.
    JsonString,
}

impl Hit {
    /// Until the scanner maps it to the raw bytes, `range` is in the decoded text and starts at
    /// `candidate`.
    pub(crate) fn new(pattern: &'static Pattern, candidate: usize, decoded: Range<usize>) -> Self {
        Self {
            pattern,
            range: candidate..decoded.end,
            fingerprint: None,
            quoting: Quoting::Plain,
            decoded,
            mixed: false,
            owner: pattern,
            learned: (*pattern == LEARNED).then_some(pattern),
            managed: pattern.is_managed.then_some(pattern),
            is_confident: !pattern.can_match_by_chance(),
            number: *pattern == CARD,
        }
    }

    /// Merges a match that starts inside this one.
    pub(crate) fn absorb(&mut self, other: &Self) {
        let secrets = [self.owner, other.owner].iter().all(|owner| owner.rank() == SECRET_RANK);
        // A bound key usually matches a built-in pattern too, and that is still one secret.
        let is_bound = other.owner.name == LITERAL && other.decoded.end <= self.decoded.end;
        let same = is_bound || self.owner == other.owner && self.owner.hosts == other.owner.hosts;
        self.mixed |= secrets && !same;
        // A match that blocks must win over one that is only redacted.
        let severity = |pattern: &Pattern| (pattern.action == Action::Block, pattern.rank());
        if severity(other.pattern) > severity(self.pattern) {
            (self.pattern, self.fingerprint) = (other.pattern, other.fingerprint);
        }
        // A bound key may go to the usual hosts for its kind of token only if it is bound to one of
        // them.
        let narrows = is_bound
            && match self.owner.issuer {
                Issuer::Known(provider) => !other.owner.hosts.iter().any(|to| provider.owns(to)),
                issuer => matches!(issuer, Issuer::Unknown | Issuer::Vendor(_)),
            };
        if narrows || other.owner.rank() > self.owner.rank() {
            self.owner = other.owner;
        }
        self.learned = self.learned.or(other.learned);
        let managed = self.managed.into_iter().chain(other.managed);
        self.managed = managed.max_by_key(|pattern| pattern.rank());
        self.is_confident |= other.is_confident;
        self.number = self.number && other.decoded.end <= self.decoded.end
            || other.number && other.decoded == self.decoded;
        self.range.start = self.range.start.min(other.range.start);
        self.decoded.end = self.decoded.end.max(other.decoded.end);
    }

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
            Category::Custom(label) => &label.placeholders[self.quoting as usize],
        };
        placeholder.as_bytes()
    }
}

/// Returns `raw` with each hit replaced by its placeholder.
pub(crate) fn splice(raw: &[u8], hits: &[Hit]) -> Vec<u8> {
    let (mut out, mut copied) = (Vec::with_capacity(raw.len()), 0);
    for hit in hits {
        out.extend_from_slice(&raw[copied..hit.range.start]);
        out.extend_from_slice(hit.replacement());
        copied = hit.range.end;
    }
    out.extend_from_slice(&raw[copied..]);
    out
}
