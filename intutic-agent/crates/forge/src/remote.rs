//! A repository on a git host, and where that host has its API.

use std::fmt;
use std::str::FromStr;

use http::uri::Authority;
use intutic_egress::Host;

use crate::segments;

const HTTPS_PORT: u16 = 443;
const SSH_PORT: u16 = 22;
const GITHUB: &str = "github.com";
/// GitHub also serves SSH here, on the port of HTTPS.
const GITHUB_SSH: &str = "ssh.github.com";
/// What follows a repository's path in the requests of git and of Git LFS.
const GIT_PATHS: [&str; 4] = ["info", "git-upload-pack", "git-receive-pack", "gitlab-lfs"];

#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    host: Host,
    port: u16,
    /// As in a URL, without slashes around it and without `.git`.
    path: String,
}

impl FromStr for Remote {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let remote = Self::of_git_url(text).filter(|_| text.starts_with("https://"));
        remote
            .filter(|_| !text.contains('@'))
            .ok_or("write a repository's address with no login, as in https://example.com/team/app")
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "https://{}/{}", self.authority(), self.path)
    }
}

impl Remote {
    /// Reads the address of one of git's remotes. For one over SSH, this is the same repository
    /// over HTTPS.
    pub fn of_git_url(url: &str) -> Option<Self> {
        let (is_ssh, host, port, path) = split_url(url)?;
        let host = if host.to_string() == GITHUB_SSH { Host::parse(GITHUB)? } else { host };
        let path = path.trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path).to_owned();
        let is_plain =
            path.bytes().all(|own| own.is_ascii_alphanumeric() || b"-._~/%".contains(&own));
        let port = port.filter(|_| !is_ssh).unwrap_or(HTTPS_PORT);
        (is_plain && !segments(&path)?.is_empty()).then_some(Self { host, port, path })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// The host, with its port unless that is the usual one.
    pub fn authority(&self) -> String {
        let full = self.host.with_port(self.port);
        full.strip_suffix(":443").unwrap_or(&full).to_owned()
    }

    /// Whether GitHub itself runs the host. The API is then on a host of its own.
    pub fn is_hosted_by_github(&self) -> bool {
        let host = self.host.to_string();
        host == GITHUB || host.ends_with(".ghe.com")
    }

    /// The host that has GitHub's API, if the remote is on a GitHub.
    pub fn api_authority(&self) -> String {
        let prefix = if self.is_hosted_by_github() { "api." } else { "" };
        format!("{prefix}{}", self.authority())
    }

    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    pub(crate) fn is_on(&self, (host, port): (&Host, u16)) -> bool {
        self.host == *host && self.port == port
    }

    pub(crate) fn is_on_ssh(&self, (host, port): (&Host, u16)) -> bool {
        self.host == *host && port == SSH_PORT
            || self.is_hosted_by_github() && host.to_string() == GITHUB_SSH
    }

    /// The rest of `path`, if it leads into the API of the remote's host.
    pub(crate) fn api_path<'a>(
        &self,
        server @ (host, port): (&Host, u16),
        path: &'a [String],
    ) -> Option<&'a [String]> {
        if self.is_hosted_by_github() {
            let is_api = host.to_string().strip_prefix("api.") == Some(&self.host.to_string());
            return (is_api && port == self.port).then_some(path);
        }
        match path {
            _ if !self.is_on(server) => None,
            [api, version, rest @ ..] if api == "api" && version == "v3" => Some(rest),
            [api, name] if api == "api" && name == "graphql" => Some(&path[1..]),
            _ => None,
        }
    }

    /// Whether a request for `path` is one that git or Git LFS makes for this repository.
    pub(crate) fn serves(&self, server: (&Host, u16), path: &[String]) -> bool {
        let own = segments(&self.path).unwrap_or_default();
        let Some((named, [next, ..])) = path.split_at_checked(own.len()) else { return false };
        let (named, own) = (named.join("/"), own.join("/"));
        self.is_on(server)
            && named.strip_suffix(".git").unwrap_or(&named) == own
            && GIT_PATHS.contains(&next.as_str())
    }

    /// Whether GitHub takes `name`, such as `team/app`, for this repository.
    pub(crate) fn is_named(&self, name: &str) -> bool {
        self.path.eq_ignore_ascii_case(name)
    }
}

/// The server that git connects to for `url`, if it does so over SSH.
pub fn ssh_server(url: &str) -> Option<(Host, u16)> {
    let (is_ssh, host, port, _) = split_url(url)?;
    is_ssh.then(|| (host, port.unwrap_or(SSH_PORT)))
}

/// Returns whether an address is SSH's, and its host, port and path. Only HTTPS and SSH are read.
fn split_url(url: &str) -> Option<(bool, Host, Option<u16>, &str)> {
    let (is_ssh, (authority, path)) = match url.split_once("://") {
        Some((scheme @ ("https" | "ssh"), rest)) => (scheme == "ssh", rest.split_once('/')?),
        Some(_) => return None,
        None => (true, url.split_once(':').filter(|(host, _)| !host.contains('/'))?),
    };
    let authority: Authority = authority.rsplit('@').next()?.parse().ok()?;
    Some((is_ssh, Host::parse(authority.host())?, authority.port_u16(), path))
}
