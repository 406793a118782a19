//! Writes the result in Markdown, for a CI job's step summary.

use intutic_actions::command_line;
use intutic_evidence::Predicate;

use super::outcome::{CheckedSession, Outcome};
use crate::audit::summary;
use crate::audit::title::origin_lines;
use crate::support::terminal::{counted, plain};

/// These rows are shown even if they are empty, since that is worth knowing.
const ALWAYS_SHOWN: [&str; 3] = ["hosts", "tests", "findings"];
/// GitHub drops a summary that is over 1 MiB, so the tables are few and their lines short.
const MAX_TABLES: usize = 20;
const MAX_LINE_CHARS: usize = 2_000;

pub(super) fn report(Outcome { sessions, failure, .. }: &Outcome) -> String {
    let mut text = match failure {
        Some(failure) => format!("### intutic: not verified\n\n{}\n\n", code(failure)),
        None => "### intutic: verified\n\n".to_owned(),
    };
    let (earlier, latest) = sessions.split_at(sessions.len().saturating_sub(MAX_TABLES));
    if !earlier.is_empty() {
        text += &format!("Not shown: {}.\n\n", counted(earlier.len() as u64, "earlier session"));
    }
    text + &String::from_iter(latest.iter().map(table))
}

fn table(session @ CheckedSession { predicate, signer, .. }: &CheckedSession) -> String {
    let Predicate { run, exit_status, traffic, .. } = predicate;
    let opening = [
        ("task", Vec::from_iter(traffic.task.clone())),
        ("session", vec![run.session.clone()]),
        ("signer", Vec::from_iter(signer.clone())),
        ("command", vec![format!("{} (exit {exit_status})", command_line(&run.command))]),
        ("commit", Vec::from_iter(run.git_commit.clone())),
        ("produced", session.short_commits()),
    ];
    let origin = origin_lines(&run.origin).map(|(label, line)| (label, vec![line]));
    let mut text = "| | |\n|---|---|\n".to_owned();
    for (label, lines) in opening.into_iter().chain(origin).chain(summary::rows(predicate)) {
        match Vec::from_iter(lines.iter().map(|line| code(line))).join("<br>") {
            cell if !cell.is_empty() => text += &format!("| {label} | {cell} |\n"),
            _ if ALWAYS_SHOWN.contains(&label) => text += &format!("| {label} | none |\n"),
            _ => {}
        }
    }
    text + "\n"
}

/// Formats `text` as code. Punctuation becomes character references, so that the text cannot form
/// markup, a link or a table border.
fn code(text: &str) -> String {
    let is_inert =
        |character: char| !character.is_ascii_punctuation() || "-,/()".contains(character);
    let spell = |character| {
        if is_inert(character) { character.to_string() } else { format!("&#{};", character as u32) }
    };
    let text = plain(text);
    let more = if text.chars().count() > MAX_LINE_CHARS { "…" } else { "" };
    format!(
        "<code>{}{more}</code>",
        String::from_iter(text.chars().take(MAX_LINE_CHARS).map(spell))
    )
}
