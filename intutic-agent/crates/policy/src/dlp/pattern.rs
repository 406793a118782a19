//! The table of patterns.

use super::credentials::{Issuer, Provider};
use super::text::Matcher;
use super::{pem, pii, tokens};

pub(super) const SECRET_RANK: u8 = 3;

/// What a request's hit leads to.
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
    /// Plain, percent-encoded, and as a JSON string.
    pub(super) placeholders: [String; 3],
}

impl Label {
    pub(super) fn new(name: &str) -> Self {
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
    pub(super) issuer: Issuer,
    /// Hosts that a setting names as its issuer too.
    pub(super) hosts: &'static [String],
    /// Every match starts with one of these, each of three bytes or more. Personal data has none.
    pub(super) prefixes: &'static [&'static str],
    pub(super) matcher: Matcher,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Pattern {}

impl Pattern {
    /// Whose issuer judges overlapping hits. A recognised token must not hide behind `Bearer`.
    pub(super) fn rank(&self) -> u8 {
        match self.category {
            _ if self.issuer == Issuer::Listed => SECRET_RANK,
            Category::Secret | Category::Custom(_) => SECRET_RANK,
            Category::Credential if *self != BEARER => 2,
            Category::Credential => 1,
            Category::Pii => 0,
        }
    }

    /// Whether numbers and words that run together, as in binary content, can match by chance.
    pub(super) fn is_loose(&self) -> bool {
        self.category == Category::Pii || *self == BEARER
    }

    const fn blocking(self) -> Self {
        Self { action: Action::Block, ..self }
    }

    const fn of(self, category: Category) -> Self {
        Self { category, ..self }
    }
}

const fn secret(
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
        matcher,
    }
}

const fn personal(name: &'static str, matcher: Matcher) -> Pattern {
    secret(name, Issuer::Nobody, &[], matcher).of(Category::Pii)
}

const GITHUB: Issuer = Issuer::Known(Provider::GitHub);

pub(super) static PREFIXED: [&Pattern; 18] = [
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
    &secret("private_key", Issuer::Nobody, &["-----B", "-----b"], pem::private_key).blocking(),
    &secret(
        "db_connection_string",
        Issuer::Nobody,
        &["postgres", "mysql", "mongodb", "redis", "amqp"],
        tokens::database_url,
    )
    .of(Category::Credential),
    &JWT,
    &BEARER,
];

pub(super) static JWT: Pattern =
    secret("jwt", Issuer::Unknown, &["eyJ", "eyA"], tokens::jwt).of(Category::Credential);
pub(super) static BEARER: Pattern =
    secret("bearer_token", Issuer::Unknown, &["Bearer", "bearer", "BEARER"], tokens::bearer)
        .of(Category::Credential);

pub(super) static CARD: Pattern = personal("pii.card", pii::card);
pub(super) static PERSONAL: [&Pattern; 3] =
    [&CARD, &personal("pii.iban", pii::iban), &personal("pii.ssn", pii::ssn)];
