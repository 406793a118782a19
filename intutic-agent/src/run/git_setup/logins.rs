//! Asks the user's git and `gh` for the logins to the policy's remotes.
//!
//! Both run in the root folder, so they read no repository's settings. Only the trusted policy says
//! which addresses they are asked about.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use intutic_dlp::{Binding, Vault};
use intutic_forge::{Remote, ssh_server};

use super::programs::{Programs, output, refuse_hazard};
use crate::git::{self, Repository, Settings};
use crate::support::locations::Locations;
use crate::support::terminal;

/// GitHub takes a token as the password of any user.
const TOKEN_USER: &str = "x-access-token";
/// These helpers are part of git, and with no options they read only the user's own logins.
const BUILT_IN_HELPERS: [&str; 2] = ["store", "cache"];

pub(super) struct Login {
    pub(super) remote: Remote,
    pub(super) user: String,
    pub(super) password: String,
    /// The token for GitHub's API.
    pub(super) token: Option<String>,
}

impl Login {
    pub(super) fn bindings(&self) -> impl Iterator<Item = Binding> {
        let of_api = self.token.iter().map(|token| (token, self.remote.api_authority()));
        of_api.chain([(&self.password, self.remote.authority())]).map(|(value, host)| Binding {
            variable: format!("your login for {}", self.remote),
            value: value.clone(),
            hosts: vec![host],
            header: None,
        })
    }
}

/// Says why for each remote that gets no login. `urls` are those of the repository's remotes.
pub(super) fn find(
    remotes: &[Remote],
    (repository, urls): (Option<&Repository>, &[String]),
    programs: &Programs<'_>,
    vault: &Vault,
) -> Vec<Login> {
    let mut tokens = BTreeMap::new();
    let mut find_one = |remote: &Remote| -> Result<Option<Login>> {
        let has_api = git::is_on_github(remote) && !vault.guards(&remote.api_authority());
        if has_api && !tokens.contains_key(&remote.authority()) {
            tokens.insert(remote.authority(), ask_gh(remote, programs)?);
        }
        let token = tokens.get(&remote.authority()).cloned().flatten();
        let of_gh = || Some((TOKEN_USER.to_owned(), token.clone()?));
        Ok(ask_git(remote, repository, programs)?.or_else(of_gh).map(|(user, password)| {
            let token = has_api.then(|| token.unwrap_or_else(|| password.clone()));
            Login { remote: remote.clone(), user, password, token }
        }))
    };
    let mut logins = Vec::new();
    for remote in remotes.iter().filter(|remote| !vault.guards(&remote.authority())) {
        let is_over_ssh = |url: &String| {
            ssh_server(url).is_some() && Remote::of_git_url(url).as_ref() == Some(remote)
        };
        match find_one(remote) {
            Ok(Some(login)) => logins.push(login),
            Ok(None) if urls.iter().any(is_over_ssh) => {}
            Ok(None) => terminal::say(format_args!(
                "neither git nor gh has a saved login for {remote}; to let the agent push, log in \
                 outside the sandbox first"
            )),
            Err(error) => {
                terminal::say(format_args!("your login for {remote} is not lent: {error:#}"))
            }
        }
    }
    logins
}

fn ask_gh(remote: &Remote, programs: &Programs<'_>) -> Result<Option<String>> {
    let mut gh = programs.command("gh", "")?;
    let printed = output(gh.args(["auth", "token", "--hostname", &remote.authority()]), "")?;
    Ok(printed.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()))
}

/// Returns the user and the password.
fn ask_git(
    remote: &Remote,
    repository: Option<&Repository>,
    programs: &Programs<'_>,
) -> Result<Option<(String, String)>> {
    let files = git::user_settings_files(&Locations::of_caller());
    let mut paths = files.iter().map(|(path, _)| path);
    refuse_hazard(paths.find(|path| programs.writable.holds(path)).cloned())?;
    let helpers = files.iter().filter_map(|(_, settings)| settings.as_ref()).flat_map(helpers);
    let helpers =
        helpers.map(|own| format!("{} git-credential-{own} ", own.trim_start_matches('!')));
    let mut git = programs.command("git", &String::from_iter(helpers))?;

    // People who have several accounts choose among them by the repository's folder.
    let included: Vec<PathBuf> = repository.map(Repository::user_includes).unwrap_or_default();
    refuse_hazard(included.iter().find(|path| programs.writable.holds(path)).cloned())?;
    for file in included {
        git.arg("-c").arg(format!("include.path={}", file.display()));
    }
    let own = repository.and_then(|own| Settings::read(&own.common.join("config")));
    for helper in own.iter().flat_map(self::helpers).filter(|own| BUILT_IN_HELPERS.contains(own)) {
        git.arg("-c").arg(format!("credential.helper={helper}"));
    }
    git.args(["credential", "fill"]);
    // With `credential.useHttpPath`, a login is saved under one spelling of the address.
    for suffix in [".git", ""] {
        let Some(printed) = output(&mut git, &format!("url={remote}{suffix}\n\n"))? else {
            continue;
        };
        let value =
            |key| printed.lines().find_map(|line| line.strip_prefix(key)).map(str::to_owned);
        return Ok(value("username=").zip(value("password=")).map(|(user, password)| {
            // An old way to use a token is as the user, with no real password.
            match matches!(&*password, "" | "x-oauth-basic") {
                true => (TOKEN_USER.to_owned(), user),
                false => (user, password),
            }
        }));
    }
    Ok(None)
}

fn helpers(settings: &Settings) -> impl Iterator<Item = &str> {
    let is_helper = |key: &str| key.starts_with("credential.") && key.ends_with(".helper");
    settings.all().filter(move |(key, _)| is_helper(key)).map(|(_, value)| value)
}
