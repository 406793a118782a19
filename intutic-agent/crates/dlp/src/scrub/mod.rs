//! Removes secrets from text that is stored, exported or shown to a person.
//!
//! It hides what the patterns match, and then any value in a position where a secret usually is.
//! Refusing a request needs good evidence, but a record loses little if a harmless value is left
//! out.

mod commands;
mod options;
mod plain;
mod redactions;
mod script;
mod urls;
mod values;

use std::borrow::Cow;

use self::commands::IsSecretFile;
use self::redactions::{Detail, Redactions};
use self::script::Script;
use crate::scan::hit::splice;
use crate::scan::scanner::{Scanner, Window};
use crate::text::view::Escapes;

impl Scanner {
    /// Returns `text` without secrets, even those that a policy lets through in requests.
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        then(self.replace_hits(text, Window::at_rest), scrub_by_place)
    }

    /// Returns at most `max_bytes` of the scrubbed text. It is cut after scrubbing, since half a
    /// secret would match no pattern.
    pub fn scrub_and_cut(&self, text: &str, max_bytes: usize) -> String {
        let text = self.scrub(text);
        text[..text.floor_char_boundary(max_bytes)].to_owned()
    }

    /// Like [`Self::scrub`], but keeps the line numbers: a secret of several lines leaves empty
    /// lines behind.
    pub fn scrub_keeping_lines(&self, text: &str) -> String {
        scrub_by_place(&self.replace_hits_keeping_lines(text)).into_owned()
    }

    /// Scrubs a file for a record, and keeps its line numbers. As in a command, that removes the
    /// whole of a quoted password, and query strings.
    pub fn scrub_file(&self, text: &str) -> String {
        let text = self.replace_hits_keeping_lines(text);
        let mut redactions = Redactions::new(&text, Detail::Least);
        redactions.hide_by_place();
        redactions.hide_stand_ins();
        redactions.apply().into_owned()
    }

    fn replace_hits_keeping_lines(&self, text: &str) -> String {
        let (raw, mut out, mut copied) = (text.as_bytes(), Vec::new(), 0);
        for hit in self.scan_window(Window::at_rest(raw)).hits {
            out.extend([&raw[copied..hit.range.start], hit.replacement()].concat());
            out.extend(raw[hit.range.clone()].iter().filter(|byte| **byte == b'\n'));
            copied = hit.range.end;
        }
        String::from_utf8_lossy(&[&out, &raw[copied..]].concat()).into_owned()
    }

    /// Scrubs a command, a prompt or a URL for a record. That also removes query strings, header
    /// values, and what the command writes to a file for which `is_secret` is true.
    pub fn scrub_command<'a>(&self, command: &'a str, is_secret: IsSecretFile) -> Cow<'a, str> {
        let text = self.replace_hits(command, Window::at_rest);
        then(text, |text| scrub_command_by_place(text, is_secret))
    }

    /// Like [`Self::scrub_command`], for a command that is already split into words.
    pub fn scrub_arguments(&self, words: &[String], is_secret: IsSecretFile) -> Vec<String> {
        let words = words.iter().map(|word| self.replace_hits(word, Window::at_rest));
        let joined = Vec::from_iter(words).join("\0");
        let scrubbed = hide_in_command(&joined, &Script::of_arguments(&joined), is_secret);
        scrubbed.split('\0').map(str::to_owned).collect()
    }

    /// Scrubs the path of a request, which may contain the token of a webhook or an API.
    pub fn scrub_path(&self, path: &str) -> String {
        let path = self.replace_hits(path, Window::at_rest);
        let mut redactions = Redactions::new(&path, Detail::Least);
        redactions.hide_in_path(0..path.len());
        redactions.apply().into_owned()
    }

    /// Replaces each hit in `text` and nothing else. It is for text that goes on to the agent or a
    /// model.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.replace_hits(text, |raw| Window::whole(raw, Escapes::ANY))
    }

    fn replace_hits<'a>(&self, text: &'a str, window: fn(&'a [u8]) -> Window<'a>) -> Cow<'a, str> {
        let hits = self.scan_window(window(text.as_bytes())).hits;
        if hits.is_empty() {
            return Cow::Borrowed(text);
        }
        Cow::Owned(String::from_utf8_lossy(&splice(text.as_bytes(), &hits)).into_owned())
    }
}

/// Hides values only by their position, as the second step of [`Scanner::scrub`] does. It is for
/// text in which no pattern matches.
pub fn scrub_by_place(text: &str) -> Cow<'_, str> {
    let mut redactions = Redactions::new(text, Detail::Readable);
    redactions.hide_by_place();
    redactions.apply()
}

/// The second step of [`Scanner::scrub_command`]. The patterns must still be applied to the result.
pub fn scrub_command_by_place(command: &str, is_secret: IsSecretFile) -> Cow<'_, str> {
    hide_in_command(command, &Script::of_source(command), is_secret)
}

fn hide_in_command<'a>(text: &'a str, script: &Script, is_secret: IsSecretFile) -> Cow<'a, str> {
    let mut redactions = Redactions::new(text, Detail::Least);
    redactions.hide_by_place();
    redactions.hide_stand_ins();
    redactions.hide_in_script(script, is_secret);
    redactions.apply()
}

fn then<'a>(text: Cow<'a, str>, step: impl Fn(&str) -> Cow<'_, str>) -> Cow<'a, str> {
    match text {
        Cow::Borrowed(text) => step(text),
        Cow::Owned(text) => step(&text).into_owned().into(),
    }
}

impl Redactions<'_> {
    fn hide_by_place(&mut self) {
        self.hide_in_words();
        self.hide_named_values();
        self.hide_random_runs();
        if self.detail == Detail::Least {
            self.hide_plain_secrets();
        }
    }
}
