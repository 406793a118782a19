//! Hides what only the structure of a command shows to be a secret: a value inside nested quotes,
//! and the data that goes into a file or a store of secrets.

use std::ops::Range;

use super::redactions::{Detail, Redactions};
use super::script::{Pipeline, Script};
use crate::text::word;

/// How many shells deep a command is followed, as in `ssh host "sh -c '…'"`.
const DEPTH: usize = 4;
/// Side by side, one word of each list stores a secret, as in `secret set` or `create secret`.
const STORES: [&str; 5] = ["secret", "secrets", "kv", "env", "vault"];
const STORING: [&str; 6] = ["set", "put", "add", "create", "write", "import"];
/// A command with one of these words reads a secret from its input.
const READS_SECRET: [&str; 6] =
    ["--password-stdin", "--passphrase-fd", "--with-token", "chpasswd", "passwd", "config:set"];

/// Says whether the file at a path holds secrets.
pub(super) type IsSecretFile = fn(&str) -> bool;

impl Redactions<'_> {
    pub(super) fn hide_in_script(&mut self, script: &Script, is_secret: IsSecretFile) {
        self.hide_at_depth(script, is_secret, DEPTH);
        self.hide_dotenv_lines();
    }

    fn hide_at_depth(&mut self, script: &Script, is_secret: IsSecretFile, depth: usize) {
        let words_of = |own: &Pipeline| Vec::from_iter(own.words.iter().map(|at| script.text(at)));
        // The output of a group or a loop comes from the commands before its end.
        let mut is_in_secret_group = false;
        for pipeline in script.pipelines.iter().rev() {
            let words = words_of(pipeline);
            let writes_secrets = writes_secret_file(&words, is_secret);
            is_in_secret_group |=
                writes_secrets && words.iter().any(|word| ["}", ")", "done", "fi"].contains(word));
            let store = start_of_secrets(&words);
            if writes_secrets || is_in_secret_group || store.is_some() {
                self.hide_input(script, pipeline, &words);
            }
            for at in store.map_or(&[][..], |start| &pipeline.words[start..]) {
                self.hide_within(script, at, |word| word.hide_assigned_value());
            }
            if let Some((first, last)) = pipeline.words.first().zip(pipeline.words.last())
                && pipeline.is_disguised
            {
                self.hide_within(script, &(first.start..last.end), |all| all.hide_by_place());
            }
            if depth == 0 {
                continue;
            }
            let as_script = |inner: &mut Redactions<'_>| {
                inner.hide_at_depth(&Script::of_source(inner.text), is_secret, depth - 1);
            };
            for at in pipeline.words.iter().filter(|at| script.text(at).contains(' ')) {
                self.hide_within(script, at, as_script);
            }
            pipeline.documents.iter().for_each(|body| self.hide_in_part(body, as_script));
        }
    }

    /// Applies `rule` to words without their quotes, and hides the source of what it finds.
    fn hide_within(
        &mut self,
        script: &Script,
        words: &Range<usize>,
        rule: impl Fn(&mut Redactions<'_>),
    ) {
        let found = found_in(script.text(words), words.start, rule);
        self.ranges.extend(found.map(|range| script.in_source(range)));
    }

    fn hide_in_part(&mut self, part: &Range<usize>, rule: impl Fn(&mut Redactions<'_>)) {
        self.ranges.extend(found_in(&self.text[part.clone()], part.start, rule));
    }

    /// Hides the text that a pipeline itself supplies.
    fn hide_input(&mut self, script: &Script, pipeline: &Pipeline, words: &[&str]) {
        pipeline.documents.iter().for_each(|body| self.hide_in_part(body, |own| own.hide_data()));
        let (mut is_text, mut previous) = (false, "");
        for (index, (&word, at)) in words.iter().zip(&pipeline.words).enumerate() {
            let is_redirection = |word: &str| word.starts_with(['<', '>']) && word.len() <= 3;
            let is_option = word.starts_with('-') && word.len() <= 4;
            let is_edited_file = index + 1 == words.len() && words.contains(&"sed");
            let is_operand = !is_redirection(word) && !is_redirection(previous) && !is_option;
            if previous == "<<<" || is_text && is_operand && !is_edited_file && word != "|" {
                self.hide_within(script, at, |own| own.hide_data());
            }
            is_text = is_text && word != "|" || ["echo", "printf", "sed"].contains(&word);
            previous = word;
        }
    }

    /// Hides each line, apart from the name in `NAME=value`.
    fn hide_data(&mut self) {
        for line in self.split(0..self.text.len(), |byte| byte == b'\n') {
            let name = assigned_name(&self.text[line.clone()]).map_or(0, |name| name.end + 1);
            self.add_unless_variable(line.start + name..line.end);
        }
    }

    /// Hides the value in `NAME=value` and in `--option=NAME=value`.
    fn hide_assigned_value(&mut self) {
        let mut signs = self.text.match_indices('=');
        if let Some((at, _)) = signs.nth(self.text.starts_with('-').into()) {
            self.add_unless_variable(at + 1..self.text.len());
        }
    }

    /// In a text that names a `.env` file, hides the lines that would fit in one. They may be part
    /// of a patch, a program or a prompt.
    fn hide_dotenv_lines(&mut self) {
        let is_file = |(at, _)| !self.bytes[..at].last().is_some_and(|&byte| word(byte));
        if !self.text.match_indices(".env").any(is_file) {
            return;
        }
        for line in self.split(0..self.text.len(), |byte| byte == b'\n' || byte == 0) {
            let text = &self.text[line.clone()];
            let Some(name) = assigned_name(text) else { continue };
            let value = text[name.end + 1..].trim_end();
            let is_alone = !value.contains(' ') || value.starts_with('"') && value.ends_with('"');
            let is_own_line = self.bytes[..line.start].ends_with(b"\n");
            if is_alone && is_own_line && !text[name.clone()].contains(char::is_lowercase) {
                self.add_unless_variable(line.start + name.end + 1..line.end);
            }
        }
    }

    /// Unlike [`Self::add`], this hides JSON and any other text that only contains a template.
    pub(super) fn add_unless_variable(&mut self, range: Range<usize>) {
        let value = self.text[range.clone()].trim().trim_matches(['"', '\'']);
        let is_name = |name: &str| name.trim_matches(['{', '}']).bytes().all(word);
        let says_nothing = value.replace("%s", "").replace("\\n", "").trim().is_empty()
            || value.strip_prefix('$').is_some_and(is_name)
            || value.starts_with("[REDACTED") && value.find(']') == Some(value.len() - 1);
        self.ranges.extend((!says_nothing).then_some(range));
    }
}

/// The ranges that `rule` finds in `text`, moved by `offset`.
fn found_in(
    text: &str,
    offset: usize,
    rule: impl Fn(&mut Redactions<'_>),
) -> impl Iterator<Item = Range<usize>> {
    let mut inner = Redactions::new(text, Detail::Least);
    rule(&mut inner);
    let found = inner.ranges.into_iter().filter(|range| !range.is_empty());
    found.map(move |range| offset + range.start..offset + range.end)
}

fn writes_secret_file(words: &[&str], is_secret: IsSecretFile) -> bool {
    let edits = words.contains(&"sed") && words.iter().any(|word| word.starts_with("-i"));
    let mut takes_files = false;
    words.windows(2).any(|pair| {
        takes_files |= pair[0] == "tee" || edits;
        (takes_files || [">", ">>"].contains(&pair[0])) && is_secret(pair[1])
    })
}

/// If the words hand a secret to a program, the index from which they may hold it.
fn start_of_secrets(words: &[&str]) -> Option<usize> {
    let stores = |[first, second]: [&str; 2]| {
        STORES.contains(&first) && STORING.contains(&second)
            || [first, second] == ["create", "secret"]
            || [first, second] == ["sudo", "-S"]
    };
    let reads = words.iter().position(|word| READS_SECRET.contains(word));
    reads.or_else(|| words.windows(2).position(|pair| stores([pair[0], pair[1]])))
}

/// The name in a line such as `NAME=value`, which may follow `export` or a patch's sign.
fn assigned_name(line: &str) -> Option<Range<usize>> {
    let rest = line.trim_start_matches(['+', '-', '#', ' ', '\t']).trim_start_matches("export ");
    let (name, value) = rest.split_once('=')?;
    let start = line.len() - rest.len();
    // Base64 ends with equals signs too.
    let is_name = !name.is_empty() && name.bytes().all(word) && !["", "="].contains(&value);
    is_name.then_some(start..start + name.len())
}
