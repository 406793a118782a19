//! The built-in patterns and their matchers, and the prefilters that find where to run them.

pub(crate) mod anchors;
pub(crate) mod confidence;
pub(crate) mod custom;
pub(crate) mod dummies;
pub(crate) mod fingerprint;
pub(crate) mod issuer;
pub(crate) mod literal;
mod logins;
pub(crate) mod named;
mod pem;
pub(crate) mod pii;
#[cfg(test)]
mod tests;
mod tokens;
mod vendors;

use std::borrow::Cow;

use intutic_egress::MANAGED_POLICY;

use self::fingerprint::Fingerprint;
use self::issuer::{Issuer, Provider};
use self::vendors::VENDORS;
use crate::text::{Match, Matcher, alphanumeric};

pub(crate) const SECRET_RANK: u8 = 4;

/// What happens to a request that has a hit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Block,
    Redact,
}

/// The kind of data, which names the placeholder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Secret,
    Credential,
    Pii,
    Custom(&'static Label),
}

/// A category that a policy named.
#[derive(Debug, PartialEq, Eq)]
pub struct Label {
    name: String,
    /// The placeholder in three forms: plain, percent-encoded, and as a JSON string.
    pub(crate) placeholders: [String; 3],
}

impl Label {
    pub(crate) fn new(name: &str) -> Self {
        let label = format!("REDACTED_{}", name.to_ascii_uppercase().replace('-', "_"));
        let placeholders =
            [format!("[{label}]"), format!("%5B{label}%5D"), format!("\"[{label}]\"")];
        Self { name: name.to_owned(), placeholders }
    }
}

impl Category {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Secret => "secret",
            Self::Credential => "credential",
            Self::Pii => "pii",
            Self::Custom(label) => &label.name,
        }
    }
}

/// One kind of secret or personal data.
#[derive(Debug)]
pub struct Pattern {
    pub name: &'static str,
    pub category: Category,
    pub action: Action,
    pub(crate) issuer: Issuer,
    /// Further hosts that the settings name as issuers.
    pub(crate) hosts: &'static [String],
    /// Every candidate starts with one of these, and each is at least three bytes long. Personal
    /// data has no prefix.
    pub(crate) prefixes: &'static [&'static str],
    /// Whether a match is recognised by the text before it, which is then not part of the hit.
    pub(crate) is_contextual: bool,
    /// See [`crate::Settings::managed`].
    pub(crate) is_managed: bool,
    pub(crate) matcher: Matcher,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Pattern {}

impl Pattern {
    /// When matches overlap, the one with the highest rank decides which hosts may receive the hit.
    /// For example, a GitHub token after `Bearer` is still treated as a GitHub token.
    pub(crate) fn rank(&self) -> u8 {
        match self.category {
            _ if *self == LEARNED => 2,
            _ if self.issuer == Issuer::Listed => SECRET_RANK,
            _ if self.is_contextual && self.issuer == Issuer::Unknown => 1,
            Category::Secret | Category::Custom(_) => SECRET_RANK,
            Category::Credential => 3,
            Category::Pii => 0,
        }
    }

    /// Whether binary content, in which numbers and words run together, can match by chance.
    pub(crate) fn can_match_by_chance(&self) -> bool {
        self.category == Category::Pii || *self == BEARER
    }

    /// Whether the pattern counts as a separate kind of data. Those that match by name or by
    /// learned value do not, since one ordinary `.env` file matches several of them.
    pub fn is_distinct_kind(&self) -> bool {
        *self == BEARER || !self.is_contextual && *self != LEARNED
    }

    /// Returns the end of a refusal's message, which tells the user how to let this match pass.
    pub fn ways_out(&self, fingerprint: Option<Fingerprint>) -> String {
        let mut ways = String::new();
        if *self == LEARNED {
            ways += "; a secret of your environment passes only in a field for a credential, to a \
                host that a rule names exactly";
        }
        if let Some(fingerprint) = fingerprint {
            let policy = if self.is_managed { MANAGED_POLICY } else { "a trusted policy" };
            ways += &format!(
                "; if it is no secret, add its fingerprint {fingerprint} to `allow` under [dlp] in {policy}"
            );
        }
        ways
    }

    /// Returns the secret in a match, without the formatting that differs from one copy of it to
    /// the next.
    pub(crate) fn value_in<'a>(&self, matched: &'a [u8]) -> Cow<'a, [u8]> {
        match self.category {
            _ if *self == PRIVATE_KEY => pem::material(matched).into(),
            _ if *self == DATABASE_URL => logins::password_of(matched).into(),
            Category::Pii => matched.iter().copied().filter(|&byte| alphanumeric(byte)).collect(),
            _ => matched.into(),
        }
    }

    const fn contextual(self) -> Self {
        Self { is_contextual: true, ..self }
    }

    const fn blocking(self) -> Self {
        Self { action: Action::Block, ..self }
    }

    const fn of(self, category: Category) -> Self {
        Self { category, ..self }
    }
}

pub(crate) const fn secret(
    name: &'static str,
    issuer: Issuer,
    prefixes: &'static [&'static str],
    matcher: Matcher,
) -> Pattern {
    Pattern {
        name,
        category: Category::Secret,
        action: Action::Redact,
        issuer,
        hosts: &[],
        prefixes,
        is_contextual: false,
        is_managed: false,
        matcher,
    }
}

/// Builds the pattern for a password or a token that follows its prefix.
const fn credential(
    name: &'static str,
    issuer: Issuer,
    prefixes: &'static [&'static str],
    matcher: Matcher,
) -> Pattern {
    secret(name, issuer, prefixes, matcher).of(Category::Credential).contextual()
}

const fn personal(name: &'static str, matcher: Matcher) -> Pattern {
    secret(name, Issuer::Nobody, &[], matcher).of(Category::Pii)
}

const GITHUB: Issuer = Issuer::Known(Provider::GitHub);

/// Every pattern that the prefilter finds by a prefix.
pub(crate) static PREFIXED: [&Pattern; OWN_MATCHERS.len() + VENDORS.len()] = {
    let (mut all, mut index) = ([&JWT; OWN_MATCHERS.len() + VENDORS.len()], 0);
    while index < all.len() {
        all[index] = match index.checked_sub(OWN_MATCHERS.len()) {
            None => OWN_MATCHERS[index],
            Some(vendor) => &VENDORS[vendor],
        };
        index += 1;
    }
    all
};

/// The plain prefixes of the built-in patterns. The benchmark has a library search for them.
pub fn prefixes() -> impl Iterator<Item = &'static str> {
    PREFIXED.iter().flat_map(|pattern| pattern.prefixes).copied()
}

pub(crate) static OWN_MATCHERS: &[&Pattern] = &[
    &secret(
        "aws_access_key",
        Issuer::Known(Provider::Aws),
        &["AKIA", "ASIA", "ABIA", "ACCA", "A3T"],
        tokens::aws,
    ),
    &secret(
        "github_token",
        GITHUB,
        &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"],
        tokens::alphanumeric_36,
    ),
    &secret("github_fine_grained_pat", GITHUB, &["github_pat_"], tokens::github_fine_grained),
    &secret(
        "anthropic_api_key",
        Issuer::Known(Provider::Anthropic),
        &["sk-ant-"],
        tokens::anthropic,
    )
    .blocking(),
    &secret("openai_api_key", Issuer::Known(Provider::OpenAi), &["sk-"], tokens::openai),
    &secret("gitlab_pat", Issuer::Known(Provider::GitLab), &["glpat-"], tokens::gitlab),
    &secret(
        "slack_token",
        Issuer::Known(Provider::Slack),
        &["xoxb-", "xoxa-", "xoxp-", "xoxr-", "xoxs-", "xoxe-", "xapp-"],
        tokens::slack,
    ),
    &secret("slack_webhook_url", Issuer::Nobody, &["hooks.slack.com/"], tokens::slack_webhook),
    &secret("google_api_key", Issuer::Known(Provider::Google), &["AIza"], tokens::google),
    &secret(
        "stripe_key",
        Issuer::Known(Provider::Stripe),
        &["sk_test_", "sk_live_", "sk_prod_", "rk_test_", "rk_live_", "rk_prod_"],
        tokens::stripe,
    ),
    &secret("sendgrid_api_key", Issuer::Known(Provider::SendGrid), &["SG."], tokens::sendgrid),
    &secret("npm_token", Issuer::Unknown, &["npm_"], tokens::alphanumeric_36),
    &secret("pypi_token", Issuer::Unknown, &["pypi-AgEIcHlwaS5vcmc"], tokens::pypi),
    &secret("huggingface_token", Issuer::Unknown, &["hf_", "api_org_"], tokens::huggingface),
    &PRIVATE_KEY,
    &DATABASE_URL,
    &JWT,
    &BEARER,
    &secret(
        "aws_secret_key",
        Issuer::Nobody,
        &[
            "secret_access_key",
            "SECRET_ACCESS_KEY",
            "SecretAccessKey",
            "secretAccessKey",
            "Secret access key",
            "Secret Access Key",
            "AKIA",
            "ASIA",
        ],
        named::aws_secret,
    )
    .contextual(),
    &secret("azure_key", Issuer::Nobody, &["AccountKey=", "SharedAccessKey="], named::azure_key)
        .contextual(),
    &credential("registry_token", Issuer::Nobody, &["_authToken"], named::registry_token),
    &credential(
        "connection_password",
        Issuer::Nobody,
        &[
            "?password=",
            "&password=",
            ";password=",
            "; password=",
            ";Password=",
            "; Password=",
            ";PASSWORD=",
            ";pwd=",
            ";Pwd=",
            ";PWD=",
        ],
        named::connection_password,
    ),
    &URL_PASSWORD,
    &BASIC,
];

pub(crate) static PRIVATE_KEY: Pattern =
    secret("private_key", Issuer::Nobody, &["-----B", "-----b"], pem::private_key).blocking();
pub(crate) static URL_PASSWORD: Pattern =
    credential("url_password", Issuer::Nobody, &["://", "://:"], logins::url_password);
pub(crate) static BASIC: Pattern = credential(
    "basic_auth",
    Issuer::Unknown,
    &["Basic", "basic", "-u ", "-u '", "-u \"", "-u \\", "--user "],
    logins::basic,
);
pub(crate) static DATABASE_URL: Pattern =
    secret("db_connection_string", Issuer::Nobody, logins::DATABASES, logins::database_url)
        .of(Category::Credential);
pub(crate) static JWT: Pattern =
    secret("jwt", Issuer::Unknown, &["eyJ", "eyA"], tokens::jwt).of(Category::Credential);
pub(crate) static BEARER: Pattern =
    credential("bearer_token", Issuer::Unknown, &["Bearer", "bearer", "BEARER"], tokens::bearer);
pub(crate) static NAMED: Pattern =
    secret("named_secret", Issuer::Unknown, &[], named::any).contextual();
/// The pattern of [learned](crate::Learned) values. They are searched for by value, so it has no
/// matcher.
pub(crate) static LEARNED: Pattern =
    secret("environment_secret", Issuer::Listed, &[], |_, _| Match::Miss);

pub(crate) static CARD: Pattern = personal("pii.card", pii::card);
pub(crate) static PERSONAL: [&Pattern; 3] =
    [&CARD, &personal("pii.iban", pii::iban), &personal("pii.ssn", pii::ssn)];
