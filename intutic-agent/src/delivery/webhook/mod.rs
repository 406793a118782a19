//! The webhook. `reporter` chooses what to tell, `message` puts it in words, and this file signs
//! and posts it, with the headers of Standard Webhooks.

mod message;
mod reporter;

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use http::header::CONTENT_TYPE;
use jiff::Timestamp;

pub(super) use self::message::{About, Report};
pub(super) use self::reporter::Reporter;
use crate::config::Webhook;
use crate::home::AuditSecrets;
use crate::home::audit_secrets::{Values, WEBHOOK_SECRET, WEBHOOK_URL};
use crate::support::web;

const TIMEOUT: Duration = Duration::from_secs(15);
const MIN_SECRET_BYTES: usize = 16;

pub(super) struct Receiver {
    client: reqwest::Client,
    url: String,
    /// What to add to a refusal, if the URL may be incomplete.
    hint: String,
    key: hmac::Key,
}

pub(super) enum Posted {
    Accepted,
    /// The receiver may object only to this message, as a firewall does to `DROP TABLE`.
    Rejected(anyhow::Error),
}

impl Receiver {
    pub(super) fn open(webhook: &Webhook, secrets: &AuditSecrets) -> Result<Self> {
        let completes =
            |values: &Values| values.get(WEBHOOK_URL).is_some_and(|url| webhook.is_start_of(url));
        let has_secret = |values: &Values| values.contains_key(WEBHOOK_SECRET);
        let (url, hint) = match secrets.find(completes)? {
            Some(values) => (values[WEBHOOK_URL].clone(), String::new()),
            None => (
                webhook.url().to_owned(),
                format!(
                    " (no {WEBHOOK_URL} continues the policy's URL, so that was used as it is)"
                ),
            ),
        };
        let secret = secrets.find(|values| completes(values) && has_secret(values));
        let secret =
            secret.ok().flatten().map_or_else(|| secrets.find(has_secret), |own| Ok(Some(own)));
        let secret = secret?.with_context(|| format!("{WEBHOOK_SECRET} is not set"))?;
        let client = web::client()?.timeout(TIMEOUT).build()?;
        Ok(Self { client, url, hint, key: key(&secret[WEBHOOK_SECRET])? })
    }

    /// The message's id comes from its `name` in the outbox, so it is the same on every attempt.
    pub(super) async fn post(&self, name: &str, body: Vec<u8>) -> Result<Posted> {
        let id = name.trim_end_matches(".json").replace('.', "-");
        let time = Timestamp::now().as_second();
        let signed = [format!("{id}.{time}.").as_bytes(), &body].concat();
        let request = (self.client.post(&self.url))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", time)
            .header(
                "webhook-signature",
                format!("v1,{}", STANDARD.encode(hmac::sign(&self.key, &signed))),
            )
            .body(body);
        let answer = request.send().await;
        let status =
            answer.map_err(|error| anyhow!(web::root_cause(&error.without_url())))?.status();
        let hint = if status.is_server_error() { "" } else { &self.hint };
        let failure = || anyhow!("it answered {status}{hint}");
        match status.as_u16() {
            200..300 => Ok(Posted::Accepted),
            400 | 403 | 413 | 422 => Ok(Posted::Rejected(failure())),
            _ => Err(failure()),
        }
    }
}

fn key(secret: &str) -> Result<hmac::Key> {
    let bytes = STANDARD_PAD_INDIFFERENT.decode(secret.strip_prefix("whsec_").unwrap_or(secret));
    let bytes = bytes.ok().filter(|bytes| bytes.len() >= MIN_SECRET_BYTES).with_context(|| {
        format!(
            "{WEBHOOK_SECRET} is not {MIN_SECRET_BYTES} or more bytes in base64; `openssl rand \
             -base64 32` prints such a secret"
        )
    })?;
    Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
}
