//! What SQL statements do. Comments and quoted text are not statements.

use super::reader::Reader;
use super::sensitive::names_people;
use super::text::listed;
use super::{Action, DestructiveSql};

impl Reader<'_> {
    /// Reads `source` as run on `target`.
    pub(super) fn sql(&mut self, source: &str, target: Option<&str>) {
        if !self.admits(source.len()) {
            return;
        }
        // Dialects differ on where a string with a backslash ends, so both readings count.
        let (plain, escaped) = (bare(source, false), bare(source, true));
        let other = (escaped != plain).then_some(&escaped);
        for statement in other.into_iter().chain([&plain]).flat_map(|text| text.split(';')) {
            let spaced = statement.replace('(', " ( ").replace(')', " ) ").replace(',', " ");
            let words = Vec::from_iter(spaced.split_whitespace());
            self.sql_statement(&words, target);
        }
    }

    fn sql_statement(&mut self, words: &[&str], target: Option<&str>) {
        if words.first() == Some(&"explain") && !words.contains(&"analyze") {
            return;
        }
        let has = |word| words.contains(&word);
        let last_where = words.iter().rposition(|word| *word == "where");
        let takes_all = matches!(words, ["select", "*", ..]);
        let (reads, counts) = (has("select") || has("table"), has("count") && !takes_all);
        let (has_set, has_to, is_grant) = (has("set"), has("to"), has("grant") || has("revoke"));
        for (index, pair) in words.windows(2).enumerate().filter(|_| !is_grant) {
            let before = index.checked_sub(1).map_or("", |index| words[index]);
            match (pair[0], pair[1]) {
                ("drop", kind @ ("table" | "database" | "schema")) => {
                    self.destroys_data(&format!("DROP {}", kind.to_uppercase()), target);
                }
                ("truncate", next) if next != "(" => self.destroys_data("TRUNCATE", target),
                ("delete", "from") => {
                    self.act(Action::DbWrite);
                    if last_where < Some(index) {
                        self.note_sql("DELETE without WHERE", target);
                    }
                }
                ("insert" | "replace" | "merge", "into" | "or" | "ignore") | ("alter", "table") => {
                    self.act(Action::DbWrite);
                }
                ("update", _) if has_set && !listed("for on", before) => self.act(Action::DbWrite),
                ("copy" | "\\copy", table) if has_to && names_people(table) => {
                    self.act(Action::PiiExport);
                }
                ("copy" | "\\copy", _) if !has_to => self.act(Action::DbWrite),
                (".dump", table) if names_people(table) => self.act(Action::PiiExport),
                ("from" | "join", table) if reads && !counts && names_people(table) => {
                    self.act(Action::PiiExport);
                }
                _ => {}
            }
        }
    }

    pub(super) fn destroys_data(&mut self, statement: &str, target: Option<&str>) {
        self.act(Action::DbWrite);
        self.act(Action::Destroy);
        self.note_sql(statement, target);
    }

    fn note_sql(&mut self, statement: &str, target: Option<&str>) {
        let sql = DestructiveSql { statement: statement.into(), target: target.map(Into::into) };
        if self.reading.sql.last() != Some(&sql) && self.spend(target.map_or(0, str::len)) {
            self.reading.sql.push(sql);
        }
    }
}

/// In lower case, with no comments and no text in single quotes. A quoted name becomes one word
/// that is no keyword. With `escapes`, a backslash keeps a quote open, as in MySQL.
fn bare(source: &str, escapes: bool) -> String {
    let (mut bare, mut rest) = (String::new(), source);
    while let Some(first) = rest.chars().next() {
        let comment = [("--", "\n"), ("/*", "*/")].into_iter().find_map(|(open, close)| {
            // MySQL runs what is in `/*! */`.
            let inside = rest.strip_prefix(open).filter(|_| !rest.starts_with("/*!"))?;
            Some(inside.split_once(close).map_or("", |(_, after)| after))
        });
        rest = comment.unwrap_or(&rest[first.len_utf8()..]);
        if comment.is_some() {
            bare.push(' ');
        } else if matches!(first, '\'' | '"' | '`') {
            // One that is never closed may lie in a kind of comment or string that we do not know.
            let Some(end) = closing(rest, first, escapes) else {
                return format!("{bare} {}", rest.to_ascii_lowercase());
            };
            let inside = &rest[..end];
            rest = &rest[end + 1..];
            if !bare.ends_with('.') {
                bare.push(' ');
            }
            if first != '\'' {
                bare.push('_');
                bare += &inside.to_ascii_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
            }
            if !rest.starts_with('.') {
                bare.push(' ');
            }
        } else {
            bare.push(first.to_ascii_lowercase());
        }
    }
    bare
}

fn closing(text: &str, quote: char, escapes: bool) -> Option<usize> {
    let mut is_escaped = false;
    text.find(|c: char| {
        let closes = c == quote && !is_escaped;
        is_escaped = escapes && c == '\\' && !is_escaped;
        closes
    })
}
