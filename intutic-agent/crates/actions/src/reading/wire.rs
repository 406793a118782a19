//! Recognises actions in HTTP requests, which shows them even when an opaque script takes them.

use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, Method};

use super::{Act, Extent, Reach};
use crate::action::Action;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WireAct {
    pub action: Action,
    pub kind: WireKind,
    pub extent: Extent,
    /// Describes the act, as a noun phrase.
    pub what: &'static str,
    /// Whether a push deletes or rewrites a protected branch, which makes it `destroy` too.
    pub loses_history: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WireKind {
    GitPush,
    Upload,
}

impl WireAct {
    pub fn acts(&self) -> Vec<Act> {
        [self.as_act()].into_iter().chain(self.destruction()).collect()
    }

    /// The second act of a push that loses history.
    pub fn destruction(&self) -> Option<Act> {
        let what = "a git push that deletes or rewrites a protected branch";
        let act = Self { action: Action::Destroy, extent: Extent::Full, what, ..*self };
        self.loses_history.then(|| act.as_act())
    }

    pub fn as_act(&self) -> Act {
        Act {
            action: self.action,
            extent: self.extent,
            position: 0,
            command: self.what.to_owned(),
            words: Default::default(),
            is_remote: false,
            guards: 0..0,
            status_counts: true,
            reach: Reach::Always,
            is_alleged: false,
            programs: Vec::new(),
        }
    }
}

/// Recognises a push or an upload by its protocol and not by its host, so a private registry counts
/// like a public one.
pub fn on_wire(method: &Method, path: &str, headers: &HeaderMap) -> Option<WireAct> {
    if method != Method::POST && method != Method::PUT {
        return None;
    }
    let header = |name: &str| {
        let value = headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        value.unwrap_or_default().to_ascii_lowercase()
    };
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy().to_ascii_lowercase();
    let path = path.trim_end_matches('/');
    let (agent, media) = (header(USER_AGENT.as_str()), header(CONTENT_TYPE.as_str()));
    let is_from = |clients: &[&str]| clients.iter().any(|client| agent.starts_with(client));
    let upload = |action, what| {
        Some(WireAct {
            action,
            kind: WireKind::Upload,
            extent: Extent::Full,
            what,
            loses_history: false,
        })
    };
    let publish = |what| upload(Action::Publish, what);

    if method == Method::POST {
        let is_form = media.starts_with("multipart/form-data");
        let is_uploader = is_from(&["twine/", "poetry/", "uv/", "hatch/", "pdm/", "maturin/"]);
        return match () {
            () if path.ends_with("/git-receive-pack") || media.contains("git-receive-pack") => {
                Some(WireAct {
                    action: Action::Deploy,
                    kind: WireKind::GitPush,
                    extent: Extent::Push,
                    what: "a git push",
                    loses_history: false,
                })
            }
            () if is_form
                && (path.ends_with("/legacy") || path.ends_with("/pypi") || is_uploader) =>
            {
                publish("an upload of a Python package")
            }
            () if path.ends_with("/api/v1/gems") => publish("an upload of a gem"),
            () => None,
        };
    }
    // In npm's API, logins, tags and the like are under `/-/`, and an edit of a package has
    // `/-rev/`.
    let names_package = !path.contains("/-/") && !path.contains("/-rev/");
    let command = header("npm-command");
    let is_node = command.is_empty() && is_from(&["npm/", "pnpm/", "yarn/", "bun/"]);
    match () {
        () if path.ends_with("/api/v1/crates/new") => publish("an upload of a crate"),
        () if path.ends_with("/api/v2/package") => publish("an upload of a NuGet package"),
        () if names_package && (command == "publish" || is_node) => {
            publish("an upload of an npm package")
        }
        () if path.ends_with(".pom") => publish("an upload of a Maven artifact"),
        () if path.starts_with("/v2/") && path.contains("/manifests/") => {
            upload(Action::Deploy, "a push of a container image")
        }
        () => None,
    }
}
