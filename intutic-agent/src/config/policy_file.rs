//! `policy.toml`. An unknown key is an error, so that a typo cannot switch a guard off.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};
use intutic_policy::OnWithhold;
use intutic_policy::dlp::{CustomPattern, Mode};
use intutic_policy::egress::Rule;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::dlp::{Dlp, Located};
use super::limits::Settings;
use super::source::Source;

const FORMAT_VERSION: u32 = 1;

pub(super) struct PolicyFile {
    pub(super) rules: Vec<Rule>,
    pub(super) limits: Settings,
    pub(super) on_withhold: Option<OnWithhold>,
    pub(super) dlp: Dlp,
    pub(super) credentials: Vec<Credential>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Credential {
    pub(super) variable: String,
    pub(super) hosts: Vec<String>,
    pub(super) header: Option<String>,
}

/// Read first and alone, since a newer file may have keys that we do not know.
#[derive(Deserialize)]
struct Versioned {
    version: Option<Spanned<u32>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: u32,
    egress: EgressTable,
    gate: GateTable,
    dlp: DlpTable,
    credentials: Vec<Credential>,
    limits: Settings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct EgressTable {
    allow: Vec<Spanned<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GateTable {
    on_withhold: Option<OnWithhold>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct DlpTable {
    actions: BTreeMap<Spanned<String>, Value>,
    issuers: BTreeMap<Spanned<String>, Vec<String>>,
    patterns: Vec<PatternEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PatternEntry {
    name: Spanned<String>,
    regex: String,
    category: Option<String>,
    action: Option<Mode>,
}

impl PolicyFile {
    pub(super) fn parse(source: &Source) -> Result<Self> {
        let located = |error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            anyhow!("{}: {}", source.locate(offset), error.message().trim())
        };
        if let Versioned { version: Some(version) } =
            toml::from_str(&source.text).map_err(located)?
            && *version.get_ref() != FORMAT_VERSION
        {
            let place = source.locate(version.span().start);
            bail!(
                "{place}: this intutic reads policies of version {FORMAT_VERSION}, not {version}"
            );
        }
        let Document { egress, gate, dlp, credentials, limits, .. } =
            toml::from_str(&source.text).map_err(located)?;
        let rules = egress.allow.iter().map(|rule| {
            let (place, text) = (source.locate(rule.span().start), rule.get_ref());
            text.parse().map_err(|error| anyhow!("{place}: {text:?}: {error}"))
        });
        Ok(Self {
            rules: rules.collect::<Result<_>>()?,
            on_withhold: gate.on_withhold,
            dlp: dlp.locate(source)?,
            credentials,
            limits,
        })
    }
}

impl DlpTable {
    fn locate(self, source: &Source) -> Result<Dlp> {
        let place = |name: &Spanned<String>| source.locate(name.span().start);
        let mut dlp = Dlp::default();
        for (key, value) in self.actions {
            // TOML reads `pii.card`, unquoted, as a table.
            let entries = match value {
                Value::Table(table) => {
                    table.into_iter().map(|(name, mode)| (format!("{key}.{name}"), mode)).collect()
                }
                mode => vec![(key.to_string(), mode)],
            };
            for (name, mode) in entries {
                let place = place(&key);
                let mode = mode.try_into().map_err(|_| {
                    anyhow!(r#"{place}: the action of {name} must be "block", "redact" or "off""#)
                })?;
                dlp.actions.push(Located { place, value: (name, mode) });
            }
        }
        for (name, hosts) in self.issuers {
            dlp.issuers.push(Located { place: place(&name), value: (name.into_inner(), hosts) });
        }
        for PatternEntry { name, regex, category, action } in self.patterns {
            let (place, name) = (place(&name), name.into_inner());
            let category = category.unwrap_or_else(|| "secret".to_owned());
            let value =
                CustomPattern { name, category, regex, action: action.unwrap_or(Mode::Redact) };
            dlp.patterns.push(Located { place, value });
        }
        Ok(dlp)
    }
}
