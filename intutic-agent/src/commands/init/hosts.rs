//! The package and git hosts that a project's files and the user's settings name.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use http::Uri;
use intutic_egress::{Host, Rule, spelled};
use regex::Regex;

use crate::git::{Repository, Settings};
use crate::support::{files, wildcard};

const MAX_FILE_BYTES: u64 = 64 << 20;
pub(super) const MAX_RULES: usize = 200;
const SSH_PORT: u16 = 22;

const NPM: &str = r"^(?:@[\w.-]+:)?registry\s*=";
const PIP: &str = r"^(?:--?)?(?:i|(?:extra[-_])?index[-_]url|find[-_]links|e)\b|^(?:git\+)?https?:|^[\w.\[\]-]+\s*@";
const CARGO: &str = r"^(?:index|registry)\s*=";

/// A project's files that name registries, each with a pattern for the lines that do. URLs on other
/// lines are usually home pages.
const PROJECT_FILES: [(&str, &str); 17] = [
    ("package-lock.json", r#""resolved"\s*:"#),
    ("npm-shrinkwrap.json", r#""resolved"\s*:"#),
    ("yarn.lock", r"^resol(?:ved|ution)\b"),
    ("pnpm-lock.yaml", r"\b(?:tarball|repo):"),
    (".yarnrc.yml", r"^npmRegistryServer:"),
    (".npmrc", NPM),
    // A `registry+` source is only a name, and Cargo reaches its default registry elsewhere.
    ("Cargo.lock", r#"^source\s*=\s*"(?:sparse|git)\+"#),
    (".cargo/config.toml", CARGO),
    ("uv.lock", r"\b(?:registry|url|git)\s*="),
    ("poetry.lock", r"^url\s*="),
    ("Pipfile.lock", r#""(?:url|git)"\s*:"#),
    ("pyproject.toml", r"^(?:extra-)?index-url\s*=|^url\s*=.*/simple\b"),
    ("requirements*.txt", PIP),
    ("requirements/*.txt", PIP),
    ("Gemfile", r"^source\b"),
    ("Gemfile.lock", r"^remote:"),
    ("gradle/wrapper/gradle-wrapper.properties", r"^distributionUrl="),
];
const USER_FILES: [(&str, &str); 9] = [
    (".npmrc", NPM),
    (".yarnrc.yml", r"^npmRegistryServer:"),
    (".cargo/config.toml", CARGO),
    (".config/pip/pip.conf", PIP),
    (".pip/pip.conf", PIP),
    ("/etc/pip.conf", PIP),
    (".config/uv/uv.toml", r"^(?:url|index-url)\s*="),
    (".config/go/env", r"^GOPROXY="),
    (".m2/settings.xml", r"<url>"),
];
const VARIABLES: [&str; 8] = [
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "YARN_NPM_REGISTRY_SERVER",
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "GOPROXY",
];
const URL: &str = r#"(?:git\+)?(?:https?|ssh)\\?://[^\s"'<>,|}]+"#;
/// Folders that hold dependencies or build output, which are not searched.
const FOREIGN: [&str; 4] = ["node_modules", "target", "vendor", "third_party"];

/// Maps each egress rule that the project needs to the place where its host was first found.
pub(super) fn find(workspace: &Path) -> BTreeMap<String, String> {
    let mut rules = BTreeMap::new();
    let mut add = |rule: Option<String>, source: &str| {
        if let Some(rule) =
            rule.filter(|rule| rule.parse::<Rule>().is_ok() && rules.len() < MAX_RULES)
        {
            rules.entry(rule).or_insert_with(|| source.to_owned());
        }
    };
    let own = Repository::at(workspace).map(|repository| repository.common.join("config"));
    for settings in
        own.iter().chain([&workspace.join(".gitmodules")]).filter_map(|path| Settings::read(path))
    {
        let urls =
            settings.all().filter(|(key, _)| key.ends_with(".url") || key.ends_with(".pushurl"));
        urls.for_each(|(key, url)| add(rule(url, true), &format!("git's {key}")));
    }
    let Ok(url) = Regex::new(URL) else { return rules };
    let mut add_all = |line: &str, source: &str| {
        url.find_iter(line).for_each(|found| {
            add(rule(found.as_str(), found.as_str().starts_with("git+")), source)
        });
    };
    let (home, folders) = (env::home_dir().unwrap_or_default(), project_folders(workspace));
    let of_project = folders.iter().flat_map(|folder| {
        PROJECT_FILES.into_iter().flat_map(move |(name, pattern)| {
            let paths = wildcard::expand(folder, name.as_ref(), |_| true);
            paths.into_iter().map(move |path| (path, pattern))
        })
    });
    let of_user = USER_FILES.map(|(name, pattern)| (home.join(name), pattern));
    for (path, pattern) in of_project.chain(of_user) {
        let Ok(pattern) = Regex::new(pattern) else { continue };
        let name = files::short_name(&path, workspace, &home);
        lines(&path)
            .iter()
            .filter(|line| pattern.is_match(line))
            .for_each(|line| add_all(line, &name));
    }
    for name in VARIABLES {
        add_all(&env::var(name).unwrap_or_default(), &format!("${name}"));
    }
    rules
}

/// A file's lines, trimmed. `pip freeze >` writes UTF-16 in PowerShell, so a BOM sets the encoding.
pub(super) fn lines(path: &Path) -> Vec<String> {
    let bytes = files::read(path, MAX_FILE_BYTES).unwrap_or_default();
    encoding_rs::UTF_8.decode(&bytes).0.lines().map(|line| line.trim().to_owned()).collect()
}

/// The workspace's root, and the folders up to two levels below it.
pub(super) fn project_folders(workspace: &Path) -> Vec<PathBuf> {
    let below = |folder: &PathBuf| {
        files::entries(folder).into_iter().filter(|entry| {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            entry.is_dir()
                && !entry.is_symlink()
                && !name.starts_with('.')
                && !FOREIGN.contains(&&*name)
        })
    };
    let root = vec![workspace.to_owned()];
    let first = Vec::from_iter(root.iter().flat_map(below));
    let second = Vec::from_iter(first.iter().flat_map(below));
    [root, first, second].concat()
}

/// The rule that allows `url`. A registry may only be read, and on a git host only the one
/// repository is allowed.
pub(super) fn rule(url: &str, is_git: bool) -> Option<String> {
    let url = url.trim_start_matches("git+").replace("\\:", ":");
    let url = match url.split_once(':') {
        Some((host, _)) if !url.contains("://") && !host.contains('/') => format!("ssh://{host}"),
        _ => url,
    };
    let (scheme, host, port, path) = split(&url).filter(|(_, host, ..)| !host.is_loopback())?;
    let path = path.split(['?', '#', '@']).next()?.trim_end_matches('/');
    let is_plain =
        path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~/%".contains(&byte));
    let web = spelled(&host, port.unwrap_or(443));
    match scheme {
        "ssh" => Some(host.with_port(port.unwrap_or(SSH_PORT))),
        "http" | "https" if is_git => is_plain.then(|| format!("GET POST {web}{path}")),
        "http" | "https" => Some(format!("GET HEAD {web}")),
        _ => None,
    }
}

/// The host and port of an HTTP or a WebSocket URL.
pub(super) fn web_server(url: &str) -> Option<(Host, u16)> {
    match split(url)? {
        ("https" | "wss", host, port, _) => Some((host, port.unwrap_or(443))),
        ("http" | "ws", host, port, _) => Some((host, port.unwrap_or(80))),
        _ => None,
    }
}

/// A URL's scheme, host and port, and what follows them.
fn split(url: &str) -> Option<(&str, Host, Option<u16>, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    // The login is cut off before parsing, since a password may hold characters that a URL must
    // not.
    let authority: Uri = authority.rsplit('@').next()?.split('?').next()?.parse().ok()?;
    Some((scheme, Host::parse(authority.host()?)?, authority.port_u16(), path))
}
