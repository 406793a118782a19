//! Makes git and `gh` work in the sandbox as the user has set them up, while the logins and the
//! signing key stay outside.

mod agent_settings;
mod lfs;
mod logins;
mod programs;
mod signing;

use intutic_dlp::{Binding, Vault};
use intutic_forge::{Forge, ssh_server};
use intutic_proxy::SigningKey;

pub(super) use self::lfs::LfsHook;
use self::logins::Login;
use self::programs::Programs;
use self::signing::Signing;
use crate::config::Config;
use crate::git::{Repository, is_on_github};

pub(super) struct GitSetup {
    repository: Option<Repository>,
    /// The addresses of the repository's remotes when the run starts.
    urls: Vec<String>,
    logins: Vec<Login>,
    signing: Option<Signing>,
}

impl GitSetup {
    /// Runs the user's programs, so it must be called before the agent starts. `vault` has the keys
    /// that the policy binds, which take the place of a login.
    pub(super) fn find(config: &Config, vault: &Vault) -> Self {
        let repository = Repository::at(&config.workspace);
        let urls = repository.iter().flat_map(Repository::remote_urls).map(|(_, url)| url);
        let (urls, programs) = (Vec::from_iter(urls), Programs::new(config));
        let logins =
            logins::find(&config.git.remotes, (repository.as_ref(), &urls), &programs, vault);
        let signing = repository.as_ref().and_then(|own| Signing::find(own, &programs));
        Self { repository, urls, logins, signing }
    }

    pub(super) fn bindings(&self) -> impl Iterator<Item = Binding> {
        self.logins.iter().flat_map(Login::bindings)
    }

    pub(super) fn signing_key(&self) -> Option<SigningKey> {
        self.signing.as_ref().map(|signing| signing.key.clone())
    }

    pub(super) fn forge(&self, config: &Config) -> Forge {
        let mut branches = config.git.branches.clone();
        // The agent can change which branch git takes for the default.
        branches.protect.extend(self.repository.as_ref().and_then(Repository::default_branch));
        let ssh_servers = self.urls.iter().filter_map(|url| ssh_server(url)).collect();
        Forge::new(config.git.remotes.clone(), is_on_github, branches, ssh_servers)
    }
}
