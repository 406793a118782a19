//! A repository's remotes, and which of them are on a GitHub.

use std::env;

use intutic_forge::Remote;

use super::{Repository, Settings, read};
use crate::support::locations::Locations;

impl Repository {
    /// The key and the value of each remote's addresses.
    pub(crate) fn remote_urls(&self) -> Vec<(String, String)> {
        let settings = Settings::read(&self.common.join("config"));
        let urls = settings.iter().flat_map(Settings::all).filter(|(key, _)| {
            key.starts_with("remote.") && (key.ends_with(".url") || key.ends_with(".pushurl"))
        });
        urls.map(|(key, url)| (key.to_owned(), url.to_owned())).collect()
    }

    /// Where the repository comes from, as `HOST/PATH`: the remote `origin`, or else the one that
    /// the branch follows, or else the first by name.
    pub(crate) fn remote_name(&self) -> Option<String> {
        let settings = self.settings_in_force();
        let url_of = |name: &str| settings.get(&format!("remote.{name}.url"));
        let followed = || url_of(settings.get(&format!("branch.{}.remote", self.branch()?))?);
        let is_url = |key: &str| key.starts_with("remote.") && key.ends_with(".url");
        let first = || Some(settings.iter().find(|(key, _)| is_url(key))?.1);
        let url = url_of("origin").or_else(followed).or_else(first)?;
        // An alias, such as `work:` in `work:team/app`, names no host until it is expanded.
        let expanded = settings.iter().find_map(|(key, alias)| {
            let base = key.strip_prefix("url.")?.strip_suffix(".insteadof")?;
            let is_short = !alias.contains(['/', '@']);
            Some(format!("{base}{}", url.strip_prefix(alias).filter(|_| is_short)?))
        });
        host_and_path(expanded.as_ref().unwrap_or(url))
    }
}

/// Drops what differs between the clones of one repository: the scheme, the login, the port, a
/// query and `.git`. A folder on this machine has only a path.
fn host_and_path(url: &str) -> Option<String> {
    let (has_scheme, rest) = url.split_once("://").map_or((false, url), |(_, rest)| (true, rest));
    let name = if rest.starts_with(['/', '.']) {
        rest.to_owned()
    } else {
        // A password may hold any character, so the login ends only at the last `@`.
        let rest = rest.rsplit('@').next()?.split(['?', '#']).next()?;
        let (authority, path) = rest.split_once(if has_scheme { '/' } else { ':' })?;
        let host = authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']'));
        let host = host.map_or(authority, |(host, _)| host).to_lowercase();
        // This is a helper's own syntax, as in `ext::COMMAND`, which may hold anything.
        if path.starts_with(':') {
            return None;
        }
        format!("{host}/{}", path.trim_start_matches('/'))
    };
    let name = name.trim_end_matches('/');
    Some(name.strip_suffix(".git").unwrap_or(name).to_owned())
}

/// Whether the remote's host is GitHub or a GitHub Enterprise Server, going by its name and by the
/// hosts that `gh` knows.
pub(crate) fn is_on_github(remote: &Remote) -> bool {
    let host = remote.authority();
    let files = Locations::of_caller()
        .find_all(&["$GH_CONFIG_DIR/hosts.yml", "$XDG_CONFIG_HOME/gh/hosts.yml"]);
    let lists_host = |text: String| text.lines().any(|line| line.strip_suffix(':') == Some(&host));
    remote.is_hosted_by_github()
        || host.starts_with("github.")
        || env::var("GH_HOST").is_ok_and(|named| named == host)
        || files.iter().filter_map(|file| read(file)).any(lists_host)
}

#[cfg(test)]
mod tests {
    use super::host_and_path;

    #[test]
    fn each_address_of_a_repository_gives_one_name_with_no_login() {
        for url in [
            "https://git.example.com/team/app",
            "http://Git.Example.com:3000/team/app.git/",
            "https://ci:a/b@c#d@git.example.com/team/app.git",
            "https://git.example.com/team/app.git?access=blueheron",
            "git@git.example.com:team/app.git",
            "ssh://git@git.example.com:2222/team/app.git",
            "git://git.example.com/team/app",
        ] {
            assert_eq!(host_and_path(url).as_deref(), Some("git.example.com/team/app"), "{url}");
        }
        assert_eq!(host_and_path("file:///srv/a@b.git").as_deref(), Some("/srv/a@b"));
        assert_eq!(host_and_path("ext::fetch --pass blueheron"), None);
    }
}
