//! Where a run's evidence and its events are sent: `[audit] upload` and `[audit] webhook`.

use std::fmt;
use std::str::FromStr;

use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::{access, quotable};
use crate::evidence_store::Location;
use crate::support::web;

/// A webhook's URL, or its public start if the whole is a secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Webhook(String);

impl FromStr for Webhook {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url =
            web::parse_url(text).ok_or("write a URL, such as https://hooks.example.com/agents")?;
        let has_secret = url.authority().contains('@')
            || url.query().is_some()
            || quotable(url.as_str()) != url.as_str();
        if has_secret {
            return Err(
                "an agent can read a policy, so write only the URL's start here, up to the \
                host, and put the whole URL in INTUTIC_WEBHOOK_URL",
            );
        }
        Ok(Self(url.into()))
    }
}

impl Webhook {
    pub(crate) fn url(&self) -> &str {
        &self.0
    }

    /// Whether `whole` continues this URL. The slash after the host is part of the comparison, so
    /// the host cannot differ.
    pub(crate) fn is_start_of(&self, whole: &str) -> bool {
        web::parse_url(whole).is_some_and(|url| url.as_str().starts_with(&self.0))
    }
}

/// The path is left out, since it may be a secret of a kind that DLP does not know.
impl fmt::Display for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Url::parse(&self.0).map_err(|_| fmt::Error)?.origin().ascii_serialization())
    }
}

/// Reads `[audit] upload`. A relative folder would be a different store in each project.
pub(super) fn store(text: &str) -> Result<Location, &'static str> {
    match text.parse()? {
        Location::Folder(_) if text.trim().starts_with('~') => {
            Ok(Location::Folder(access::path(text)?.components().collect()))
        }
        Location::Folder(folder) if folder.is_relative() => {
            Err("write the folder's path from / or ~, or s3://BUCKET/PREFIX")
        }
        location => Ok(location),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_url_must_continue_the_webhook_of_the_policy() {
        let webhook: Webhook = "https://Hooks.example.com".parse().unwrap();
        assert!(webhook.is_start_of("https://hooks.example.com:443/a/b?c=d"));
        for other in [
            "https://hooks.example.com.example.net/a",
            "https://hooks.example.com@example.net/a",
            "https://hooks.example.com:8443/a",
            "http://hooks.example.com/a",
        ] {
            assert!(!webhook.is_start_of(other), "{other}");
        }
    }

    #[test]
    fn a_webhook_with_a_secret_in_it_is_refused_in_a_policy() {
        let chat = [
            "https://hooks.slack",
            ".com/services/T0A1B2C3D/B0E4F5G6H/",
            "k7Qm2Xw9Lz4Tb8Vn3Rc6Yd1P",
        ];
        for url in [&chat.concat(), "https://example.com/?key=1", "https://a:b@example.com/"] {
            assert!(url.parse::<Webhook>().is_err_and(|hint| hint.contains("_URL")), "{url}");
        }
    }
}
