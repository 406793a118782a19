//! The prefilter: finds every spelling of every prefix in one pass.
//!
//! There are some 250 spellings, too many for a vectorised literal search, and an automaton waits
//! on its last state at each byte. Hashing each four bytes into a table has no such dependency.

use super::encoded::Encoding;
use super::pattern::{PREFIXED, Pattern};
use super::text::{Match, Text, token};

const TABLE: usize = 1 << 16;
const BLOCK: usize = 256;

/// One spelling of one prefix.
struct Anchor {
    spelling: Vec<u8>,
    encoding: Option<Encoding>,
    prefix: &'static [u8],
    pattern: &'static Pattern,
}

pub(super) struct Anchors {
    anchors: Vec<Anchor>,
    /// Each four bytes that can open an anchor, with its index; sorted.
    openings: Vec<(u32, usize)>,
    /// At each opening's hash, 1.
    table: Box<[u8; TABLE]>,
    /// At each opening's second hash, its bit: this spares most chance hits the search of `openings`.
    second: Vec<u64>,
}

impl Anchors {
    pub(super) fn new() -> Self {
        let (mut anchors, mut openings) = (Vec::new(), Vec::new());
        for (pattern, prefix) in
            PREFIXED.iter().flat_map(|&p| p.prefixes.iter().map(move |s| (p, s.as_bytes())))
        {
            for encoding in Encoding::ALL.map(Some).into_iter().chain([None]) {
                let spell = |prefix: &[u8]| {
                    let mut spellings = encoding
                        .map_or_else(|| vec![prefix.to_vec()], |e| e.spell(prefix).to_vec());
                    spellings.dedup();
                    spellings
                };
                for spelling in spell(prefix) {
                    let mut add = |bytes: &[u8]| {
                        openings.extend(
                            bytes
                                .first_chunk()
                                .map(|&four| (u32::from_be_bytes(four), anchors.len())),
                        );
                    };
                    add(&spelling);
                    if spelling.len() < 4 {
                        // The token's first character completes the opening.
                        let longer = (0..128)
                            .filter(|&next| token(next))
                            .flat_map(|next| spell(&[prefix, &[next]].concat()));
                        longer
                            .filter(|longer| longer.starts_with(&spelling))
                            .for_each(|longer| add(&longer));
                    }
                    anchors.push(Anchor { spelling, encoding, prefix, pattern });
                }
            }
        }
        openings.sort_unstable();
        openings.dedup();
        let (mut table, mut second) = (Box::new([0; TABLE]), vec![0; TABLE / 64]);
        for &(opening, _) in &openings {
            table[hash(opening.to_be_bytes())] = 1;
            let (word, bit) = second_hash(opening);
            second[word] |= bit;
        }
        Self { anchors, openings, table, second }
    }

    /// Confirms each candidate from `from` on, in order, until `visit` returns false.
    pub(super) fn for_each_match(
        &self,
        text: &Text<'_>,
        from: usize,
        mut visit: impl FnMut(usize, &'static Pattern, Match) -> bool,
    ) {
        // For each anchor, the offset before which its matcher has nothing new to say.
        let mut resume = Vec::new();
        let mut marks = [0; BLOCK];
        for start in (from..text.bytes.len()).step_by(BLOCK) {
            let rest = &text.bytes[start..];
            let count = self.mark(rest, &mut marks);
            for at in marks[..count].iter().map(|&mark| start + usize::from(mark)) {
                for index in self.opened_by(&text.bytes[at..]) {
                    if resume.get(index).is_some_and(|&offset| at < offset) {
                        continue;
                    }
                    let anchor = &self.anchors[index];
                    let answer = anchor.confirm(text, at);
                    if let Match::Found(std::ops::Range { end, .. }) | Match::MissUntil(end) =
                        answer
                    {
                        resume.resize(self.anchors.len(), 0);
                        resume[index] = end;
                    }
                    if !visit(at, anchor.pattern, answer) {
                        return;
                    }
                }
            }
        }
    }

    /// Lists the offsets in the first block of `bytes` whose hash is in the table, without a branch.
    #[inline]
    fn mark(&self, bytes: &[u8], marks: &mut [u8; BLOCK]) -> usize {
        let mut count = 0;
        let mut note = |at: usize, four: [u8; 4]| {
            marks[count % BLOCK] = at as u8;
            count += usize::from(self.table[hash(four)]);
        };
        match bytes.first_chunk::<{ BLOCK + 3 }>() {
            Some(b) => (0..BLOCK).for_each(|at| note(at, [b[at], b[at + 1], b[at + 2], b[at + 3]])),
            None => bytes.array_windows().enumerate().for_each(|(at, &four)| note(at, four)),
        }
        count
    }

    fn opened_by(&self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        let opening = bytes.first_chunk().map_or(0, |&four| u32::from_be_bytes(four));
        let (word, bit) = second_hash(opening);
        let listed = if self.second[word] & bit == 0 { &[] } else { self.openings_from(opening) };
        listed.iter().take_while(move |entry| entry.0 == opening).map(|entry| entry.1)
    }

    fn openings_from(&self, opening: u32) -> &[(u32, usize)] {
        &self.openings[self.openings.partition_point(|entry| entry.0 < opening)..]
    }

    /// Whether `tail`, of under four bytes, is the start of an opening.
    pub(super) fn could_open(&self, tail: &[u8]) -> bool {
        let mut four = [0; 4];
        four[..tail.len()].copy_from_slice(tail);
        let next = self.openings_from(u32::from_be_bytes(four)).first();
        next.is_some_and(|entry| entry.0.to_be_bytes().starts_with(tail))
    }
}

impl Anchor {
    fn confirm(&self, text: &Text<'_>, at: usize) -> Match {
        match self.encoding {
            _ if !text.has(at, &self.spelling) => Match::Miss,
            None => (self.pattern.matcher)(text, at..at + self.prefix.len()),
            Some(encoding) => encoding.confirm(text, at, self.prefix, self.pattern.matcher),
        }
    }
}

fn hash(four: [u8; 4]) -> usize {
    (u32::from_le_bytes(four).wrapping_mul(0x9e37_79b1) >> 16) as usize
}

fn second_hash(opening: u32) -> (usize, u64) {
    let hash = opening.wrapping_mul(0x85eb_ca6b) >> 16;
    (hash as usize / 64, 1 << (hash % 64))
}
