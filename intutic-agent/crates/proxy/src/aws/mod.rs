//! The user's AWS credentials. The agent signs with stand-in keys, and the proxy signs again.

mod chunks;
mod echo;
mod endpoint;
mod helper;
mod profile;
mod reach;
pub(crate) mod sigv4;

use std::env;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use intutic_dlp::{AWS_KEY_ID, Literal, Vault};

pub(crate) use self::chunks::ChunkSigner;
pub(crate) use self::echo::Echo;
use self::endpoint::Endpoint;
use self::helper::Helper;
pub use self::profile::Profile;
use crate::writable::{Writable, expand};

const SECRET: &str = "AWS_SECRET_ACCESS_KEY";
const TOKEN: &str = "AWS_SESSION_TOKEN";

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) id: String,
    pub(crate) secret: String,
    pub(crate) token: Option<String>,
}

/// One set of credentials, which the agent names by the stand-in for its id.
pub(crate) struct Identity {
    stand_in: String,
    source: Source,
    /// The mask for the latest session token. It is cached because it is slow to build.
    echo: Mutex<Option<Arc<Echo>>>,
}

enum Source {
    Environment(Key),
    /// The files are read for each request, because login tools write new keys to them.
    File(Profile),
    Helper(Helper),
}

#[derive(Default)]
pub struct Aws {
    identities: Vec<Identity>,
    endpoints: Vec<Endpoint>,
    /// The profile that the agent gets a copy of, unless it has been given the files themselves.
    pub profile: Option<Profile>,
}

impl Aws {
    /// Finds the credentials without running any command. A profile's helper first runs when a
    /// request needs its key.
    ///
    /// `denies` says whether the policy keeps a variable from the agent, and `writable` are the
    /// places that the agent can change.
    pub fn find<'a>(
        vault: &Vault,
        denies: impl Fn(&str) -> bool,
        writable: impl Iterator<Item = &'a PathBuf>,
    ) -> Self {
        let is_denied = |name: &&str| denies(name);
        if [AWS_KEY_ID, SECRET].iter().any(is_denied) {
            return Self::default();
        }
        let mut identities = Vec::from_iter(Identity::of_environment(vault));
        let profile = Profile::selected().filter(|_| !profile::VARIABLES.iter().any(is_denied));
        let writable = Writable::new(writable);
        let hazard = profile.as_ref().and_then(|own| own.hazard(&writable));
        let of_profile = profile.as_ref().filter(|_| hazard.is_none()).and_then(Profile::endpoint);
        let endpoints = Endpoint::of_environment().chain(of_profile).collect();
        if let Some(profile) = profile.as_ref().filter(|own| own.has_credentials()) {
            let source = match profile.helper_command() {
                Some(command) => Source::Helper(Helper::new(command, &writable, hazard)),
                None => Source::File(profile.clone()),
            };
            identities.push(Identity::new(profile::STAND_IN, source));
        }
        Self { identities, endpoints, profile }
    }

    /// The profile's secret key, for DLP to look for. Keys from the environment are in the vault.
    pub fn literal(&self) -> Option<Literal> {
        Some(Literal { value: self.profile.as_ref()?.key()?.secret, hosts: Vec::new() })
    }

    pub(crate) fn with_stand_in(&self, id: &str) -> Option<&Identity> {
        self.identities.iter().find(|own| own.stand_in == id)
    }

    pub(crate) fn with_real_id(&self, id: &str) -> Option<&Identity> {
        self.identities.iter().find(|own| match &own.source {
            Source::Environment(key) => key.id == id,
            Source::File(profile) => profile.key().is_some_and(|key| key.id == id),
            Source::Helper(_) => false,
        })
    }
}

impl Identity {
    fn new(stand_in: &str, source: Source) -> Self {
        Self { stand_in: stand_in.to_owned(), source, echo: Mutex::default() }
    }

    fn of_environment(vault: &Vault) -> Option<Self> {
        let (_, stand_in) = vault.stand_ins().find(|(name, _)| *name == AWS_KEY_ID)?;
        let key =
            Key { id: variable(AWS_KEY_ID)?, secret: variable(SECRET)?, token: variable(TOKEN) };
        Some(Self::new(stand_in, Source::Environment(key)))
    }

    /// Whether the key comes from a file that the sandbox hides, rather than from the environment.
    fn is_of_profile(&self) -> bool {
        !matches!(self.source, Source::Environment(_))
    }

    /// Returns the mask for the response to a request that was signed with `key`.
    pub(crate) fn echo(&self, key: &Key) -> Result<Arc<Echo>> {
        let mut latest = self.echo.lock().unwrap_or_else(PoisonError::into_inner);
        let echo = match latest.take().filter(|own| own.token == key.token) {
            Some(echo) => echo,
            None => Arc::new(Echo::new(key.token.clone())?),
        };
        Ok(latest.insert(echo).clone())
    }

    pub(crate) async fn key(&self) -> Result<Key> {
        match &self.source {
            Source::Environment(key) => Ok(key.clone()),
            Source::File(profile) => profile.read_again().key().context("it no longer has a key"),
            Source::Helper(helper) => helper.key().await,
        }
    }
}

fn variable(name: &str) -> Option<String> {
    Some(env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}
