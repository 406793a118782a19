//! A policy's settings for the detectors: which are on, and at what thresholds.

use std::collections::BTreeMap;

use crate::detectors::{DETECTORS, Detector, command_gate, unparsed_command, wasm_rule};
use crate::rules::sop::nearest;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tuning {
    modes: BTreeMap<&'static str, Mode>,
    /// The thresholds that are set, by detector id and threshold name.
    values: BTreeMap<(&'static str, &'static str), f64>,
    pub(crate) compares_names: bool,
}

/// A value as the policy file has it.
#[derive(Clone, Debug, PartialEq)]
pub enum Setting {
    Word(String),
    Number(f64),
}

/// What becomes of a detector's findings, mildest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Off,
    /// Findings are only recorded.
    Shadow,
    /// The agent is told, and nothing is stopped.
    Advise,
    #[default]
    On,
}

const MODES: [(&str, Mode); 4] =
    [("on", Mode::On), ("advise", Mode::Advise), ("shadow", Mode::Shadow), ("off", Mode::Off)];

/// A number that a detector compares with.
pub(crate) struct Threshold {
    pub(crate) name: &'static str,
    pub(crate) default: f64,
    pub(crate) range: Range,
    pub(crate) meaning: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) enum Range {
    /// A whole number in this range. A lower value makes the detector fire sooner.
    Count(u32, u32),
    /// From 0 to 1. The detector fires above it.
    Ceiling,
    /// From 0 to 1. The detector fires below it.
    Floor,
}

impl Range {
    fn holds(self, value: f64) -> bool {
        match self {
            Self::Count(least, most) => {
                value.fract() == 0.0 && (f64::from(least)..=f64::from(most)).contains(&value)
            }
            Self::Ceiling | Self::Floor => (0.0..=1.0).contains(&value),
        }
    }

    fn is_laxer(self, value: f64, than: f64) -> bool {
        if matches!(self, Self::Floor) { value < than } else { value > than }
    }

    pub(crate) fn describe(self) -> String {
        match self {
            Self::Count(least, most) => format!("a whole number from {least} to {most}"),
            Self::Ceiling | Self::Floor => "a number from 0 to 1".to_owned(),
        }
    }
}

/// The detector that a policy's `[detectors]` means by `name`.
fn tunable(name: &str) -> Result<&'static Detector, String> {
    match DETECTORS.iter().find(|known| known.id.eq_ignore_ascii_case(name)) {
        Some(Detector { id, .. }) if *id == command_gate::DETECTOR.id => {
            Err(format!("{id} is set under [commands]"))
        }
        Some(detector) => Ok(detector),
        None => {
            let mend = did_you_mean(name, DETECTORS.iter().map(|known| known.id));
            let mend = mend.unwrap_or_else(|| "`intutic explain` lists them".to_owned());
            Err(format!("there is no detector {name:?}; {mend}"))
        }
    }
}

impl Tuning {
    /// Fails unless `detector` names one that [`Self::set`] can tune.
    pub fn check_name(detector: &str) -> Result<(), String> {
        tunable(detector).map(drop)
    }

    /// Applies `[detectors.DETECTOR] KEY = VALUE`. The error says how to fix the setting.
    pub fn set(&mut self, detector: &str, key: &str, value: Setting) -> Result<(), String> {
        let Detector { id, thresholds, .. } = tunable(detector)?;
        if key.eq_ignore_ascii_case("mode") {
            let is_named = |name: &str| matches!(&value, Setting::Word(word) if word.trim().eq_ignore_ascii_case(name));
            let (_, mode) =
                MODES.into_iter().find(|(name, _)| is_named(name)).ok_or_else(|| {
                    format!(r#"the mode of {id} must be "on", "advise", "shadow" or "off""#)
                })?;
            self.modes.insert(id, mode);
            return Ok(());
        }
        let threshold = thresholds.iter().find(|known| known.name.eq_ignore_ascii_case(key));
        let Threshold { name, range, .. } = threshold.ok_or_else(|| {
            let keys = ["mode"].into_iter().chain(thresholds.iter().map(|known| known.name));
            let listed = || format!("its keys are {}", Vec::from_iter(keys.clone()).join(", "));
            let mend = did_you_mean(key, keys.clone()).unwrap_or_else(listed);
            format!("{id} has no setting {key:?}; {mend}")
        })?;
        let number = match value {
            Setting::Number(number) => Some(number),
            Setting::Word(word) => word.trim().parse().ok(),
        };
        let number = number.filter(|number| range.holds(*number));
        let number = number.ok_or_else(|| format!("{id}.{name} must be {}", range.describe()))?;
        self.values.insert((id, name), number);
        Ok(())
    }

    /// Applies `[detectors] compare = WORD`.
    pub fn set_compare(&mut self, word: &str) -> Result<(), String> {
        self.compares_names = match &*word.trim().to_ascii_lowercase() {
            "name" => true,
            "call" => false,
            _ => return Err(r#"compare must be "call" or "name""#.to_owned()),
        };
        Ok(())
    }

    /// Takes every setting that `other` gives, stricter or not, and keeps the rest.
    pub fn overlay(&mut self, other: &Self) {
        let Self { modes, values, compares_names } = other;
        self.modes.extend(modes);
        self.values.extend(values);
        self.compares_names |= compares_names;
    }

    /// Takes from `other` only what is stricter, and names the settings that it left out.
    pub fn tighten(&mut self, other: &Self) -> Vec<String> {
        let left_out = other.laxer_than(self);
        let is_taken = |id, key| !left_out.contains(&setting_name(id, key));
        self.modes.extend(other.modes.iter().filter(|(id, _)| is_taken(id, "mode")));
        self.values.extend(other.values.iter().filter(|((id, key), _)| is_taken(id, key)));
        self.compares_names |= other.compares_names;
        left_out
    }

    /// Spells out the defaults of the detectors that enforce some rules, so that
    /// [`Self::tighten`] undoes a laxer setting. `keys` are the rules' keys in an SOP.
    pub fn keep_on(&mut self, keys: &[&str], has_wasm_rules: bool, has_caps: bool) {
        let is_needed = |detector: &&Detector| {
            detector.keys.iter().any(|key| keys.contains(key))
                || has_wasm_rules && detector.id == wasm_rule::DETECTOR.id
                || has_caps && !detector.limits.is_empty()
        };
        for &Detector { id, thresholds, .. } in DETECTORS.iter().filter(is_needed) {
            self.modes.entry(id).or_default();
            for threshold in thresholds {
                self.values.entry((id, threshold.name)).or_insert(threshold.default);
            }
        }
    }

    /// Like [`Self::keep_on`], for any rule on commands. No rule sees what is in a command that is
    /// past a limit, so such a command must stay withheld.
    pub fn keep_unread_commands_withheld(&mut self) {
        self.modes.entry(unparsed_command::DETECTOR.id).or_default();
    }

    /// The settings that let through something that the defaults catch.
    pub(crate) fn weakened(&self) -> Vec<String> {
        self.laxer_than(&Self::default())
    }

    /// Each setting that was given, as a line of a policy file.
    pub fn lines(&self) -> Vec<String> {
        let modes = self.modes.iter().filter_map(|(id, mode)| {
            let (word, _) = MODES.into_iter().find(|(_, known)| known == mode)?;
            Some(format!("{} = {word:?}", setting_name(id, "mode")))
        });
        let values =
            self.values.iter().map(|((id, key), n)| format!("{} = {n}", setting_name(id, key)));
        let compare = self.compares_names.then(|| r#"detectors.compare = "name""#.to_owned());
        compare.into_iter().chain(modes).chain(values).collect()
    }

    fn laxer_than(&self, other: &Self) -> Vec<String> {
        let mut laxer = Vec::new();
        for &Detector { id, thresholds, .. } in DETECTORS {
            if self.modes.get(id).is_some_and(|mode| *mode < other.mode(id)) {
                laxer.push(setting_name(id, "mode"));
            }
            for threshold in thresholds {
                let (own, than) =
                    (self.values.get(&(id, threshold.name)), other.value(id, threshold));
                if own.is_some_and(|own| threshold.range.is_laxer(*own, than)) {
                    laxer.push(setting_name(id, threshold.name));
                }
            }
        }
        laxer
    }

    pub(crate) fn mode(&self, detector: &str) -> Mode {
        self.modes.get(detector).copied().unwrap_or_default()
    }

    pub(crate) fn value(&self, detector: &'static str, threshold: &Threshold) -> f64 {
        self.values.get(&(detector, threshold.name)).copied().unwrap_or(threshold.default)
    }
}

fn did_you_mean<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    nearest(word, known).map(|known| format!("did you mean `{known}`?"))
}

fn setting_name(detector: &str, key: &str) -> String {
    format!("detectors.{detector}.{key}")
}
