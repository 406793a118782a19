//! Reads the files that a scan found changed, and puts them in the store.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use intutic_wire::git::{Hasher, Kind};
use jiff::Timestamp;
use nix::sys::stat::fstat;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::scan::{Scan, is_out_of_reach};
use super::scope::Scope;
use super::snapshot::{Body, Content, FileState, Node, Snapshot, Stamp};
use super::store::Store;
use crate::support::disk::{self, TemporaryPermissions};
use crate::support::progress::Progress;

const CHUNK_BYTES: u64 = 1 << 20;
/// A snapshot takes at most half of the free disk, but always tries to store this much. If that
/// does not fit, the snapshot fails.
const MIN_SNAPSHOT_BYTES: u64 = 256 << 20;
/// How often a file is read if another program truncates it during the read.
const ATTEMPTS: usize = 3;
/// The most bytes that are hashed for one listing of the working tree while the agent runs.
const MAX_LIVE_BYTES: u64 = 16 << 20;

pub(super) struct Reader<'a> {
    scope: &'a Scope,
    progress: &'a Progress,
}

/// The files that the store lacks and should have, each with whether it is one of git's objects.
#[derive(Default)]
struct FilesToStore<'a>(Vec<(bool, PathBuf, &'a mut FileState)>);

impl<'a> Reader<'a> {
    pub(super) fn new(scope: &'a Scope, progress: &'a Progress) -> Self {
        Self { scope, progress }
    }

    /// Stores the files that the store lacks, and gives how many did not fit. Git's objects are the
    /// first to be left out, and then the largest files.
    pub(super) fn keep_all(
        &self,
        snapshot: &mut Snapshot,
        scan: &Scan<'_>,
        store: &Store,
    ) -> io::Result<u64> {
        if !snapshot.0.iter().any(has_unkept_file) {
            return Ok(0);
        }
        let kept_bytes = snapshot.0.iter().map(kept_bytes).sum();
        let mut wanted = FilesToStore::default();
        for root in &mut snapshot.0 {
            wanted.add(root, &mut root.name().to_owned(), None, scan);
        }
        let FilesToStore(mut files) = wanted;
        files.sort_by_key(|(is_history, _, file)| (*is_history, file.stamp.size));
        let on_disk = (store.free_bytes()? / 2).max(MIN_SNAPSHOT_BYTES);
        let mut room = self.scope.limits.max_size.saturating_sub(kept_bytes).min(on_disk);
        let count = files.len();
        files.retain(|(.., file)| {
            room.checked_sub(file.stamp.size).map(|left| room = left).is_some()
        });
        let unkept = (count - files.len()) as u64;
        files.into_par_iter().try_for_each(|(_, path, file)| {
            if let Some(read) = self.read(&self.scope.place(&path), Some(store))? {
                *file = read;
            }
            io::Result::Ok(())
        })?;
        Ok(unkept)
    }

    /// Hashes the files below `root` that have no digest and are not ignored, while the agent runs.
    /// A file is left without one if it is too large, cannot be read, or changes meanwhile.
    pub(super) fn hash_changed(&self, root: &mut Node) {
        let (mut place, mut bytes_left) = (self.scope.place(root.name()), MAX_LIVE_BYTES);
        self.hash_below(root, &mut place, &mut bytes_left);
    }

    fn hash_below(&self, node: &mut Node, place: &mut PathBuf, bytes_left: &mut u64) {
        if !has_unhashed_file(node, *bytes_left) {
            return;
        }
        match &mut node.body {
            Body::File(state) => {
                *bytes_left -= state.stamp.size;
                let is_as_listed =
                    |file: &File| fstat(file).is_ok_and(|stat| Stamp::of(&stat) == state.stamp);
                if let Some(file) = disk::open_file(place).ok().filter(is_as_listed)
                    && let Ok(Some(read)) = self.read_opened(&file, None)
                    && is_as_listed(&file)
                {
                    *state = read;
                }
            }
            Body::Folder(folder) => {
                for child in folder.children.make_mut() {
                    place.push(child.name());
                    self.hash_below(child, place, bytes_left);
                    place.pop();
                }
            }
            Body::Link(_) | Body::PackedRef(_) => {}
        }
    }

    /// Hashes the file at `place`, and stores it if a `store` is given. Gives `None` if the file
    /// cannot be read.
    pub(super) fn read(
        &self,
        place: &Path,
        store: Option<&Store>,
    ) -> io::Result<Option<FileState>> {
        let opened = disk::open_file(place).or_else(|_| {
            let permissions = TemporaryPermissions::default();
            permissions.add(place, 0o400);
            disk::open_file(place)
        });
        let file = match opened {
            Err(error) if is_out_of_reach(&error) => return Ok(None),
            file => file.map_err(|error| named(place, &error))?,
        };
        (0..ATTEMPTS).find_map(|_| self.read_opened(&file, store).transpose()).transpose()
    }

    /// Gives `None` if the file shrank during the read. A file that grows, such as a log, is read
    /// up to its earlier size.
    fn read_opened(&self, mut file: &File, store: Option<&Store>) -> io::Result<Option<FileState>> {
        io::Seek::rewind(&mut file)?;
        let (now, stamp) = (Timestamp::now().as_nanosecond() as i64, Stamp::of(&fstat(file)?));
        let mut blob = Hasher::new(self.scope.algorithm(), Kind::Blob, stamp.size);
        let (mut digest, mut has_cr, mut has_nul) = (Sha256::new(), false, false);
        let large = store.filter(|_| stamp.size > CHUNK_BYTES);
        let mut unfinished = large.map(Store::unfinished_object).transpose()?;
        let (mut chunk, mut left) =
            (Vec::with_capacity(stamp.size.min(CHUNK_BYTES) as usize), stamp.size);
        while left > 0 {
            chunk.clear();
            let length = file.take(left.min(CHUNK_BYTES)).read_to_end(&mut chunk)? as u64;
            if length < left.min(CHUNK_BYTES) {
                return Ok(None);
            }
            left -= length;
            self.progress.add(0, length)?;
            digest.update(&chunk);
            blob.update(&chunk);
            (has_cr, has_nul) = (has_cr || chunk.contains(&b'\r'), has_nul || chunk.contains(&0));
            unfinished.as_mut().map_or(Ok(()), |object| object.write_all(&chunk))?;
        }
        let digest = digest.finalize().into();
        match (store, unfinished) {
            (Some(store), Some(object)) => store.finish_object(object, &digest, stamp.size)?,
            (Some(store), None) => store.put_known(&digest, &chunk)?,
            (None, _) => {}
        }
        let blob = blob.finish().map(|id| id.as_bytes().to_vec()).unwrap_or_default();
        Ok(Some(FileState {
            stamp,
            is_settled: stamp.is_settled_at(now),
            content: Some(Content { digest, blob, has_cr, has_nul }),
            is_kept: store.is_some(),
        }))
    }
}

impl<'a> FilesToStore<'a> {
    /// `is_history` is `None` outside a git folder. Inside, it says whether `node` is an object.
    fn add(
        &mut self,
        node: &'a mut Node,
        path: &mut PathBuf,
        is_history: Option<bool>,
        scan: &Scan<'_>,
    ) {
        // A folder that is not entered stays shared with the last snapshot.
        if !has_unkept_file(node) {
            return;
        }
        match &mut node.body {
            Body::File(file) => {
                let most = match is_history {
                    // The real repository has all that the copy started with.
                    Some(true) if scan.scope.is_isolated() => None,
                    Some(_) => Some(u64::MAX),
                    None => {
                        let path = scan.scope.relative(path).as_os_str().as_bytes();
                        scan.max_stored_size(path, node.is_ignored)
                    }
                };
                if most >= Some(file.stamp.size) {
                    self.0.push((is_history == Some(true), path.clone(), file));
                }
            }
            Body::Folder(folder) => {
                let is_objects = node.name == b"objects" && !path.iter().any(|own| own == "refs");
                let inner =
                    is_history.map(|own| own || is_objects).or(folder.is_git.then_some(false));
                for child in folder.children.make_mut() {
                    path.push(child.name());
                    self.add(child, path, inner, scan);
                    path.pop();
                }
            }
            Body::Link(_) | Body::PackedRef(_) => {}
        }
    }
}

fn has_unkept_file(node: &Node) -> bool {
    node.file().is_some_and(|file| !file.is_kept) || node.children().iter().any(has_unkept_file)
}

fn has_unhashed_file(node: &Node, max_size: u64) -> bool {
    let is_unhashed = |file: &FileState| file.content.is_none() && file.stamp.size <= max_size;
    !node.is_ignored
        && (node.file().is_some_and(is_unhashed)
            || node.children().iter().any(|child| has_unhashed_file(child, max_size)))
}

fn kept_bytes(node: &Node) -> u64 {
    match node.file() {
        Some(file) if file.is_kept => file.stamp.size,
        _ => node.children().iter().map(kept_bytes).sum(),
    }
}

fn named(place: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", place.display()))
}
