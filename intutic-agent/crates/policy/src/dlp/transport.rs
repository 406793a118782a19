//! The wrappings of a body that decide when its bytes can be released.

use std::collections::VecDeque;

use intutic_wire::coding::Decoder;

use super::body::{BodyError, Plain};
use super::scanner::Scanner;
use super::stream::{CANDIDATE_LIMIT, Settled, Stream};

/// Each encoded byte may decode to this many, a little over deflate's best, after a first allowance.
pub(super) const RATIO: usize = 1100;
const RATIO_ALLOWANCE: usize = 32 << 20;
/// The most encoded bytes that may wait for their content to be cleared.
const ENCODED_LIMIT: usize = 2 * CANDIDATE_LIMIT;

/// Follows gRPC's framing, so that a message is never held back waiting for the next one. No token
/// can run on from one message, because the next byte must be a frame's flags.
#[derive(Default)]
pub(super) struct Frames {
    header: Vec<u8>,
    remaining: usize,
}

impl Frames {
    const HEADER: usize = 5;

    pub(super) fn push(
        &mut self,
        scanner: &Scanner,
        plain: &mut Plain,
        mut chunk: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), BodyError> {
        while !chunk.is_empty() {
            let in_header = self.header.len() < Self::HEADER;
            let wanted = if in_header { Self::HEADER - self.header.len() } else { self.remaining };
            let (piece, rest) = chunk.split_at(wanted.min(chunk.len()));
            chunk = rest;
            if in_header {
                self.header.extend_from_slice(piece);
                match self.header[..] {
                    [4..0x80 | 0x82.., ..] => return Err(BodyError::Framing),
                    [_, a, b, c, d] => self.remaining = u32::from_be_bytes([a, b, c, d]) as usize,
                    _ => {}
                }
            } else {
                self.remaining -= piece.len();
            }
            plain.push(scanner, piece, out)?;
            if self.header.len() == Self::HEADER && self.remaining == 0 {
                self.header.clear();
                plain.flush(scanner, out)?;
            }
        }
        Ok(())
    }
}

/// A content-encoded body, whose own bytes are released once what they decode to is cleared.
pub(super) struct Encoded {
    decoder: Decoder,
    /// Scans the encoded bytes themselves: a gzip file name or a skippable frame is never decoded.
    envelope: Stream,
    held: VecDeque<u8>,
    /// Pairs of an encoded length and the decoded length that holds all its content.
    marks: VecDeque<(u64, u64)>,
    taken: u64,
    released: u64,
    /// How many more decoded bytes the ratio allows.
    allowance: usize,
}

impl Encoded {
    pub(super) fn new(decoder: Decoder) -> Self {
        let (held, marks) = (VecDeque::new(), VecDeque::new());
        Self {
            decoder,
            envelope: Stream::new(),
            held,
            marks,
            taken: 0,
            released: 0,
            allowance: RATIO_ALLOWANCE,
        }
    }

    pub(super) fn push(
        &mut self,
        scanner: &Scanner,
        plain: &mut Plain,
        chunk: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), BodyError> {
        let (mut input, mut decoded, mut cleared) = (chunk, Vec::new(), Vec::new());
        let mut gave_output = false;
        loop {
            let offered = input;
            if !self.decoder.step(&mut input, &mut decoded)? {
                return Ok(());
            }
            let taken = &offered[..offered.len() - input.len()];
            self.held.extend(taken);
            self.taken += taken.len() as u64;
            let allowance = self
                .allowance
                .saturating_add(taken.len().saturating_mul(RATIO))
                .min(RATIO_ALLOWANCE);
            self.allowance = allowance.checked_sub(decoded.len()).ok_or(BodyError::Ratio)?;

            plain.push(scanner, &decoded, &mut cleared)?;
            self.envelope
                .push(scanner, taken, |settled: Settled<'_>| plain.check_envelope(&settled))?;
            gave_output |= !decoded.is_empty();
            if self.decoder.is_drained() && std::mem::take(&mut gave_output) {
                self.marks.push_back((self.taken, plain.stream.pushed()));
            }
            while let Some((encoded, _)) =
                self.marks.pop_front_if(|mark| mark.1 <= plain.stream.settled())
            {
                out.extend(self.held.drain(..(encoded - self.released) as usize));
                self.released = encoded;
            }
            if self.held.len() > ENCODED_LIMIT {
                return Err(BodyError::CandidateTooLong);
            }
            decoded.clear();
            cleared.clear();
        }
    }

    pub(super) fn finish(
        &mut self,
        scanner: &Scanner,
        plain: &mut Plain,
        out: &mut Vec<u8>,
    ) -> Result<(), BodyError> {
        self.decoder.finish()?;
        plain.flush(scanner, &mut Vec::new())?;
        self.envelope.flush(scanner, |settled: Settled<'_>| plain.check_envelope(&settled))?;
        out.extend(self.held.drain(..));
        Ok(())
    }
}
