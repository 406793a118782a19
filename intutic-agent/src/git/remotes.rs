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
