//! Short quotes of commands, and the marker for a value that only running the command would reveal.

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
pub fn command_line(words: &[String]) -> String {
    Vec::from_iter(words.iter().map(|word| spelled(word, ""))).join(" ")
}

/// Returns the start of a command, for a message. It may hold a secret. An argument that does not
/// fit is dropped whole, because the scrubber would miss half a secret.
pub fn quote(argv: &[String]) -> String {
    let mut line = String::new();
    for word in argv {
        line += if line.is_empty() { "" } else { " " };
        if line.len() + word.len() > QUOTE_BYTES {
            line.push('…');
            break;
        }
        // The reader leaves patterns unexpanded, so they were most likely written with no quotes.
        line += &spelled(word, "*?~＄");
    }
    line.replace(UNKNOWN, "$")
}

/// Quotes a word, unless it has only characters that need none, or that are among `bare`.
fn spelled(word: &str, bare: &str) -> String {
    // Brackets and `…` mark a value that is hidden or left out.
    let is_bare = |c: char| c.is_alphanumeric() || "-_./=:@,+%^[]…".contains(c) || bare.contains(c);
    match word {
        _ if !word.is_empty() && word.chars().all(is_bare) => word.to_owned(),
        _ if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) => {
            format!("\"{word}\"")
        }
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
