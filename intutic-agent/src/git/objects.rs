//! A repository's objects, loose and packed, read from files that an agent may have written.
//!
//! A push holds only what the remote lacks, mostly as deltas. The repository has the deltas' bases,
//! and the trees that give each file its name. The attested diff and `--isolate` read commits here
//! too.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use flate2::read::ZlibDecoder;
use intutic_proxy::lineage;
use intutic_wire::git::{
    Algorithm, Base, Entry, Id, Kind, OBJECT_LIMIT, Object, Repository, apply_delta,
};
use nix::fcntl::{OFlag, OpenHow, ResolveFlag, openat2};

use crate::support::files;

/// The most object folders and packs that are opened for one repository.
const MAX_FOLDERS: usize = 16;
const MAX_PACKS: usize = 256;
/// Git's own chains of deltas are at most 50 long by default, and 250 in old repositories.
const MAX_CHAIN: usize = 512;
const MAX_POINTER_BYTES: u64 = 64 << 10;

/// A pack index opens with these bytes, and then with 256 running counts of the ids by first byte.
const INDEX_SIGNATURE: [u8; 8] = *b"\xfftOc\0\0\0\x02";
const INDEX_IDS: u64 = 8 + 256 * 4;

/// The source of an object store's files: a folder on the disk, or a snapshot.
pub(crate) trait ObjectFiles: Send + Sync {
    fn file(&self, path: &Path) -> Option<File>;
    fn names_in(&self, folder: &Path) -> Vec<OsString>;
}

pub(crate) struct ObjectStore {
    root: Box<dyn ObjectFiles>,
    /// The size of the largest object that is read.
    most_bytes: usize,
    folders: Vec<PathBuf>,
    packs: Vec<PackFile>,
}

/// A root folder, such as the sandbox's. No link or `..` can lead out of it.
struct Root(File);

struct PackFile {
    index: File,
    entries: File,
}

impl ObjectStore {
    /// Opens the repository that a process works in: the one in `GIT_DIR`, which git sets for its
    /// helpers, or else the one around the process's working folder.
    pub(crate) fn of_process(pid: u32) -> Option<Self> {
        let root = Root(File::open(format!("/proc/{pid}/root")).ok()?);
        let working = fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
        let named = lineage::variable(pid, "GIT_DIR").map(|git| working.join(git));
        let around = working.ancestors().flat_map(|folder| [folder.join(".git"), folder.into()]);
        let own = named.into_iter().chain(around).find_map(|git| root.objects_of(&git))?;
        Some(Self::with_files(Box::new(root), own, OBJECT_LIMIT))
    }

    /// Opens the `objects` folder at an absolute path.
    pub(crate) fn at(folder: PathBuf, most_bytes: usize) -> std::io::Result<Self> {
        Ok(Self::with_files(Box::new(Root(File::open("/")?)), folder, most_bytes))
    }

    pub(crate) fn with_files(root: Box<dyn ObjectFiles>, own: PathBuf, most_bytes: usize) -> Self {
        let (mut folders, mut next) = (vec![own], 0);
        while let Some(folder) = folders.get(next).cloned() {
            let alternates = text(&*root, &folder.join("info/alternates")).unwrap_or_default();
            let room = MAX_FOLDERS - folders.len();
            folders.extend(alternates.lines().take(room).map(|line| folder.join(line)));
            next += 1;
        }
        let packs = folders.iter().flat_map(|folder| packs_in(&*root, &folder.join("pack")));
        let packs = packs.take(MAX_PACKS).collect();
        Self { root, most_bytes, folders, packs }
    }

    pub(crate) fn has(&self, id: Id) -> bool {
        self.packs.iter().any(|pack| pack.find(id).is_some())
            || self.folders.iter().any(|folder| self.root.file(&loose_path(folder, id)).is_some())
    }

    /// The ids that start with `digits`, which are at least two hex digits in lower case.
    pub(super) fn ids_from(&self, digits: &str, algorithm: Algorithm) -> HashSet<Id> {
        let Some(Ok(first)) = digits.get(..2).map(|own| u8::from_str_radix(own, 16)) else {
            return HashSet::new();
        };
        let name = format!("{first:02x}");
        let loose = self.folders.iter().flat_map(|folder| self.root.names_in(&folder.join(&name)));
        let loose =
            loose.filter_map(|rest| Id::from_hex(format!("{name}{}", rest.display()).as_bytes()));
        let packed = self.packs.iter().filter_map(|pack| pack.ids_from(first, algorithm)).flatten();
        loose.chain(packed).filter(|id| id.to_string().starts_with(digits)).collect()
    }

    /// Reads an object, and gives it only if its content matches its id.
    pub(crate) fn read_checked(&self, id: Id) -> Option<Object> {
        self.read_unchecked(id).filter(|object| object.has_id(id))
    }

    fn read_unchecked(&self, id: Id) -> Option<Object> {
        let loose = || self.folders.iter().find_map(|folder| self.read_loose(folder, id));
        self.packs.iter().find_map(|pack| pack.read(id, self.most_bytes)).or_else(loose)
    }

    fn read_loose(&self, folder: &Path, id: Id) -> Option<Object> {
        let file = self.root.file(&loose_path(folder, id))?;
        let (mut inflated, mut header) = (BufReader::new(ZlibDecoder::new(file)), Vec::new());
        inflated.by_ref().take(32).read_until(0, &mut header).ok()?;
        let (kind, size) = str::from_utf8(&header).ok()?.strip_suffix('\0')?.split_once(' ')?;
        let kind = Kind::ALL.into_iter().find(|own| own.name() == kind)?;
        Some(Object { kind, content: read_sized(inflated, size.parse().ok()?, self.most_bytes)? })
    }
}

impl Repository for ObjectStore {
    fn read(&mut self, id: Id) -> Option<Object> {
        self.read_unchecked(id)
    }
}

impl ObjectFiles for Root {
    fn file(&self, path: &Path) -> Option<File> {
        self.open(path, OFlag::O_RDONLY).filter(|file| file.metadata().is_ok_and(|m| m.is_file()))
    }

    fn names_in(&self, folder: &Path) -> Vec<OsString> {
        let Some(opened) = self.open(folder, OFlag::O_DIRECTORY) else { return Vec::new() };
        let listed = fs::read_dir(format!("/proc/self/fd/{}", opened.as_raw_fd()));
        listed.into_iter().flatten().flatten().map(|own| own.file_name()).collect()
    }
}

impl Root {
    fn open(&self, path: &Path, flags: OFlag) -> Option<File> {
        let flags = flags | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let how = OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_IN_ROOT);
        openat2(&self.0, path, how).ok().map(File::from)
    }

    /// The object folder of a git folder, or of the `.git` file of a worktree or a submodule.
    fn objects_of(&self, git: &Path) -> Option<PathBuf> {
        let git = match text(self, git) {
            Some(pointer) => git.parent()?.join(pointer.strip_prefix("gitdir: ")?),
            None => git.to_owned(),
        };
        self.file(&git.join("HEAD"))?;
        Some(git.join(text(self, &git.join("commondir")).unwrap_or_default()).join("objects"))
    }
}

pub(crate) fn loose_path(objects: &Path, id: Id) -> PathBuf {
    let name = id.to_string();
    objects.join(&name[..2]).join(&name[2..])
}

fn text(files: &dyn ObjectFiles, path: &Path) -> Option<String> {
    let bytes = files::read_opened(files.file(path)?, MAX_POINTER_BYTES).ok()?;
    Some(str::from_utf8(&bytes).ok()?.trim_end().to_owned())
}

fn packs_in(files: &dyn ObjectFiles, folder: &Path) -> Vec<PackFile> {
    let paths = files.names_in(folder).into_iter().map(|name| folder.join(name));
    let packs = paths.filter(|path| path.extension().is_some_and(|own| own == "idx"));
    let packs = packs.filter_map(|path| {
        let index = files.file(&path).filter(|own| bytes_at(own, 0) == Some(INDEX_SIGNATURE))?;
        Some(PackFile { index, entries: files.file(&path.with_extension("pack"))? })
    });
    packs.take(MAX_PACKS).collect()
}

impl PackFile {
    fn read(&self, id: Id, most_bytes: usize) -> Option<Object> {
        let inflate = |(offset, size): (u64, u64)| {
            (&self.entries).seek(SeekFrom::Start(offset)).ok()?;
            read_sized(ZlibDecoder::new(&self.entries), size, most_bytes)
        };
        let (mut offset, mut deltas) = (self.find(id)?, Vec::new());
        while deltas.len() < MAX_CHAIN {
            let mut header = [0; Entry::MOST_BYTES];
            let length = self.entries.read_at(&mut header, offset).ok()?;
            let entry = Entry::parse(&header[..length], id.algorithm).ok()??;
            let data = (offset + entry.length as u64, entry.size);
            offset = match entry.base {
                Base::Distance(distance) => offset.checked_sub(distance)?,
                Base::Id(base) => self.find(base)?,
                Base::None(kind) => {
                    let apply = |base: Vec<u8>, delta| apply_delta(&base, &inflate(delta)?);
                    let content = deltas.into_iter().rev().try_fold(inflate(data)?, apply)?;
                    return Some(Object { kind, content });
                }
            };
            deltas.push(data);
        }
        None
    }

    fn ids_from(&self, first: u8, algorithm: Algorithm) -> Option<Vec<Id>> {
        let (first, mut id) = (u64::from(first), vec![0; algorithm.id_bytes()]);
        let positions = self.count_below(first)?..self.count_below(first + 1)?;
        let ids = positions.map(|at| {
            let offset = INDEX_IDS + at * id.len() as u64;
            self.index.read_exact_at(&mut id, offset).ok()?;
            Id::from_bytes(&id)
        });
        ids.collect()
    }

    /// How many ids of the pack have a lower first byte.
    fn count_below(&self, byte: u64) -> Option<u64> {
        if byte == 0 { Some(0) } else { self.number(4 + 4 * byte) }
    }

    fn number(&self, offset: u64) -> Option<u64> {
        bytes_at(&self.index, offset).map(u32::from_be_bytes).map(u64::from)
    }

    /// The offset of an object in the pack. After the sorted ids, the index has a checksum for each
    /// object, then an offset for each, and then the offsets that need more than 31 bits.
    fn find(&self, id: Id) -> Option<u64> {
        let (wanted, mut listed) = (id.as_bytes(), id.as_bytes().to_vec());
        let (first, width) = (u64::from(wanted[0]), wanted.len() as u64);
        let (mut low, mut high) = (self.count_below(first)?, self.count_below(first + 1)?);
        while low < high {
            let middle = low.midpoint(high);
            self.index.read_exact_at(&mut listed, INDEX_IDS + middle * width).ok()?;
            match listed[..].cmp(wanted) {
                std::cmp::Ordering::Less => low = middle + 1,
                std::cmp::Ordering::Greater => high = middle,
                std::cmp::Ordering::Equal => {
                    let count = self.count_below(256)?;
                    let offsets = INDEX_IDS + count * (width + 4);
                    let offset = self.number(offsets + 4 * middle)?;
                    let Some(large) = offset.checked_sub(1 << 31) else { return Some(offset) };
                    let large = bytes_at(&self.index, offsets + 4 * count + 8 * large)?;
                    return Some(u64::from_be_bytes(large));
                }
            }
        }
        None
    }
}

fn bytes_at<const N: usize>(file: &File, offset: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
}

fn read_sized(mut source: impl Read, size: u64, most_bytes: usize) -> Option<Vec<u8>> {
    let mut content = vec![0; usize::try_from(size).ok().filter(|size| *size <= most_bytes)?];
    source.read_exact(&mut content).ok().map(|()| content)
}
