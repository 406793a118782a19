//! TLS on both legs: our own certificates toward the agent, the host's roots toward the world.

mod authority;

use std::sync::Arc;

use anyhow::Result;
pub(crate) use authority::Authority;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::{ClientConfig, RootCertStore};

pub(crate) const H2: &[u8] = b"h2";
pub(crate) const HTTP_1_1: &[u8] = b"http/1.1";

/// Read before the agent starts, so that it cannot add to them. `SSL_CERT_FILE` and
/// `SSL_CERT_DIR` replace the system's, as they do for other programs.
pub(crate) fn host_roots() -> Result<RootCertStore> {
    let found = rustls_native_certs::load_native_certs();
    if let (true, Some(error)) = (found.certs.is_empty(), found.errors.first()) {
        anyhow::bail!("cannot read the trusted roots (see SSL_CERT_FILE): {error}");
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    Ok(roots)
}

pub(crate) fn client_config(roots: RootCertStore) -> Result<Arc<ClientConfig>> {
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()))
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}
