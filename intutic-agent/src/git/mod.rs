//! Reads a git repository from its files. Running git would run the programs that the repository's
//! settings name.

mod ancestry;
mod index;
mod mirror;
mod objects;
mod range;
mod remotes;
mod revisions;
mod settings;
mod trees;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use intutic_wire::git::{Algorithm, Id};

pub(crate) use self::ancestry::{Tips, merge_base};
pub(crate) use self::index::{Index, IndexEntry};
pub(crate) use self::mirror::Mirror;
pub(crate) use self::objects::{ObjectFiles, ObjectStore, loose_path};
pub(crate) use self::range::{RangeCommit, commits_between};
pub(crate) use self::remotes::is_on_github;
pub(crate) use self::settings::Settings;
pub(crate) use self::trees::TreeEntry;
use crate::support::files;
use crate::support::locations::Locations;

const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_INDEX_BYTES: u64 = 1 << 30;
const REGULAR_FILE: u32 = 0b1000;
/// The user's settings files, in the order that git reads them. `GIT_CONFIG_GLOBAL` replaces both.
const USER_SETTINGS: [&str; 2] = ["$XDG_CONFIG_HOME/git/config", "~/.gitconfig"];
const SYSTEM_SETTINGS: &str = "/etc/gitconfig";
const MAX_INCLUDE_DEPTH: usize = 4;
const MAX_USER_FILES: usize = 64;

#[derive(Clone)]
pub(crate) struct Repository {
    pub(crate) root: PathBuf,
    /// The git folder with this worktree's `HEAD` and index. `common` is the git folder that all
    /// worktrees share.
    pub(crate) git: PathBuf,
    pub(crate) common: PathBuf,
}

impl Repository {
    pub(crate) fn at(root: &Path) -> Option<Self> {
        let (root, dot_git) = (root.to_owned(), root.join(".git"));
        let git = match dot_git.is_dir() {
            true => dot_git.canonicalize().ok()?,
            false => root.join(read(&dot_git)?.strip_prefix("gitdir: ")?).canonicalize().ok()?,
        };
        let common = match read(&git.join("commondir")) {
            Some(common) if git != dot_git => git.join(common).canonicalize().ok()?,
            _ => git.clone(),
        };
        Some(Self { root, git, common })
    }

    /// Whether the git folder lies outside the root and itself points back to this worktree or
    /// submodule. The `.git` file alone proves nothing, since whoever can write the root can change
    /// it.
    pub(crate) fn is_claimed_from_outside(&self) -> bool {
        let Self { root, git, common } = self;
        let points_back = pointer_to(git).and_then(|file| file.parent()?.canonicalize().ok());
        !git.starts_with(root)
            && !root.starts_with(common)
            && (git == common || git.parent() == Some(&common.join("worktrees")))
            && ["HEAD", "config", "objects"].iter().all(|name| common.join(name).exists())
            && points_back.as_ref() == Some(root)
    }

    /// The folders of the submodules that `.gitmodules` lists.
    pub(crate) fn submodules(&self) -> Vec<PathBuf> {
        let settings = Settings::read(&self.root.join(".gitmodules"));
        let paths =
            settings.iter().flat_map(Settings::all).filter(|(key, _)| key.ends_with(".path"));
        let real = paths.filter_map(|(_, path)| self.root.join(path).canonicalize().ok());
        real.filter(|path| path.starts_with(&self.root) && *path != self.root).collect()
    }

    pub(crate) fn commit(&self) -> Option<String> {
        let head = read(&self.git.join("HEAD"))?;
        let commit = match head.strip_prefix("ref: ") {
            None => head,
            Some(reference) if !reference.starts_with("refs/") || reference.contains("..") => {
                return None;
            }
            Some(reference) => self.resolve(reference)?,
        };
        hex::decode(&commit).is_ok_and(|id| matches!(id.len(), 20 | 32)).then_some(commit)
    }

    /// The same commit as [`Self::commit`], as an id.
    pub(crate) fn head(&self) -> Option<Id> {
        Id::from_hex(self.commit()?.as_bytes())
    }

    /// The value of a loose or packed ref, such as `refs/heads/main`.
    fn resolve(&self, reference: &str) -> Option<String> {
        read(&self.common.join(reference)).or_else(|| {
            let packed = read(&self.common.join("packed-refs"))?;
            let mut entries = packed.lines().filter_map(|line| line.split_once(' '));
            Some(entries.find(|(_, name)| *name == reference)?.0.to_owned())
        })
    }

    /// The branch that is checked out.
    pub(crate) fn branch(&self) -> Option<String> {
        Some(read(&self.git.join("HEAD"))?.strip_prefix("ref: refs/heads/")?.to_owned())
    }

    /// The default branch of `origin`, which git records when it clones.
    pub(crate) fn default_branch(&self) -> Option<String> {
        let head = read(&self.common.join("refs/remotes/origin/HEAD"))?;
        Some(head.strip_prefix("ref: refs/remotes/origin/")?.to_owned())
    }

    pub(crate) fn algorithm(&self) -> Algorithm {
        let settings = Settings::read(&self.common.join("config"));
        let is_sha256 = settings
            .is_some_and(|own| own.values("extensions.objectformat").any(|name| name == "sha256"));
        if is_sha256 { Algorithm::Sha256 } else { Algorithm::Sha1 }
    }

    /// Reads the index. An agent may have written any path in it, so its paths are not to be
    /// trusted.
    pub(crate) fn index(&self) -> io::Result<Index> {
        let read = |name: &str| files::read(&self.git.join(name), MAX_INDEX_BYTES);
        let bytes = match read("index") {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Index::default()),
            bytes => bytes?,
        };
        Index::parse(&bytes, self.algorithm(), |name| read(name).ok())
            .ok_or_else(|| io::Error::other("it is damaged, or of a later version"))
    }

    /// The regular files in the index, relative to the root.
    pub(crate) fn tracked_files(&self) -> io::Result<Vec<PathBuf>> {
        let files = self.index()?.0.into_iter().filter(|entry| entry.mode >> 12 == REGULAR_FILE);
        let mut paths = Vec::from_iter(files.map(|entry| OsString::from_vec(entry.path).into()));
        paths.dedup();
        Ok(paths)
    }

    /// The user's settings and then the repository's, each with the path of its file.
    pub(crate) fn settings(&self) -> Vec<(PathBuf, Settings)> {
        let files =
            user_files(&Locations::of_caller()).into_iter().chain([self.common.join("config")]);
        files.filter_map(|path| Some((path.clone(), Settings::read(&path)?))).collect()
    }

    /// The effective value of each key. The repository's settings override the user's, which
    /// override the machine's.
    pub(crate) fn settings_in_force(&self) -> BTreeMap<String, String> {
        let (locations, mut values) = (Locations::of_caller(), BTreeMap::new());
        let own = [self.common.join("config"), self.git.join("config.worktree")];
        for file in [SYSTEM_SETTINGS.into()].into_iter().chain(user_files(&locations)).chain(own) {
            self.add_settings(&file, &locations, MAX_INCLUDE_DEPTH, &mut values);
        }
        values
    }

    /// The files that the user's settings include for this repository's folder.
    pub(crate) fn user_includes(&self) -> Vec<PathBuf> {
        let (locations, mut included) = (Locations::of_caller(), Vec::new());
        for (file, settings) in user_settings(&locations) {
            let expand = |path| locations.expand(path).unwrap_or_else(|| file.with_file_name(path));
            let own = settings.all().filter(|(key, _)| {
                included_folder(key).is_some_and(|folder| self.git.starts_with(expand(folder)))
            });
            included.extend(own.map(|(_, path)| expand(path)));
        }
        included
    }

    fn add_settings(
        &self,
        file: &Path,
        locations: &Locations,
        depth: usize,
        values: &mut BTreeMap<String, String>,
    ) {
        let expand = |path| locations.expand(path).unwrap_or_else(|| file.with_file_name(path));
        let settings = Settings::read(file).filter(|_| depth > 0);
        for (key, value) in settings.iter().flat_map(Settings::all) {
            let folder = included_folder(key);
            if key == "include.path" || folder.is_some_and(|own| self.git.starts_with(expand(own)))
            {
                self.add_settings(&expand(value), locations, depth - 1, values);
            }
            values.insert(key.to_owned(), value.to_owned());
        }
    }

    /// The git folders that have settings and hooks of their own: the repository's and its
    /// submodules'.
    pub(crate) fn folders(&self) -> Vec<PathBuf> {
        let (mut pending, mut folders) = (vec![self.common.clone()], Vec::new());
        while let Some(folder) = pending.pop() {
            let is_git = folder.join("config").is_file();
            let below = if is_git { folder.join("modules") } else { folder.clone() };
            if is_git || folder != self.common {
                let entries = files::entries(&below).into_iter();
                pending.extend(entries.filter(|entry| entry.is_dir() && !entry.is_symlink()));
            }
            folders.extend(is_git.then_some(folder));
        }
        folders
    }
}

/// The user's settings files and every file that they include, whatever the include's condition.
pub(crate) fn user_settings(locations: &Locations) -> Vec<(PathBuf, Settings)> {
    let files = user_settings_files(locations).into_iter();
    files.filter_map(|(file, settings)| Some((file, settings?))).collect()
}

/// The same, with the files that exist and cannot be read here. Git may still read those.
pub(crate) fn user_settings_files(locations: &Locations) -> Vec<(PathBuf, Option<Settings>)> {
    let (mut pending, mut found) = (user_files(locations), Vec::new());
    while let Some(file) = pending.pop().filter(|_| found.len() < MAX_USER_FILES) {
        if !file.exists() {
            continue;
        }
        let settings = Settings::read(&file);
        let included = (settings.iter().flat_map(Settings::all))
            .filter(|(key, _)| key.starts_with("include") && key.ends_with(".path"));
        pending.extend(
            included.map(|(_, path)| {
                locations.expand(path).unwrap_or_else(|| file.with_file_name(path))
            }),
        );
        found.push((file, settings));
    }
    found
}

/// The folder in the condition of a key such as `includeif.gitdir:~/work/.path`.
fn included_folder(key: &str) -> Option<&str> {
    Some(key.strip_prefix("includeif.gitdir:")?.strip_suffix(".path")?.trim_end_matches("**"))
}

fn user_files(locations: &Locations) -> Vec<PathBuf> {
    let named = locations.find("$GIT_CONFIG_GLOBAL");
    if named.is_empty() { locations.find_all(&USER_SETTINGS) } else { named }
}

/// The path of the `.git` file that points to `git`, the git folder of a worktree or a submodule.
pub(crate) fn pointer_to(git: &Path) -> Option<PathBuf> {
    let of_submodule = || {
        let settings = Settings::read(&git.join("config"))?;
        Some(git.join(settings.values("core.worktree").last()?).join(".git"))
    };
    read(&git.join("gitdir")).map(|pointer| git.join(pointer)).or_else(of_submodule)
}

fn read(path: &Path) -> Option<String> {
    Some(String::from_utf8(files::read(path, MAX_FILE_BYTES).ok()?).ok()?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_commit_is_found_loose_packed_detached_and_from_a_worktree() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        };
        let commit_of = |folder: &str| Repository::at(&root.path().join(folder))?.commit();
        let [packed, loose, detached] = ["a", "b", "c"].map(|digit| digit.repeat(40));

        write("main/.git/HEAD", "ref: refs/heads/main");
        assert_eq!(commit_of("main"), None);
        write("main/.git/packed-refs", &format!("# sorted\n{packed} refs/heads/main"));
        assert_eq!(commit_of("main"), Some(packed));
        write("main/.git/refs/heads/main", &loose);
        assert_eq!(commit_of("main"), Some(loose.clone()));

        write("tree/.git", "gitdir: ../main/.git/worktrees/tree");
        write("main/.git/worktrees/tree/commondir", "../..");
        write("main/.git/worktrees/tree/HEAD", "ref: refs/heads/main");
        assert_eq!(commit_of("tree"), Some(loose));
        write("main/.git/worktrees/tree/HEAD", &detached);
        assert_eq!(commit_of("tree"), Some(detached));
    }
}
