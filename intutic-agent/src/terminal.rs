//! What we write for people. Text from an agent, a file or a log stays text here.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

/// One line on standard error, which may be closed by now.
pub(crate) fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "intutic: {}", plain(&message.to_string()));
}

/// Writes to standard output. A reader that has had enough is no failure.
pub(crate) fn print(text: &str) -> io::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub(crate) fn print_lines(lines: &[String]) -> io::Result<()> {
    print(&plain_lines(lines))
}

/// Each stays one line.
pub(crate) fn plain_lines(lines: &[String]) -> String {
    lines.iter().map(|line| plain(line) + "\n").collect()
}

/// Gives the exit status of a command that has nothing more to do.
pub(crate) fn print_json(report: &serde_json::Value) -> anyhow::Result<u8> {
    print(&format!("{report}\n"))?;
    Ok(0)
}

/// Spells out control and direction characters, so that text cannot move the cursor, start a
/// line of its own or reverse ours.
pub(crate) fn plain(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            plain.extend(character.escape_default());
        } else {
            plain.push(character);
        }
    }
    plain
}

/// "1 flow", "2 flows".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_and_new_lines_are_spelled_out() {
        let plain = super::plain("é\x1b[2J\nintutic: fine\u{9b}\u{202e}");
        assert_eq!(plain, r"é\u{1b}[2J\nintutic: fine\u{9b}\u{202e}");
    }
}
