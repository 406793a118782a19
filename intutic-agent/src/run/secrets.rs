//! Finds the keys and logins that a run uses, and builds the scanner that keeps them from leaving.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use intutic_dlp::{Scanner, Vault};
use intutic_evidence::SigningKey;
use intutic_proxy::SshAgent;
use intutic_proxy::aws::Aws;

use super::arguments::RunArguments;
use super::git_setup::GitSetup;
use super::plan;
use crate::config::Config;
use crate::home::{AuditSecrets, Signer, State};
use crate::support::terminal;
use crate::workspace::LatestSnapshot;

pub(super) struct Secrets {
    pub(super) signer: Signer,
    pub(super) vault: Vault,
    pub(super) git: GitSetup,
    pub(super) aws: Aws,
    pub(super) audit: AuditSecrets,
    /// It knows all of the above.
    pub(super) scanner: Arc<Scanner>,
}

impl Secrets {
    pub(super) fn find(
        arguments: &RunArguments,
        config: &Config,
        state: &State,
        latest: &LatestSnapshot,
    ) -> Result<Self> {
        let signer = Signer::find(arguments.signing_key.as_deref(), state)?;
        let (vault, git) = open_vault(config, &signer.key)?;
        let aws = Aws::find(
            &vault,
            |name| config.access.denies_variable(name.as_ref()),
            config.access.write.iter().chain([&config.workspace]),
        );
        let audit = AuditSecrets::for_sending();
        let literals = vault.literals().into_iter().chain(aws.literal());
        let literals = literals.chain(audit.literals()).collect();
        let recorded = |folder: &Path| latest.entries(folder);
        let scanner = config.scanner(literals, Some(&signer.key), &recorded, terminal::say)?;
        Ok(Self { signer, vault, git, aws, audit, scanner: Arc::new(scanner) })
    }

    pub(super) fn ssh_agent(&self, config: &Config) -> Result<Option<SshAgent>> {
        let (is_always_open, signing_key) = (config.access.ssh_agent, self.git.signing_key());
        match std::env::var_os("SSH_AUTH_SOCK")
            .filter(|socket| !socket.is_empty())
            .map(PathBuf::from)
        {
            None if is_always_open => {
                bail!("there is no ssh-agent to sign with; start one, and `ssh-add` your key")
            }
            None if signing_key.is_none() => Ok(None),
            socket => Ok(Some(SshAgent { socket, is_always_open, signing_key })),
        }
    }
}

fn open_vault(config: &Config, key: &SigningKey) -> Result<(Vault, GitSetup)> {
    let salt = key.derive_secret("stand-ins");
    let vault = Vault::new(config.bindings.clone(), &salt)?;
    let git = GitSetup::find(config, &vault);
    let vault = vault.with_saved(plan::bindings(config), &salt).with_lent(git.bindings(), &salt)?;
    let named = std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    // The login is read once, at the start, before the agent could replace it with someone else's.
    if vault.guards_logins()
        && let Some(folder) = named.or_else(|| Some(std::env::home_dir()?.join(".claude")))
        && let Ok(login) = std::fs::read(folder.join(".credentials.json"))
    {
        vault.accept_login(&login);
    }
    Ok((vault, git))
}
