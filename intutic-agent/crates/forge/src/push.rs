//! Which refs a push changes, and whether a change loses commits.

use std::collections::{HashSet, VecDeque};

use intutic_wire::git::{Id, Kind, Objects, Pack, PackStep};

/// The most commits that are read to show that a change loses none.
const MOST_COMMITS: usize = 50_000;
const LENGTH_BYTES: usize = 4;

#[derive(Debug, PartialEq)]
pub struct RefUpdate {
    pub old: Id,
    pub new: Id,
    pub name: String,
}

/// The list of commands that begins a push.
#[derive(Debug, Default, PartialEq)]
pub struct CommandList {
    pub updates: Vec<RefUpdate>,
    /// Whether the bytes reach the end of the list.
    pub has_ended: bool,
    /// Whether the list has something that git would not send, so that `updates` may lack some.
    pub is_malformed: bool,
}

impl CommandList {
    /// Reads as much of the list as `start`, the beginning of a push's body, holds.
    pub fn read(mut start: &[u8]) -> Self {
        let (mut list, mut certificate) = (Self::default(), None::<Vec<u8>>);
        while let Some(prefix) = start.get(..LENGTH_BYTES) {
            let length = packet_length(prefix);
            let Some(length) = length.filter(|length| *length >= LENGTH_BYTES) else {
                list.has_ended = true;
                list.is_malformed |= length != Some(0);
                break;
            };
            let Some(packet) = start.get(LENGTH_BYTES..length) else { break };
            start = &start[length..];
            // The client's capabilities follow a NUL.
            let line = packet.split(|byte| *byte == 0).next().unwrap_or_default();
            match (&mut certificate, line.trim_ascii_end()) {
                (Some(text), _) => text.extend_from_slice(line),
                (None, b"push-cert") => certificate = Some(Vec::new()),
                (None, line) if line.starts_with(b"shallow ") => {}
                (None, line) => match RefUpdate::parse(line) {
                    Some(update) => list.updates.push(update),
                    None => list.is_malformed = true,
                },
            }
            // A server reads plain commands again after a certificate.
            if line == b"push-cert-end\n" {
                list.add_signed(certificate.take());
            }
        }
        list.add_signed(certificate);
        list
    }

    /// A signed push has its commands among the lines of a certificate, which a server joins from
    /// any number of packets.
    fn add_signed(&mut self, certificate: Option<Vec<u8>>) {
        let lines = certificate.iter().flat_map(|text| text.split(|byte| *byte == b'\n'));
        self.updates.extend(lines.filter_map(RefUpdate::parse));
    }
}

impl RefUpdate {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut words = line.splitn(3, |byte| *byte == b' ');
        let (old, new) = (Id::from_hex(words.next()?)?, Id::from_hex(words.next()?)?);
        Some(Self { old, new, name: String::from_utf8_lossy(words.next()?).into_owned() })
    }

    /// Whether `objects` show that the ref keeps all its commits. Each object is checked against
    /// its id, so neither a graft nor a forged file can make it seem so.
    pub fn keeps_history(&self, objects: &mut Objects) -> bool {
        if self.new.is_zero() || self.old.is_zero() {
            return !self.new.is_zero();
        }
        let (mut pending, mut seen) = (VecDeque::from([self.new]), HashSet::from([self.new]));
        while let Some(id) = pending.pop_front().filter(|_| seen.len() < MOST_COMMITS) {
            if id == self.old {
                return true;
            }
            let parents = objects.get(id).and_then(|own| own.as_commit()).map(|own| own.parents);
            pending.extend(parents.into_iter().flatten().filter(|parent| seen.insert(*parent)));
        }
        false
    }

    /// Adds the objects in `start`, the beginning of the push's body, to `objects`. Git puts the
    /// commits first.
    pub fn read_pack(&self, mut start: &[u8], objects: &mut Objects) {
        while let Some(length) = start.get(..LENGTH_BYTES).and_then(packet_length) {
            start = start.get(length.max(LENGTH_BYTES)..).unwrap_or_default();
        }
        let (mut pack, mut content) = (Pack::new(self.new.algorithm), Vec::new());
        while let Ok(Some(step)) = pack.step(&mut start, &mut content, objects) {
            content.clear();
            if matches!(step, PackStep::Ends | PackStep::Opens(Some(Kind::Blob))) {
                break;
            }
        }
    }
}

fn packet_length(prefix: &[u8]) -> Option<usize> {
    let digits = str::from_utf8(prefix).ok().filter(|_| prefix.iter().all(u8::is_ascii_hexdigit));
    usize::from_str_radix(digits?, 16).ok()
}
