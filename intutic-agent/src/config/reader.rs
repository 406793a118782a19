//! Reads TOML values leniently, and collects every error instead of stopping at the first.

use std::fmt::Display;

use intutic_policy::sop::nearest;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::diagnostic::{Diagnostic, Place};
use super::source::Source;

/// A key and its value.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub(super) key: &'a str,
    /// Where the key starts in the file, in bytes.
    pub(super) offset: usize,
    pub(super) value: &'a DeValue<'a>,
}

/// A table of the policy file, and its fixed keys.
pub(super) struct Table {
    /// `None` for the top level.
    pub(super) name: Option<&'static str>,
    pub(super) keys: &'static [&'static str],
}

/// The methods that read a value take a field or an `Option` of one. They return nothing for a key
/// that is absent, and also for an invalid value, for which they record an error.
pub(super) struct Reader<'a> {
    file: &'a str,
    /// Whether the file is the managed policy.
    pub(super) is_managed: bool,
    line_starts: Vec<usize>,
    /// For telling the user where a misplaced key belongs.
    tables: &'a [Table],
    pub(super) errors: Vec<Diagnostic>,
}

/// Ignores case, `_` and `-`, so that `closedLanes`, `Closed-Lanes` and `closed_lanes` are equal.
pub(super) fn is_word(text: &str, word: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.trim().chars().filter(|c| !"_-".contains(*c)).map(|c| c.to_ascii_lowercase())
    }
    letters(text).eq(letters(word))
}

/// The fields of `table`, in the order in which the file has them.
pub(super) fn fields<'a>(table: &'a DeTable<'a>) -> Vec<Field<'a>> {
    let mut fields = Vec::from_iter(table.iter().map(|(key, value)| Field {
        key: key.get_ref(),
        offset: key.span().start,
        value: value.get_ref(),
    }));
    fields.sort_by_key(|field| field.offset);
    fields
}

impl<'a> Field<'a> {
    /// The items of an array. Any other value counts as an array of one.
    pub(super) fn items(self) -> Vec<Self> {
        let item = |item: &'a Spanned<DeValue<'a>>| Self {
            offset: item.span().start,
            value: item.get_ref(),
            ..self
        };
        self.value.as_array().map_or(vec![self], |items| items.iter().map(item).collect())
    }

    /// The value as a number, whether or not it is in quotes.
    pub(super) fn number(self) -> Option<f64> {
        match self.value {
            DeValue::Integer(n) => {
                i64::from_str_radix(n.as_str(), n.radix()).ok().map(|n| n as f64)
            }
            DeValue::Float(number) => number.as_str().parse().ok(),
            DeValue::String(text) => text.trim().parse().ok(),
            _ => None,
        }
    }
}

impl<'a> Reader<'a> {
    pub(super) fn new(source: &'a Source, tables: &'a [Table]) -> Self {
        let line_starts = source.text.match_indices('\n').map(|(end, _)| end + 1).collect();
        let is_managed = source.kind.is_managed();
        Self { file: &source.name, is_managed, line_starts, tables, errors: Vec::new() }
    }

    pub(super) fn file(&self) -> &str {
        self.file
    }

    pub(super) fn place(&self, offset: usize) -> Place {
        let line = 1 + self.line_starts.partition_point(|start| *start <= offset);
        Place { file: self.file.to_owned(), line: Some(line) }
    }

    pub(super) fn error(&mut self, offset: usize, message: impl Into<String>) {
        self.errors.push(self.place(offset).error(message));
    }

    fn invalid(&mut self, field: Field<'_>, hint: impl Display) {
        self.error(field.offset, format!("invalid value for `{}`; {hint}", field.key));
    }

    /// Passes `value` on. If there is none, tells the user to write `what`.
    pub(super) fn expect<T>(
        &mut self,
        field: Field<'_>,
        value: Option<T>,
        what: &str,
    ) -> Option<T> {
        if value.is_none() {
            self.invalid(field, format_args!("write {what}"));
        }
        value
    }

    /// The fields of a table whose keys the user chooses.
    pub(super) fn open_table<'v>(&mut self, field: impl Into<Option<Field<'v>>>) -> Vec<Field<'v>> {
        let Some(field) = field.into() else { return Vec::new() };
        let table =
            self.expect(field, field.value.as_table(), "a table, under one pair of brackets");
        table.map(fields).unwrap_or_default()
    }

    /// The fields of a table with fixed keys. See [`Self::by_key`].
    pub(super) fn table<'v, const N: usize>(
        &mut self,
        field: Field<'v>,
        keys: &[&'v str; N],
    ) -> [Option<Field<'v>>; N] {
        let fields = self.open_table(field);
        self.by_key(fields, keys)
    }

    /// The field for each of `keys`, in their order and with their spelling. Any other key is an
    /// error, so that a typo never switches a guard off.
    pub(super) fn by_key<'v, const N: usize>(
        &mut self,
        fields: Vec<Field<'v>>,
        keys: &[&'v str; N],
    ) -> [Option<Field<'v>>; N] {
        let mut found = [None; N];
        for field in fields {
            match keys.iter().zip(&mut found).find(|(key, _)| is_word(field.key, key)) {
                Some((key, slot @ None)) => *slot = Some(Field { key, ..field }),
                Some((key, Some(_))) => {
                    self.error(field.offset, format!("`{key}` is given twice; join the two"));
                }
                None => {
                    let hint = self.unknown_key_hint(field.key, keys);
                    self.error(field.offset, format!("unknown field `{}`; {hint}", field.key));
                }
            }
        }
        found
    }

    fn unknown_key_hint(&self, given: &str, keys: &[&str]) -> String {
        let owner = self.tables.iter().find(|it| it.keys.iter().any(|key| is_word(given, key)));
        match (owner.map(|table| table.name), nearest(given, keys.to_vec())) {
            (Some(Some(table)), _) => format!("it belongs under [{table}]"),
            (Some(None), _) => "it belongs at the top level".to_owned(),
            (None, Some(key)) => format!("did you mean `{key}`?"),
            (None, None) => format!("the keys here are {}", keys.join(", ")),
        }
    }

    /// Records an error if the table `entry` has no `field` for the required `key`.
    pub(super) fn require(&mut self, entry: Field<'_>, key: &str, field: Option<Field<'_>>) {
        if field.is_none() {
            let problem = format!("this entry of `{}` has no `{key}`; add it", entry.key);
            self.error(entry.offset, problem);
        }
    }

    pub(super) fn text<'v>(&mut self, field: impl Into<Option<Field<'v>>>) -> Option<&'v str> {
        let field = field.into()?;
        self.expect(field, field.value.as_str(), "text in quotes")
    }

    /// Gives a text to `parse`, without the spaces around it.
    pub(super) fn parsed_text<T, E: Display>(
        &mut self,
        field: Option<Field<'_>>,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Option<T> {
        let field = field?;
        parse(self.text(field)?.trim()).map_err(|hint| self.invalid(field, hint)).ok()
    }

    /// Gives a text or a number to `parse`.
    pub(super) fn one<'v, T, E: Display>(
        &mut self,
        field: impl Into<Option<Field<'v>>>,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Option<T> {
        let field = field.into()?;
        let text =
            field.value.as_str().map(str::to_owned).or(field.number().map(|n| n.to_string()));
        parse(&text.unwrap_or_default()).map_err(|hint| self.invalid(field, hint)).ok()
    }

    /// Gives each item of an array to `parse`. Commas do not split an item, so it can be a path.
    pub(super) fn each<T, E: Display>(
        &mut self,
        field: Option<Field<'_>>,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Vec<T> {
        field.into_iter().flat_map(Field::items).filter_map(|item| self.one(item, &parse)).collect()
    }

    /// The entries of an array of texts, or of one text, split at commas and line ends. Each entry
    /// comes with its offset.
    pub(super) fn list<'v>(
        &mut self,
        field: impl Into<Option<Field<'v>>>,
    ) -> Vec<(usize, &'v str)> {
        let mut list = Vec::new();
        for item in field.into().into_iter().flat_map(Field::items) {
            let text = self.expect(item, item.value.as_str(), r#"a list such as ["a", "b"]"#);
            let entries = text.unwrap_or_default().split([',', '\n']).map(str::trim);
            list.extend(entries.filter(|entry| !entry.is_empty()).map(|text| (item.offset, text)));
        }
        list
    }

    /// Gives each entry of a [`Self::list`] to `parse`.
    pub(super) fn entries<'v, T, E: Display>(
        &mut self,
        field: impl Into<Option<Field<'v>>>,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Vec<T> {
        let entries = self.list(field).into_iter().filter_map(|(offset, text)| {
            parse(text).map_err(|hint| self.error(offset, format!("{text:?}: {hint}"))).ok()
        });
        entries.collect()
    }

    /// The entries of a [`Self::list`], as they are.
    pub(super) fn texts<'v>(&mut self, field: impl Into<Option<Field<'v>>>) -> Vec<String> {
        self.list(field).into_iter().map(|(_, text)| text.to_owned()).collect()
    }

    /// `true` or `false`, whether or not it is in quotes.
    pub(super) fn switch(&mut self, field: Option<Field<'_>>) -> Option<bool> {
        field?.value.as_bool().or_else(|| self.choice(field, &[("true", true), ("false", false)]))
    }

    /// A whole number from 1 to `u32::MAX`.
    pub(super) fn count<'v>(&mut self, field: impl Into<Option<Field<'v>>>) -> Option<usize> {
        let field = field.into()?;
        let fits = |n: &f64| n.fract() == 0.0 && (1.0..=f64::from(u32::MAX)).contains(n);
        let count = field.number().filter(fits).map(|count| count as usize);
        self.expect(field, count, &format!("a whole number from 1 to {}, with no unit", u32::MAX))
    }

    /// Looks a field's text up in `words`.
    pub(super) fn choice<T: Copy>(
        &mut self,
        field: Option<Field<'_>>,
        words: &[(&str, T)],
    ) -> Option<T> {
        let text = self.text(field)?;
        self.word(field?.offset, text, words)
    }

    /// Looks `text`, which stands at `offset`, up in `words`.
    pub(super) fn word<T: Copy>(
        &mut self,
        offset: usize,
        text: &str,
        words: &[(&str, T)],
    ) -> Option<T> {
        let found = words.iter().find(|(word, _)| is_word(text, word));
        if found.is_none() {
            let words = Vec::from_iter(words.iter().map(|(word, _)| *word));
            let hint = match nearest(text, words.clone()) {
                Some(word) => format!("did you mean `{word}`?"),
                None => format!("write `{}`", words.join("` or `")),
            };
            self.error(offset, format!("unknown variant `{text}`; {hint}"));
        }
        found.map(|(_, value)| *value)
    }
}
