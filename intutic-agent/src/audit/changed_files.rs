//! Describes the files that a run changed, from what its log holds.

use intutic_evidence::event::{ChangeKind, FileChange, RunChanges};

use crate::support::terminal::{counted, plain};

/// A line for each changed file, followed by its diff if `with_diffs` is set. The text is safe to
/// print on a terminal.
pub(crate) fn text(changes: &RunChanges, with_diffs: bool) -> String {
    if changes.changed_files == 0 {
        return String::new();
    }
    let mut text = format!("\n{} changed\n", counted(changes.changed_files, "file"));
    for file in &changes.files {
        text += &format!("  {}\n", plain(&heading(file)));
        for line in
            file.diff.iter().filter(|_| with_diffs).flat_map(|own| own.split_terminator('\n'))
        {
            text += &format!("    {}\n", Vec::from_iter(line.split('\t').map(plain)).join("\t"));
        }
    }
    match unlisted(changes, changes.files.len()) {
        0 => text,
        more => text + &format!("  and {more} more, which the log does not list\n"),
    }
}

/// The first `most` names, as in "a, b and 3 more".
pub(crate) fn names(changes: &RunChanges, most: usize) -> String {
    let names = Vec::from_iter(changes.files.iter().take(most).map(|file| &*file.path)).join(", ");
    match unlisted(changes, most) {
        0 => names,
        more => format!("{names} and {more} more"),
    }
}

/// How many changed files the first `entries` leave out.
fn unlisted(changes: &RunChanges, entries: usize) -> u64 {
    let listed = changes.files.iter().take(entries).map(|file| file.files.unwrap_or(1));
    listed.fold(changes.changed_files, u64::saturating_sub)
}

fn heading(file: &FileChange) -> String {
    let word = match file.change {
        ChangeKind::Added => "added",
        ChangeKind::Changed => "changed",
        ChangeKind::Deleted => "deleted",
    };
    let size = file.diff.as_ref().filter(|_| file.omitted.is_none()).map(|diff| {
        let count = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
        format!("+{} -{}", count('+'), count('-'))
    });
    let mode = file.new_mode.as_ref().map(|new| match &file.old_mode {
        Some(old) => format!("mode {old} to {new}"),
        None => format!("mode {new}"),
    });
    let omitted = file.omitted.as_ref().map(|cause| match file.diff {
        Some(_) => format!("cut short: {cause}"),
        None => format!("no diff: {cause}"),
    });
    let files = file.files.map(|count| counted(count, "file"));
    match Vec::from_iter([files, size, mode, omitted].into_iter().flatten()).join("; ") {
        notes if notes.is_empty() => format!("{word:<8}{}", file.path),
        notes => format!("{word:<8}{} ({notes})", file.path),
    }
}
