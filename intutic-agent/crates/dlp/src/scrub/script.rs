//! Splits text into words as a shell would, and remembers where each byte came from.
//!
//! Any text can be split, since it may be prose or code, or have been cut short.

use std::ops::Range;

#[derive(Default)]
pub(super) struct Script {
    /// The words without their quotes, each followed by a NUL.
    bytes: Vec<u8>,
    /// For each of those bytes, its offset in the source.
    offsets: Vec<usize>,
    pub(super) pipelines: Vec<Pipeline>,
}

#[derive(Default)]
pub(super) struct Pipeline {
    /// Ranges for [`Script::text`]. An operator, such as `|` or `>`, is a word of its own.
    pub(super) words: Vec<Range<usize>>,
    /// The bodies of its here-documents, as ranges of the source.
    pub(super) documents: Vec<Range<usize>>,
    /// Whether its quotes may keep a rule from seeing a whole value, as in `-p'it'\''s'`.
    pub(super) is_disguised: bool,
}

const OPERATORS: &[u8] = b"|<>()`";

impl Script {
    /// `text` has one command's arguments, with a NUL between each two.
    pub(super) fn of_arguments(text: &str) -> Self {
        let mut start = 0;
        let words = text.split('\0').map(|word| {
            start += word.len() + 1;
            start - word.len() - 1..start - 1
        });
        let pipelines = vec![Pipeline { words: words.collect(), ..Pipeline::default() }];
        Self { bytes: text.into(), offsets: (0..text.len()).collect(), pipelines }
    }

    pub(super) fn of_source(text: &str) -> Self {
        let (mut script, source, mut at) = (Self::default(), text.as_bytes(), 0);
        let mut current = Pipeline::default();
        // For each here-document of the current line, its pipeline's index and its delimiter.
        let mut awaited = Vec::<(usize, Range<usize>)>::new();
        while let [byte, rest @ ..] = &source[at..] {
            at = match (byte, rest) {
                (b'\\', [b'\n', ..]) => at + 2,
                (b'#', _) => at + line_length(&source[at..]),
                (b'|', [b'|', ..]) | (b'\n' | b';' | b'&', _) => {
                    let is_continued = *byte == b'&' && source[..at].ends_with(b">")
                        || *byte == b'\n' && script.last(&current) == "|" && awaited.is_empty();
                    if !is_continued && !current.words.is_empty() {
                        script.pipelines.push(std::mem::take(&mut current));
                    }
                    at += if *byte == b'|' { 2 } else { 1 };
                    for (index, delimiter) in awaited.extract_if(.., |_| *byte == b'\n') {
                        let (body, end) = document(text, at, script.text(&delimiter));
                        script.pipelines[index].documents.push(body);
                        at = end;
                    }
                    at
                }
                (..=b' ', _) => at + 1,
                _ => {
                    let opens_document = script.last(&current) == "<<";
                    let end = script.add_word(source, at, &mut current);
                    let delimiter = current.words.last().filter(|_| opens_document);
                    awaited.extend(delimiter.map(|own| (script.pipelines.len(), own.clone())));
                    end
                }
            };
        }
        script.pipelines.push(current);
        script
    }

    pub(super) fn text(&self, range: &Range<usize>) -> &str {
        // Only ASCII was removed from the source, so this cannot fail.
        str::from_utf8(&self.bytes[range.clone()]).unwrap_or_default()
    }

    /// The range of the source that `range`, which is not empty, came from.
    pub(super) fn in_source(&self, range: Range<usize>) -> Range<usize> {
        self.offsets[range.start]..self.offsets[range.end - 1] + 1
    }

    fn last(&self, pipeline: &Pipeline) -> &str {
        pipeline.words.last().map_or("", |word| self.text(word))
    }

    /// Adds the word that starts at `at`, and returns where it ends.
    fn add_word(&mut self, source: &[u8], mut at: usize, pipeline: &mut Pipeline) -> usize {
        let (start, first, mut quote, mut quotings) = (self.bytes.len(), source[at], None, 0);
        let is_operator = OPERATORS.contains(&first);
        while let Some(&byte) = source.get(at) {
            let is_escape = |next: &u8| quote.is_none() || b"\"\\$`".contains(next);
            match (byte, quote) {
                _ if is_operator && byte != first => break,
                _ if is_operator => self.push(byte, at),
                (b'\\', None | Some(b'"')) if source.get(at + 1).is_some_and(is_escape) => {
                    (at, quotings) = (at + 1, quotings + 1);
                    self.push(source[at], at);
                }
                (b'\'' | b'"', None) => (quote, quotings) = (Some(byte), quotings + 1),
                _ if Some(byte) == quote => quote = None,
                (..=b' ' | b';' | b'&', None) => break,
                (_, None) if OPERATORS.contains(&byte) => break,
                _ => self.push(byte, at),
            }
            at += 1;
        }
        pipeline.is_disguised |=
            quotings > 1 || quotings > 0 && self.bytes[start..].contains(&b'=');
        pipeline.words.push(start..self.bytes.len());
        self.push(0, at - 1);
        at
    }

    fn push(&mut self, byte: u8, offset: usize) {
        self.bytes.push(byte);
        self.offsets.push(offset);
    }
}

fn line_length(text: &[u8]) -> usize {
    memchr::memchr(b'\n', text).unwrap_or(text.len())
}

/// Returns the body of the here-document that starts at `start`, and where its last line ends.
fn document(text: &str, start: usize, delimiter: &str) -> (Range<usize>, usize) {
    let mut at = start;
    for line in text[start..].split_inclusive('\n') {
        // The dash is that of `<<-`.
        if line.trim() == delimiter.trim_start_matches('-') && !line.trim().is_empty() {
            return (start..at, at + line.len());
        }
        at += line.len();
    }
    (start..at, at)
}
