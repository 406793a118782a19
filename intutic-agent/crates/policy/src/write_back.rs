//! A call that would put one of our placeholders into a file, where the real value was.
//!
//! Fires: `Write` with a `.env` that the model read redacted.
//! Does not: a search for the placeholder, or an edit of a file that has one already.

use intutic_wire::ToolCall;
use serde_json::Value;

use crate::detectors::Objection;
use crate::dlp::has_placeholder;
use crate::{Disposition, Finding};

pub(crate) const CODE: &str = "OUTPUT_DLP";

/// A tool writes if one of these is a word of its name.
const WRITING_WORDS: [&str; 9] = [
    "write",
    "edit",
    "multiedit",
    "notebookedit",
    "editor",
    "replace",
    "patch",
    "insert",
    "append",
];
const SHELL_WORDS: [&str; 6] = ["bash", "shell", "exec", "command", "cmd", "terminal"];
const WRITING_COMMANDS: [&str; 7] =
    ["apply_patch", "tee ", "sed -i", "perl -pi", ".write(", ".write_text(", "writeFile"];
/// The arguments that quote what the file holds now.
const OLD_TEXT: [&str; 4] = ["old_string", "old_str", "oldText", "oldString"];

pub(crate) fn check(call: &ToolCall<'_>) -> Option<Objection> {
    if !call.arguments.contains("REDACTED") {
        return None;
    }
    let name = call.name.to_ascii_lowercase();
    let is = |words: &[&str]| name.split(['_', '-', '.']).any(|word| words.contains(&word));
    let arguments = serde_json::from_str(call.arguments).unwrap_or(call.arguments.into());
    let writes = if is(&WRITING_WORDS) || name.ends_with("create_file") {
        has_new_text(&arguments, &has_placeholder)
    } else {
        is(&SHELL_WORDS) && has_new_text(&arguments, &|text| has_placeholder(text) && writes(text))
    };
    let reason = "it would write a placeholder where the real value is";
    let advice = "The value was hidden from you and is still there. Edit only the lines around it.";
    writes.then(|| Objection::new(Disposition::Kill, "dlp.placeholder", reason, advice))
}

pub(crate) fn finding(objection: &Objection) -> Finding {
    let reason = format!("a call was withheld: {}", objection.reason);
    let found = Finding::new("dlp", "DATA_EXFILTRATION", objection.rule.clone(), reason);
    Finding { disposition: objection.disposition, ..found }
}

/// An edit that quotes a placeholder as the old text finds one in the file, or fails.
fn has_new_text(value: &Value, test: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Value::String(text) => test(text),
        Value::Array(items) => items.iter().any(|item| has_new_text(item, test)),
        Value::Object(members) => {
            !OLD_TEXT.iter().filter_map(|key| members.get(*key)?.as_str()).any(has_placeholder)
                && members.values().any(|member| has_new_text(member, test))
        }
        _ => false,
    }
}

fn writes(command: &str) -> bool {
    let pieces = command.split('>');
    let redirects = pieces.clone().zip(pieces.skip(1)).any(|(before, after)| {
        let is_no_file = ["&", "=", "/dev/"].iter().any(|to| after.trim_start().starts_with(to));
        !before.ends_with(['=', '-']) && !after.is_empty() && !is_no_file
    });
    redirects || WRITING_COMMANDS.iter().any(|word| command.contains(word))
}
