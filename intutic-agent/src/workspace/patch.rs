//! One file's change, in the format that `git apply` reads.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use intutic_wire::git::{Algorithm, Kind};
use similar::DiffTag;

use super::snapshot::{Body, Node};
use super::staging::{FILE, LINK, PROGRAM, id_of};
use super::store::Store;

const CONTEXT_LINES: usize = 3;
/// After this long the diff stops looking for the shortest hunks. They are still correct.
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);
const BYTES_PER_LINE: usize = 52;
const BASE85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/// One version of a file or a link: the old or the new.
pub(super) struct Side {
    pub(super) mode: u32,
    pub(super) bytes: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    /// For a person to read: a binary file is only reported as different.
    ForReading,
    ForApplying,
    /// For `git apply`, with the whole file as a binary literal even if it is text.
    Whole,
}

impl Side {
    /// Gives `None` for a folder, since patches do not contain folders.
    pub(super) fn of(node: Option<&Node>, store: &Store) -> io::Result<Option<Self>> {
        let Some(node) = node.filter(|node| node.folder().is_none()) else { return Ok(None) };
        let mode = match node.body {
            Body::Link(_) => LINK,
            _ if node.mode & 0o100 != 0 => PROGRAM,
            _ => FILE,
        };
        Ok(Some(Self { mode, bytes: store.read(node)? }))
    }
}

/// Writes the patch for one file, or nothing if git would see no change.
pub(super) fn write(
    out: &mut impl Write,
    path: &[u8],
    [old, new]: [Option<&Side>; 2],
    (style, algorithm): (Style, Algorithm),
) -> io::Result<()> {
    let [from, to] = [b"a/", b"b/"].map(|prefix| quoted(&[prefix, path].concat()));
    let (modes, same_mode) = match (old, new) {
        (None, None) => return Ok(()),
        (Some(a), Some(b)) if (a.mode, &a.bytes) == (b.mode, &b.bytes) => return Ok(()),
        (Some(a), Some(b)) if (a.mode == LINK) != (b.mode == LINK) => {
            write(out, path, [old, None], (style, algorithm))?;
            return write(out, path, [None, new], (style, algorithm));
        }
        (Some(a), Some(b)) if a.mode == b.mode => (String::new(), format!(" {:o}", a.mode)),
        (Some(a), Some(b)) => {
            (format!("old mode {:o}\nnew mode {:o}\n", a.mode, b.mode), String::new())
        }
        (Some(a), None) => (format!("deleted file mode {:o}\n", a.mode), String::new()),
        (None, Some(b)) => (format!("new file mode {:o}\n", b.mode), String::new()),
    };
    write!(out, "diff --git {from} {to}\n{modes}")?;
    let [old_id, new_id] = [old, new].map(|side| match side {
        Some(side) => id_of(algorithm, Kind::Blob, &side.bytes).to_string(),
        None => "00".repeat(algorithm.id_bytes()),
    });
    if old_id != new_id {
        writeln!(out, "index {old_id}..{new_id}{same_mode}")?;
    }
    // A tab ends a name that has a space in it.
    let name = |side: Option<_>, name: String| match side {
        None => "/dev/null".to_owned(),
        Some(_) if name.contains(' ') => name + "\t",
        Some(_) => name,
    };
    let (from, to) = (name(old, from), name(new, to));
    let [old, new] = [old, new].map(|side| side.map_or(&[][..], |side| &side.bytes));
    if old == new {
        Ok(())
    } else if style != Style::Whole && !old.contains(&0) && !new.contains(&0) {
        writeln!(out, "--- {from}\n+++ {to}")?;
        write_hunks(out, old, new, Instant::now() + DIFF_TIMEOUT)
    } else if style == Style::ForReading {
        writeln!(out, "Binary files {} and {} differ", from.trim_end(), to.trim_end())
    } else {
        writeln!(out, "GIT binary patch")?;
        write_literal(out, new).and_then(|()| write_literal(out, old))
    }
}

pub(super) fn write_hunks(
    out: &mut impl Write,
    old: &[u8],
    new: &[u8],
    deadline: Instant,
) -> io::Result<()> {
    let [old, new] =
        [old, new].map(|own| Vec::from_iter(own.split_inclusive(|byte| *byte == b'\n')));
    let myers = similar::Algorithm::Myers;
    let operations = similar::capture_diff_slices_deadline(myers, &old, &new, Some(deadline));
    // Line numbers are counted here, because the library may misplace an insertion in the old file
    // or a deletion in the new.
    let (mut lines, mut at_old, mut at_new) = (Vec::new(), 0, 0);
    for (tag, of_old, of_new) in operations.iter().map(similar::DiffOp::as_tag_tuple) {
        for _ in of_old {
            let is_kept = tag == DiffTag::Equal;
            lines.push((if is_kept { b' ' } else { b'-' }, old[at_old], at_old, at_new));
            (at_old, at_new) = (at_old + 1, at_new + usize::from(is_kept));
        }
        for _ in of_new.filter(|_| tag != DiffTag::Equal) {
            lines.push((b'+', new[at_new], at_old, at_new));
            at_new += 1;
        }
    }
    let changed = Vec::from_iter((0..lines.len()).filter(|at| lines[*at].0 != b' '));
    for group in changed.chunk_by(|one, next| next - one <= 2 * CONTEXT_LINES + 1) {
        let end = lines.len().min(group[group.len() - 1] + CONTEXT_LINES + 1);
        let hunk = &lines[group[0].saturating_sub(CONTEXT_LINES)..end];
        let range = |start: usize, other| match hunk.iter().filter(|line| line.0 != other).count() {
            0 => format!("{start},0"),
            1 => format!("{}", start + 1),
            count => format!("{},{count}", start + 1),
        };
        writeln!(out, "@@ -{} +{} @@", range(hunk[0].2, b'+'), range(hunk[0].3, b'-'))?;
        for (sign, line, ..) in hunk {
            let end: &[u8] =
                if line.ends_with(b"\n") { b"" } else { b"\n\\ No newline at end of file\n" };
            out.write_all(&[&[*sign], *line, end].concat())?;
        }
    }
    Ok(())
}

/// Writes `bytes` deflated and in base 85. Each line starts with a letter that gives its length.
fn write_literal(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    let mut deflated = ZlibEncoder::new(Vec::new(), Compression::fast());
    deflated.write_all(bytes)?;
    writeln!(out, "literal {}", bytes.len())?;
    for chunk in deflated.finish()?.chunks(BYTES_PER_LINE) {
        let mut line = vec![BASE85[9 + chunk.len()]];
        for group in chunk.chunks(4) {
            let number =
                (0..4).fold(0, |sum, at| sum << 8 | usize::from(*group.get(at).unwrap_or(&0)));
            line.extend((0..5).rev().map(|place| BASE85[number / 85_usize.pow(place) % 85]));
        }
        line.push(b'\n');
        out.write_all(&line)?;
    }
    writeln!(out)
}

/// Quotes a path as git does in its output.
pub(super) fn quoted(path: &[u8]) -> String {
    let spelled = String::from_iter(path.iter().map(|byte| match byte {
        b'"' | b'\\' => format!("\\{}", *byte as char),
        7..=13 => format!("\\{}", b"abtnvfr"[usize::from(byte - 7)] as char),
        b' '..=b'~' => (*byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    }));
    if spelled.len() == path.len() { spelled } else { format!("\"{spelled}\"") }
}
