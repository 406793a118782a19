//! Cuts an SOP file into its keys and its prose.
//!
//! The format looks like YAML and is not: a key may be repeated, and a list needs no brackets.

use super::keys::{self, Key};
use super::{Fault, Line};

pub(super) struct Entry<'a> {
    pub(super) key: Key,
    /// What follows the colon, and the lines under it.
    pub(super) value: Vec<Line<'a>>,
}

/// The entries and the prose of `text`, whose lines end in LF.
pub(super) fn split(text: &str) -> Result<(Vec<Entry<'_>>, String), Fault> {
    let lines: Vec<_> = (1..)
        .zip(text.lines())
        .map(|(number, text)| Line { number, text })
        .skip_while(|line| line.text.trim().is_empty())
        .collect();
    let (front, prose) = match &lines[..] {
        [fence, rest @ ..] if is_fence(fence) => {
            let end = rest.iter().position(|line| is_fence(line) || line.text.trim_end() == "...");
            let end = end.ok_or_else(|| {
                let mend = "add a line with `---` after the last key";
                Fault::new(fence.number, "the front matter that opens here is never closed", mend)
            })?;
            (&rest[..end], &rest[end + 1..])
        }
        all => (&[][..], all),
    };
    let entries = entries(front)?;
    refuse_stray_rules(prose)?;
    let prose: Vec<_> = prose.iter().map(|line| line.text).collect();
    Ok((entries, prose.join("\n").trim().to_owned()))
}

fn is_fence(line: &Line<'_>) -> bool {
    let text = line.text.trim();
    let rest = text.trim_start_matches('-').trim_start();
    text.starts_with("---") && (rest.is_empty() || rest.starts_with('#'))
}

fn entries<'a>(lines: &[Line<'a>]) -> Result<Vec<Entry<'a>>, Fault> {
    let mut entries: Vec<Entry<'a>> = Vec::new();
    let mut key_indent = 0;
    for &line in lines {
        let text = line.text.trim_start();
        if text.is_empty() || text.starts_with('#') {
            continue;
        }
        let indent = line.text.len() - text.len();
        let pair = key_and_value(text);
        let rule = pair.as_ref().map(|(name, _)| name).filter(|name| keys::is_rule(name));
        let goes_on = |entry: &&mut Entry<'_>| {
            let above = entry.value.last().map_or("", |line| line.text.trim_end());
            let wraps = above.ends_with([',', '[']) && pair.is_none();
            indent > key_indent || text.starts_with(['-', ']']) || wraps
        };
        if let Some(entry) = entries.last_mut().filter(goes_on) {
            if let Some(name) = rule {
                let problem = format!("`{name}` is not a key of its own here");
                return Err(Fault::new(line.number, problem, "line it up with the key above"));
            }
            entry.value.push(line);
        } else if let Some((name, text)) = pair {
            let key = keys::look_up(&name, line.number)?;
            entries.push(Entry { key, value: vec![Line { text, ..line }] });
            key_indent = indent;
        } else {
            let mend = "write `key: value`, or move prose below the closing `---`";
            return Err(Fault::new(line.number, "this line has no key", mend));
        }
    }
    Ok(entries)
}

/// The key, in lower case and without quotes or a list's dash, and what follows its colon.
fn key_and_value(text: &str) -> Option<(String, &str)> {
    let (key, value) = text.split_once(':')?;
    Some((
        key.trim_matches(|c: char| c.is_whitespace() || "\"'-".contains(c)).to_lowercase(),
        value,
    ))
}

/// A rule outside the fences would be read as prose and enforce nothing.
fn refuse_stray_rules(prose: &[Line<'_>]) -> Result<(), Fault> {
    let mut in_code = false;
    for (index, line) in prose.iter().enumerate() {
        let text = line.text.trim_start();
        in_code ^= text.starts_with("```") || text.starts_with("~~~");
        let Some((name, _)) = key_and_value(text) else { continue };
        // A sentence may well begin with "Roles:" or "Mode:".
        let unmistakable = name.contains('_') || (index == 0 && text.starts_with(&name));
        if !in_code && unmistakable && keys::is_rule(&name) {
            let mend = "put it between two `---` lines at the very top of the file, \
                        or in a code block if it is an example";
            return Err(Fault::new(
                line.number,
                format!("`{name}` is outside the front matter"),
                mend,
            ));
        }
    }
    Ok(())
}
