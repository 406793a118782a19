//! Compares a policy file with its last trusted version, setting by setting.
//!
//! Until an edit is trusted, it can take a permission away and add a restriction, and nothing else.

use std::fmt;

use toml::{Table, Value};

use super::layers::settings_that_need_trust;
use super::reader::is_word;
use super::source::Source;

/// Neither changing these sections nor dropping them is sure to tighten. Without its entry in
/// `credentials`, for example, a real key would reach the agent.
const INDIVISIBLE: [&str; 5] = ["credentials", "prices", "state", "audit", "snapshots"];

/// A key's value, one item of a list, or the mere presence of a section.
#[derive(Clone)]
struct Setting {
    path: Vec<String>,
    value: Value,
    is_item: bool,
}

/// An edited file as three policies, which together are what is in force.
pub(super) struct Parts {
    /// The trusted version, less the permissions that the edit took away. It applies as trusted.
    pub(super) kept: Source,
    /// Those permissions. They apply as untrusted, since one may restrict too, as `ask` does.
    pub(super) withdrawn: Source,
    /// What is new. It applies as untrusted.
    pub(super) added: Source,
}

pub(super) fn parts(trusted: &str, edited: &Source) -> Parts {
    let (old, new) = (settings(trusted), settings(&edited.text));
    let source = |settings: &[Setting]| Source { text: document(settings), ..edited.clone() };
    let permits = |settings: &[Setting]| settings_that_need_trust(&source(settings));
    let is_withdrawn = |setting: &Setting| {
        if new.contains(setting) || INDIVISIBLE.iter().any(|name| setting.is_under(&[name])) {
            return false;
        }
        let now = Vec::from_iter(new.iter().filter(|own| own.path == setting.path).cloned());
        // A mode counts only in the primary policy, so it is not among what needs trust.
        if setting.is_under(&["commands", "autonomy"]) {
            return now.is_empty() && new.iter().any(|own| own.is_under(&["commands"]));
        }
        // An untrusted file cannot choose among the weaker values of these, so the default applies.
        let is_graded = setting.is_under(&["detectors"]) || setting.is_under(&["dlp", "actions"]);
        let still = if is_graded { Vec::new() } else { permits(&now) };
        permits(std::slice::from_ref(setting)).iter().any(|own| !still.contains(own))
    };
    let (withdrawn, kept): (Vec<_>, Vec<_>) = old.iter().cloned().partition(is_withdrawn);
    let added = new.iter().filter(|own| !old.contains(own)).map(|own| own.beside(&old));
    Parts {
        kept: match withdrawn.is_empty() {
            true => Source { text: trusted.to_owned(), ..edited.clone() },
            false => source(&kept),
        },
        withdrawn: source(&withdrawn),
        added: source(&Vec::from_iter(added)),
    }
}

/// A line for each setting that is gone, which starts with `-`, and for each new one, with `+`.
pub(super) fn differences(old: &str, new: &str) -> Vec<String> {
    let (old, new) = (settings(old), settings(new));
    // Of the empty sections, only `[commands]` does anything.
    let is_idle = |own: &Setting| {
        own.value.as_table().is_some_and(Table::is_empty) && !own.is_under(&["commands"])
    };
    let lines = |sign: char, these: &[Setting], others: &[Setting]| {
        let only = these.iter().filter(|own| !others.contains(own) && !is_idle(own));
        Vec::from_iter(only.map(|own| format!("{sign} {own}")))
    };
    [lines('-', &old, &new), lines('+', &new, &old)].concat()
}

fn settings(text: &str) -> Vec<Setting> {
    let mut all = Vec::new();
    for (key, value) in text.parse::<Table>().unwrap_or_default() {
        Setting { path: vec![key], value, is_item: false }.split(&mut all);
    }
    all
}

fn document(settings: &[Setting]) -> String {
    let mut top = Table::new();
    settings.iter().for_each(|setting| _ = setting.insert(&mut top));
    top.to_string()
}

impl Setting {
    fn is_under(&self, keys: &[&str]) -> bool {
        self.path.len() >= keys.len()
            && self.path.iter().zip(keys).all(|(own, key)| is_word(own, key))
    }

    fn split(self, all: &mut Vec<Self>) {
        let is_section = self.path.len() == 1;
        let has_settings = is_section && !INDIVISIBLE.iter().any(|name| self.is_under(&[name]))
            || self.is_under(&["detectors"])
            || self.is_under(&["dlp", "actions"])
            || self.is_under(&["dlp", "issuers"]);
        let is_whole = self.is_under(&["git", "push"]);
        let Self { path, value, .. } = self;
        match value {
            Value::Table(table) if has_settings => {
                let empty = Table::new().into();
                all.extend(is_section.then(|| Self {
                    path: path.clone(),
                    value: empty,
                    is_item: false,
                }));
                for (key, value) in table {
                    let path = [&path[..], &[key]].concat();
                    Self { path, value, is_item: false }.split(all);
                }
            }
            // `git.push` forbids all that it does not list, so no item means anything by itself,
            // and an empty list means the most.
            Value::Array(items) if !is_whole => {
                let item = |value| Self { path: path.clone(), value, is_item: true };
                all.extend(items.into_iter().map(item));
            }
            value => all.push(Self { path, value, is_item: false }),
        }
    }

    fn insert(&self, top: &mut Table) -> Option<()> {
        let (key, outer) = self.path.split_last()?;
        let table = outer.iter().try_fold(top, |table, key| {
            table.entry(key).or_insert(Table::new().into()).as_table_mut()
        })?;
        match self.is_item {
            true => {
                let list = table.entry(key).or_insert(Value::Array(Vec::new()));
                list.as_array_mut()?.push(self.value.clone());
            }
            false => _ = table.entry(key).or_insert(self.value.clone()),
        }
        Some(())
    }

    /// Both versions of a changed DLP pattern apply, and two patterns cannot have one name.
    fn beside(&self, others: &[Self]) -> Self {
        let name = |own: &Self| {
            let name = own.value.get("name").filter(|_| own.is_under(&["dlp", "patterns"]));
            Some(name?.as_str()?.to_owned())
        };
        let mut setting = self.clone();
        if let Some(taken) =
            name(self).filter(|own| others.iter().any(|it| name(it).as_ref() == Some(own)))
        {
            setting.value["name"] = format!("{taken}_edited").into();
        }
        setting
    }
}

/// A single value is the same as a list of that one value.
impl PartialEq for Setting {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.value == other.value
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.path.join("."), &self.value) {
            (key, Value::Table(table)) if table.is_empty() => write!(formatter, "[{key}]"),
            (key, value) => write!(formatter, "{key} {value}"),
        }
    }
}
