//! Commands and prompts as the log keeps them: as written, scrubbed, and up to a length.

use intutic_dlp::Scanner;

use crate::classify::sensitive::is_secret_path;
use crate::text::command_line;

pub const COMMAND_BYTES: usize = 4000;
pub const PROMPT_BYTES: usize = 8000;
/// No more than this many times its limit is read of a text, which bounds the time. For a command,
/// that is less than the kernel reports of a process's arguments.
pub(crate) const READ_FACTOR: usize = 4;
const MARK_BYTES: usize = 40;

pub fn command(scanner: &Scanner, text: &str) -> String {
    recorded(scanner, text, COMMAND_BYTES)
}

pub fn prompt(scanner: &Scanner, text: &str) -> String {
    recorded(scanner, text, PROMPT_BYTES)
}

/// The part of `text` from which [`prompt`] makes the same record as from all of it.
pub fn start_of_prompt(text: &str) -> &str {
    &text[..text.ceil_char_boundary(PROMPT_BYTES * READ_FACTOR + 1)]
}

/// A program's arguments as one line.
pub fn arguments(scanner: &Scanner, words: &[String]) -> String {
    let bytes: usize = words.iter().map(|word| word.len() + 1).sum();
    let line = command_line(&scanner.scrub_arguments(words, is_secret_path));
    shortened(&line, COMMAND_BYTES, bytes <= COMMAND_BYTES * READ_FACTOR)
}

/// A program's arguments, each of which may be as long as a prompt.
pub fn words(scanner: &Scanner, words: &[String]) -> Vec<String> {
    let scrubbed = scanner.scrub_arguments(words, is_secret_path);
    scrubbed.iter().map(|word| shortened(word, PROMPT_BYTES, true)).collect()
}

/// Keeps only the program and the names of its options, since any other word may be a prompt.
pub fn without_operands(words: &[String]) -> Vec<String> {
    let mut kept = Vec::from_iter(words.first().cloned());
    for word in words.iter().skip(1) {
        let (name, value) = word.split_once('=').map_or((&**word, ""), |(name, _)| (name, "=…"));
        // A short option may have its value joined to it.
        let is_option = (name.starts_with("--") || name.starts_with('-') && name.len() <= 3)
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let shown = if is_option { format!("{name}{value}") } else { "…".to_owned() };
        kept.extend((is_option || kept.last() != Some(&shown)).then_some(shown));
    }
    kept
}

fn recorded(scanner: &Scanner, text: &str, limit: usize) -> String {
    let read = &text[..text.floor_char_boundary(limit * READ_FACTOR)];
    shortened(&scanner.scrub_command(read, is_secret_path), limit, read.len() == text.len())
}

/// Cuts the middle out of a long text, since a script often ends with what matters. If the text is
/// not whole, its end is dropped instead: half a secret there has matched no pattern.
fn shortened(text: &str, limit: usize, is_whole: bool) -> String {
    let start = |bytes| &text[..text.floor_char_boundary(bytes)];
    let room = limit - MARK_BYTES;
    if !is_whole {
        return format!("{}[… the rest is cut]", start(room.min(text.len() / 2)));
    }
    if text.len() <= limit {
        return text.to_owned();
    }
    let (start, end) =
        (start(room / 4 * 3), &text[text.ceil_char_boundary(text.len() - room / 4)..]);
    format!("{start}[… {} bytes cut …]{end}", text.len() - start.len() - end.len())
}
