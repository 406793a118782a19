//! The paths in git's index, of versions 2 to 4.

const REGULAR_FILE: u8 = 0b1000;
/// Times, device, inode, mode, owner and size, before an entry's id.
const STAT_BYTES: usize = 40;
const MODE_AT: usize = 26;
const HAS_MORE_FLAGS: u8 = 0x40;
const MAX_PATH_BYTES: usize = 4096;

/// Those of regular files. `None` if it is damaged, or of a later version.
pub(super) fn paths(index: &[u8], id_bytes: usize) -> Option<Vec<Vec<u8>>> {
    let number = |at: usize| Some(u32::from_be_bytes(*index.get(at..)?.first_chunk()?));
    let version = number(4).filter(|own| index.starts_with(b"DIRC") && (2..=4).contains(own))?;
    let (mut at, mut path, mut paths) = (12, Vec::new(), Vec::new());
    for _ in 0..number(8)? {
        let (start, flags_at) = (at, at + STAT_BYTES + id_bytes);
        at = flags_at + if index.get(flags_at)? & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        // Version 4 says how much of the path before to drop.
        let dropped = if version == 4 { varint(index, &mut at)? } else { path.len() };
        path.truncate(path.len().checked_sub(dropped)?);
        let length = index.get(at..)?.iter().take(MAX_PATH_BYTES).position(|byte| *byte == 0)?;
        path.extend(&index[at..at + length]);
        at += length + 1;
        if version < 4 {
            at = start + (at - start).next_multiple_of(8);
        }
        (path.len() <= MAX_PATH_BYTES).then_some(())?;
        if index[start + MODE_AT] >> 4 == REGULAR_FILE && paths.last() != Some(&path) {
            paths.push(path.clone());
        }
    }
    Some(paths)
}

fn varint(index: &[u8], at: &mut usize) -> Option<usize> {
    let mut number = 0_usize;
    loop {
        let byte = *index.get(*at)?;
        (*at, number) = (*at + 1, number | usize::from(byte & 0x7f));
        if byte < 0x80 {
            return Some(number);
        }
        number = number.checked_add(1)?.checked_mul(0x80)?;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_that_goes_on_past_the_greatest_is_damage() {
        let (mut rest, mut bytes) = (usize::MAX >> 7, vec![0xff]);
        while rest > 0 {
            bytes.insert(0, (rest - 1) as u8 | 0x80);
            rest = (rest - 1) >> 7;
        }
        bytes.push(0);
        assert_eq!(super::varint(&bytes, &mut 0), None);
    }
}
