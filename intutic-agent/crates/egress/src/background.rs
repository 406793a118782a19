//! What Claude Code, Codex, Gemini CLI and their browsers send by themselves, and work without.

use intutic_wire::words::fits;
use percent_encoding::percent_decode_str;

use crate::host::Host;

/// The hosts for telemetry, error reports, feature flags and updates.
const HOSTS: &str = "statsig.anthropic.com api.statsig.com statsigapi.net featureassets.org \
    prodregistryv2.org cdn.growthbook.io *.ingest.sentry.io *.ingest.us.sentry.io \
    http-intake.logs.datadoghq.com http-intake.logs.*.datadoghq.com browser-intake-datadoghq.com \
    browser-intake-us5-datadoghq.com downloads.claude.ai ab.chatgpt.com play.googleapis.com \
    update.googleapis.com clients2.google.com *.services.mozilla.com *.telemetry.mozilla.org \
    aus5.mozilla.org detectportal.firefox.com";

/// The agents' checks for updates, news and plugins at hosts that also serve a project's work. A
/// registry may be any host.
const REQUESTS: &str = "github.com/anthropics/claude-plugins-official* \
    raw.githubusercontent.com/anthropics/claude-code/* github.com/openai/plugins* \
    api.github.com/repos/openai/plugins* api.github.com/repos/openai/codex/releases/latest \
    raw.githubusercontent.com/openai/codex/* api.github.com/repos/google-gemini/gemini-cli/releases* \
    storage.googleapis.com/claude-code-dist-* \
    */@anthropic-ai/claude-code */@anthropic-ai/claude-code/latest */@openai/codex \
    */@openai/codex/latest */@google/gemini-cli */@google/gemini-cli/latest";

const PACKAGES: [&str; 3] = ["@anthropic-ai/claude-code", "@openai/codex", "@google/gemini-cli"];

/// Whether an agent makes this request by itself.
pub fn is_background(host: &Host, path: &str) -> bool {
    let request = format!("{host}{}", percent_decode_str(path).decode_utf8_lossy());
    is_telemetry(host) || REQUESTS.split_ascii_whitespace().any(|own| fits(own, &request))
}

/// Whether Claude Code fetches its list of plugins here over SSH. A project's own work goes there
/// too, so only a connection that no tool call made is background traffic.
pub fn is_plugin_fetch(host: &str, port: u16) -> bool {
    (host, port) == ("github.com", 22)
}

/// Whether a command asks npm for an agent's latest version. npm then checks its own as well.
pub fn is_update_check(arguments: &[String]) -> bool {
    let names_agent = |word: &String| PACKAGES.iter().any(|package| word.starts_with(package));
    arguments.windows(2).any(|pair| pair[0] == "view" && names_agent(&pair[1]))
}

/// Whether the host serves only background traffic. A host that people use for work too, such as a
/// forge or a registry, does not count.
pub fn is_telemetry(host: &Host) -> bool {
    matches!(host, Host::Name(name) if HOSTS.split_ascii_whitespace().any(|own| fits(own, name)))
}
