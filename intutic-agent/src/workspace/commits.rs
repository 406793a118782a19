//! Brings the commits of an isolated run into the real repository, as new branches.
//!
//! The agent wrote the copy's object files, and an object stored under the wrong id would corrupt
//! the user's repository. So each object is read, checked against its id and written anew.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use intutic_wire::git::{Id, Kind, Object};

use super::history::{History, MAX_OBJECT_BYTES};
use super::staging::SUBMODULE;
use crate::git::{ObjectStore, loose_path};
use crate::support::progress::Progress;
use crate::support::{digest, disk};

pub(super) struct Importer<'a> {
    /// The real repository's folder with `objects` and `refs`.
    common: &'a Path,
    real: ObjectStore,
    history: &'a History,
    imported: HashSet<Id>,
    progress: &'a Progress,
}

impl<'a> Importer<'a> {
    pub(super) fn new(
        common: &'a Path,
        history: &'a History,
        progress: &'a Progress,
    ) -> io::Result<Self> {
        let real = ObjectStore::at(common.join("objects"), MAX_OBJECT_BYTES)?;
        Ok(Self { common, real, history, imported: HashSet::new(), progress })
    }

    pub(super) fn has(&self, id: Id) -> bool {
        self.imported.contains(&id) || self.real.has(id)
    }

    /// The caller must choose a `name` that no branch has yet.
    pub(super) fn add_branch(&mut self, name: &str, commit: Id) -> Result<()> {
        self.history.commit(commit)?;
        self.import(commit)?;
        let file = self.common.join("refs/heads").join(name);
        Ok(disk::replace(&file, 0o644, |file| writeln!(file, "{commit}"))?)
    }

    /// Copies the LFS object `file` to `path` in the real git folder. LFS names an object by its
    /// digest, which is checked first.
    pub(super) fn add_lfs_object(&self, path: &Path, file: &Path) -> Result<()> {
        let name = path.file_name().unwrap_or_default();
        ensure!(*name == *digest::of_stream(disk::open_file(file)?)?, "an LFS object is damaged");
        let copy = |new: &mut File| io::copy(&mut disk::open_file(file)?, new).map(drop);
        Ok(disk::replace(&self.common.join(path), 0o644, copy)?)
    }

    /// Writes each object after all the objects that it refers to, so that an interrupted import
    /// leaves no broken reference.
    fn import(&mut self, tip: Id) -> Result<()> {
        let mut pending = vec![(tip, None)];
        while let Some((id, read)) = pending.pop() {
            match read {
                _ if self.has(id) => {}
                Some(object) => {
                    self.write(id, &object).context("cannot write to the repository")?
                }
                None => {
                    let object = self.history.read(id)?;
                    self.progress.add(1, object.content.len() as u64)?;
                    let entries = object.entries(id.algorithm).filter(|own| own.mode != SUBMODULE);
                    let mut needed = Vec::from_iter(entries.map(|own| own.id));
                    if object.kind == Kind::Commit {
                        let commit = object.as_commit().context("a commit is malformed")?;
                        needed.extend(commit.parents.into_iter().chain([commit.tree]));
                    }
                    pending.push((id, Some(object)));
                    pending.extend(needed.into_iter().map(|id| (id, None)));
                }
            }
        }
        Ok(())
    }

    fn write(&mut self, id: Id, Object { kind, content }: &Object) -> io::Result<()> {
        disk::replace(&loose_path(&self.common.join("objects"), id), 0o444, |file| {
            let mut deflated = ZlibEncoder::new(file, Compression::fast());
            write!(deflated, "{} {}\0", kind.name(), content.len())?;
            deflated.write_all(content).and_then(|()| deflated.try_finish())
        })?;
        self.imported.insert(id);
        Ok(())
    }
}
