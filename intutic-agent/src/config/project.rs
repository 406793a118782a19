//! Finds a project's files, from the working folder up to the repository's root.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub(super) struct Project {
    /// The working folder first and the workspace last.
    folders: Vec<PathBuf>,
}

impl Project {
    pub(super) fn find(working_folder: &Path) -> Self {
        let levels = working_folder.ancestors().position(|folder| folder.join(".git").exists());
        let folders = working_folder.ancestors().take(levels.unwrap_or(0) + 1);
        Self { folders: folders.map(Path::to_owned).collect() }
    }

    pub(super) fn workspace(&self) -> &Path {
        self.folders.last().map_or(Path::new("/"), PathBuf::as_path)
    }

    /// The nearest one.
    pub(super) fn policy_file(&self) -> Option<PathBuf> {
        self.existing("policy.toml").next()
    }

    /// Titles and paths. Every level counts, so that a subfolder cannot shed the root's SOPs.
    pub(super) fn sop_files(&self) -> Result<Vec<(String, PathBuf)>> {
        let mut files = Vec::new();
        for folder in self.existing("sops").rev() {
            collect_sops(&folder, "", &mut files)?;
        }
        Ok(files)
    }

    /// What cannot be looked at counts as there, so that reading it reports why.
    fn existing(&self, name: &str) -> impl DoubleEndedIterator<Item = PathBuf> {
        use std::io::ErrorKind::{NotADirectory, NotFound};
        let paths = self.folders.iter().map(move |folder| folder.join(".intutic").join(name));
        paths.filter(|path| {
            !path
                .symlink_metadata()
                .is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
        })
    }
}

/// A loop of links ends at the kernel's limit on links in a path, as an error.
fn collect_sops(folder: &Path, prefix: &str, files: &mut Vec<(String, PathBuf)>) -> Result<()> {
    let unreadable = |path: &Path| format!("cannot read {}", path.display());
    let entries = fs::read_dir(folder).and_then(Iterator::collect);
    let mut entries: Vec<fs::DirEntry> = entries.with_context(|| unreadable(folder))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if name.starts_with('.') {
            continue;
        }
        let file = fs::metadata(&path).with_context(|| unreadable(&path))?;
        if file.is_dir() {
            collect_sops(&path, &format!("{prefix}{name}/"), files)?;
        } else if let Some((stem, extension)) = name.rsplit_once('.')
            && extension.eq_ignore_ascii_case("md")
        {
            ensure!(file.is_file(), "{} is not a regular file", path.display());
            files.push((format!("{prefix}{stem}"), path));
        }
    }
    Ok(())
}
