//! The scanner's settings, each with the file and line that it came from.

use anyhow::{Result, anyhow};
use intutic_policy::dlp::{CustomPattern, Entry, Literal, Mode, Scanner, Settings, SettingsError};

pub(super) struct Located<T> {
    pub(super) place: String,
    pub(super) value: T,
}

#[derive(Default)]
pub(crate) struct Dlp {
    pub(super) actions: Vec<Located<(String, Mode)>>,
    pub(super) issuers: Vec<Located<(String, Vec<String>)>>,
    pub(super) patterns: Vec<Located<CustomPattern>>,
}

impl Dlp {
    /// `literals` are the real values of the bound keys.
    pub(crate) fn scanner(&self, literals: Vec<Literal>) -> Result<Scanner> {
        Scanner::with(Settings { literals, ..self.settings() }).map_err(
            |SettingsError { entry, problem }| match entry {
                Entry::Action(index) => anyhow!("{}: {problem}", self.actions[index].place),
                Entry::Issuer(index) => anyhow!("{}: {problem}", self.issuers[index].place),
                Entry::Custom(index) => anyhow!("{}: {problem}", self.patterns[index].place),
                Entry::Literal(_) => anyhow!(problem),
            },
        )
    }

    /// The keys whose settings let through something that the default stops.
    pub(crate) fn weakened(&self) -> Vec<String> {
        let key = |entry| match entry {
            Entry::Action(index) => Some(format!("dlp.actions.{}", self.actions[index].value.0)),
            Entry::Issuer(index) => Some(format!("dlp.issuers.{}", self.issuers[index].value.0)),
            Entry::Custom(_) | Entry::Literal(_) => None,
        };
        self.settings().weakening().into_iter().filter_map(key).collect()
    }

    /// Takes from `other` only what stops more than we do.
    pub(super) fn tighten(&mut self, other: Self) {
        let weakening = other.settings().weakening();
        for (index, action) in other.actions.into_iter().enumerate() {
            let blocked = (action.value.0.clone(), Mode::Block);
            if !weakening.contains(&Entry::Action(index))
                && self.actions.iter().all(|own| own.value != blocked)
            {
                self.actions.retain(|own| own.value.0 != action.value.0);
                self.actions.push(action);
            }
        }
        for pattern in other.patterns {
            if self.patterns.iter().all(|own| own.value != pattern.value) {
                self.patterns.push(pattern);
            }
        }
    }

    fn settings(&self) -> Settings {
        fn values<T: Clone>(entries: &[Located<T>]) -> Vec<T> {
            entries.iter().map(|entry| entry.value.clone()).collect()
        }
        Settings {
            actions: values(&self.actions),
            custom: values(&self.patterns),
            issuers: values(&self.issuers),
            literals: Vec::new(),
        }
    }
}
