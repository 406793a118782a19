//! Lays a question out on the screen.
//!
//! The agent's text is escaped, and each of its lines starts with a label or a bar, so it cannot
//! pass for ours. The choices always fit on the screen; a long text is shown in parts.

use std::fmt::Write;
use std::time::Duration;

use intutic_sandbox::WindowSize;

use super::menu::Menu;
use crate::support::terminal::{counted, plain};

/// The smallest window in which a question can be read.
const LEAST_ROWS: u16 = 10;
const LEAST_COLUMNS: u16 = 44;
/// What stands in for a question while the window is smaller.
const TOO_SMALL: [&str; 3] = ["intutic has a question.", "Enlarge the window.", "Esc denies it."];
const MOST_COLUMNS: usize = 100;
const LABEL_COLUMNS: usize = 9;

const PLAIN: &str = "0";
const BOLD: &str = "0;1";
const FAINT: &str = "0;2";
const REVERSED: &str = "0;7";

pub(super) struct Page {
    pub(super) title: &'static str,
    /// The host, or the action.
    pub(super) subject: String,
    /// Labels, and their texts.
    pub(super) facts: Vec<(&'static str, String)>,
    pub(super) choices: Vec<Choice>,
    /// Why the last answer could not be carried out.
    pub(super) failure: Option<String>,
}

pub(super) struct Choice {
    pub(super) label: &'static str,
    pub(super) is_available: bool,
}

/// A style, and a text that fits the width.
type Line = (&'static str, String);

pub(super) fn fits(size: WindowSize) -> bool {
    size.rows >= LEAST_ROWS && size.columns >= LEAST_COLUMNS
}

/// Whether the window has room at least for [`TOO_SMALL`]. A terminal with no size has none.
pub(super) fn fits_notice(size: WindowSize) -> bool {
    usize::from(size.rows) >= TOO_SMALL.len()
        && TOO_SMALL.iter().all(|line| line.len() < usize::from(size.columns))
}

fn too_small(size: WindowSize) -> Vec<Line> {
    let width = usize::from(size.columns).saturating_sub(1);
    let lines = TOO_SMALL.iter().take(size.rows.into());
    lines.map(|line| (BOLD, line.chars().take(width).collect())).collect()
}

impl Page {
    /// The escape sequences that draw the whole screen. `is_ready` is whether keys count yet.
    pub(super) fn draw(
        &self,
        size: WindowSize,
        (menu, is_ready): (&Menu, bool),
        left: Duration,
    ) -> String {
        let mut drawing = String::new();
        for (at, (style, text)) in self.lines(size, (menu, is_ready), left).iter().enumerate() {
            let _ = write!(drawing, "\x1b[{};1H\x1b[{style}m{text}\x1b[0m\x1b[K", at + 1);
        }
        drawing + "\x1b[J"
    }

    fn lines(
        &self,
        size: WindowSize,
        (menu, is_ready): (&Menu, bool),
        left: Duration,
    ) -> Vec<Line> {
        if !fits(size) {
            return too_small(size);
        }
        // The last column stays empty, since terminals differ in what follows a write to it.
        let width = usize::from(size.columns).min(MOST_COLUMNS) - 1;
        let mut body = self.body(width);
        let fixed = 3 + self.choices.len();
        let room = usize::from(size.rows) - fixed;
        let gap = Vec::from_iter((room >= body.len().min(8) + 4).then(|| (PLAIN, String::new())));
        let room = room - 4 * gap.len();
        if body.len() > room {
            let part = room - 1;
            let start = menu.scrolls % body.len().div_ceil(part) * part;
            let end = body.len().min(start + part);
            let more = match body.len() - end {
                0 => "  That is the end. Space goes back.".to_owned(),
                rest => format!("  Space shows {}.", counted(rest as u64, "more line")),
            };
            body = [&body[start..end], &[(REVERSED, more + "  ")]].concat();
        }

        let clock = format!("{} s ", left.as_secs());
        let header = format!(" intutic has paused the agent{clock:>0$}", width - 29);
        let choices = self.choices.iter().enumerate().map(|(at, choice)| {
            let (style, mark) = match choice.is_available && is_ready {
                true if menu.selected == Some(at) => (REVERSED, '>'),
                true => (PLAIN, ' '),
                false => (FAINT, ' '),
            };
            let number = if choice.is_available { (at + 1).to_string() } else { "-".to_owned() };
            (style, format!(" {mark} {number}  {} ", choice.label))
        });
        let help = match (is_ready, width >= 60) {
            (false, _) => (FAINT, " Keys count once you have stopped typing."),
            (true, true) => (PLAIN, " Press a number, then Enter. Esc denies it this time."),
            (true, false) => (PLAIN, " Press a number, then Enter. Esc denies."),
        };
        let (title, help) = ((BOLD, format!(" {}", self.title)), (help.0, help.1.to_owned()));
        let parts = [vec![(REVERSED, header)], vec![title], body, choices.collect(), vec![help]];
        parts.join(&gap[..])
    }

    fn body(&self, width: usize) -> Vec<Line> {
        let labelled = |style, label: &str, text: &str| {
            let lines = wrap(text, width - LABEL_COLUMNS - 3).into_iter().enumerate();
            Vec::from_iter(lines.map(|(at, line)| {
                (style, format!("   {:LABEL_COLUMNS$}{line}", if at == 0 { label } else { "" }))
            }))
        };
        let failure = self.failure.iter().flat_map(|cause| labelled(BOLD, "Failed", cause));
        let subject = wrap(&self.subject, width - 5).into_iter();
        let subject = subject.map(|line| (BOLD, format!("   | {line}")));
        let facts = self.facts.iter().flat_map(|(label, text)| labelled(PLAIN, label, text));
        failure.chain(subject).chain([(PLAIN, String::new())]).chain(facts).collect()
    }
}

/// Escapes `text` and breaks it into lines, at a space where there is one. Any character outside
/// ASCII is taken to be wide.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let columns = |character: char| if character.is_ascii() { 1 } else { 2 };
    let mut lines = Vec::new();
    for line in text.split_terminator('\n') {
        let escaped = plain(&line.replace('\t', "    "));
        let mut rest = escaped.as_str();
        loop {
            let mut used = 0;
            let Some((end, _)) = rest.char_indices().find(|(_, character)| {
                used += columns(*character);
                used > width
            }) else {
                break;
            };
            let end = rest[..end].rfind(' ').filter(|at| *at > end / 2).map_or(end, |at| at + 1);
            lines.push(rest[..end].to_owned());
            rest = &rest[end..];
        }
        lines.push(rest.to_owned());
    }
    lines
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    fn shown(subject: &str, (rows, columns): (u16, u16), scrolls: usize) -> Vec<String> {
        let choice = |label| Choice { label, is_available: true };
        let page = Page {
            title: "Allow this?",
            subject: subject.to_owned(),
            facts: vec![("Reason", "it cannot be undone".to_owned())],
            choices: ["Once", "Session", "Always", "Never"].map(choice).into(),
            failure: None,
        };
        let mut menu = Menu::new(vec![true; 4], Instant::now());
        menu.scrolls = scrolls;
        let lines = page.lines(WindowSize { rows, columns }, (&menu, true), Duration::ZERO);
        lines.into_iter().map(|(_, text)| text).collect()
    }

    #[test]
    fn the_agents_text_cannot_act_on_the_terminal_or_pass_for_a_choice() {
        let lines = shown("ls\x1b[2J\r\n   1  Deny\u{202e}", (24, 80), 0);
        assert_eq!(lines[4..6], [r"   | ls\u{1b}[2J\r", r"   |    1  Deny\u{202e}"]);
    }

    #[test]
    fn every_line_of_a_long_text_can_be_seen_and_the_choices_always_are() {
        let long = String::from_iter((0..60).map(|at| format!("step-{at}; {}\n", "語".repeat(at))));
        for size in [(LEAST_ROWS, LEAST_COLUMNS), (15, 60), (24, 80), (50, 200)] {
            let pages = Vec::from_iter((0..200).map(|scrolls| shown(&long, size, scrolls)));
            for lines in &pages {
                let width = |line: &String| line.chars().count() + line.matches('語').count();
                assert!(lines.len() <= size.0.into(), "{lines:#?}");
                assert!(lines.iter().all(|line| width(line) < size.1.into()), "{lines:#?}");
                assert!(lines.iter().any(|line| line.contains("4  Never")));
            }
            assert!(pages[0].iter().any(|line| line.contains("more lines")));
            let all = pages.concat().concat();
            assert!((0..60).all(|at| all.contains(&format!("step-{at};"))));
        }
    }
}
