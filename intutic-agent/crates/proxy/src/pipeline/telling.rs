//! Passes the refusal of a connection or a request on to the model.

use intutic_host::{Host, Image};
use intutic_policy::harness;
use intutic_policy::judge::RefusedTraffic;
use intutic_wire::Refusal;

use super::{Origin, Pipeline, Sender};

/// The programs that a harness starts to fetch its plugins, or to look for an update.
const ERRAND_RUNNERS: [&str; 2] = ["git", "npm"];

impl Pipeline {
    /// Tells the model that a whole connection was refused.
    pub(crate) fn tell_model(&self, origin: &Origin<'_>, refusal: &Refusal) {
        origin.sender.tell_model(&self.host, (origin.host, origin.port), refusal, false);
    }
}

impl Sender {
    /// `is_to_mcp` says whether the traffic is known to be for an MCP server. A harness connects
    /// to those by itself, and the model then lacks their tools.
    pub(super) fn tell_model(
        &self,
        host: &Host,
        (server, port): (&intutic_egress::Host, u16),
        refusal: &Refusal,
        is_to_mcp: bool,
    ) {
        let program = self.image.as_ref().map(|image| &image.program);
        let may_be_errand = !is_to_mcp
            && match &self.image {
                Some(image) => may_run_errand(image),
                None => harness::is_known(&harness::name(&self.process.name, &[])),
            };
        let refused = RefusedTraffic { host: server, port, refusal, program, may_be_errand };
        host.work(0, || refused.tell_model(host.engine()));
    }
}

/// Whether `image` is a known harness, or works for one of the [`ERRAND_RUNNERS`] that a harness
/// has started.
fn may_run_errand(image: &Image) -> bool {
    let mut outermost = None;
    for own in image.lineage() {
        if harness::is_known(&own.harness_name()) {
            return outermost.is_none_or(|own: &Image| ERRAND_RUNNERS.contains(&own.name()));
        }
        outermost = Some(own);
    }
    false
}
