//! The model providers' API and login hosts, which are allowed with no rule.

use percent_encoding::percent_decode_str;

use super::Host;

pub(super) const PORT: u16 = 443;

const HOSTS: [&str; 10] = [
    "api.anthropic.com",
    "console.anthropic.com",
    "platform.claude.com",
    "claude.ai",
    "api.openai.com",
    "auth.openai.com",
    "chatgpt.com",
    "generativelanguage.googleapis.com",
    "cloudcode-pa.googleapis.com",
    "oauth2.googleapis.com",
];

pub(super) fn includes(host: &Host) -> bool {
    matches!(host, Host::Name(name) if HOSTS.contains(&name.as_str()))
}

/// Judged by segment, wherever it stands, so that no spelling of the path gets around it.
pub(super) fn is_upload(path: &str) -> bool {
    let path = percent_decode_str(path).decode_utf8_lossy().to_ascii_lowercase();
    path.contains("upload")
        || path.contains("/v1/skills")
        || path.split(['/', '\\', ';', ':', '.']).any(|segment| segment == "files")
}
