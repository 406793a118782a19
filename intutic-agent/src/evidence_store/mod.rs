//! The evidence store: an S3 bucket or a shared folder that holds the sessions of many machines.

mod layout;
mod location;
mod put;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::path::Path as Key;
use object_store::{ClientOptions, RetryConfig};

pub(crate) use self::layout::Part;
use self::location::Bucket;
pub(crate) use self::location::Location;
pub(crate) use self::put::Put;
use crate::home::AuditSecrets;
use crate::home::audit_secrets::{KEY_ID, SECRET_KEY, SESSION_TOKEN};
use crate::support::web;

/// How long a store may take to answer, apart from the time that an upload's bytes need.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) enum EvidenceStore {
    Folder(PathBuf),
    Bucket { client: AmazonS3, prefix: Key },
}

#[derive(Debug)]
struct Connector(reqwest::Client);

impl EvidenceStore {
    /// Opens the store for reading. It makes no request.
    pub(crate) fn open(location: &Location, secrets: &AuditSecrets) -> Result<Self> {
        Self::open_with(location, secrets, (web::client()?.read_timeout(ANSWER_TIMEOUT), 2))
    }

    /// Opens the store for [`Self::put`], which has a timeout of its own and leaves retries to its
    /// caller.
    pub(crate) fn open_for_sending(location: &Location, secrets: &AuditSecrets) -> Result<Self> {
        Self::open_with(location, secrets, (web::client()?, 0))
    }

    fn open_with(
        location: &Location,
        secrets: &AuditSecrets,
        (http, max_retries): (reqwest::ClientBuilder, usize),
    ) -> Result<Self> {
        let Bucket { name, prefix, endpoint, region } = match location {
            Location::Bucket(bucket) => bucket,
            // A missing folder is not made, since it may be a share that is not mounted.
            Location::Folder(folder) => {
                let real = folder.canonicalize();
                let real = real.with_context(|| format!("cannot open the folder {location}"))?;
                ensure!(real.is_dir(), "{location} is not a folder");
                return Ok(Self::Folder(real));
            }
        };
        // Without a key, `object_store` would ask the cloud's metadata address for one.
        let key = secrets.find(|values| values.contains_key(KEY_ID))?;
        let key = key.with_context(|| {
            format!("{KEY_ID} and {SECRET_KEY} are not set, in the environment or an audit.env")
        })?;
        let secret = key.get(SECRET_KEY);
        let secret = secret.with_context(|| format!("{KEY_ID} is set without {SECRET_KEY}"))?;
        // These go into headers, and `object_store` panics on a value that cannot.
        for variable in [KEY_ID, SESSION_TOKEN] {
            let is_plain = |value: &String| value.bytes().all(|byte| byte.is_ascii_graphic());
            ensure!(
                key.get(variable).is_none_or(is_plain),
                "{variable} has a space, or a character that is not ASCII"
            );
        }
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_access_key_id(&key[KEY_ID])
            .with_secret_access_key(secret)
            .with_http_connector(Connector(http.build()?))
            .with_retry(RetryConfig {
                max_retries,
                retry_timeout: ANSWER_TIMEOUT,
                ..RetryConfig::default()
            });
        if let Some(token) = key.get(SESSION_TOKEN) {
            builder = builder.with_token(token);
        }
        if let Some(endpoint) = endpoint {
            builder = builder.with_endpoint(endpoint);
        }
        if let Some(region) = region {
            builder = builder.with_region(region);
        }
        Ok(Self::Bucket { client: builder.build()?, prefix: Key::parse(prefix)? })
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

/// The cause of an error, in one short line. Of an S3 error's XML, which can repeat the request
/// with its token, only the code and the message are kept.
pub(crate) fn explain(error: &object_store::Error) -> String {
    const MAX_CHARACTERS: usize = 300;
    let cause = web::root_cause(error);
    let element = |name: &str| Some(cause.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let line = match element("Code") {
        Some(code) => format!("it answered {code}: {}", element("Message").unwrap_or_default()),
        None => cause.split('<').next().unwrap_or_default().to_owned(),
    };
    let line = Vec::from_iter(line.split_whitespace()).join(" ");
    line.trim_end_matches([':', '.']).chars().take(MAX_CHARACTERS).collect()
}
