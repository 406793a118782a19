//! TLS on both sides: our own certificates towards the agent, and the host's roots towards servers.

mod authority;
pub mod java;
pub mod nss;
mod verifier;

use std::sync::Arc;

use anyhow::{Result, bail};
pub use authority::Authority;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{ClientConfig, RootCertStore};
use verifier::Verifier;

pub(crate) const H2: &[u8] = b"h2";
pub(crate) const HTTP_1_1: &[u8] = b"http/1.1";

/// The roots are read before the agent starts, so that it cannot add to them. `SSL_CERT_FILE` and
/// `SSL_CERT_DIR` replace the system's, as they do for other programs.
pub fn upstream_config() -> Result<Arc<ClientConfig>> {
    let found = rustls_native_certs::load_native_certs();
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = match (Verifier::new(found.certs), found.errors.first()) {
        (Some(verifier), _) => {
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
        (None, Some(error)) => bail!("cannot read the trusted roots (see SSL_CERT_FILE): {error}"),
        // A machine with no roots can still run an agent that needs no TLS.
        (None, None) => builder.with_root_certificates(RootCertStore::empty()),
    };
    Ok(Arc::new(builder.with_no_client_auth()))
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}
