//! Terminal output. Control characters are escaped, so that text from an agent, a file or a log
//! cannot act on the terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::Serialize;

/// Prints one line on standard error. A failure is ignored, since the stream may be closed.
pub(crate) fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "intutic: {}", plain(&message.to_string()));
}

/// Writes to standard output. A broken pipe, as after `| head`, is not an error.
pub(crate) fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Prints one line of a continuing stream. Returns false once the reader has gone.
pub(crate) fn keep_printing(line: &str) -> bool {
    writeln!(io::stdout(), "{line}").is_ok()
}

/// The lines of a table, with each column but the last padded to its widest cell.
pub(crate) fn columns(rows: &[impl AsRef<[String]>]) -> Vec<String> {
    let rows = rows.iter().map(|row| Vec::from_iter(row.as_ref().iter().map(|cell| plain(cell))));
    let rows = Vec::from_iter(rows);
    let widest = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(widest));
    let line = |row: &Vec<String>| {
        // `format!` panics on a width of over 65,535.
        let padding = |cell: &str, width| " ".repeat(width + 2 - cell.chars().count());
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &padding(cell, width));
        String::from_iter(cells).trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

pub(crate) fn print_lines(lines: &[String]) -> io::Result<()> {
    print(&plain_lines(lines))
}

/// Escapes and joins `lines`. A line break within one of them is escaped too.
pub(crate) fn plain_lines(lines: &[String]) -> String {
    lines.iter().map(|line| plain(line) + "\n").collect()
}

/// Prints `report` as one line of JSON, and returns the exit status 0.
pub(crate) fn print_json(report: &impl Serialize) -> anyhow::Result<u8> {
    print(&json_line(report)?)?;
    Ok(0)
}

pub(crate) fn json_line(report: &impl Serialize) -> serde_json::Result<String> {
    Ok(json(report, is_hidden)? + "\n")
}

/// Serialises `value` on one line, with a `\u` escape for each character that `is_escaped` accepts.
pub(crate) fn json(
    value: &impl Serialize,
    is_escaped: fn(char) -> bool,
) -> serde_json::Result<String> {
    let text = serde_json::to_string(value)?;
    let (mut escaped, mut copied) = (String::with_capacity(text.len()), 0);
    for (at, character) in text.match_indices(is_escaped) {
        escaped.push_str(&text[copied..at]);
        escaped.extend(character.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
        copied = at + character.len();
    }
    Ok(escaped + &text[copied..])
}

/// Whether a terminal would treat the character as a command, or show nothing for it.
pub(crate) fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}

/// Spells out control and direction characters, so that text cannot move the cursor, start a
/// line of its own or reverse ours.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hidden(character) {
            plain.extend(character.escape_default());
        } else {
            plain.push(character);
        }
    }
    plain
}

/// `path` as one word of a command that the user may paste into a shell.
pub(crate) fn shell_word(path: &Path) -> String {
    let is_safe = |byte: &u8| byte.is_ascii_alphanumeric() || b"/._-+@".contains(byte);
    let bytes = path.as_os_str().as_bytes();
    match path.to_str().filter(|text| !text.contains(is_hidden)) {
        Some(text) if bytes.iter().all(is_safe) => text.to_owned(),
        Some(text) => format!("'{}'", text.replace('\'', r"'\''")),
        None => {
            let spell = |byte: &u8| {
                if is_safe(byte) { char::from(*byte).to_string() } else { format!("\\{byte:03o}") }
            };
            format!("$'{}'", String::from_iter(bytes.iter().map(spell)))
        }
    }
}

/// Writes a count with its noun, as in "1 flow" or "2 flows".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_and_new_lines_are_spelled_out() {
        let plain = super::plain("é\x1b[2J\nintutic: fine\u{9b}\u{202e}");
        let json = super::json(&"\x1b\u{9b}\u{e0041}é", super::is_hidden).unwrap();
        assert_eq!(json, r#""\u001b\u009b\udb40\udc41é""#);
        assert_eq!(plain, r"é\u{1b}[2J\nintutic: fine\u{9b}\u{202e}");
    }
}
