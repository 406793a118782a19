//! Adds an item to a list in the text of a policy file. Every other byte stays as it is.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::reader::is_word;

const INDENT: &str = "    ";

/// Returns `text` with `item` in the list `key` of `section`, or `None` if it has no place for one.
pub(super) fn with_item(text: &str, (section, key): (&str, &str), item: &str) -> Option<String> {
    let document = DeTable::parse(text).ok()?;
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let literal = toml::Value::from(item).to_string();
    let new_list = format!("{key} = [{newline}{INDENT}{literal},{newline}]");
    let Some((name, table)) = entry(document.get_ref(), section) else {
        let gap =
            newline.repeat(if text.is_empty() { 0 } else { 2 - usize::from(text.ends_with('\n')) });
        return Some(format!("{text}{gap}[{section}]{newline}{new_list}{newline}"));
    };
    let fields = table.get_ref().as_table()?;
    let insertions = match entry(fields, key) {
        Some((_, list)) => {
            let items =
                list.get_ref().as_array().map_or(std::slice::from_ref(list), |all| &all[..]);
            if items.iter().any(|own| own.get_ref().as_str().is_some_and(|own| own.trim() == item))
            {
                return Some(text.to_owned());
            }
            let Range { start, end } = list.span();
            match list.get_ref().is_array() {
                true => {
                    into_list(text, end - 1, items.last().map(Spanned::span), &literal, newline)
                }
                false => vec![(start, "[".to_owned()), (end, format!(", {literal}]"))],
            }
        }
        None if text[table.span()].starts_with('{') => {
            let comma = if fields.is_empty() { " " } else { "," };
            vec![(table.span().start + 1, format!(" {key} = [{literal}]{comma}"))]
        }
        None => {
            let has_header = text[..name.span().start].trim_end_matches([' ', '\t']).ends_with('[');
            let prefix =
                if has_header { String::new() } else { format!("{}.", &text[name.span()]) };
            let last = fields.values().map(|value| value.span().end).max();
            vec![(
                line_end(text, last.unwrap_or(name.span().end)),
                format!("{newline}{prefix}{new_list}"),
            )]
        }
    };
    let mut text = text.to_owned();
    insertions.iter().rev().for_each(|(at, more)| text.insert_str(*at, more));
    Some(text)
}

/// The insertions for a list whose `]` is at `close`, and whose last item is at `last`.
fn into_list(
    text: &str,
    close: usize,
    last: Option<Range<usize>>,
    literal: &str,
    newline: &str,
) -> Vec<(usize, String)> {
    let own_line = line_start(text, close);
    if !text[own_line..close].trim().is_empty() {
        return vec![
            last.map_or((close, literal.to_owned()), |last| (last.end, format!(", {literal}"))),
        ];
    }
    let before_last = last.as_ref().map(|last| &text[line_start(text, last.start)..last.start]);
    let indent = before_last.filter(|own| own.trim().is_empty()).unwrap_or(INDENT);
    let lacks_comma = |last: &Range<usize>| {
        !text[last.end..close].lines().any(|line| line.trim_start().starts_with(','))
    };
    let comma = last.filter(lacks_comma).map(|last| (last.end, ",".to_owned()));
    comma.into_iter().chain([(own_line, format!("{indent}{literal},{newline}"))]).collect()
}

fn entry<'a, 'i>(
    table: &'a DeTable<'i>,
    key: &str,
) -> Option<(&'a Spanned<DeString<'i>>, &'a Spanned<DeValue<'i>>)> {
    table.iter().find(|(name, _)| is_word(name.get_ref(), key))
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..].find(['\r', '\n']).map_or(text.len(), |length| at + length)
}

#[cfg(test)]
mod tests {
    use super::with_item;

    #[test]
    fn an_item_is_added_in_the_layout_that_the_file_has() {
        for (before, after) in [
            ("", "[egress]\nallow = [\n    \"b\",\n]\n"),
            ("version = 1 # é", "version = 1 # é\n\n[egress]\nallow = [\n    \"b\",\n]\n"),
            ("[egress] # x\n# y\n[env]", "[egress] # x\nallow = [\n    \"b\",\n]\n# y\n[env]"),
            ("[egress]\nask = 'a' # x", "[egress]\nask = 'a' # x\nallow = [\n    \"b\",\n]"),
            ("egress.ask = 'a'\n[env]", "egress.ask = 'a'\negress.allow = [\n    \"b\",\n]\n[env]"),
            ("egress = {}", "egress = { allow = [\"b\"] }"),
            ("egress = { ask = 'a' }", "egress = { allow = [\"b\"], ask = 'a' }"),
            ("[Egress]\nAllow = 'a' # x", "[Egress]\nAllow = ['a', \"b\"] # x"),
            ("egress.allow = []", "egress.allow = [\"b\"]"),
            ("egress.allow = ['a',] # ]", "egress.allow = ['a', \"b\",] # ]"),
            ("egress.allow = [\n]", "egress.allow = [\n    \"b\",\n]"),
            ("egress.allow = [\n\t'a' # x, y\n]", "egress.allow = [\n\t'a', # x, y\n\t\"b\",\n]"),
            (
                "egress.allow = [\n  'a',\n  # 'c',\n]",
                "egress.allow = [\n  'a',\n  # 'c',\n  \"b\",\n]",
            ),
            ("egress.allow = ['b']", "egress.allow = ['b']"),
        ] {
            let windows = |text: &str| format!("\u{feff}# x\n{text}").replace('\n', "\r\n");
            let mut files = vec![(before.to_owned(), after.to_owned())];
            files.extend((!before.is_empty()).then(|| (windows(before), windows(after))));
            for (before, after) in files {
                assert_eq!(with_item(&before, ("egress", "allow"), "b").as_ref(), Some(&after));
                after.parse::<toml::Table>().unwrap();
            }
        }
    }
}
