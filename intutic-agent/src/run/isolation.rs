//! `--isolate`: the agent works on a copy of the workspace, and what it changed comes out as a patch.

use std::fs::{self, File, FileTimes};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use intutic_sandbox::{Diff, View};

use crate::git::Repository;
use crate::state::{State, make_folder};
use crate::{digest, files};

/// It deletes the copy when it is dropped, unless that has work which nothing else has.
pub(super) struct Isolation {
    folder: PathBuf,
    /// Each of the host's folders with its copy, the workspace first.
    copies: Vec<(PathBuf, PathBuf)>,
    patch: PathBuf,
    /// Where each ref pointed, and its file.
    refs: Vec<(Option<String>, PathBuf)>,
    has_submodules: bool,
    pub(super) is_kept: bool,
}

pub(super) struct Yield {
    pub(super) sha256: Option<String>,
    /// For the summary.
    pub(super) lines: Vec<String>,
}

impl Isolation {
    /// `patch` is `--patch`, and `left_out` the folders that the agent never sees.
    pub(super) fn new(
        repository: &Repository,
        (state, session): (&State, &str),
        patch: Option<&Path>,
        left_out: &[PathBuf],
        view: &mut View,
    ) -> Result<Self> {
        let Repository { root, common, .. } = repository;
        let folder = state.copy_folder(session);
        let mut copies = vec![(root.clone(), folder.join("workspace"))];
        copies.extend((!common.starts_with(root)).then(|| (common.clone(), folder.join("git"))));
        if let Some(patch) = patch.map(std::path::absolute).transpose()? {
            let is_other = patch.symlink_metadata().is_ok_and(|about| !about.is_file());
            let has_place = patch.parent().is_some_and(Path::is_dir) && !is_other;
            ensure!(
                has_place,
                "--patch: {} is not a plain file in a folder that exists",
                patch.display()
            );
        }
        let patch = patch.map_or_else(|| Ok(state.patch_file(session)), std::path::absolute)?;
        let (place, name) =
            patch.parent().zip(patch.file_name()).context("--patch names no file")?;
        make_folder(place).context("--isolate: cannot make a folder for the patch")?;
        let mut own = Self {
            patch: place.canonicalize()?.join(name),
            has_submodules: !repository.submodules().is_empty(),
            refs: Vec::new(),
            is_kept: false,
            folder,
            copies,
        };
        make_folder(&own.folder).context("--isolate: cannot make a folder for the copy")?;
        for (real, copy) in &own.copies {
            copy_tree(real, copy, left_out)?;
            view.substitute(real, copy);
        }
        own.refs = own.read_refs();
        Ok(own)
    }

    /// Where the agent's version of `path` is.
    pub(super) fn moved(&self, path: &Path) -> PathBuf {
        let within =
            |(real, copy): &(PathBuf, PathBuf)| Some(copy.join(path.strip_prefix(real).ok()?));
        self.copies.iter().find_map(within).unwrap_or_else(|| path.to_owned())
    }

    pub(super) fn close(mut self, diff: Option<&Diff>, work_folder: &File) -> Yield {
        let saved =
            diff.and_then(|diff| diff.patch.as_deref()).map(|name| self.save(name, work_folder));
        let (sha256, mut lines, lost) = match saved {
            Some(Ok((sha256, 0))) => (Some(sha256), vec!["it changed no file".to_owned()], None),
            Some(Ok((sha256, _))) => {
                (Some(sha256), vec![format!("git apply {}", self.patch.display())], None)
            }
            Some(Err(error)) => (None, Vec::new(), Some(format!("it cannot be saved ({error})"))),
            None => (None, Vec::new(), Some("git could not make it".to_owned())),
        };
        let has_nested = diff.is_some_and(|diff| !diff.nested_repositories.is_empty());
        let lost = lost
            .or((self.read_refs() != self.refs).then(|| "it lacks the agent's commits".to_owned()))
            .or((self.has_submodules || has_nested).then(|| "it lacks nested repositories".into()));
        self.is_kept = lost.is_some();
        lines.extend(
            lost.map(|why| format!("{why}, so the copy stays in {}", self.folder.display())),
        );
        Yield { sha256, lines }
    }

    /// Gives its digest and its length.
    fn save(&self, name: &str, work_folder: &File) -> io::Result<(String, u64)> {
        let open = || files::open_in(work_folder, name);
        let place = self.patch.parent().unwrap_or(&self.patch);
        if place.canonicalize()? != place {
            return Err(io::Error::other("its folder was replaced by a link"));
        }
        // The agent may have left a link there.
        let _ = fs::remove_file(&self.patch);
        let mut saved = File::create_new(&self.patch)?;
        let length = io::copy(&mut open()?, &mut saved)?;
        Ok((digest::of_stream(open()?)?, length))
    }

    fn read_refs(&self) -> Vec<(Option<String>, PathBuf)> {
        let Some(Repository { git, common, .. }) = Repository::at(&self.copies[0].0) else {
            return Vec::new();
        };
        let shared = ["packed-refs", "refs/heads", "refs/tags", "refs/notes", "refs/stash"];
        let places = shared.map(|name| common.join(name)).into_iter().chain([git.join("HEAD")]);
        let refs = places.flat_map(|place| files::below(&self.moved(&place)));
        let target = |path: &Path| files::read(path, u32::MAX.into()).ok().map(digest::of);
        refs.map(|path| (target(&path), path)).collect()
    }
}

impl Drop for Isolation {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = files::remove_tree(&self.folder);
        }
    }
}

/// With modes and times, so that what was built stays built. Sockets and pipes are left out.
fn copy_tree(root: &Path, copy: &Path, left_out: &[PathBuf]) -> Result<()> {
    let (mut pending, mut folders) = (vec![(root.to_owned(), copy.to_owned())], Vec::new());
    while let Some((from, to)) = pending.pop() {
        let mut copy_one = || -> io::Result<()> {
            let about = from.symlink_metadata()?;
            if about.is_symlink() {
                symlink(fs::read_link(&from)?, &to)?;
            } else if about.is_file() {
                fs::copy(&from, &to)?;
                File::open(&to)?.set_times(FileTimes::new().set_modified(about.modified()?))?;
            } else if about.is_dir() {
                fs::create_dir(&to)?;
                folders.push((to.clone(), about));
                for entry in (!left_out.contains(&from))
                    .then(|| fs::read_dir(&from))
                    .transpose()?
                    .into_iter()
                    .flatten()
                {
                    let name = entry?.file_name();
                    pending.push((from.join(&name), to.join(name)));
                }
            }
            Ok(())
        };
        match copy_one() {
            // What we cannot read, the agent could not either.
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {}
            copied => {
                copied.with_context(|| format!("--isolate: cannot copy {}", from.display()))?
            }
        }
    }
    for (folder, about) in folders.into_iter().rev() {
        File::open(&folder)?.set_times(FileTimes::new().set_modified(about.modified()?))?;
        fs::set_permissions(folder, about.permissions())?;
    }
    Ok(())
}
