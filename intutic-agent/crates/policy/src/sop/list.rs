//! Reads a list however it was written: `a, b`, `[a, b]`, or `- a` on lines of its own.

use super::{Fault, Line};

pub(super) struct Item<'a> {
    pub(super) line: usize,
    pub(super) text: &'a str,
    pub(super) quoted: bool,
}

pub(super) fn items<'a>(value: &[Line<'a>]) -> Result<Vec<Item<'a>>, Fault> {
    let mut items = Vec::new();
    let mut open_bracket = None;
    for (index, &Line { number: line, text }) in value.iter().enumerate() {
        let mut rest = text.trim_start();
        if index > 0 || rest.starts_with("- ") {
            rest = rest.strip_prefix('-').unwrap_or(rest);
        }
        while let Some(first) = rest.trim_start().chars().next() {
            rest = rest.trim_start();
            let after = &rest[first.len_utf8()..];
            rest = match first {
                '#' => "",
                ',' => after,
                '[' if open_bracket.replace(line).is_none() => after,
                ']' if open_bracket.take().is_some() => after,
                '[' | ']' => {
                    let problem = format!("this `{first}` has no partner");
                    return Err(Fault::new(line, problem, "write one list, as in `[a, b]`"));
                }
                '"' | '\'' => {
                    let (inside, after) = after.split_once(first).ok_or_else(|| {
                        Fault::new(
                            line,
                            "a quote is never closed",
                            format!("add the closing {first}"),
                        )
                    })?;
                    // People quote a whole list as readily as one name.
                    let names = inside.split(',').map(str::trim).filter(|name| !name.is_empty());
                    items.extend(names.map(|text| Item { line, text, quoted: true }));
                    after
                }
                _ => {
                    let (text, after) = rest.split_at(plain_length(rest));
                    if !matches!(text.trim_end(), "~" | "null") {
                        items.push(Item { line, text: text.trim_end(), quoted: false });
                    }
                    after
                }
            };
        }
    }
    match open_bracket {
        Some(line) => Err(Fault::new(line, "this `[` is never closed", "end the list with `]`")),
        None => Ok(items),
    }
}

/// An item without quotes ends at a comma, a closing bracket or a comment.
fn plain_length(text: &str) -> usize {
    let ends = |&(at, c): &(usize, char)| {
        matches!(c, ',' | ']') || (c == '#' && text[..at].ends_with(char::is_whitespace))
    };
    text.char_indices().find(ends).map_or(text.len(), |(at, _)| at)
}
