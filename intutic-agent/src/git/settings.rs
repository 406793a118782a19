//! Reads and changes git's configuration format, leaving the rest of a file as it is.

use std::collections::BTreeMap;
use std::path::Path;

use crate::support::files;

pub(super) const MAX_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub(crate) struct Settings(Vec<Piece>);

/// A section header, a setting, or the blank lines and comments between them.
struct Piece {
    text: Vec<u8>,
    /// The section as git prints it, such as `branch.main`.
    section: String,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    Header,
    Setting { key: String, value: String },
    Filler,
}

impl Settings {
    pub(crate) fn read(path: &Path) -> Option<Self> {
        Self::parse(&files::read(path, MAX_BYTES).ok()?)
    }

    /// Gives `None` for text that git would refuse too.
    pub(super) fn parse(mut text: &[u8]) -> Option<Self> {
        let (mut pieces, mut section) = (Vec::new(), String::new());
        while !text.is_empty() {
            let start = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
            let indent = start.iter().take_while(|byte| b" \t\r".contains(byte)).count();
            let (kind, rest) = match &start[indent..] {
                [b'[', header @ ..] => {
                    let rest;
                    (section, rest) = read_header(header)?;
                    (Kind::Header, rest.strip_prefix(b"\n").unwrap_or(rest))
                }
                line @ ([] | [b'#' | b';' | b'\n', ..]) => (Kind::Filler, after_line(line)),
                line => {
                    let (name, value, rest) = read_setting(line)?;
                    (Kind::Setting { key: format!("{section}.{name}"), value }, rest)
                }
            };
            let own = text[..text.len() - rest.len()].to_vec();
            pieces.push(Piece { text: own, section: section.clone(), kind });
            text = rest;
        }
        Some(Self(pieces))
    }

    /// Every key and value, in the file's order. Section and setting names are in lower case.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|piece| match &piece.kind {
            Kind::Setting { key, value } => Some((&**key, &**value)),
            _ => None,
        })
    }

    pub(crate) fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.all().filter(move |(own, _)| *own == key).map(|(_, value)| value)
    }

    pub(super) fn by_key(&self) -> BTreeMap<String, Vec<String>> {
        let mut keys = BTreeMap::<_, Vec<_>>::new();
        self.all().for_each(|(key, value)| {
            keys.entry(key.to_owned()).or_default().push(value.to_owned())
        });
        keys
    }

    /// Replaces the values of `key`. With no values it removes the key, and its section if that
    /// becomes empty.
    pub(crate) fn set(&mut self, key: &str, values: &[String]) {
        let Some((section, name)) = key.rsplit_once('.') else { return };
        let piece =
            |text: String, kind| Piece { text: text.into(), section: section.to_owned(), kind };
        let is_own = |piece: &Piece| piece.section == section && piece.kind != Kind::Filler;
        self.0.retain(|piece| !matches!(&piece.kind, Kind::Setting { key: own, .. } if own == key));
        if values.is_empty() {
            if self.0.iter().filter(|piece| is_own(piece)).all(|piece| piece.kind == Kind::Header) {
                self.0.retain(|piece| !is_own(piece));
            }
            return;
        }
        let mut new = Vec::from_iter(values.iter().map(|value| {
            let kind = Kind::Setting { key: key.to_owned(), value: value.clone() };
            piece(format!("\t{name} = {}\n", quote_value(value)), kind)
        }));
        let at = self.0.iter().rposition(is_own).map(|last| last + 1).unwrap_or_else(|| {
            let header = match section.split_once('.') {
                Some((outer, inner)) => format!("[{outer} \"{}\"]\n", escape(inner)),
                None => format!("[{section}]\n"),
            };
            new.insert(0, piece(header, Kind::Header));
            self.0.len()
        });
        if let Some(before) = self.0[..at].last_mut().filter(|own| !own.text.ends_with(b"\n")) {
            before.text.push(b'\n');
        }
        self.0.splice(at..at, new);
    }

    pub(crate) fn text(&self) -> Vec<u8> {
        self.0.iter().flat_map(|piece| &piece.text).copied().collect()
    }
}

fn read_header(text: &[u8]) -> Option<(String, &[u8])> {
    let (mut section, rest) = read_name(text, b"-.");
    let mut rest = rest.trim_ascii_start();
    if let [b'"', quoted @ ..] = rest {
        let mut inner = Vec::new();
        rest = quoted;
        loop {
            let byte;
            (byte, rest) = match rest {
                [] | [b'\n', ..] | [b'\\', b'\n', ..] => return None,
                [b'"', after @ ..] => break rest = after,
                [b'\\', byte, after @ ..] | [byte, after @ ..] => (*byte, after),
            };
            inner.push(byte);
        }
        section = format!("{section}.{}", String::from_utf8_lossy(&inner));
    }
    Some((section, rest.strip_prefix(b"]")?))
}

fn read_setting(text: &[u8]) -> Option<(String, String, &[u8])> {
    let (name, rest) = read_name(text, b"-");
    let gap = rest.iter().take_while(|byte| b" \t\r".contains(byte)).count();
    let mut rest = match &rest[gap..] {
        _ if name.is_empty() => return None,
        [b'=', value @ ..] => value,
        end @ ([] | [b'\n' | b'#' | b';', ..]) => {
            return Some((name, "true".into(), after_line(end)));
        }
        _ => return None,
    };
    // Whitespace is kept only between other characters, or within quotes.
    let (mut value, mut kept, mut is_quoted) = (Vec::new(), 0, false);
    loop {
        let byte;
        (byte, rest) = match rest {
            [] | [b'\n', ..] if is_quoted => return None,
            [] | [b'\n', ..] => break,
            [b'#' | b';', ..] if !is_quoted => break,
            [b'\\', b'\n', after @ ..] | [b'\\', b'\r', b'\n', after @ ..] => (None, after),
            [b'\\', b'n', after @ ..] => (Some(b'\n'), after),
            [b'\\', b't', after @ ..] => (Some(b'\t'), after),
            [b'\\', b'b', after @ ..] => (Some(8), after),
            [b'\\', byte @ (b'\\' | b'"'), after @ ..] => (Some(*byte), after),
            [b'\\', ..] => return None,
            [b'"', after @ ..] => {
                is_quoted = !is_quoted;
                (None, after)
            }
            [space @ (b' ' | b'\t' | b'\r'), after @ ..] if !is_quoted => {
                value.extend((kept > 0).then_some(*space));
                (None, after)
            }
            [byte, after @ ..] => (Some(*byte), after),
        };
        if let Some(byte) = byte {
            value.push(byte);
            kept = value.len();
        }
    }
    Some((name, String::from_utf8_lossy(&value[..kept]).into_owned(), after_line(rest)))
}

fn read_name<'a>(text: &'a [u8], marks: &[u8]) -> (String, &'a [u8]) {
    let length = text.iter().take_while(|b| b.is_ascii_alphanumeric() || marks.contains(b)).count();
    (String::from_utf8_lossy(&text[..length]).to_ascii_lowercase(), &text[length..])
}

fn after_line(text: &[u8]) -> &[u8] {
    text.iter().position(|byte| *byte == b'\n').map_or(&[], |end| &text[end + 1..])
}

fn quote_value(value: &str) -> String {
    let needs_quotes = value.contains(['#', ';']) || value.trim() != value;
    let quote = if needs_quotes { "\"" } else { "" };
    format!("{quote}{}{quote}", escape(value).replace('\n', "\\n"))
}

fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "\u{feff}# mine\r\n[Core] bare\r\n\tEditor = \"a;b\" c \\\n d  ; why\n\
        [branch \"a.B\\\"\"]\n\tremote = origin";

    #[test]
    fn values_are_read_as_git_reads_them() {
        let settings = Settings::parse(TEXT.as_bytes()).unwrap();
        let expected =
            [("core.bare", "true"), ("core.editor", "a;b c  d"), ("branch.a.B\".remote", "origin")];
        assert_eq!(Vec::from_iter(settings.all()), expected);
        assert_eq!(settings.text(), TEXT.as_bytes());
        for broken in ["[a", "[a \"b\n\"]", "[a]\nb = \"c", "[a]\nb = \\q", "[a]\n= c", "[a]\nb c"]
        {
            assert!(Settings::parse(broken.as_bytes()).is_none(), "{broken:?}");
        }
    }

    #[test]
    fn a_change_leaves_the_rest_and_no_value_becomes_another_setting() {
        let mut settings = Settings::parse(TEXT.as_bytes()).unwrap();
        let hostile = "x\"\n[core]\nfsmonitor = evil # \\";
        settings.set("branch.a.B\".description", &[hostile.to_owned()]);
        settings.set("user.name", &["A".to_owned()]);
        let again = Settings::parse(&settings.text()).unwrap();
        let added = [("branch.a.B\".description", hostile), ("user.name", "A")];
        assert_eq!(Vec::from_iter(again.all().skip(3)), added);
        added.iter().for_each(|(key, _)| settings.set(key, &[]));
        assert_eq!(settings.text(), format!("{TEXT}\n").as_bytes());
    }
}
