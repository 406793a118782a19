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

/// What is known of a connection or a request. Whatever is not known counts against its being
/// background traffic.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub host: &'a Host,
    pub port: u16,
    pub path: Option<&'a str>,
    /// The arguments of the process that sent it, if an agent started that with no tool call.
    pub unasked_command: Option<&'a [String]>,
}

impl<'a> Outgoing<'a> {
    pub fn to(host: &'a Host, port: u16) -> Self {
        Self { host, port, path: None, unasked_command: None }
    }

    /// A web request, for which the port makes no difference.
    pub fn request(host: &'a Host, path: &'a str) -> Self {
        Self { path: Some(path), ..Self::to(host, 443) }
    }

    /// Whether an agent sends this by itself. Nobody is then asked about it, the model is not told
    /// of its refusal, and `intutic suggest` leaves it out.
    pub fn is_background(self) -> bool {
        let name = self.host.to_string();
        // A project's own work goes to GitHub over SSH too, and may ask npm about any package.
        let is_errand =
            |command| (&*name, self.port) == ("github.com", 22) || checks_for_update(command);
        HOSTS.split_ascii_whitespace().any(|own| fits(own, &name))
            || self.is_known_request()
            || self.unasked_command.is_some_and(is_errand)
    }

    fn is_known_request(self) -> bool {
        self.path.is_some_and(|path| {
            let request = format!("{}{}", self.host, percent_decode_str(path).decode_utf8_lossy());
            REQUESTS.split_ascii_whitespace().any(|own| fits(own, &request))
        })
    }
}

/// Whether a command asks npm for an agent's latest version. npm then checks its own as well.
fn checks_for_update(arguments: &[String]) -> bool {
    let names_agent = |word: &String| PACKAGES.iter().any(|package| word.starts_with(package));
    arguments.windows(2).any(|pair| pair[0] == "view" && names_agent(&pair[1]))
}
