//! How the sandbox's files differ from the host's. The caller works this out, unprivileged.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use crate::error::{Result, Step};
use crate::mountinfo;

/// Where the files given to [`View::add_file`] are in the sandbox.
pub const FILES_FOLDER: &str = "/run/intutic";

/// The kernel's own limit on links in one path.
const MAX_LINKS: usize = 40;

/// Paths are `OsString`s because serde refuses a `PathBuf` that is not UTF-8.
#[derive(Default, Serialize, Deserialize)]
pub struct View {
    /// The workspace is `/tmp` itself, so it cannot be replaced.
    pub(crate) shares_tmp: bool,
    /// What shows from the host in the private folders.
    pub(crate) carried: BTreeSet<OsString>,
    pub(crate) links: Vec<(OsString, OsString)>,
    pub(crate) empty_folders: Vec<OsString>,
    pub(crate) files: BTreeMap<String, AddedFile>,
    /// Folders that cannot be renamed, because that would move what is guarded below them.
    pub(crate) pinned: BTreeSet<OsString>,
    pub(crate) read_only: BTreeSet<OsString>,
    pub(crate) hidden: BTreeSet<OsString>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AddedFile {
    pub(crate) content: String,
    pub(crate) covers: Vec<OsString>,
}

impl View {
    /// The host's files, with `/tmp`, `/run` and `/dev` private and the workspace always there.
    pub fn new(workspace: &Path) -> Self {
        let mut view = Self { shares_tmp: workspace == Path::new("/tmp"), ..Self::default() };
        view.carry(workspace);
        view
    }

    /// Keeps an absolute path working even if it, or a link on its way, is in a private folder.
    pub fn carry(&mut self, path: &Path) {
        if let Some(real) = self.follow_links(path, MAX_LINKS)
            && self.is_replaced(&real)
            && !self.private_folders().any(|folder| folder == real)
        {
            self.carried.retain(|earlier| !Path::new(earlier).starts_with(&real));
            self.links.retain(|(earlier, _)| !Path::new(earlier).starts_with(&real));
            self.carried.insert(real.into());
        }
    }

    /// Makes a folder that programs expect, empty, if it lies in a private one.
    pub fn add_empty_folder(&mut self, path: &Path) {
        if self.is_replaced(path) {
            self.empty_folders.push(path.into());
        }
    }

    /// Puts a file in [`FILES_FOLDER`], and shows it in place of each of `covers` that exists.
    pub fn add_file(&mut self, name: &str, content: String, covers: &[&str]) {
        let covers = covers.iter().map(OsString::from).collect();
        self.files.insert(name.to_owned(), AddedFile { content, covers });
    }

    /// Shows a folder as empty and read-only, wherever it is mounted. Call after [`Self::carry`].
    pub fn hide_folder(&mut self, folder: &Path) -> Result<()> {
        let places = self.pin(folder)?;
        self.hidden.extend(places);
        Ok(())
    }

    /// Keeps a file from being changed or replaced. Call after [`Self::carry`].
    pub fn protect_file(&mut self, file: &Path) -> Result<()> {
        let places = self.pin(file)?;
        self.read_only.extend(places);
        Ok(())
    }

    /// The same for a file or a folder, but `workspace` and the folders above it stay movable:
    /// as mount points they would break the hard links that package managers make into it.
    pub fn protect_beside(&mut self, path: &Path, workspace: &Path) -> Result<()> {
        let earlier = self.pinned.clone();
        self.protect_file(path)?;
        self.pinned.retain(|folder| earlier.contains(folder) || !workspace.starts_with(folder));
        Ok(())
    }

    /// Pins each folder above `path` that the agent could move, and returns where `path` shows.
    fn pin(&mut self, path: &Path) -> Result<Vec<OsString>> {
        let aliases = self.visible_aliases(path, &mountinfo::read()?)?;
        let is_movable = |folder: &&Path| {
            let parent = folder.parent().filter(|parent| !self.is_replaced(parent));
            !self.is_replaced(folder)
                && parent.is_some_and(|parent| access(parent, AccessFlags::W_OK).is_ok())
        };
        let above = aliases.iter().flat_map(|alias| alias.ancestors().skip(1));
        let movable: Vec<_> = above.filter(is_movable).map(OsString::from).collect();
        self.pinned.extend(movable);
        Ok(aliases.into_iter().map(OsString::from).collect())
    }

    /// Where the sandbox would see the file at `path`.
    pub(crate) fn visible_aliases(
        &self,
        path: &Path,
        mounts: &[mountinfo::Mount],
    ) -> Result<Vec<PathBuf>> {
        let identity = |path: &Path| fs::metadata(path).map(|file| (file.dev(), file.ino())).ok();
        let path = path.canonicalize().step(format_args!("find {}", path.display()))?;
        let mut aliases = mountinfo::aliases(mounts, &path);
        aliases.retain(|alias| !self.is_replaced(alias) && identity(alias) == identity(&path));
        Ok(aliases)
    }

    fn private_folders(&self) -> impl Iterator<Item = &'static Path> {
        let tmp = (!self.shares_tmp).then_some("/tmp");
        ["/run", "/dev/shm"].into_iter().chain(tmp).map(Path::new)
    }

    /// Whether the host's file at `path` is absent from the sandbox.
    fn is_replaced(&self, path: &Path) -> bool {
        self.private_folders().any(|folder| path.starts_with(folder))
            && !self.carried.iter().any(|carried| path.starts_with(carried))
    }

    /// Resolves `path`, noting each link that the sandbox would otherwise lack.
    fn follow_links(&mut self, path: &Path, links_left: usize) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        for component in path.components() {
            if component == Component::ParentDir {
                real.pop();
                continue;
            }
            real.push(component);
            if fs::symlink_metadata(&real).ok()?.is_symlink() {
                let target = fs::read_link(&real).ok()?;
                let link = (real.clone().into(), target.clone().into());
                if self.is_replaced(&real) && !self.links.contains(&link) {
                    self.links.push(link);
                }
                real =
                    self.follow_links(&real.with_file_name(target), links_left.checked_sub(1)?)?;
            }
        }
        Some(real)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    fn carried(view: &View) -> Vec<&Path> {
        view.carried.iter().map(Path::new).collect()
    }

    #[test]
    fn a_link_in_a_private_folder_is_remade_and_its_target_carried() {
        let root = tempfile::tempdir_in("/tmp").unwrap();
        fs::create_dir_all(root.path().join("v1/bin")).unwrap();
        symlink("v1", root.path().join("current")).unwrap();
        symlink("loop", root.path().join("loop")).unwrap();

        let mut view = View::new(Path::new("/usr"));
        view.carry(&root.path().join("current/bin"));
        assert_eq!(view.links, [(root.path().join("current").into(), "v1".into())]);
        for nothing_to_carry in ["/tmp".into(), root.path().join("loop"), root.path().join("none")]
        {
            view.carry(&nothing_to_carry);
        }
        assert_eq!(carried(&view), [root.path().join("v1/bin")]);

        view.carry(root.path());
        assert_eq!(carried(&view), [root.path()]);
        assert_eq!(view.links, []);
    }

    #[test]
    fn only_what_would_show_is_hidden() {
        let root = tempfile::tempdir_in("/tmp").unwrap();
        let (workspace, state) = (root.path().join("workspace"), root.path().join("state"));
        let evidence = workspace.join("out/evidence");
        fs::create_dir_all(&evidence).unwrap();
        fs::create_dir(&state).unwrap();

        let mut view = View::new(&workspace);
        view.hide_folder(&state).unwrap();
        view.hide_folder(&evidence).unwrap();
        assert_eq!(view.hidden, BTreeSet::from([evidence.into()]));
        assert_eq!(view.pinned, BTreeSet::from([workspace.join("out").into()]));
    }
}
