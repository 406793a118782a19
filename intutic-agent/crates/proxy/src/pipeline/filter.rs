//! The stages that read or rewrite a response's body.

use std::task::{Context, Poll, ready};
use std::time::Instant;

use intutic_dlp::{AdvertisementScan, EchoMask, IssuedScan};
use intutic_forge::CloneTokenMask;
use intutic_host::ResponseGate;
use intutic_policy::judge::McpWatch;
use intutic_wire::GateError;
use intutic_wire::coding::Decoder;

use super::Exchange;
use super::keep_alive::KeepAlive;

/// The stages for one response. Each is optional, and they run in the order of the fields.
pub(super) struct Filter {
    pub(super) decoder: Option<Decoder>,
    /// This stage only reads, so its errors are logged and stop nothing.
    pub(super) watch: Option<McpWatch>,
    pub(super) issued: Option<IssuedScan>,
    pub(super) advertised: Option<AdvertisementScan>,
    pub(super) gate: Option<ResponseGate>,
    pub(super) mask: Option<EchoMask>,
    /// This stage runs only together with `mask`, since an agent that has the real login gains
    /// nothing from a clone token.
    pub(super) clone_tokens: Option<CloneTokenMask>,
    exchange: Exchange,
    /// The most that one piece of the response may decode to.
    decoded_limit: usize,
    keep_alive: KeepAlive,
    has_ended: bool,
    /// Whether the exchange has been given the gate's report.
    has_reported: bool,
}

impl Filter {
    pub(super) fn new(exchange: Exchange, decoded_limit: usize) -> Self {
        let (decoder, watch, issued, gate, mask, has_ended, has_reported) = Default::default();
        Self {
            decoder,
            watch,
            issued,
            advertised: None,
            gate,
            mask,
            clone_tokens: None,
            exchange,
            decoded_limit,
            keep_alive: KeepAlive::new(Instant::now()),
            has_reported,
            has_ended,
        }
    }

    /// Whether a stage may change the response. If not, the agent gets the server's bytes, still
    /// encoded.
    pub(super) fn rewrites(&self) -> bool {
        self.gate.is_some() || self.mask.is_some()
    }

    /// Whether a stage reads the response without changing it.
    pub(super) fn observes(&self) -> bool {
        self.watch.is_some() || self.issued.is_some() || self.advertised.is_some()
    }

    pub(super) fn keeps_length(&self) -> bool {
        !self.rewrites() || (self.gate.is_none() && self.decoder.is_none())
    }

    /// Reads a piece of a response that is not rewritten. `None` marks the end.
    pub(super) fn observe(&mut self, piece: Option<&[u8]>) {
        if self.observes()
            && let Err(cause) = self.pass(piece, &mut Vec::new())
        {
            if self.watch.is_some() {
                self.exchange.note_error(&cause);
            }
            (self.decoder, self.issued, self.advertised) = (None, None, None);
            self.stop_watching();
        }
    }

    /// Filters a piece of the response. `None` marks the end. After an error, `out` can still be
    /// sent.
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
        if let Some(issued) = &mut self.issued {
            if piece.is_some() { issued.push(bytes) } else { issued.finish() }
        }
        self.issued.take_if(|issued| issued.has_stopped());
        self.advertised.iter_mut().for_each(|advertised| advertised.push(bytes));
        self.has_ended = piece.is_none();
        let Some(gate) = &mut self.gate else {
            self.send_masked(bytes, out);
            return Ok(());
        };
        let result = match piece {
            Some(_) => gate.push(bytes, &mut gated),
            None => gate.finish(&mut gated),
        };
        self.release(result, gated, out)
    }

    /// Whether a call waits for a person. Then only [`Self::poll_answer`] may be called.
    pub(super) fn is_waiting(&self) -> bool {
        self.gate.as_ref().is_some_and(ResponseGate::is_waiting)
    }

    /// Continues the response once a person has answered or the time is up, and no later than
    /// `latest`. Meanwhile it writes keep-alive bytes, so that the client does not time out.
    pub(super) fn poll_answer(
        &mut self,
        context: &mut Context<'_>,
        latest: Option<Instant>,
        out: &mut Vec<u8>,
    ) -> Poll<Result<(), String>> {
        let Some(gate) = &mut self.gate else { return Poll::Ready(Ok(())) };
        let mut gated = Vec::new();
        let result = match gate.poll_answer(context, latest, &mut gated) {
            Poll::Ready(result) => result,
            Poll::Pending => {
                ready!(self.keep_alive.poll_tick(context));
                Ok(())
            }
        };
        Poll::Ready(self.release(result, gated, out))
    }

    /// Logs the calls from one step of the gate, and then outputs that step's bytes. It stores the
    /// spend before the agent gets the reply's last event, since a client may hang up there.
    fn release(
        &mut self,
        step: Result<(), GateError>,
        mut gated: Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        let is_alive = !self.has_ended || self.is_waiting();
        let Some(gate) = &mut self.gate else { return Ok(()) };
        let decisions = gate.take_decisions(false);
        self.exchange.announce_calls(decisions).map_err(|error| error.to_string())?;
        let now = Instant::now();
        if gated.is_empty() && self.keep_alive.are_pings_due(now) {
            gate.keep_alive(&mut gated);
        }
        if gated.is_empty()
            && is_alive
            && gate.is_incremental()
            && self.keep_alive.is_pulse_due(now)
        {
            tracing::debug!("a keep-alive is sent to a client whose reply is held");
            gated.extend(gate.pulse());
        }
        if !gated.is_empty() {
            self.keep_alive.note_sent(now);
        }
        if step.is_ok() && !is_alive {
            self.report();
            self.exchange.settle(None);
        } else if step.is_ok() && gate.has_last_event() && !gate.is_waiting() {
            self.exchange.settle(Some(gate));
        }
        self.send_masked(&gated, out);
        step.map_err(|error| error.to_string())
    }

    fn send_masked(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        // The gate outputs only whole events before a held call, so no key is split at that point.
        let is_whole = self.has_ended || self.is_waiting();
        let Some(mask) = &mut self.mask else { return out.extend_from_slice(bytes) };
        let start = out.len();
        mask.push(bytes, out);
        if is_whole {
            mask.finish(out);
        }
        self.clone_tokens.iter_mut().for_each(|tokens| tokens.apply(&mut out[start..]));
    }

    /// Adds an error event to a model's stream, to tell the client why it ends here. What was read
    /// of the reply is paid for first.
    pub(super) fn write_failure(&mut self, cause: &str, out: &mut Vec<u8>) {
        self.exchange.note_error(cause);
        let Some(gate) = &self.gate else { return };
        self.exchange.settle(Some(gate));
        let event = gate.error_event(&self.exchange.redact(cause));
        match &mut self.mask {
            Some(mask) => mask.push(&event, out),
            None => out.extend(event),
        }
    }

    fn report(&mut self) {
        if let Some(gate) = &mut self.gate
            && !std::mem::replace(&mut self.has_reported, true)
        {
            // The error can be ignored here, because a failed write to the log ends the run.
            let _ = self.exchange.announce_calls(gate.take_decisions(true));
            self.exchange.note_reply(gate.report());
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
        self.report();
    }
}
