//! `[dlp]`: the settings of the secret scanner.

use intutic_dlp::{CustomPattern, Entry, Fingerprint, Mode, Scanner, Settings, SettingsError};

use super::Section;
use crate::config::diagnostic::{Diagnostic, Place};
use crate::config::merge::{Layer, Merge};
use crate::config::reader::{Field, Reader, is_word};

const KEYS: [&str; 4] = ["actions", "allow", "issuers", "patterns"];
pub(crate) const PATTERN_KEYS: [&str; 4] = ["name", "regex", "category", "action"];
const MODES: [(&str, Mode); 3] =
    [("block", Mode::Block), ("redact", Mode::Redact), ("off", Mode::Off)];

/// Finding each error takes a new build of the scanner, so only this many are looked for.
const MAX_ERRORS: usize = 16;

/// The scanner can check the settings only after merging, so each entry remembers its line.
#[derive(Clone)]
struct Located<T> {
    place: Place,
    value: T,
}

/// The name of a built-in pattern, and what to do with its matches.
type PatternAction = Located<(String, Mode)>;

#[derive(Default)]
pub(crate) struct DlpSection {
    actions: Vec<PatternAction>,
    /// The name of a pattern, and the hosts that may be sent its matches as a login.
    issuers: Vec<Located<(String, Vec<String>)>>,
    patterns: Vec<Located<CustomPattern>>,
    allowed: Vec<Fingerprint>,
    /// Set only by merging: the fields of the same names in [`Settings`].
    managed: Vec<String>,
    allowed_by_managed: Vec<Fingerprint>,
}

impl Section for DlpSection {
    const KEYS: &[&str] = &KEYS;

    fn read(reader: &mut Reader<'_>, table: Field<'_>) -> Self {
        let [actions, allow, issuers, patterns] = reader.table(table, &KEYS);
        let patterns = patterns.into_iter().flat_map(Field::items);
        let patterns = Vec::from_iter(patterns.filter_map(|entry| pattern(reader, entry)));
        let issuers = Vec::from_iter(reader.open_table(issuers).into_iter().map(|issuer| {
            // Built-in patterns have lower-case names, and the user's own keep their spelling.
            let name = match patterns.iter().any(|pattern| pattern.value.name == issuer.key) {
                true => issuer.key.to_owned(),
                false => issuer.key.to_ascii_lowercase(),
            };
            Located { place: reader.place(issuer.offset), value: (name, reader.texts(issuer)) }
        }));
        let (actions, allow) =
            (reader.open_table(actions), allow.into_iter().flat_map(Field::items));
        Self {
            actions: actions.into_iter().flat_map(|field| pattern_actions(reader, field)).collect(),
            allowed: allow.filter_map(|entry| fingerprint(reader, entry)).collect(),
            issuers,
            patterns,
            ..Self::default()
        }
    }

    fn merge(&mut self, file: &Self, merge: &mut Merge) {
        let Self { actions, issuers, patterns, allowed, managed: _, allowed_by_managed: _ } = file;
        let weakening = file.settings().weakening();
        for (index, action) in actions.iter().enumerate() {
            self.merge_action(action, weakening.contains(&Entry::Action(index)), merge);
        }
        match merge.layer {
            Layer::Primary => self.issuers.extend_from_slice(issuers),
            Layer::Trusted | Layer::Untrusted => {
                merge.left_out.extend(issuers.iter().map(|issuer| issuer_key(&issuer.value.0)));
            }
            Layer::Managed { .. } => {
                (self.managed, self.allowed_by_managed) = (file.enforced(), allowed.clone());
                let removed = self.issuers.extract_if(.., |Located { value, .. }| {
                    self.managed.contains(&value.0) && issuers.iter().all(|own| own.value != *value)
                });
                merge.left_out.extend(removed.map(|issuer| issuer_key(&issuer.value.0)));
            }
        }
        // The scanner refuses two patterns of one name, but two files may give the very same one.
        let mut new_patterns = patterns.clone();
        new_patterns.retain(|new| self.patterns.iter().all(|known| known.value != new.value));
        merge.restrictions(&mut self.patterns, &new_patterns);
        merge.grants(&mut self.allowed, allowed, allow_key);
    }
}

impl DlpSection {
    /// The patterns that this file has blocked or redacted.
    pub(crate) fn enforced(&self) -> Vec<String> {
        let built_in = self.actions.iter().map(|action| (&action.value.0, action.value.1));
        let own = self.patterns.iter().map(|pattern| (&pattern.value.name, pattern.value.action));
        let enforced = built_in.chain(own).filter(|(_, mode)| *mode != Mode::Off);
        enforced.map(|(name, _)| name.clone()).collect()
    }

    fn merge_action(&mut self, action: &PatternAction, weakens_default: bool, merge: &mut Merge) {
        let (name, mode) = &action.value;
        let current = self.actions.iter().find(|known| known.value.0 == *name);
        let is_stricter = current.is_none_or(|it| strictness(*mode) > strictness(it.value.1));
        let (applies, is_something_left_out) = match merge.layer {
            Layer::Primary => (true, false),
            Layer::Trusted | Layer::Untrusted => (is_stricter && !weakens_default, weakens_default),
            Layer::Managed { .. } => (is_stricter, is_stricter),
        };
        merge.left_out.extend(is_something_left_out.then(|| action_key(name)));
        if applies {
            self.actions.retain(|known| known.value.0 != *name);
            self.actions.push(action.clone());
        }
    }

    /// Removes the entries that the scanner refuses, and returns an error for each.
    pub(crate) fn remove_invalid(&mut self) -> Vec<Diagnostic> {
        let next = || {
            if self.actions.is_empty() && self.issuers.is_empty() && self.patterns.is_empty() {
                return None;
            }
            let SettingsError { entry, problem } = Scanner::with(self.settings()).err()?;
            let place = match entry {
                Entry::Action(index) => self.actions.remove(index).place,
                Entry::Issuer(index) => self.issuers.remove(index).place,
                Entry::Custom(index) => self.patterns.remove(index).place,
                Entry::Literal(_) | Entry::Allowed(_) => return None,
            };
            Some(place.error(problem))
        };
        std::iter::from_fn(next).take(MAX_ERRORS).collect()
    }

    /// Names the settings that let through something that the defaults would stop.
    pub(crate) fn weakened(&self) -> Vec<String> {
        let key = |entry| match entry {
            Entry::Action(index) => Some(action_key(&self.actions[index].value.0)),
            Entry::Issuer(index) => Some(issuer_key(&self.issuers[index].value.0)),
            Entry::Allowed(index) => Some(allow_key(&self.allowed[index])),
            Entry::Custom(_) | Entry::Literal(_) => None,
        };
        self.settings().weakening().into_iter().filter_map(key).collect()
    }

    pub(crate) fn settings(&self) -> Settings {
        fn values<T: Clone>(entries: &[Located<T>]) -> Vec<T> {
            entries.iter().map(|entry| entry.value.clone()).collect()
        }
        let Self { actions, issuers, patterns, allowed, managed, allowed_by_managed } = self;
        Settings {
            actions: values(actions),
            custom: values(patterns),
            issuers: values(issuers),
            allowed: allowed.clone(),
            managed: managed.clone(),
            allowed_by_managed: allowed_by_managed.clone(),
            ..Settings::default()
        }
    }
}

fn strictness(mode: Mode) -> u8 {
    match mode {
        Mode::Off => 0,
        Mode::Redact => 1,
        Mode::Block => 2,
    }
}

fn action_key(pattern: &str) -> String {
    format!("dlp.actions.{pattern}")
}

fn issuer_key(pattern: &str) -> String {
    format!("dlp.issuers.{pattern}")
}

fn allow_key(fingerprint: &Fingerprint) -> String {
    format!("dlp.allow {fingerprint}")
}

/// One field can hold several actions, because TOML reads an unquoted `pii.card` as a table `pii`.
fn pattern_actions(reader: &mut Reader<'_>, field: Field<'_>) -> Vec<PatternAction> {
    let (prefix, fields) = match field.value.is_table() {
        true => (format!("{}.", field.key), reader.open_table(field)),
        false => (String::new(), vec![field]),
    };
    let mut actions = Vec::new();
    for Field { key, offset, value } in fields {
        let name = format!("{prefix}{key}").to_ascii_lowercase();
        let word = value.as_str().unwrap_or_default();
        if let Some((_, mode)) = MODES.iter().find(|(known, _)| is_word(word, known)) {
            actions.push(Located { place: reader.place(offset), value: (name, *mode) });
        } else {
            let problem = format!(r#"the action of {name} must be "block", "redact" or "off""#);
            reader.error(offset, problem);
        }
    }
    actions
}

fn fingerprint(reader: &mut Reader<'_>, entry: Field<'_>) -> Option<Fingerprint> {
    let parsed = reader.text(entry)?.parse::<Fingerprint>();
    parsed.map_err(|problem| reader.error(entry.offset, problem)).ok()
}

fn pattern(reader: &mut Reader<'_>, entry: Field<'_>) -> Option<Located<CustomPattern>> {
    let [name, regex, category, action] = reader.table(entry, &PATTERN_KEYS);
    reader.require(entry, "name", name);
    reader.require(entry, "regex", regex);
    let place = reader.place(name.unwrap_or(entry).offset);
    let [name, regex, category] =
        [name, regex, category].map(|field| reader.text(field).map(str::to_owned));
    let category = category.unwrap_or_else(|| "secret".to_owned());
    let action = reader.choice(action, &MODES).unwrap_or(Mode::Redact);
    Some(Located { place, value: CustomPattern { name: name?, category, regex: regex?, action } })
}
