//! The HTTP client for intutic's own requests, to an evidence store or a webhook.

use std::error::Error;
use std::time::Duration;

use anyhow::Result;
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Url};
use tokio::runtime::{Builder, Runtime};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The client trusts the same roots as the proxy. It follows no redirect, so it reaches only the
/// address that the user gave.
pub(crate) fn client() -> Result<ClientBuilder> {
    let tls = rustls::ClientConfig::clone(&*intutic_proxy::tls::upstream_config()?);
    Ok(Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("intutic/", env!("CARGO_PKG_VERSION"))))
}

pub(crate) fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

pub(crate) fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// The innermost cause of an error. The outer ones only repeat the request, whose URL may be a
/// secret.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}
