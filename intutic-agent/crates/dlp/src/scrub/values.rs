//! Hides a value that follows a secret's name, or that looks like a generated key.

use memchr::memmem;

use super::redactions::Redactions;
use crate::patterns::dummies::STAND_IN;
use crate::text::randomness::{is_random, outside_words};
use crate::text::{alphanumeric, digit, looks_random, names, token};

/// The most bytes of a word that are read twice.
const SHORT_WORD: usize = 256;

impl Redactions<'_> {
    /// Hides the values in `NAME=value`, `name: value`, `name is value` and `some_name value`.
    pub(super) fn hide_named_values(&mut self) {
        self.read = 0;
        for range in self.split(0..self.text.len(), |byte| !token(byte)) {
            let name = names::at_end(&self.bytes[range.start.saturating_sub(1)..range.end]);
            if names::holds(name).is_none() || name.starts_with(b"REDACTED_") {
                continue;
            }
            let closing = self.run(range.end, |byte| b"\\\"']".contains(&byte));
            let sign = self.run(closing, |byte| byte == b' ' || byte == 0);
            let after = match self.bytes[range.end..].starts_with(b" is ") {
                true => sign + "is".len(),
                false => self.run(sign, |byte| b"=:>".contains(&byte)),
            };
            let is_tight = sign == range.end
                && (self.bytes[sign..after] == *b"=" || name == b"pass" && after > sign)
                && self.bytes.get(after).is_some_and(|&byte| byte > b' ');
            // What follows a key's file, as in `ssh -i ~/.ssh/deploy-key HOST`, is not its value.
            let is_file = self.bytes[..range.start].ends_with(b"/");
            let is_name = !is_file
                && (name.iter().any(|byte| b"_-".contains(byte)) || names::is_capitals(name));
            if after == sign && (sign == range.end || !is_name) || after > sign + 2 {
                continue;
            }
            let value = self.value(after);
            let bytes = &self.bytes[value.clone()];
            let is_quoted =
                self.bytes[..value.start].last().is_some_and(|own| b"\"'".contains(own));
            // In a policy file, a pattern's name is followed by its action, which is not a secret.
            let is_mode = [&b"block"[..], b"redact", b"off"].contains(&bytes);
            // The name may follow `set`, as in `aws configure set NAME VALUE`.
            let is_set = after == sign && self.follows_set(range.start);
            // What follows a colon or a space is usually prose, so there the value must look like a
            // secret.
            let is_value = bytes.len() >= 6
                && bytes.iter().any(|&byte| digit(byte) || b"!#%&*+@^".contains(&byte))
                || is_random(bytes)
                || is_quoted && !is_mode
                || is_set;
            if is_tight || is_value {
                self.add(value);
            } else if value.len() < SHORT_WORD {
                // The skipped word may itself be a secret's name, so read it again.
                self.read = value.start;
            }
        }
    }

    /// Whether the word before the one that holds `at` is `set`.
    fn follows_set(&self, at: usize) -> bool {
        let before = &self.bytes[at.saturating_sub(SHORT_WORD)..at];
        before.rsplit(|&byte| byte <= b' ').nth(1) == Some(b"set")
    }

    /// A stand-in is the same in every run, and works as the key in each of them.
    pub(super) fn hide_stand_ins(&mut self) {
        let mut end = 0;
        for start in memmem::find_iter(self.bytes, STAND_IN) {
            if start >= end {
                end = self.run(start, token);
                self.ranges.push(start..end);
            }
        }
    }

    /// Hides anything that looks like a generated key, whatever surrounds it.
    pub(super) fn hide_random_runs(&mut self) {
        let is_key = |run: &[u8]| {
            // The ids of sessions and backups start with a time, such as `20260102T030405Z`.
            let is_digits =
                |range| run.get(range).is_some_and(|own: &[u8]| own.iter().all(u8::is_ascii_digit));
            let has_time = is_digits(0..8) && is_digits(9..15) && run[8] == b'T';
            let run = if has_time { &run[15..] } else { run };
            let length = run.iter().filter(|&&byte| alphanumeric(byte)).count();
            length >= 20 && looks_random(run) && outside_words(run) >= 16.max(length * 3 / 5)
        };
        for run in self.split(0..self.text.len(), |byte| !token(byte) && !b"+/".contains(&byte)) {
            let parts = self.split(run.clone(), |byte| byte == b'/');
            // A path says where something went, so only its random segments are hidden. The same
            // goes for the end of a host name with its path.
            let is_path = self.bytes[run.start] == b'/' || self.bytes[..run.start].ends_with(b".");
            if is_key(&self.bytes[run.clone()]) && !is_path {
                self.ranges.push(run);
            } else {
                let bytes = self.bytes;
                self.ranges.extend(parts.filter(|part| is_key(&bytes[part.clone()])));
            }
        }
    }
}
