//! What a request to a git host does, and whether it stays within the project. There is no I/O.
//!
//! Two things depend on that. The user's login is lent only to requests for the project's
//! [`Remote`]s, and the [`BranchRules`] apply to whatever moves a ref: a push, or a call to
//! GitHub's API.

mod branches;
mod clone_token;
mod graphql;
mod id_paths;
pub mod push;
mod reading;
mod remote;
mod rest;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use http::Uri;
use intutic_egress::Host;

pub use self::branches::{BranchRules, PROTECT_RULE, PUSH_RULE};
pub use self::clone_token::CloneTokenMask;
pub use self::id_paths::IdPaths;
pub use self::reading::{LOGIN_RULE, Reading, Ruling};
pub use self::remote::{Remote, ssh_server};

/// The most ids that are remembered. Past that, the set starts afresh.
const MOST_IDS: usize = 1 << 16;

#[derive(Default)]
pub struct Forge {
    remotes: Vec<Remote>,
    /// Those of the remotes whose host has GitHub's API.
    on_github: Vec<Remote>,
    pub branches: BranchRules,
    /// The servers behind the repository's SSH remotes.
    ssh_servers: Vec<(Host, u16)>,
    /// The GraphQL ids that the forge has given for the remotes and for what is in them.
    ids: Mutex<HashSet<String>>,
}

/// The part of a forge that a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// Git's own protocol, Git LFS, and anything else that is not the API.
    Git,
    Rest,
    GraphQl,
}

impl Forge {
    pub fn new(
        remotes: Vec<Remote>,
        is_on_github: fn(&Remote) -> bool,
        branches: BranchRules,
        ssh_servers: Vec<(Host, u16)>,
    ) -> Self {
        let on_github = remotes.iter().filter(|remote| is_on_github(remote)).cloned().collect();
        Self { remotes, on_github, branches, ssh_servers, ids: Mutex::default() }
    }

    /// Returns `None` for a server that has none of the remotes.
    pub fn service(&self, server: (&Host, u16), path: &str) -> Option<Service> {
        let path = segments(path).unwrap_or_default();
        let of_api = self.on_github.iter().find_map(|remote| remote.api_path(server, &path));
        match of_api {
            Some([only]) if only.eq_ignore_ascii_case("graphql") => Some(Service::GraphQl),
            Some(_) => Some(Service::Rest),
            None => self.remotes.iter().any(|own| own.is_on(server)).then_some(Service::Git),
        }
    }

    /// `methods` lists every method that a server might take the request for. `body` is needed only
    /// for [`Service::GraphQl`], and is `None` unless it is declared to be JSON.
    pub fn read(
        &self,
        server: (&Host, u16),
        methods: &[&str],
        target: &Uri,
        body: Option<&[u8]>,
    ) -> Reading {
        let Some(path) = segments(target.path()) else {
            return Reading::unreadable("its path has a `.` or `..` segment");
        };
        let with_api = |own: &&Remote| own.api_path(server, &path).is_some();
        let remotes = Vec::from_iter(self.on_github.iter().filter(with_api));
        let in_api = remotes.first().and_then(|remote| remote.api_path(server, &path));
        let only_reads = methods.iter().all(|method| matches!(*method, "GET" | "HEAD"));
        let reading = match (self.service(server, target.path()), in_api) {
            (Some(Service::GraphQl), _) => {
                return match body.filter(|_| target.query().is_none()) {
                    Some(body) => graphql::read(body, &remotes, &self.ids()),
                    None => Reading::unreadable("GraphQL must be sent as application/json"),
                };
            }
            (_, Some(path)) => rest::read(methods, path, target.query(), &remotes),
            _ if self.remotes.iter().any(|own| own.serves(server, &path)) => Reading::default(),
            _ => Reading::outside("it is not a git request for one of them"),
        };
        let is_fetch = path.last().is_some_and(|last| last == "git-upload-pack");
        Reading { may_be_anonymous: only_reads || is_fetch, ..reading }
    }

    /// Remembers the ids in the `reply` to a GraphQL request, so that a mutation may name them.
    pub fn note_reply(&self, paths: &IdPaths, reply: &[u8]) {
        let (found, mut ids) = (paths.find_in(reply), self.ids());
        if ids.len() > MOST_IDS {
            ids.clear();
        }
        ids.extend(found);
    }

    /// GitHub's `link` to the next page of a list names the repository by its number, for which no
    /// login is lent. If `path` asked about a remote, this returns the link with that one's name.
    pub fn named_link(&self, host: &str, path: &str, link: &str) -> Option<String> {
        let (host, path) = (Host::parse(host)?, segments(path)?);
        let is_asked = |remote: &&Remote| match remote.api_path((&host, remote.port()), &path) {
            Some([repos, owner, name, ..]) => {
                repos == "repos" && remote.is_named(&format!("{owner}/{name}"))
            }
            _ => false,
        };
        self.on_github.iter().find(is_asked).map(|remote| rest::with_name(link, remote))
    }

    /// Whether traffic that is relayed unread to `server` could carry a push past `git.push`.
    pub fn must_read(&self, server @ (host, port): (&Host, u16)) -> bool {
        let is_remote = |own: &Remote| {
            own.is_on(server) || own.is_on_ssh(server) || own.api_path(server, &[]).is_some()
        };
        self.branches.limits_pushes()
            && (self.remotes.iter().any(is_remote)
                || self.ssh_servers.iter().any(|own| own.0 == *host && own.1 == port))
    }

    fn ids(&self) -> MutexGuard<'_, HashSet<String>> {
        self.ids.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Splits a path into its decoded segments. Returns `None` if a server could read it as another
/// path.
fn segments(path: &str) -> Option<Vec<String>> {
    let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into();
    let once: String = decode(path);
    let twice: String = decode(&once);
    let is_plain = !twice.split(['/', '\\', ';', '\0']).any(|own| matches!(own.trim(), "." | ".."));
    is_plain.then(|| once.split('/').filter(|own| !own.is_empty()).map(str::to_owned).collect())
}
