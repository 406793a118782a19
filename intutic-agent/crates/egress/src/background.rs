//! What Claude Code, Codex, Gemini CLI and their browsers send by themselves, and work without.

use intutic_wire::words::fits;

use crate::host::Host;

/// The hosts for telemetry, error reports, feature flags and updates.
const HOSTS: &str = "statsig.anthropic.com api.statsig.com statsigapi.net featureassets.org \
    prodregistryv2.org cdn.growthbook.io *.ingest.sentry.io *.ingest.us.sentry.io \
    http-intake.logs.datadoghq.com http-intake.logs.*.datadoghq.com browser-intake-datadoghq.com \
    browser-intake-us5-datadoghq.com downloads.claude.ai ab.chatgpt.com play.googleapis.com \
    update.googleapis.com clients2.google.com *.services.mozilla.com *.telemetry.mozilla.org \
    aus5.mozilla.org detectportal.firefox.com";

/// Whether the host serves only background traffic. A host that people use for work too, such as a
/// forge or a registry, does not count.
pub fn is_telemetry(host: &Host) -> bool {
    matches!(host, Host::Name(name) if HOSTS.split_ascii_whitespace().any(|own| fits(own, name)))
}
