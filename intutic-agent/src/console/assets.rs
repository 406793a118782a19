//! The page's files, which are built into the binary.

macro_rules! scripts {
    ($($name:literal),+) => {
        [$(($name, include_str!(concat!("../../web/", $name)))),+]
    };
}

pub(super) const STYLE: &str = include_str!("../../web/style.css");
/// The scripts that draw one session. Each is listed after those that it imports.
pub(super) const SESSION_SCRIPTS: [(&str, &str); 8] = scripts!(
    "dom.js",
    "steady.js",
    "format.js",
    "charts.js",
    "timeline.js",
    "finding.js",
    "changes.js",
    "session.js"
);
const CONSOLE_SCRIPTS: [(&str, &str); 11] = scripts!(
    "token.js",
    "address.js",
    "api.js",
    "sessions.js",
    "findings.js",
    "approvals.js",
    "autonomy.js",
    "trail.js",
    "governance.js",
    "search.js",
    "console.js"
);

/// Gives an asset's media type and text. No asset holds any data, so none needs the token.
pub(super) fn find(path: &str) -> Option<(&'static str, &'static str)> {
    match path.strip_prefix('/')? {
        "" => Some(("text/html; charset=utf-8", include_str!("../../web/index.html"))),
        "style.css" => Some(("text/css; charset=utf-8", STYLE)),
        "icon.svg" => Some(("image/svg+xml", include_str!("../../web/icon.svg"))),
        name => {
            let (_, text) =
                SESSION_SCRIPTS.iter().chain(&CONSOLE_SCRIPTS).find(|(own, _)| *own == name)?;
            Some(("text/javascript; charset=utf-8", text))
        }
    }
}
