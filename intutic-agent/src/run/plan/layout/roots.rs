//! Makes the agent's programs trust the run's certificate authority.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs};

use intutic_proxy::tls::{Authority, java};
use intutic_sandbox::{FILES_FOLDER, View};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{NOTHING, browsers};
use crate::support::files;

/// Where the distributions keep the trusted roots.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const BUNDLE: &str = "ca-bundle.pem";
const CA_ALONE: &str = "ca.pem";
const JAVA_STORE: &str = "cacerts";

/// The variables from which clients take their trusted roots, or extra ones, each with the file
/// that it gets.
const TRUST_VARIABLES: [(&str, &str); 16] = [
    ("SSL_CERT_FILE", BUNDLE),
    ("AWS_CA_BUNDLE", BUNDLE),
    ("CARGO_HTTP_CAINFO", BUNDLE),
    ("CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE", BUNDLE),
    ("CURL_CA_BUNDLE", BUNDLE),
    ("GIT_SSL_CAINFO", BUNDLE),
    ("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", BUNDLE),
    ("HTTPLIB2_CA_CERTS", BUNDLE),
    ("NIX_SSL_CERT_FILE", BUNDLE),
    ("PIP_CERT", BUNDLE),
    ("REQUESTS_CA_BUNDLE", BUNDLE),
    // A `cafile` in an npmrc would replace all of Node's roots, and this overrides it.
    ("npm_config_cafile", BUNDLE),
    ("CODEX_CA_CERTIFICATE", CA_ALONE),
    ("DENO_CERT", CA_ALONE),
    ("NODE_EXTRA_CA_CERTS", CA_ALONE),
    (browsers::PLAYWRIGHT_VARIABLE, browsers::PLAYWRIGHT_POLICIES),
];

/// Adds the run's CA to the host's roots, which the agent still needs for connections that the
/// proxy does not decrypt. Java gets the host's roots only if some host is passed through.
pub(super) fn add_files(view: &mut View, authority: &Authority, has_passthrough: bool) {
    let named = env::var_os("SSL_CERT_FILE").map(PathBuf::from);
    let mut candidates = named.into_iter().chain(SYSTEM_BUNDLES.map(PathBuf::from));
    let bundle = candidates.find_map(|path| fs::read(path).ok()).unwrap_or_default();
    let roots = CertificateDer::pem_slice_iter(if has_passthrough { &bundle } else { &[] });
    let roots = Vec::from_iter(roots.flatten());
    let trusted =
        Vec::from_iter([authority.der()].into_iter().chain(roots.iter().map(|root| &**root)));
    let stores = java::installed_stores(files::on_path("java").next().as_deref());
    view.add_bytes(JAVA_STORE, java::trust_store(&trusted), &stores);
    view.add_file(BUNDLE, authority.pem() + &String::from_utf8_lossy(&bundle), &SYSTEM_BUNDLES);
    view.add_file(CA_ALONE, authority.pem(), NOTHING);
}

/// The path of the run's CA in the sandbox.
pub(super) fn ca_file() -> String {
    format!("{FILES_FOLDER}/{CA_ALONE}")
}

pub(super) fn variables() -> [(OsString, OsString); TRUST_VARIABLES.len()] {
    TRUST_VARIABLES.map(|(name, file)| (name.into(), format!("{FILES_FOLDER}/{file}").into()))
}
