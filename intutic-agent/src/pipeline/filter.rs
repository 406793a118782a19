//! What a response's bytes pass through, when anything must read them.

use std::time::{Duration, Instant};

use intutic_policy::dlp::EchoMask;
use intutic_policy::{McpWatch, ResponseGate};
use intutic_wire::coding::Decoder;

use super::Exchange;

/// A client that has heard nothing for this long is sent the pings that wait behind a held call.
const KEEP_ALIVE_AFTER: Duration = Duration::from_secs(1);
/// And for this long, while the server is still sending, something of ours.
const PULSE_AFTER: Duration = Duration::from_secs(3);

/// Each stage is optional. They run in the order of the fields.
pub(super) struct Filter {
    pub(super) decoder: Option<Decoder>,
    /// Only reads, so its faults are logged and stop nothing.
    pub(super) watch: Option<McpWatch>,
    pub(super) gate: Option<ResponseGate>,
    pub(super) mask: Option<EchoMask>,
    exchange: Exchange,
    /// The most that one piece of the response may decode to.
    decoded_limit: usize,
    last_sent: Instant,
}

impl Filter {
    pub(super) fn new(exchange: Exchange, decoded_limit: usize) -> Self {
        let (decoder, watch, gate, mask) = Default::default();
        Self { decoder, watch, gate, mask, exchange, decoded_limit, last_sent: Instant::now() }
    }

    /// If not, the agent gets the server's own bytes, still encoded.
    pub(super) fn rewrites(&self) -> bool {
        self.gate.is_some() || self.mask.is_some()
    }

    pub(super) fn keeps_length(&self) -> bool {
        !self.rewrites() || (self.gate.is_none() && self.decoder.is_none())
    }

    /// Reads a piece of a response that is not rewritten, or its end.
    pub(super) fn observe(&mut self, piece: Option<&[u8]>) {
        if self.watch.is_some()
            && let Err(cause) = self.pass(piece, &mut Vec::new())
        {
            self.exchange.note_error(&cause);
            self.decoder = None;
            self.stop_watching();
        }
    }

    /// Takes a piece of the response, or its end. After an error, `out` is still fit to send.
    pub(super) fn pass(&mut self, piece: Option<&[u8]>, out: &mut Vec<u8>) -> Result<(), String> {
        let (mut bytes, mut decoded, mut gated) =
            (piece.unwrap_or_default(), Vec::new(), Vec::new());
        if let Some(decoder) = &mut self.decoder {
            let result = match piece {
                Some(piece) => decoder.push(piece, &mut decoded, self.decoded_limit),
                None => decoder.finish(),
            };
            result.map_err(|error| error.to_string())?;
            bytes = &decoded;
        }
        if let Some(watch) = &mut self.watch
            && let Err(error) = if piece.is_some() { watch.push(bytes) } else { watch.finish() }
        {
            self.exchange.note_error(&error.to_string());
        }
        let mut result = Ok(());
        if let Some(gate) = &mut self.gate {
            result = if piece.is_some() {
                gate.push(bytes, &mut gated)
            } else {
                gate.finish(&mut gated)
            };
            if gated.is_empty() && self.last_sent.elapsed() > KEEP_ALIVE_AFTER {
                gate.keep_alive(&mut gated);
            }
            if gated.is_empty()
                && piece.is_some()
                && gate.is_incremental()
                && self.last_sent.elapsed() > PULSE_AFTER
            {
                gated.extend(gate.pulse());
            }
            if !gated.is_empty() {
                self.last_sent = Instant::now();
            }
            bytes = &gated;
        }
        match &mut self.mask {
            Some(mask) => {
                mask.push(bytes, out);
                if piece.is_none() {
                    mask.finish(out);
                }
            }
            None => out.extend_from_slice(bytes),
        }
        result.map_err(|error| error.to_string())
    }

    /// Tells a model's client, in its stream, why that ends here.
    pub(super) fn write_failure(&mut self, cause: &str, out: &mut Vec<u8>) {
        self.exchange.note_error(cause);
        let Some(gate) = &self.gate else { return };
        let event = gate.error_event(&self.exchange.scrub(cause));
        match &mut self.mask {
            Some(mask) => mask.push(&event, out),
            None => out.extend(event),
        }
    }

    fn stop_watching(&mut self) {
        if let Some(watch) = self.watch.take() {
            self.exchange.note_mcp(watch.reports());
        }
    }
}

impl Drop for Filter {
    fn drop(&mut self) {
        self.stop_watching();
        if let Some(gate) = &self.gate {
            self.exchange.note_reply(gate.report());
        }
    }
}
