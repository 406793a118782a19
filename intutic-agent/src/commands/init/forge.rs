//! What a policy needs so that git and `gh` work with the project's remotes.

use std::collections::BTreeMap;
use std::path::Path;

use intutic_forge::{Remote, ssh_server};

use crate::git::{self, Repository};
use crate::support::files;

const MAX_ATTRIBUTES_BYTES: u64 = 1 << 20;
/// The hosts on which github.com keeps the content of Git LFS files.
const GITHUB_LFS: [&str; 3] = [
    "POST lfs.github.com",
    "PUT github-cloud.s3.amazonaws.com",
    "GET github-cloud.githubusercontent.com",
];

#[derive(Default)]
pub(super) struct Needs {
    /// Maps each egress rule to the reason for it.
    rules: BTreeMap<String, String>,
    remotes: Vec<Remote>,
    default_branch: Option<String>,
}

impl Needs {
    pub(super) fn find(workspace: &Path) -> Self {
        let Some(repository) = Repository::at(workspace) else { return Self::default() };
        let mut needs = Self { default_branch: repository.default_branch(), ..Self::default() };
        let attributes = files::read(&workspace.join(".gitattributes"), MAX_ATTRIBUTES_BYTES);
        let uses_lfs =
            String::from_utf8_lossy(&attributes.unwrap_or_default()).contains("filter=lfs");
        for (key, url) in repository.remote_urls() {
            let Some(remote) = Remote::of_git_url(&url) else { continue };
            let is_on_github = git::is_on_github(&remote);
            // Another server that is reached over SSH may have no HTTPS at all.
            if is_on_github || ssh_server(&url).is_none() {
                needs.add_git(&remote, &url, &key);
                if is_on_github {
                    needs.add_github(&remote, uses_lfs);
                }
                if !needs.remotes.contains(&remote) {
                    needs.remotes.push(remote);
                }
            }
        }
        needs
    }

    /// Adds the egress rules to `found`, in place of narrower ones for the same repositories.
    pub(super) fn add_rules(&self, found: &mut BTreeMap<String, String>) {
        found.retain(|rule, _| !self.rules.contains_key(&rule.replace("POST", "POST PUT")));
        found.extend(self.rules.clone());
    }

    /// The policy's `[git]` section.
    pub(super) fn section(&self) -> String {
        let remotes = String::from_iter(self.remotes.iter().map(|own| format!("    \"{own}\",\n")));
        // The agent can change which branch git takes for the default, but not the policy.
        let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c));
        let protect = match self.default_branch.as_deref() {
            Some(name) if is_plain(name) && !matches!(name, "main" | "master") => {
                format!("protect = [\"{name}\"]")
            }
            _ => "# protect = [\"release/*\"]".to_owned(),
        };
        format!(
            "[git]\n\
             # git and gh use your usual login for these repositories, and the agent never holds it.\n\
             remotes = [\n{remotes}]\n\
             # push = [\"agent/*\"]                    # no other branch can be pushed\n\
             {protect:39} # like main, rewritten only with approval\n"
        )
    }

    fn add_git(&mut self, remote: &Remote, url: &str, key: &str) {
        let (place, source) =
            (format!("{}/{}", remote.authority(), remote.path()), format!("git's {key}"));
        if !url.trim_end_matches('/').ends_with(".git") {
            self.rules.insert(format!("GET POST {place}"), source.clone());
        }
        // Git LFS always adds `.git`, and some hosts take its uploads there.
        self.rules.insert(format!("GET POST PUT {place}.git"), source);
    }

    fn add_github(&mut self, remote: &Remote, uses_lfs: bool) {
        let (host, path) = (remote.api_authority(), remote.path());
        let (rest, graphql) = match remote.is_hosted_by_github() {
            true => (host.clone(), format!("{host}/graphql")),
            false => (format!("{host}/api/v3"), format!("{host}/api/graphql")),
        };
        let of_api =
            [format!("GET {rest}"), format!("{rest}/repos/{path}"), format!("POST {graphql}")];
        self.rules.extend(of_api.map(|rule| (rule, "GitHub's API, for gh".to_owned())));
        if uses_lfs && remote.authority() == "github.com" {
            self.rules.extend(GITHUB_LFS.map(|rule| (rule.to_owned(), "Git LFS".to_owned())));
        }
    }
}
