//! Finds fields in BTF, the format in which the kernel describes its own types.

use anyhow::{Context, Result, ensure};

const MAGIC: u16 = 0xEB9F;
const HEADER_BYTES: usize = 24;
const STRUCT: u32 = 4;
const UNION: u32 = 5;
/// A type starts with its name, its kind and count of members, and its size.
const TYPE_BYTES: usize = 12;
/// A member has its name, its type and its offset in bits.
const MEMBER_BYTES: usize = 12;
/// How deeply members with no name are searched.
const DEPTH: usize = 8;

pub(super) struct Btf<'a> {
    /// The description of each type. The first has the id 1.
    types: Vec<&'a [u8]>,
    /// The structures among them that have a name, which are few.
    structures: Vec<&'a [u8]>,
    strings: &'a [u8],
}

impl<'a> Btf<'a> {
    pub(super) fn parse(file: &'a [u8]) -> Result<Self> {
        ensure!(
            file.starts_with(&MAGIC.to_ne_bytes()) && file.len() >= HEADER_BYTES,
            "it is not BTF"
        );
        // The header has its own length, and then the offset and the length of each section.
        let section = |index| {
            let sections = file.get(word(file, 1) as usize..)?;
            sections.get(word(file, index) as usize..)?.get(..word(file, index + 1) as usize)
        };
        let (mut rest, strings) = section(2).zip(section(4)).context("it is cut short")?;
        let (mut types, mut structures) = (Vec::new(), Vec::new());
        while !rest.is_empty() {
            let (kind, members) = kind_and_members(rest);
            let more = match kind {
                2 | 7..=12 | 16 | 18 => 0,
                1 | 14 | 17 => 4,
                3 => 12,
                6 | 13 => 8 * members,
                STRUCT | UNION | 15 | 19 => MEMBER_BYTES * members,
                // Its length is not known, so no later type can be found.
                _ => break,
            };
            let own;
            (own, rest) = rest.split_at_checked(TYPE_BYTES + more).context("it is cut short")?;
            types.push(own);
            if kind == STRUCT && word(own, 0) != 0 {
                structures.push(own);
            }
        }
        Ok(Self { types, structures, strings })
    }

    /// The offset in bytes of `field` in the structure `name`.
    pub(super) fn offset(&self, name: &str, field: &str) -> Result<u32> {
        let mut named = self.structures.iter().filter(|own| self.is_named(own, name));
        let bits = named.find_map(|own| self.bits(own, field, DEPTH));
        Ok(bits.with_context(|| format!("it has no field {name}.{field}"))? / 8)
    }

    /// Also looks inside the members that have no name, as C does.
    fn bits(&self, structure: &[u8], field: &str, depth: usize) -> Option<u32> {
        if !matches!(kind_and_members(structure).0, STRUCT | UNION) {
            return None;
        }
        structure[TYPE_BYTES..].chunks(MEMBER_BYTES).find_map(|member| {
            // The top byte may have the width of a bit field.
            let bits = word(member, 2) & 0xff_ffff;
            if word(member, 0) != 0 {
                return self.is_named(member, field).then_some(bits);
            }
            let inner = self.types.get(word(member, 1).checked_sub(1)? as usize)?;
            Some(bits + self.bits(inner, field, depth.checked_sub(1)?)?)
        })
    }

    fn is_named(&self, type_or_member: &[u8], name: &str) -> bool {
        let own = self.strings.get(word(type_or_member, 0) as usize..).unwrap_or_default();
        own.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }
}

fn kind_and_members(description: &[u8]) -> (u32, usize) {
    let info = word(description, 1);
    (info >> 24 & 0x7f, (info & 0xff_ffff) as usize)
}

/// The 32-bit word with this index, or 0 past the end.
fn word(bytes: &[u8], index: usize) -> u32 {
    match bytes.get(4 * index..) {
        Some(&[a, b, c, d, ..]) => u32::from_ne_bytes([a, b, c, d]),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `struct task { int id; union { int pid; }; }`, after a mere declaration of `task`.
    fn sample() -> Vec<u8> {
        let strings = b"\0task\0id\0pid\0";
        let types: [&[u32]; 4] = [
            &[1, 7 << 24, 0],
            &[0, 1 << 24, 4, 32],
            &[0, UNION << 24 | 1, 4, 9, 2, 0],
            &[1, STRUCT << 24 | 2, 12, 6, 2, 0, 0, 3, 64],
        ];
        let length = 4 * types.concat().len() as u32;
        let header = [24, 0, length, length, strings.len() as u32];
        let words = header.into_iter().chain(types.concat()).flat_map(u32::to_ne_bytes);
        MAGIC.to_ne_bytes().into_iter().chain([1, 0]).chain(words).chain(*strings).collect()
    }

    #[test]
    fn a_field_is_found_by_its_whole_name_even_in_a_member_with_no_name() {
        let file = sample();
        let btf = Btf::parse(&file).unwrap();
        assert_eq!((btf.offset("task", "id").unwrap(), btf.offset("task", "pid").unwrap()), (0, 8));
        assert_eq!(btf.offset("task", "pi").unwrap_err().to_string(), "it has no field task.pi");
    }

    #[test]
    fn a_file_that_is_cut_short_is_an_error() {
        let file = sample();
        assert!((0..file.len()).all(|length| Btf::parse(&file[..length]).is_err()));
    }
}
