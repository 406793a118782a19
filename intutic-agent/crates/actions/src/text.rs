//! Short quotes of commands, and the marker for a value that only running the command would reveal.

use intutic_dlp::precedes_secret;
use intutic_wire::words::listed;

/// Replaces the `$` of an expansion whose value is unknown. A plain `$` is then an ordinary
/// character, even when an inner shell parses the text again.
pub const UNKNOWN: char = '＄';
/// Stands for the unknown output of a command.
pub(crate) const COMPUTED: &str = "＄…";
pub(crate) const QUOTE_BYTES: usize = 120;

pub(crate) fn is_in_variable_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Yields the names of the variables that `text` expands and whose values are unknown.
pub(crate) fn unknown_variables(text: &str) -> impl Iterator<Item = &str> {
    text.split(UNKNOWN).skip(1).filter_map(|rest| rest.split(|c| !is_in_variable_name(c)).next())
}

/// The runs of letters and digits in `text`.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty())
}

pub fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}

/// Returns at most `bytes` of `text`. A word that would be cut is dropped whole, because the
/// scrubbing of traces and messages would miss half a secret.
pub(crate) fn cut(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.replace(UNKNOWN, "$");
    }
    let kept = &text[..text.floor_char_boundary(bytes - '…'.len_utf8())];
    let whole = match kept.rfind(char::is_whitespace) {
        Some(_) => kept.trim_end_matches(|c: char| !c.is_whitespace()),
        None => kept.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || "-_+/=.".contains(c)),
    };
    whole.replace(UNKNOWN, "$") + "…"
}

/// Joins `words` into a line that a shell would split into the same words.
pub fn command_line<S: AsRef<str>>(words: &[S]) -> String {
    let spelled = |word: &S| match word.as_ref() {
        word if !word.is_empty() && word.chars().all(is_bare) => word.to_owned(),
        word if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) => {
            format!("\"{word}\"")
        }
        word => format!("'{}'", word.replace('\'', r"'\''")),
    };
    Vec::from_iter(words.iter().map(spelled)).join(" ")
}

/// Whether a character needs no quotes. The marks for a hidden, omitted or unknown value need none.
fn is_bare(c: char) -> bool {
    c.is_alphanumeric() || "-_./=:@,+%^[]…＄".contains(c)
}

/// Returns the words of a command that say what it does. The quote goes into the log, so any word
/// that could be a header value, a query or a password is left out.
pub(crate) fn quote(argv: &[String]) -> String {
    let mut line = String::new();
    let mut follows_secret = false;
    for word in argv {
        if line.len() > QUOTE_BYTES {
            break;
        }
        let word = &word[..word.ceil_char_boundary(QUOTE_BYTES + 1)];
        let shown = if follows_secret { None } else { harmless_part(word) };
        follows_secret = listed("-p -u -a -d --data --user", word) && !argv[0].ends_with("git")
            || precedes_secret(word);
        if shown.is_some() || !line.ends_with('…') {
            line.extend([if line.is_empty() { "" } else { " " }, shown.unwrap_or("…")]);
        }
    }
    cut(&line, QUOTE_BYTES)
}

fn harmless_part(word: &str) -> Option<&str> {
    let is_plain =
        |text: &str| text.chars().all(|c| c.is_alphanumeric() || "-_./~*+<>＄…".contains(c));
    match word.split_once("://") {
        Some((_, rest)) if !rest.contains('@') => word.split(['?', '#', ' ']).next(),
        _ if word.starts_with("-p") && word.len() > 4 => None,
        _ => is_plain(word).then_some(word),
    }
}
