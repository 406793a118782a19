//! `policy.toml`. An unknown key is an error, so that a typo cannot switch a guard off.

use anyhow::{Result, anyhow, bail};
use intutic_policy::egress::Rule;
use serde::Deserialize;
use toml::Spanned;

use super::limits::Settings;
use super::source::Source;

const FORMAT_VERSION: u32 = 1;

pub(super) struct PolicyFile {
    pub(super) rules: Vec<Rule>,
    pub(super) limits: Settings,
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
    egress: Egress,
    limits: Settings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Egress {
    allow: Vec<Spanned<String>>,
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
        let document: Document = toml::from_str(&source.text).map_err(located)?;
        let rules = document.egress.allow.iter().map(|rule| {
            let (place, text) = (source.locate(rule.span().start), rule.get_ref());
            text.parse().map_err(|error| anyhow!("{place}: {text:?}: {error}"))
        });
        Ok(Self { rules: rules.collect::<Result<_>>()?, limits: document.limits })
    }
}
