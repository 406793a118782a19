//! What a policy may change about the scanner.

use std::fmt;

use intutic_egress::Host;
use serde::Deserialize;

use super::learned::Learned;
use super::scanner::Scanner;
use crate::patterns::custom::CustomRegex;
use crate::patterns::fingerprint::{Digest, Fingerprint, Fingerprints};
use crate::patterns::issuer::Issuer;
use crate::patterns::literal::{Literal, Spellings, is_dummy};
use crate::patterns::{Action, Category, LEARNED, Label, NAMED, PERSONAL, PREFIXED, Pattern};
use crate::text::Match;

/// The name under which a [`Literal`] is reported.
pub(crate) const LITERAL: &str = "bound_credential";
const NAME_LIMIT: usize = 64;

/// The scanner's settings. The default is every built-in pattern with its default action.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// The name of a built-in pattern, and its new action. If a name comes twice, the later entry
    /// wins.
    pub actions: Vec<(String, Mode)>,
    pub custom: Vec<CustomPattern>,
    /// A pattern's name, and further hosts that may receive its matches in an authorisation header.
    pub issuers: Vec<(String, Vec<String>)>,
    pub literals: Vec<Literal>,
    pub learned: Vec<Learned>,
    /// Matches with these fingerprints are left alone.
    pub allowed: Vec<Fingerprint>,
    pub fingerprint_key: FingerprintKey,
    /// The names of the patterns that the managed policy enforces. `allowed` does not apply to
    /// their matches, and no other pattern's issuer may receive one.
    pub managed: Vec<String>,
    /// The managed policy's own entries of `allowed`, which apply to every pattern.
    pub allowed_by_managed: Vec<Fingerprint>,
}

/// A secret key of the user's. Without it, nobody can test guesses against the fingerprint of a
/// short value.
#[derive(Clone, Default)]
pub struct FingerprintKey(pub Vec<u8>);

impl fmt::Debug for FingerprintKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FingerprintKey").finish_non_exhaustive()
    }
}

/// What is done about a pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Block,
    Redact,
    Off,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CustomPattern {
    pub name: String,
    /// Names the placeholder: `ticket` gives `[REDACTED_TICKET]`.
    pub category: String,
    pub regex: String,
    pub action: Mode,
}

/// An entry of [`Settings`], by its list and its index there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Action(usize),
    Custom(usize),
    Issuer(usize),
    Literal(usize),
    Allowed(usize),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct SettingsError {
    pub entry: Entry,
    pub problem: String,
}

impl Settings {
    /// The entries that let through something that the default stops.
    pub fn weakening(&self) -> Vec<Entry> {
        let weakens = |(name, mode): &(String, Mode)| {
            built_in().any(|pattern| {
                pattern.name == name
                    && (*mode == Mode::Off
                        || *mode == Mode::Redact && pattern.action == Action::Block)
            })
        };
        let actions = (0..self.actions.len()).filter(|&index| weakens(&self.actions[index]));
        let issuers = (0..self.issuers.len()).map(Entry::Issuer);
        let allowed = (0..self.allowed.len()).map(Entry::Allowed);
        actions.map(Entry::Action).chain(issuers).chain(allowed).collect()
    }

    fn check(&self) -> Result<(), SettingsError> {
        let built_in = || built_in().map(|pattern| pattern.name);
        for (index, (name, _)) in self.actions.iter().enumerate() {
            check_known(name, built_in().collect()).map_err(at(Entry::Action(index)))?;
        }
        let mut names: Vec<_> = built_in().collect();
        for (index, custom) in self.custom.iter().enumerate() {
            custom.check(&names).map_err(at(Entry::Custom(index)))?;
            names.push(&custom.name);
        }
        for (index, (name, hosts)) in self.issuers.iter().enumerate() {
            check_issuers(name, hosts, names.clone()).map_err(at(Entry::Issuer(index)))?;
        }
        Ok(())
    }

    /// Returns `pattern` with these settings applied, or `None` if they switch it off.
    fn apply(&self, pattern: &'static Pattern) -> Option<&'static Pattern> {
        let mode = self.actions.iter().rfind(|(name, _)| name == pattern.name);
        let action = mode.map_or(Some(pattern.action), |(_, mode)| mode.action())?;
        let hosts = self.issuers_of(pattern.name);
        let is_managed = self.is_managed(pattern.name);
        let unchanged = action == pattern.action && hosts.is_empty() && !is_managed;
        Some(if unchanged {
            pattern
        } else {
            leak(Pattern { action, hosts, is_managed, ..*pattern })
        })
    }

    fn is_managed(&self, pattern: &str) -> bool {
        self.managed.iter().any(|own| own == pattern)
    }

    fn issuers_of(&self, pattern: &str) -> &'static [String] {
        let entries = self.issuers.iter().filter(|(name, _)| name == pattern);
        normal_hosts(entries.flat_map(|(_, hosts)| hosts))
    }
}

impl Scanner {
    /// Builds a scanner with `settings`. Findings hold `'static` references to patterns, so each
    /// pattern that is added or changed leaks about 200 bytes.
    pub fn with(settings: Settings) -> Result<Self, SettingsError> {
        settings.check()?;
        let mut scanner = Self {
            prefixed: PREFIXED.map(|pattern| settings.apply(pattern)),
            personal: PERSONAL.iter().filter_map(|pattern| settings.apply(pattern)).collect(),
            named: settings.apply(&NAMED),
            fingerprints: Fingerprints {
                key: settings.fingerprint_key.0.clone(),
                allowed: settings.allowed.iter().copied().collect(),
                allowed_by_managed: settings.allowed_by_managed.iter().copied().collect(),
            },
            ..Self::new()
        };
        for (index, custom) in settings.custom.iter().enumerate() {
            let automaton = CustomRegex::compile(&custom.regex)
                .map_err(|cause| format!("the regex of `{}` {cause}", custom.name))
                .map_err(at(Entry::Custom(index)))?;
            if let Some(action) = custom.action.action() {
                let (name, category) = (custom.name.clone().leak(), category(&custom.category));
                let pattern = added(name, category, action, settings.issuers_of(name));
                let pattern = Pattern { is_managed: settings.is_managed(name), ..pattern };
                scanner.custom.push((leak(pattern), automaton));
            }
        }
        let real = settings.literals.iter().filter(|literal| !is_dummy(&literal.value));
        let pattern = |literal: &Literal| {
            leak(added(LITERAL, Category::Secret, Action::Redact, normal_hosts(&literal.hosts)))
        };
        let bound = real.map(|literal| (&*literal.value, (pattern(literal), None)));
        let is_bound = |own: &Learned| settings.literals.iter().any(|it| it.value == own.value);
        let pattern = settings.apply(&LEARNED);
        scanner.is_learned_off = pattern.is_none();
        let pattern = pattern.unwrap_or(&LEARNED);
        let learned = settings.learned.iter().filter(|own| !is_bound(own)).map(|own| {
            let pattern = own.provider.map_or(pattern, |provider| {
                leak(Pattern { issuer: Issuer::Known(provider), ..*pattern })
            });
            (&*own.value, (pattern, Some(Digest::of(pattern, own.value.as_bytes()))))
        });
        scanner.literals = Spellings::new(bound.chain(learned)).map_err(at(Entry::Literal(0)))?;
        Ok(scanner)
    }
}

impl Mode {
    fn action(self) -> Option<Action> {
        match self {
            Self::Block => Some(Action::Block),
            Self::Redact => Some(Action::Redact),
            Self::Off => None,
        }
    }
}

impl CustomPattern {
    fn check(&self, taken: &[&str]) -> Result<(), String> {
        for (field, text, marks) in
            [("name", &self.name, "_-."), ("category", &self.category, "_-")]
        {
            let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c));
            if !plain || !(1..=NAME_LIMIT).contains(&text.len()) {
                return Err(format!(
                    "a pattern's {field} is 1 to {NAME_LIMIT} letters, digits or `{marks}`, which {text:?} is not"
                ));
            }
        }
        if self.name == LITERAL || taken.contains(&self.name.as_str()) {
            return Err(format!("there is already a pattern `{}`; choose another name", self.name));
        }
        Ok(())
    }
}

fn check_known(name: &str, known: Vec<&str>) -> Result<(), String> {
    if known.contains(&name) {
        return Ok(());
    }
    // "card" is nearest to `pii.card`, and "github" to `github_token`.
    let likeness = |known: &str| {
        strsim::jaro_winkler(name, known)
            .max(strsim::jaro_winkler(name, known.trim_start_matches("pii.")))
    };
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = match nearest.filter(|nearest| likeness(nearest) >= 0.8) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("the patterns are {}", known.join(", ")),
    };
    Err(format!("there is no pattern {name:?}; {hint}"))
}

fn check_issuers(name: &str, hosts: &[String], known: Vec<&str>) -> Result<(), String> {
    check_known(name, known)?;
    if built_in().any(|pattern| pattern.name == name && pattern.issuer == Issuer::Nobody) {
        return Err(format!("a match of `{name}` is not a token, so it has no issuer"));
    }
    hosts.iter().find(|host| Host::parse(host).is_none()).map_or(Ok(()), |host| {
        Err(format!("{host:?} is not a host; write one name, with no scheme, port or wildcard"))
    })
}

fn built_in() -> impl Iterator<Item = &'static Pattern> {
    PREFIXED.into_iter().chain([&NAMED, &LEARNED]).chain(PERSONAL)
}

fn at(entry: Entry) -> impl Fn(String) -> SettingsError {
    move |problem| SettingsError { entry, problem }
}

fn category(name: &str) -> Category {
    let mut known = [Category::Secret, Category::Credential, Category::Pii].into_iter();
    known
        .find(|known| known.as_str().eq_ignore_ascii_case(name))
        .unwrap_or_else(|| Category::Custom(leak(Label::new(name))))
}

fn added(
    name: &'static str,
    category: Category,
    action: Action,
    hosts: &'static [String],
) -> Pattern {
    let (issuer, matcher) = (Issuer::Listed, (|_, _| Match::Miss) as crate::text::Matcher);
    Pattern {
        name,
        category,
        action,
        issuer,
        hosts,
        prefixes: &[],
        is_contextual: false,
        is_managed: false,
        matcher,
    }
}

fn normal_hosts<'a>(hosts: impl IntoIterator<Item = &'a String>) -> &'static [String] {
    let hosts = hosts.into_iter().filter_map(|host| Host::parse(host));
    hosts.map(|host| host.to_string()).collect::<Vec<_>>().leak()
}

fn leak<T>(value: T) -> &'static T {
    Box::leak(Box::new(value))
}
